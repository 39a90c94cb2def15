//! Separates each layer's own error from what it inherits, by running pieces of the reference.
//!
//! The reference's layer gets the other model's inputs to that layer, so what still differs is the
//! layer's own error. Added to the reference's tensor and run to the end, it shows what it costs.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use super::tracer::{Trace, Tracer};
use crate::jobs::verify::{leading_to, on_engine};
use crate::metrics::ErrorSums;
use crate::model::cut::{Cutter, Known};
use crate::model::edit::source_name;
use crate::model::{ModelFile, Quantizer};
use crate::record::comparison::{Isolated, LayerPair};
use crate::target::runtime::Model;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The cases on which layers are run alone: as many as have so many input values, within bounds.
const ISOLATED_VALUES: usize = 1 << 18;
const ISOLATED_CASES: (usize, usize) = (4, 64);
/// The layers whose own error is followed to the logits, within bounds, by the values that takes.
const FOLLOWED_VALUES: usize = 200_000_000;
const LEAST_FOLLOWED: usize = 5;

/// Operators, and the pair of each of their inputs.
type Piece = (Model, Vec<Option<usize>>);

/// The pair at which another's error shows, and the values there.
type Measure<'a> = &'a dyn Fn(usize, &[Trace; 2]) -> (usize, Result<Vec<f32>>);

/// One side's model, cut at every pair.
pub struct Pieces<'a> {
    pub tracer: &'a Tracer<'a>,
    pub side: usize,
    cutter: Cutter<'a>,
    known: Known,
    /// For each pair that can be run alone.
    loaded: Vec<Option<Piece>>,
}

impl<'a> Pieces<'a> {
    /// `None` for a model that cannot be cut.
    pub fn of(tracer: &'a Tracer<'a>, side: usize) -> Result<Option<Self>> {
        let info = tracer.models[side].info();
        let (Ok(cutter), false) = (Cutter::new(&tracer.files[side]), info.is_stateful) else {
            return Ok(None);
        };
        let mut known = tracer.first_traces()?[side].known(info);
        for name in cutter.operators.iter().flat_map(|operator| &operator.outputs) {
            let layer = known.get(source_name(name)).filter(|it| it.quantization.is_some());
            if let Some(layer) = layer.cloned() {
                known.entry(name.clone()).or_insert(TensorInfo { name: name.clone(), ..layer });
            }
        }
        let pieces = Self { tracer, side, cutter, known, loaded: Vec::new() };
        let load = |pair| -> Result<_> {
            let (file, output) = pieces.cut(pair)?;
            let model = on_engine(&file, output)?;
            let sources = model.info().inputs.iter().map(|it| tracer.pair_named(side, &it.name));
            let sources = sources.collect();
            Ok((model, sources))
        };
        let loaded = (0..tracer.pairs.len()).map(|pair| {
            load(pair).inspect_err(|why| log::debug!("pair {pair} is not run alone: {why:#}")).ok()
        });
        Ok(Some(Self { loaded: loaded.collect(), ..pieces }))
    }

    pub fn cases(&self) -> usize {
        let values = self.tracer.graphs[self.side].nodes[0].size().max(1);
        (ISOLATED_VALUES / values).clamp(ISOLATED_CASES.0, ISOLATED_CASES.1)
    }

    /// The operators that compute `pair` from the nearest other pairs, and the name of their result.
    pub fn cut(&self, pair: usize) -> Result<(ModelFile, &str)> {
        let &Self { tracer, side, .. } = self;
        let (node, info) = (tracer.node(side, pair), tracer.models[side].info());
        let layer = node.layer.filter(|_| !node.inputs.is_empty()).context("it is the input")?;
        let operators = self.cutter.operators.iter().enumerate();
        let outputs =
            operators.flat_map(|(place, one)| one.outputs.iter().map(move |name| (place, name)));
        let ending =
            |is_it: &dyn Fn(&String) -> bool| outputs.clone().find(|(_, name)| is_it(name));
        let (end, output) = ending(&|name| *name == info.layers[layer].name)
            .or_else(|| ending(&|name| node.names.contains(name)))
            // In QDQ form, an operator ends in the quantizer behind the layer.
            .or_else(|| ending(&|name| tracer.pair_named(side, name) == Some(pair)))
            .context("no operator ends in it")?;
        let is_given = |name: &str| tracer.pair_named(side, name).is_some_and(|it| it != pair);
        let piece = leading_to(&self.cutter, end, 0..end, is_given);
        Ok((self.cutter.cut(&piece, &self.known)?, output))
    }

    /// The pairs that the piece of `pair` reads.
    pub fn sources(&self, pair: usize) -> impl Iterator<Item = usize> {
        self.loaded[pair].iter().flat_map(|piece| piece.1.iter().flatten().copied())
    }

