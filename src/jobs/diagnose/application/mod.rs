//! Holds the input tensors that an application dumped against ours, and explains the difference.
//!
//! A guess at what the application does is found on a few cases, and then tried on every case. It
//! explains only those whose dumps it reproduces.

mod dumps;
mod findings;
mod images;
mod rows;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};

use self::dumps::Dumps;
use self::findings::CaseFinding;
pub use self::findings::{
    Aspect, Difference, Explanation, InputComparison, KIND, Likeness, Verdict,
};
use super::{Progress, best_class};
use crate::preprocess::Preprocessing;
use crate::resolve::{Plan, Setup};
use crate::run::for_each_in_order;
use crate::sample::Sample;
use crate::spec::RunSpec;
use crate::target::runtime::Session;
use crate::tensor::Tensor;

/// The most cases that a guess is sought on, and their most bytes beyond two cases.
const PROBES: usize = 6;
const PROBE_BYTES: u64 = 64 << 20;
/// An application may treat some cases otherwise than the rest, such as portraits.
const MAX_GUESSES: usize = 6;
/// The unexplained dumps that are looked for among the other cases.
const STRAYS: usize = 8;
/// The parts of a tensor whose means find its like.
const OUTLINE: usize = 32;

/// A case, and the numbers of its dump in the order of memory.
struct Probe {
    sample: Sample,
    dump: Vec<f32>,
}

/// What an application may do to a case.
trait Guess: Sync {
    /// How well that reproduces the dump, if at all.
    fn judge(&self, probe: &Probe) -> Option<Match>;
    /// For the cases that it reproduced, of which `worst` sums up the least good.
    fn explanation(&self, cases: usize, worst: Match) -> Explanation;
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Match {
    likeness: Likeness,
    /// Whether it took another rounding of a crop's size or place.
    is_moved: bool,
}

/// A model, its data, and an application's tensors for that data.
pub struct Application {
    setup: Setup,
    dumps: Dumps,
}

impl Application {
    pub fn open(spec: RunSpec, dumps: &Path) -> Result<Self> {
        let setup = Setup::open(Plan { spec, ..Plan::default() }, None)?;
        Ok(Self { dumps: Dumps::open(dumps, &setup)?, setup })
    }

    /// Every file that is read, and that no output may replace.
    pub fn input_files(&self) -> Vec<PathBuf> {
        [self.setup.input_files(), self.dumps.files()].concat()
    }

    pub fn examine(&self, progress: Progress) -> Result<InputComparison> {
        let Self { setup, dumps } = self;
        let (mut cases, mut notes) = (Vec::new(), [setup.notes(), dumps.notes()].concat());
        for_each_in_order(
            &setup.ids,
            setup.jobs(),
            || setup.classifier().model.session(),
            |session, &id| match setup.feed.read(id) {
                Err(error) if setup.plan.spec.cases.skip_unreadable => {
                    Ok(Err(format!("skipped case {id}: {error:#}")))
                }
                ours => self.compare(&mut **session, id, ours?.0).map(Ok),
            },
            |outcome| {
                outcome.map_or_else(|note| notes.push(note), |case| cases.push(case));
                progress()
            },
        )?;
        ensure!(!cases.is_empty(), "none of the chosen cases can be read");
        setup.classifier().model.confirm_results()?;
        let explanations = self.explain(&mut cases, progress)?;
        self.find_strays(&mut cases)?;
        Ok(InputComparison::of(setup, dumps.path(), cases, explanations, notes))
    }

    /// Runs the model on both tensors of a case, and measures how far apart they are.
    fn compare(&self, session: &mut dyn Session, id: usize, ours: Vec<u8>) -> Result<CaseFinding> {
        let setup = &self.setup;
        let own = numbers(setup, &ours)?;
        let theirs = self.dumps.read(id, own.len())?;
        let (dump, identical) = (numbers(setup, &theirs)?, ours == theirs);
        let mut predict = |bytes| -> Result<_> {
            let output = setup.infer(session, id, &setup.frames(bytes)?)?.outputs.output;
            let scores = setup.classifier().scores(&output, setup.scoring.options.score_kind);
            Ok(best_class(&scores, setup.scoring.among.as_deref()))
        };
        let prediction = predict(ours)?;
        let errors = izip!(&own, &dump).map(|(a, b)| match (a - b).abs() {
            _ if identical || a.to_bits() == b.to_bits() => 0.0,
            error if error.is_nan() => f64::INFINITY,
            error => f64::from(error),
        });
        let outline = |values: &[f32]| {
            let parts = values.chunks(values.len().div_ceil(OUTLINE));
            parts.map(|part| part.iter().sum::<f32>() / part.len() as f32).collect()
        };
        Ok(CaseFinding {
            id,
            name: setup.name(id),
            dump: self.dumps.name(id),
            identical,
            explanation: None,
            input_of: None,
            mean_error: errors.clone().sum::<f64>() / own.len() as f64,
            max_error: errors.fold(0.0, f64::max),
            our_range: range(&own),
            application_range: range(&dump),
            label: setup.subject.labels.as_ref().map(|labels| labels[id]),
            our_prediction: prediction,
            application_prediction: if identical { prediction } else { predict(theirs)? },
            values: own.len(),
            outlines: [outline(&own), outline(&dump)],
        })
    }

