//! Finds the layers that a conversion got wrong, by putting the reference's in their place.

use anyhow::{Context, Result};
use itertools::{Itertools, iproduct};

use super::graph::kind_of;
use super::isolation::{Pieces, by_own_error};
use super::proof::{fewest, proof, restores};
use super::sums::transposed;
use super::tracer::Trace;
use crate::jobs::experiments::Harm;
use crate::model::edit::{Kind, Network};
use crate::record::comparison::{Culprit, DamageCause, LayerPair, Proof};

/// Two layers that compute the same, but for rounding, differ by less than this share of the power.
const SAME: [f64; 2] = [1e-6, 1e-2];
/// The furthest that other padding is thought to move a window.
const MOST_PADDING: isize = 3;

struct Swapper<'a> {
    reference: &'a Pieces<'a>,
    other: Pieces<'a>,
    is_quantized: bool,
}

/// `None` if no swap restores the result.
pub fn explain(
    reference: &Pieces,
    pairs: &[LayerPair],
    has_other_input: bool,
    is_quantized: bool,
) -> Result<Option<Proof>> {
    let (tracer, side) = (reference.tracer, 1 - reference.side);
    let (Some(last), Some(other)) = (tracer.logits(), Pieces::of(tracer, side)?) else {
        return Ok(None);
    };
    let (mut inputs, mut logits) = (Vec::new(), [Vec::new(), Vec::new()]);
    for traces in tracer.traces()?.take(reference.cases()) {
        let traces = traces?;
        (0..2).for_each(|side| logits[side].push(tracer.values(side, last, &traces)));
        let first = [0, 1].map(|side| tracer.values(side, 0, &traces));
        inputs.push((traces.map(|trace| Trace { layers: Vec::new(), ..trace }), first));
    }
    let (swapper, wanted) = (Swapper { reference, other, is_quantized }, &logits[1 - side]);
    let before = Harm::of(wanted, &logits[side]);
    let swap = |swapped: &[usize]| {
        let logits = inputs.iter().map(|(traces, first)| swapper.run(swapped, last, traces, first));
        Ok(logits.try_collect().map_or(before, |logits: Vec<_>| Harm::of(wanted, &logits)))
    };
    let part = |pair: usize| [&pairs[pair].a, &pairs[pair].b][side].part();
    let culprit = |pair, cause| Culprit { part: part(pair), cause, ..Culprit::default() };
    let conclude = |culprits, after| Ok(Some(proof(culprits, inputs.len(), [before, after])));
    if before.noise <= SAME[usize::from(is_quantized)] {
        // Without what follows the last pair, the two agree.
        let [lacking, names] = [1 - side, side].map(|side| {
            let (graph, node) = (&tracer.graphs[side], tracer.pairs[pairs.len() - 1].nodes[side]);
            graph.nodes[node + 1..].iter().map(|node| node.shown.operator.clone()).collect_vec()
        });
        let found = Culprit { names, lacking, ..culprit(pairs.len() - 1, DamageCause::Operators) };
        return Ok((found.names != found.lacking).then(|| Proof::of_fact(found)));
    }
    let is_enough = |after: Harm| {
        restores(before, after) && (is_quantized || after.noise <= before.noise / 100.0)
    };
    let on_engine = tracer.models[side].runtime().compute.iter().all(|name| name.is_engine());
    if !on_engine
        && let after = swap(&[])?
        && is_enough(after)
    {
        let worst = by_own_error(pairs).take(1).map(|it| culprit(it, DamageCause::Runtime));
        return conclude(worst.collect(), after);
    }
    let input = has_other_input.then_some(0);
    let suspects = input.into_iter().chain(by_own_error(pairs).filter(|&it| it <= last));
    let Some((needed, after)) = fewest(&suspects.unique().collect_vec(), 1, is_enough, swap)?
    else {
        return Ok(None);
    };

    let has_own_error =
        |pair: usize| pairs[pair].own.and_then(|own| own.sqnr_db).is_some_and(|it| it < 60.0);
    let weights =
        (1..=last).filter_map(|pair| Some((pair, swapper.has_same_weights(pair)?))).collect_vec();
    let differing =
        weights.iter().filter(|it| !it.1 && has_own_error(it.0)).map(|it| it.0).collect_vec();
    if differing.len() >= 2 && 2 * differing.len() > weights.len() {
        let after = swap(&(1..=last).collect_vec())?;
        return conclude(vec![culprit(differing[0], DamageCause::TrainedApart)], after);
    }
    let traces = tracer.first_traces()?;
    let explained = |pair| {
        let [lacking, names] = swapper.unshared_operators(pair).unwrap_or_default();
        let cause = match pair {
            0 if has_other_input => DamageCause::Input,
            _ if swapper.is_reordered(pair, &traces) => DamageCause::FlattenOrder,
            _ if swapper.is_shifted(pair, &traces) => DamageCause::Padding,
            _ if differing.contains(&pair) => DamageCause::Parameters,
            // These operators are how ONNX spells a layer that rounds its own input.
            _ if names.iter().any(|name| name == "DynamicQuantizeLinear") => DamageCause::Rounding,
            _ if lacking == names => DamageCause::Computation,
            _ => return Culprit { names, lacking, ..culprit(pair, DamageCause::Operators) },
        };
        culprit(pair, cause)
    };
    conclude(needed.into_iter().sorted().map(explained).collect(), after)
}

