//! Runs a quantized model with some of its rounding changed, to measure what each part costs.
//! `recover` searches with these experiments, and `compare --layers` proves its causes with them.

mod chain;
mod layout;
mod ranking;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

pub use self::chain::Rounding;
use self::chain::{Chain, Stage, Values};
pub use self::layout::Layout;
pub use self::ranking::{Part, Probe};
use crate::metrics::top_classes;
use crate::model::edit::{Network, Spread};
use crate::model::{Metadata, ModelFile};
use crate::preprocess::StatedInput;
use crate::record::{Hash, OutputKind};
use crate::resolve::{Feed, Plan, Setup};
use crate::run::for_each_in_order;

/// The cases on which the spread of values is seen: as many as so many multiply-accumulates allow.
const OBSERVED_WORK: u64 = 8_000_000_000;
const OBSERVED_CASES: (usize, usize) = (24, 256);

/// Each computed tensor's values in the float model.
pub type Spreads = HashMap<usize, Spread>;

/// A quantized model, and the cases to try it on.
pub struct Lab<'a> {
    pub layout: Layout,
    /// Those that could be read.
    pub ids: Vec<usize>,
    cases: Vec<Values>,
    jobs: usize,
    check_interrupt: &'a dyn Fn() -> Result<()>,
}

/// What a model gave for each of the first cases.
pub struct Responses {
    pub logits: Vec<Vec<f32>>,
    pub scores: Vec<Vec<f32>>,
}

/// How far a model is from another.
#[derive(Clone, Copy, Debug)]
pub struct Harm {
    /// The power of the error, as a share of the signal's.
    pub noise: f64,
    pub flips: usize,
}

impl Harm {
    /// Over the cases that both have.
    pub fn of(reference: &[Vec<f32>], values: &[Vec<f32>]) -> Self {
        let (mut signal, mut noise, mut flips) = (f64::MIN_POSITIVE, 0.0, 0);
        for (reference, values) in izip!(reference, values) {
            flips += usize::from(top_classes(reference, 1) != top_classes(values, 1));
            for (&exact, &value) in izip!(reference, values) {
                signal += f64::from(exact).powi(2);
                noise += f64::from(value - exact).powi(2);
            }
        }
        // What is not finite is worse than any number.
        Self { noise: (noise / signal).min(f32::MAX.into()), flips }
    }
}

impl Responses {
    pub fn harm(&self, reference: &Self) -> Harm {
        let flips = Harm::of(&reference.scores, &self.scores).flips;
        Harm { flips, ..Harm::of(&reference.logits, &self.logits) }
    }
}

/// The cases of `setup` that can be read, in the order of [`shuffled`].
pub fn readable_cases(setup: &Setup) -> impl Iterator<Item = usize> {
    let may_skip = setup.plan.spec.cases.skip_unreadable;
    shuffled(&setup.ids).into_iter().filter(move |&id| !may_skip || setup.read(id).is_ok())
}