    /// Gives each case the first guess that reproduces its dump.
    fn explain(&self, cases: &mut [CaseFinding], progress: Progress) -> Result<Vec<Explanation>> {
        let most = ((PROBE_BYTES / self.setup.feed.case_bytes.max(1)) as usize).clamp(2, PROBES);
        let mut explanations = Vec::new();
        while explanations.len() < MAX_GUESSES {
            let open = cases.iter().positions(CaseFinding::is_unexplained).collect_vec();
            // Any of many faults gives a tensor of one value.
            let telling = open.iter().map(|&at| &cases[at]).filter(|case| !case.is_blank());
            let telling = telling.collect_vec();
            let spread = telling.iter().step_by(telling.len().div_ceil(most).max(1));
            let probes: Vec<_> = spread.map(|case| self.probe(case.id, case)).try_collect()?;
            let guess = self.search(&probes, probes.len() == 1 && cases.len() > 1);
            let alone = || self.search(probes.get(..1).filter(|_| probes.len() > 1)?, true);
            let Some(guess) = guess.or_else(alone) else { break };

            let mut matches = Vec::new();
            for_each_in_order(
                &open,
                self.setup.jobs(),
                || Ok(()),
                |(), &at| {
                    Ok(guess.judge(&self.probe(cases[at].id, &cases[at])?).map(|it| (at, it)))
                },
                |found| {
                    matches.extend(found);
                    progress()
                },
            )?;
            let Some(likeness) = matches.iter().map(|(_, it)| it.likeness).max() else { break };
            let is_moved = matches.iter().any(|(_, it)| it.is_moved);
            matches.iter().for_each(|&(at, _)| cases[at].explanation = Some(explanations.len()));
            explanations.push(guess.explanation(matches.len(), Match { likeness, is_moved }));
        }
        Ok(explanations)
    }

    /// `is_one_of_many` says that the only probe is one of many cases.
    fn search(&self, probes: &[Probe], is_one_of_many: bool) -> Option<Box<dyn Guess + '_>> {
        match self.setup.feed.preprocessor.preprocessing() {
            _ if probes.is_empty() => None,
            Preprocessing::Image(steps) => {
                images::search(&self.setup, steps, probes, is_one_of_many)
            }
            _ => rows::search(&self.setup, probes),
        }
    }

    /// Finds unexplained dumps that are sound inputs of other cases, as when files are read in another order.
    fn find_strays(&self, cases: &mut [CaseFinding]) -> Result<()> {
        let is_open = |case: &CaseFinding| case.is_unexplained() && !case.is_blank();
        for at in cases.iter().positions(is_open).take(STRAYS).collect_vec() {
            let distance = |other: &&CaseFinding| {
                let pairs = izip!(&other.outlines[0], &cases[at].outlines[1]);
                pairs.map(|(a, b)| (a - b).abs()).sum::<f32>()
            };
            let nearest = cases.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let Some(other) = nearest.filter(|other| other.id != cases[at].id) else { continue };
            let probe = self.probe(other.id, &cases[at])?;
            let is_its_input = match self.setup.feed.preprocessor.preprocessing() {
                Preprocessing::Image(steps) => images::is_sound(&self.setup, steps, &probe),
                _ => rows::is_sound(&self.setup, &probe),
            };
            cases[at].input_of = is_its_input.then(|| other.name.clone());
        }
        Ok(())
    }

    /// The case `id`, beside the dump of `case`.
    fn probe(&self, id: usize, case: &CaseFinding) -> Result<Probe> {
        let (feed, dump) = (&self.setup.feed, self.dumps.read(case.id, case.values)?);
        let sample = match (feed.dataset.sample(id)?.0, feed.preprocessor.preprocessing()) {
            (row @ Sample::Row(_), Preprocessing::Image(_)) => {
                Sample::Image(feed.preprocessor.picture(&row)?.into_owned())
            }
            (sample, _) => sample,
        };
        Ok(Probe { sample, dump: numbers(&self.setup, &dump)? })
    }
}

/// The elements of the model's input in `bytes`, not dequantized.
fn numbers(setup: &Setup, bytes: &[u8]) -> Result<Vec<f32>> {
    let element_type = setup.classifier().info().input().element_type;
    let tensor = Tensor::from_bytes(element_type, &[bytes.len() / element_type.size()], bytes)?;
    Ok(tensor.dequantized(None))
}

fn range(values: &[f32]) -> (f32, f32) {
    let none = (f32::INFINITY, f32::NEG_INFINITY);
    values.iter().fold(none, |(least, most), &value| (least.min(value), most.max(value)))
}