    /// The values of `pair`, from those of the `trace` unless they are `replaced`. All are in A's layout.
    pub fn run(
        &self,
        pair: usize,
        trace: &Trace,
        replaced: impl Fn(usize) -> Option<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let Self { tracer, side, known, .. } = self;
        let (piece, sources) = self.loaded[pair].as_ref().context("it cannot be run alone")?;
        let inputs = izip!(&piece.info().inputs, sources).map(|(input, source)| {
            if let Some((source, values)) = source.and_then(|it| Some((it, replaced(it)?))) {
                let declared = known.get(&input.name).unwrap_or(input);
                return encoded(tracer.in_own(*side, source, values), input, declared);
            }
            let traced = trace.named(tracer.models[*side].info(), &input.name)?;
            Tensor::from_bytes(input.element_type, &input.shape, traced.bytes())
        });
        let output = piece.session()?.infer(&inputs.collect::<Result<Vec<_>>>()?)?.outputs.output;
        let (size, info) = (tracer.node(*side, pair).size(), &piece.info().output);
        let quantization = known.get(&info.name).unwrap_or(info).quantization;
        let quantization = quantization.or(tracer.node(*side, pair).quantization);
        let mut values =
            output.dequantized(quantization.filter(|_| output.element_type().size() <= 2));
        ensure!(values.len() >= size, "the piece gives too few values");
        values.truncate(size);
        Ok(tracer.in_common(*side, pair, values))
    }

    /// This side's values of `pair`, with the other's own error there.
    fn with_own_error(&self, pair: usize, traces: &[Trace; 2]) -> Result<Vec<f32>> {
        let of_other = |pair| self.tracer.values(1 - self.side, pair, traces);
        if self.tracer.node(self.side, pair).inputs.is_empty() {
            return Ok(of_other(pair));
        }
        let inherited = self.run(pair, &traces[self.side], |source| Some(of_other(source)))?;
        let values = izip!(self.tracer.values(self.side, pair, traces), of_other(pair), inherited);
        Ok(values.map(|(exact, actual, inherited)| exact + (actual - inherited)).collect())
    }

    /// The values of the pair `end`, if `start` alone has its own error.
    fn followed(&self, start: usize, end: usize, traces: &[Trace; 2]) -> Result<Vec<f32>> {
        let mut changed = HashMap::from([(start, self.with_own_error(start, traces)?)]);
        for pair in start + 1..=end {
            if self.loaded[pair].is_none() || self.sources(pair).any(|it| changed.contains_key(&it))
            {
                let values = self.run(pair, &traces[self.side], |it| changed.get(&it).cloned())?;
                changed.retain(|own, _| {
                    (pair + 1..=end).any(|later| self.sources(later).contains(own))
                });
                changed.insert(pair, values);
            }
        }
        changed.remove(&end).context("it does not lead to the logits")
    }
}

/// Fills in each layer's own error, as far as the layer can be run alone. It follows that error to
/// the logits for the first of the `ranked` pairs, and then for those with the most.
pub fn measure(reference: &Pieces, ranked: &[usize], pairs: &mut [LayerPair]) -> Result<()> {
    let (tracer, side) = (reference.tracer, reference.side);
    // A piece that does not run adds nothing.
    let sum = |chosen: &[usize], measured: Measure| {
        let mut sums = vec![ErrorSums::default(); chosen.len()];
        for traces in tracer.traces()?.take(reference.cases()) {
            let traces = traces?;
            for (sum, &pair) in izip!(&mut sums, chosen) {
                let (at, values) = measured(pair, &traces);
                let exact = tracer.values(side, at, &traces);
                sum.add(&ErrorSums::of(izip!(exact, values.unwrap_or_default())));
            }
        }
        anyhow::Ok(sums.iter().map(Isolated::of).collect_vec())
    };
    let all = (0..pairs.len()).collect_vec();
    let own = sum(&all, &|pair, traces| (pair, reference.with_own_error(pair, traces)))?;
    izip!(&mut *pairs, own).for_each(|(pair, own)| pair.own = own);

    // In a quantized reference, the error would be rounded away.
    let Some(last) = tracer.logits().filter(|_| !tracer.graphs[side].is_quantized()) else {
        return Ok(());
    };
    let values: usize = all.iter().map(|&pair| tracer.node(side, pair).size()).sum();
    let count = (FOLLOWED_VALUES / (values * reference.cases()).max(1)).max(LEAST_FOLLOWED);
    let chosen = ranked.iter().copied().chain(by_own_error(pairs)).filter(|&pair| pair <= last);
    let chosen = chosen.unique().take(count).collect_vec();
    let at_output = sum(&chosen, &|pair, traces| (last, reference.followed(pair, last, traces)))?;
    izip!(chosen, at_output).for_each(|(pair, at_output)| pairs[pair].at_output = at_output);
    Ok(())
}

/// The pairs that have an error of their own, the largest first.
pub fn by_own_error(pairs: &[LayerPair]) -> impl Iterator<Item = usize> {
    let noisy =
        pairs.iter().enumerate().filter_map(|(index, pair)| Some((index, pair.own?.sqnr_db?)));
    noisy.sorted_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

/// One case's real `values` as `input`, which the whole model `declared`, for each case of its batch.
fn encoded(values: Vec<f32>, input: &TensorInfo, declared: &TensorInfo) -> Result<Tensor> {
    let cases = input.shape.iter().product::<usize>() / values.len().max(1);
    let all = if cases == 1 { values } else { values.repeat(cases) };
    if input.element_type == ElementType::Float32 {
        return Ok(Tensor { shape: input.shape.clone(), values: Values::Float32(all) });
    }
    let quantizer = Quantizer::of(declared).context("an input holds no real values")?;
    Tensor::from_bytes(input.element_type, &input.shape, &quantizer.encode(&all))
}