/// The least span that holds both.
pub fn union(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// `ids` in an order that does not follow the data's, and is the same on every run.
pub fn shuffled(ids: &[usize]) -> Vec<usize> {
    ids.iter().copied().sorted_by_cached_key(|&id| Hash::of_numbers([id as u64]).0).collect()
}

/// The model of `setup`, read again.
pub fn read_network(setup: &Setup) -> Result<Network> {
    let path = &setup.plan.spec.model.path;
    ensure!(path.is_file(), "{} can be read only once: save it as a file", path.display());
    let network = Network::read(&ModelFile::read(path)?);
    network.with_context(|| format!("{} cannot be changed", path.display()))
}

/// The plan of `setup` for another form of its model, which then gets the same real values.
pub fn with_same_values(setup: &Setup) -> Plan {
    let mut plan = setup.plan.clone();
    let options = &mut plan.spec.model.preprocess;
    if let Some(values) = setup.feed.preprocessor.real_values() {
        *options = values.stated_in(options);
    }
    let own = setup.classifier().info().inputs.iter();
    plan.evidence.other_inputs = own.map(|it| StatedInput::new(it, &Metadata::default())).collect();
    plan
}

impl<'a> Lab<'a> {
    /// `network` is the model of `setup`.
    pub fn open(
        setup: &Setup,
        network: &Network,
        ids: &[usize],
        check_interrupt: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let info = setup.classifier().info();
        ensure!(!info.is_stateful, "it keeps a state between inferences");
        ensure!(setup.scoring.output != OutputKind::Label, "it gives a label, and no scores");
        let (layout, float) = Layout::of(network, info)?;
        let Plan { spec, evidence, .. } = with_same_values(setup);
        let dataset = Arc::clone(&setup.feed.dataset);
        let feed = Feed::fit(dataset, &spec.model.preprocess, &evidence, &float)?;
        let (mut read, mut cases) = (Vec::new(), Vec::new());
        for &id in ids {
            check_interrupt()?;
            let input = match feed.read(setup.item(id)) {
                Err(_) if spec.cases.skip_unreadable => continue,
                input => input?.0,
            };
            let frame = feed.preprocessor.frames(&[input])?.pop().context("a case is empty")?;
            cases.push(izip!(layout.inputs.clone(), frame.into_iter().map(Arc::new)).collect());
            read.push(id);
        }
        ensure!(!cases.is_empty(), "no case can be read");
        Ok(Self { layout, ids: read, cases, jobs: setup.jobs(), check_interrupt })
    }

    /// `work` on each of `items`, on all threads.
    fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = Vec::with_capacity(items.len());
        let keep = |result| {
            results.push(result);
            (self.check_interrupt)()
        };
        for_each_in_order(items, self.jobs, || Ok(()), |(), item| work(item), keep)?;
        Ok(results)
    }

    fn first(&self, count: usize) -> &[Values] {
        &self.cases[..count.min(self.cases.len())]
    }

    /// How many cases show how values are spread, and tell two forms of the model apart.
    pub fn sample_size(&self) -> usize {
        let affordable = (OBSERVED_WORK / self.layout.total_work()) as usize;
        affordable.clamp(OBSERVED_CASES.0, OBSERVED_CASES.1).min(self.cases.len())
    }

    /// Runs the first `count` cases.
    pub fn run(
        &self,
        network: &Network,
        roundings: &[Rounding],
        count: usize,
    ) -> Result<Responses> {
        let layout = &self.layout;
        let chain = Chain::new(layout, network, &[layout.logits, layout.output], roundings, None)?;
        let results = self.map(self.first(count), |case| {
            let values = chain.run(case.clone(), roundings, None)?;
            Ok((layout.row(&values[&layout.logits]), layout.row(&values[&layout.output])))
        })?;
        let (logits, scores) = results.into_iter().unzip();
        Ok(Responses { logits, scores })
    }

    /// What the model of `setup` gives for the first `count` cases.
    pub fn scores_of(&self, setup: &Setup, count: usize) -> Result<Vec<Vec<f32>>> {
        let mut session = setup.classifier().model.session()?;
        let scores = self.ids.iter().take(count).map(|&id| {
            let output = setup.infer(&mut *session, id, &setup.read(id)?.frames)?.outputs.output;
            Ok(layout::for_each_class(setup.classifier().values(&output)))
        });
        scores.collect()
    }

    /// How the `wanted` tensors are spread when nothing is rounded.
    pub fn observe(&self, network: &Network, wanted: impl Fn(usize) -> bool) -> Result<Spreads> {
        let (layout, float) = (&self.layout, network.in_float());
        let new = |tensor| layout.empty_spread(network, tensor);
        let mut pending = layout.computed().filter(|&tensor| wanted(tensor)).collect_vec();
        let (mut spreads, mut cases) = (Spreads::new(), self.first(self.sample_size()).to_vec());
        let mut given = layout.inputs.clone();
        for (case, &input) in cases.iter().cartesian_product(&given) {
            spreads.entry(input).or_insert_with(|| new(input)).add(&case[&input].dequantized(None));
        }
        for &cut in layout.cuts.iter().chain([&layout.output]).dedup() {
            if pending.iter().all(|tensor| spreads.contains_key(tensor)) {
                break;
            }
            let stage = Stage::load(layout, &float, &given, cut, true)?;
            for case in &mut cases {
                (self.check_interrupt)()?;
                let traced = stage.trace(&float, case)?;
                case.retain(|tensor, _| layout.inputs.contains(tensor));
                for (tensor, values) in traced {
                    if let crate::tensor::Values::Float32(real) = &values.values
                        && pending.contains(&tensor)
                    {
                        spreads.entry(tensor).or_insert_with(|| new(tensor)).add(real);
                    }
                    case.extend((tensor == cut).then(|| (cut, Arc::new(values))));
                }
            }
            pending.retain(|tensor| !spreads.contains_key(tensor));
            given.push(cut);
        }
        Ok(spreads)
    }

    /// Moves the biases, layer after layer, so that each channel has the mean that it has in float.
    pub fn correct_biases(
        &self,
        network: &Network,
        spreads: &Spreads,
    ) -> Result<(Network, Vec<usize>)> {
        let (layout, mut network, mut corrected) = (&self.layout, network.clone(), Vec::new());
        let (mut cases, mut given) =
            (self.first(self.sample_size()).to_vec(), layout.inputs.clone());
        for &cut in &layout.cuts {
            for layer in network.leading_to(&[cut], |tensor| given.contains(&tensor)) {
                let own = &network.layers()[layer];
                let Some(&output) = own.outputs.first().filter(|_| own.bias().is_some()) else {
                    continue;
                };
                let seen = layout.seen_as(&network, output);
                let Some(exact) = spreads.get(&seen).filter(|_| !given.contains(&seen)) else {
                    continue;
                };
                // Its range may cut off what no reader heeds, and the next layer sees the rest.
                let mut unrounded = network.clone();
                unrounded.lift(&[output, seen]);
                let stage = Stage::load(layout, &unrounded, &given, seen, false)?;
                let mut actual = layout.empty_spread(&network, seen);
                for few in cases.chunks(2 * self.jobs) {
                    let results = self.map(few, |case| stage.run(case))?;
                    results.iter().for_each(|values| actual.add(&values.dequantized(None)));
                }
                let shifts =
                    izip!(exact.means(), actual.means()).map(|(exact, actual)| exact - actual);
                corrected.extend(network.shift_bias(layer, &shifts.collect_vec()).map(|()| layer));
            }
            let stage = Stage::load(layout, &network, &given, cut, false)?;
            cases = self.map(&cases, |case| {
                let inputs = layout.inputs.iter().map(|input| (*input, Arc::clone(&case[input])));
                Ok(inputs.chain([(cut, Arc::new(stage.run(case)?))]).collect())
            })?;
            given.push(cut);
        }
        Ok((network, corrected))
    }
}