impl Swapper<'_> {
    /// The other model's values of the pair `last`, with the reference's layers for the `swapped`.
    /// `first` is each side's input.
    fn run(
        &self,
        swapped: &[usize],
        last: usize,
        traces: &[Trace; 2],
        first: &[Vec<f32>; 2],
    ) -> Result<Vec<f32>> {
        let pieces = |pair| if swapped.contains(&pair) { self.reference } else { &self.other };
        let mut values = vec![Some(first[pieces(0).side].clone())];
        for pair in 1..=last {
            let (pieces, known) = (pieces(pair), |source: usize| values.get(source)?.clone());
            values.push(pieces.run(pair, &traces[pieces.side], known).ok());
        }
        values.swap_remove(last).context("a layer cannot be run alone")
    }

    /// The sizes, other than 1, of the only input of `pair`.
    fn input_shape(&self, pair: usize) -> Vec<usize> {
        let source = self.reference.sources(pair).exactly_one().ok();
        let shape = source.map_or(&[][..], |source| &self.other.tracer.node(0, source).shown.shape);
        shape.iter().copied().filter(|&size| size > 1).collect()
    }

    /// Whether the layers agree once the input's channels are moved to its other end.
    fn is_reordered(&self, pair: usize, traces: &[Trace; 2]) -> bool {
        let (shape, side) = (self.input_shape(pair), self.other.side);
        let of_other = |pair| self.other.tracer.values(side, pair, traces);
        (1..shape.len()).map(|axis| shape[..axis].iter().product::<usize>()).any(|rows| {
            let reordered = |source| Some(transposed(of_other(source), rows));
            self.reference.run(pair, &traces[1 - side], reordered).is_ok_and(|ours| {
                Harm::of(&[ours], &[of_other(pair)]).noise <= SAME[usize::from(self.is_quantized)]
            })
        })
    }

    /// Whether the layers agree once the input is moved by a few pixels. All but its middle is
    /// zero for that, so that it does not matter what lies past its edges.
    fn is_shifted(&self, pair: usize, traces: &[Trace; 2]) -> bool {
        let (tracer, side) = (self.other.tracer, self.other.side);
        // Its height and width, and the values of one pixel that lie in a row.
        let layouts = match self.input_shape(pair)[..] {
            [first, middle, last] => vec![[middle, last, 1], [first, middle, last]],
            [first, last] => vec![[first, last, 1], [1, last, 1], [1, first, last]],
            [only] => vec![[1, only, 1]],
            _ => Vec::new(),
        };
        layouts.into_iter().any(|[height, width, run]| {
            let is_middle = |place: usize, size: usize| (place..=place + 1).contains(&(size / 2));
            let middle = |source: usize, offset: isize| {
                let mut values = tracer.values(side, source, traces);
                for (pixel, values) in values.chunks_mut(run).enumerate() {
                    if !is_middle(pixel % width, width)
                        || !is_middle(pixel / width % height, height)
                    {
                        values.fill(0.0);
                    }
                }
                let places = offset.rem_euclid(values.len() as isize);
                values.rotate_left(places as usize);
                Some(values)
            };
            let Ok(theirs) = self.other.run(pair, &traces[side], |source| middle(source, 0)) else {
                return false;
            };
            let noise = |offset| {
                let ours = self.reference.run(pair, &traces[1 - side], |it| middle(it, offset));
                ours.map_or(f64::NAN, |ours| Harm::of(&[ours], std::slice::from_ref(&theirs)).noise)
            };
            let most = noise(0) * SAME[usize::from(self.is_quantized)].sqrt();
            iproduct!(-MOST_PADDING..=MOST_PADDING, [width + 1, width, 1])
                .any(|(pixels, stride)| noise(pixels * (stride * run) as isize) < most)
        })
    }

    /// The reference's piece, and the other's.
    fn networks(&self, pair: usize) -> Option<[Network; 2]> {
        let [ours, theirs] =
            [self.reference, &self.other].map(|it| Network::read(&it.cut(pair).ok()?.0).ok());
        Some([ours?, theirs?])
    }

    fn has_same_weights(&self, pair: usize) -> Option<bool> {
        let [ours, theirs] = self.networks(pair)?;
        ours.has_weights_of(&theirs)
    }

    /// The operators that only the reference's piece has, and those that only the other's has.
    fn unshared_operators(&self, pair: usize) -> Option<[Vec<String>; 2]> {
        let [mut ours, mut theirs] = self.networks(pair)?.map(|network| self.operators(&network));
        ours.retain(|(kind, _)| {
            theirs.iter().position(|it| it.0 == *kind).map(|at| theirs.remove(at)).is_none()
        });
        Some([ours, theirs].map(|operators| operators.into_iter().map(|it| it.1).collect()))
    }

    /// The kind and the name of each operator that no converter would add or drop.
    fn operators(&self, network: &Network) -> Vec<(String, String)> {
        let has_product = network.layers().iter().any(|layer| layer.kind == Kind::Product);
        let varies = |tensor: usize| network.tensors()[tensor].varies;
        let mut operators = Vec::new();
        for layer in network.layers().iter().filter(|it| it.outputs.iter().copied().any(varies)) {
            let kind = kind_of(&layer.operator);
            let is_silent = match layer.kind {
                Kind::Converts | Kind::Reshapes | Kind::Transposes | Kind::Clamps => true,
                // A bias.
                Kind::Adds if has_product && !layer.read().all(varies) => true,
                _ => ["pad", "batchnormalization", "cast", "dropout"].contains(&&*kind),
            };
            if !is_silent {
                operators.push((kind, layer.operator.clone()));
            }
            let activation = match layer.bounds {
                // A range may do its work.
                _ if self.is_quantized => None,
                [f32::NEG_INFINITY, f32::INFINITY] => None,
                [0.0, f32::INFINITY] => Some("ReLU".into()),
                [0.0, 6.0] => Some("ReLU6".into()),
                [low, high] => Some(format!("a clamp from {low} to {high}")),
            };
            operators.extend(activation.map(|name: String| (name.clone(), name)));
        }
        operators
    }
}
