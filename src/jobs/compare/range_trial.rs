//! Tests the range on which a quantized model's input was calibrated, by trying its float twin.
//!
//! That range usually shows how images were scaled in training. But calibrating on wrongly scaled
//! images is a common fault, and the model looks sound if the test images are then scaled so too.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::{Itertools, izip};

use super::plan::{CompareSpec, SideInput};
use crate::judge::Gates;
use crate::logging::without_logging;
use crate::metrics::mcnemar_p;
use crate::paths::Paths;
use crate::preprocess::{Normalize, Preprocessing, RangeVerdict};
use crate::record::{Record, Selection};
use crate::run::{Run, Setup};
use crate::spec::{self, CaseOptions};

/// The cases that are tried: as many as have so many input values, within bounds.
const TRIED_VALUES: usize = 1 << 22;
const MIN_CASES: usize = 32;
const MAX_CASES: usize = 256;
/// A difference in accuracy must be this unlikely by chance.
const SIGNIFICANCE: f64 = 0.005;
/// The share of each class's predictions that a mere change of brightness leaves as they are.
const MIN_AGREEMENT: f64 = 0.8;
/// A log loss below this means that the model is certain of every case, which tells nothing.
const CERTAIN_LOSS: f64 = 0.01;

const NO_GATE_ON_DOUBT: &str = "the quantized model was calibrated on pixels from 0 to 255, and \
    the float model does as well on 0 to 1. A gate must know which the application gives: \
    --normalize none, or --normalize unit, which would put the calibration at fault";

impl CompareSpec {
    /// Tells both sides what a trial shows of the range that would scale their images.
    pub(super) fn try_calibrated_range(&mut self) -> Result<()> {
        let [SideInput::Model(a), SideInput::Model(b)] = &self.sides else { return Ok(()) };
        let has_quantized_twin =
            [a, b].map(|side| side.preprocess.twin.first().map(|twin| twin.quantizer.is_some()));
        let float = match has_quantized_twin {
            _ if a.preprocess.has_normalization() || b.preprocess.has_normalization() => None,
            [Some(true), Some(false)] => Some(a),
            [Some(false), Some(true)] => Some(b),
            _ => None,
        };
        let verdict = match float.and_then(|float| verdict_of(self.run_of(float).ok()?)) {
            // The layers are asked why a model fails, and their verdict names both readings.
            Some(RangeVerdict::Doubted) if self.layers => Some(RangeVerdict::DoubtedOnUnit),
            Some(RangeVerdict::Doubted) if self.gates.any() => bail!(NO_GATE_ON_DOUBT),
            verdict => verdict,
        };
        for side in &mut self.sides {
            if let SideInput::Model(model) = side {
                model.preprocess.calibrated_range = verdict;
            }
        }
        Ok(())
    }
}

/// Refuses a range that the `reference` puts in doubt, for a model that must not adapt to it.
pub fn require_sound_range(reference: &spec::RunSpec) -> Result<()> {
    match verdict_of(reference.clone()) {
        Some(RangeVerdict::Doubted) => bail!(NO_GATE_ON_DOUBT),
        Some(RangeVerdict::Refuted(name)) => bail!(
            "the reference speaks for --normalize {name}, and the model's calibrated range for \
             another scaling: give the normalization of the training"
        ),
        _ => Ok(()),
    }
}

/// What goes wrong in the trial of a `float` model's job is the job's own to report.
fn verdict_of(mut float: spec::RunSpec) -> Option<RangeVerdict> {
    // Reading would empty a pipe.
    let paths = [float.model.paths(), float.data.paths()];
    let can_reread = paths.iter().flatten().all(|(path, _)| path.is_file() || path.is_dir());
    let twin = float.model.preprocess.twin.first()?;
    twin.quantizer.filter(|_| can_reread && !float.model.preprocess.has_normalization())?;
    without_logging(|| try_ranges(float)).ok()?
}

fn try_ranges(float: spec::RunSpec) -> Result<Option<RangeVerdict>> {
    let mut job =
        spec::RunSpec { model: float.model, data: float.data, ..spec::RunSpec::default() };
    // On the built-in engine, since the model's own runtime may be on a board.
    job.model.load = job.model.load.on_engine();
    job.model.scoring.all_scores = true;
    let setup = Setup::open(&job.model, &job.data)?;
    let (preprocessor, dataset) = (&setup.preprocessor, Arc::clone(&setup.dataset));
    let steps = match preprocessor.preprocessing() {
        Preprocessing::Image(steps) if preprocessor.follows_twin() => steps.clone(),
        _ => return Ok(None),
    };
    let is_unusual = preprocessor.unusual_range_of_twin().is_some();
    // An application must keep to an integer input's range, so the figures for that one are real.
    let has_float_input = job.model.preprocess.twin[0].own_quantizer().is_none();
    let may_be_unit = match steps.normalize {
        Some(name) => name == Normalize::None && has_float_input,
        None => steps.mean == [0.0],
    };
    if setup.labels.is_none() && !may_be_unit {
        return Ok(None);
    }

    // Whatever cases are chosen, so that all parts of the data get one verdict.
    let wanted = TRIED_VALUES / setup.classifier.features().max(1);
    let count = wanted.clamp(MIN_CASES, MAX_CASES).min(dataset.len());
    let ids = (0..count).map(|place| place * dataset.len() / count).join(",");
    let selection =
        Selection { ids: Some(ids.parse().map_err(anyhow::Error::msg)?), ..Selection::default() };
    job.cases = CaseOptions { selection, skip_unreadable: true, jobs: float.cases.jobs };
    let in_range = Run::new(&job, setup)?.record()?;

    let errors = in_range.cases.iter().filter(|case| case.misses_label()).count();
    let can_be_beaten = mcnemar_p(errors, 0) < SIGNIFICANCE;
    let mut others = Vec::new();
    for name in [Normalize::Unit, Normalize::Signed, Normalize::None, Normalize::Imagenet] {
        let is_wanted = can_be_beaten || is_unusual || name == Normalize::Unit && may_be_unit;
        let fits = name.mean_and_deviation().0.len() <= steps.channels;
        if is_wanted && fits && Some(name) != steps.normalize {
            job.model.preprocess.normalize = Some(name);
            let setup = Setup::open_with(&job.model, &job.data, |_| Ok(Arc::clone(&dataset)))?;
            others.push((name, Run::new(&job, setup)?.record()?));
        }
    }

    let right = |record: &Record| record.cases.iter().filter(|case| case.is_correct()).count();
    let better = others.iter().filter(|(_, other)| beats(other, &in_range));
    let unit = others.iter().find(|(name, _)| *name == Normalize::Unit && may_be_unit);
    // Of equals the first wins, which is the more usual.
    Ok(match better.rev().max_by_key(|(_, other)| right(other)) {
        Some(&(name, _)) => Some(RangeVerdict::Refuted(name)),
        None if unit.is_some_and(|(_, unit)| does_as_well(unit, &in_range) == Some(true)) => {
            // Models are trained on 0 to 255, and hardly on another multiple of 0 to 1.
            Some(if is_unusual {
                RangeVerdict::Refuted(Normalize::Unit)
            } else {
                RangeVerdict::Doubted
            })
        }
        None => (is_unusual && others.iter().all(|(_, other)| beats(&in_range, other)))
            .then_some(RangeVerdict::Confirmed),
    })
}

/// Whether `one` is more accurate than `other` beyond chance.
fn beats(one: &Record, other: &Record) -> bool {
    let only_right = |a: &Record, b: &Record| {
        izip!(&a.cases, &b.cases).filter(|(a, b)| a.is_correct() && !b.is_correct()).count()
    };
    let (gained, lost) = (only_right(one, other), only_right(other, one));
    gained > lost && mcnemar_p(gained, lost) < SIGNIFICANCE
}

/// For two scalings that differ by a factor. Layers with ReLU pass a factor on, so it often
/// changes a model's certainty and not its answers. `None` if the scores cannot tell.
fn does_as_well(in_unit: &Record, in_range: &Record) -> Option<bool> {
    let by_class = izip!(&in_range.cases, &in_unit.cases)
        .filter_map(|(a, b)| Some((a.best_class()?, a.best_class() == b.best_class())))
        .into_group_map();
    let share = |same: &Vec<bool>| same.iter().filter(|&&is| is).count() as f64 / same.len() as f64;
    let agreement = by_class.values().map(share).sorted_by(f64::total_cmp).sum::<f64>();
    let agrees = by_class.len() > 1 && agreement >= MIN_AGREEMENT * by_class.len() as f64;

    // A case without a label is taken to be of the class that it gets in the range.
    let log_loss = |record: &Record| {
        let scale = record.scale();
        let losses = izip!(&record.cases, &in_range.cases).map(|(case, in_range)| {
            let probability = scale.probability(case, case.label.or(in_range.best_class())?)?;
            Some(-f64::from(probability.max(f32::MIN_POSITIVE)).ln())
        });
        Some(losses.sum::<Option<f64>>()? / record.cases.len() as f64)
    };
    let (of_unit, of_range) = (log_loss(in_unit)?, log_loss(in_range)?);
    let suits_range = (CERTAIN_LOSS..of_unit / 2.0).contains(&of_range);
    // A model that standardizes each image itself works on any range.
    let is_indifferent = (of_unit - of_range).abs() <= 1e-6 + of_range / 100.0;
    Some(agrees && !suits_range && !is_indifferent && !beats(in_range, in_unit))
}
