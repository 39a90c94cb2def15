//! Tests the range on which a quantized model's input was calibrated, by trying its float twin.
//!
//! That range usually shows how images were scaled in training. But calibrating on wrongly scaled
//! images is a common fault, and the model looks sound if the test images are then scaled so too.

use std::sync::Arc;

use anyhow::Result;
use itertools::{Itertools, izip};

use super::plan::{Job, SideInput};
use crate::backend::LoadOptions;
use crate::logging::without_logging;
use crate::metrics::mcnemar_p;
use crate::options::{self, CaseOptions, ModelOptions};
use crate::paths::Paths;
use crate::preprocess::{Normalize, Preprocessing, RangeVerdict};
use crate::record::{Record, Selection};
use crate::run::{Run, Setup};

/// The cases that are tried: as many as have so many input values, within bounds.
const TRIED_VALUES: usize = 1 << 22;
const MIN_CASES: usize = 32;
const MAX_CASES: usize = 256;
/// A difference in accuracy must be this unlikely by chance.
const SIGNIFICANCE: f64 = 0.01;
/// The share of each class's predictions that a mere change of brightness leaves as they are.
const MIN_AGREEMENT: f64 = 0.8;
/// A log loss below this means that the model is certain of every case, which tells nothing.
const CERTAIN_LOSS: f64 = 0.01;

impl Job {
    /// Tells both sides what a trial shows of the range that would scale their images.
    pub(super) fn try_calibrated_range(&mut self) {
        // Reading would empty a pipe.
        let can_reread = self.paths().iter().all(|(path, _)| path.is_file() || path.is_dir());
        let [SideInput::Model(a), SideInput::Model(b)] = &self.sides else { return };
        let has_quantizer = |other: &ModelOptions| {
            other.preprocess.twin.first().map(|twin| twin.quantizer.is_some())
        };
        let float = match (has_quantizer(b), has_quantizer(a)) {
            (Some(false), Some(true)) => a,
            (Some(true), Some(false)) => b,
            _ => return,
        };
        if !can_reread || a.preprocess.has_normalization() || b.preprocess.has_normalization() {
            return;
        }
        // What goes wrong is the comparison's to report.
        let trial = without_logging(|| Trial::run(self.run_of(float)?));
        let verdict = trial.ok().flatten().and_then(|trial| trial.verdict());
        for side in &mut self.sides {
            if let SideInput::Model(model) = side {
                model.preprocess.calibrated_range = verdict;
            }
        }
    }
}

/// The float model's answers to the same images, in the calibrated range and from 0 to 1.
struct Trial {
    in_range: Record,
    in_unit: Record,
    /// Whether the two differ by a factor alone.
    is_rescaled: bool,
    /// Whether the range is an integer input's and a usual one, which an application keeps to.
    is_interface: bool,
}

impl Trial {
    /// `None` if the calibrated range scales no images, or is 0 to 1.
    fn run(mut job: options::Job) -> Result<Option<Self>> {
        // On the built-in engine, since the side's own runtime may be on a board.
        job.model.load = LoadOptions { tensors: job.model.load.tensors, ..LoadOptions::default() };
        job.model.scoring.all_scores = true;
        let setup = Setup::open(&job.model, &job.data)?;
        let (preprocessor, dataset) = (&setup.preprocessor, Arc::clone(&setup.dataset));
        let Preprocessing::Image(steps) = preprocessor.preprocessing() else { return Ok(None) };
        if !preprocessor.follows_calibration() {
            return Ok(None);
        }
        let is_rescaled = steps.mean.iter().all(|&mean| mean == 0.0);
        let is_interface = preprocessor.unusual_range_of_twin().is_none()
            && job.model.preprocess.twin[0].own_quantizer().is_some();

        // Whatever cases are chosen, so that all parts of the data get one verdict.
        let wanted = TRIED_VALUES / setup.classifier.features().max(1);
        let count = wanted.clamp(MIN_CASES, MAX_CASES).min(dataset.len());
        let ids = (0..count).map(|place| place * dataset.len() / count).join(",");
        let ids = Some(ids.parse().map_err(anyhow::Error::msg)?);
        let selection = Selection { ids, ..Selection::default() };
        job.cases = CaseOptions { selection, skip_unreadable: true, ..job.cases };

        let in_range = Run::new(&job, setup)?.record()?;
        job.model.preprocess.normalize = Some(Normalize::Unit);
        let setup = Setup::open_with(&job.model, &job.data, |_| Ok(dataset))?;
        let in_unit = Run::new(&job, setup)?.record()?;
        Ok(Some(Self { in_range, in_unit, is_rescaled, is_interface }))
    }

    fn verdict(&self) -> Option<RangeVerdict> {
        let only_right = |one: &Record, other: &Record| {
            izip!(&one.cases, &other.cases)
                .filter(|(a, b)| a.is_correct() && !b.is_correct())
                .count()
        };
        let gained = only_right(&self.in_unit, &self.in_range);
        let lost = only_right(&self.in_range, &self.in_unit);
        if mcnemar_p(gained, lost) < SIGNIFICANCE {
            return Some(if gained > lost {
                RangeVerdict::Refuted
            } else {
                RangeVerdict::Confirmed
            });
        }
        let (of_range, of_unit) = (self.loss(&self.in_range)?, self.loss(&self.in_unit)?);
        let has_labels = self.in_range.header.data.labels.is_some();
        if has_labels && (CERTAIN_LOSS..of_unit / 2.0).contains(&of_range) {
            return Some(RangeVerdict::Confirmed);
        }
        // Layers with ReLU pass a factor on, so it changes a model's certainty more than its answers.
        let is_brightness = self.is_rescaled && self.agreement()? >= MIN_AGREEMENT;
        let speaks_for_unit = if of_range >= CERTAIN_LOSS {
            let of_guessing = (self.in_unit.header.classes.count as f64).ln();
            of_unit < of_range.min(of_guessing) / 2.0
        } else {
            // A model that standardizes each image itself is as certain of both.
            !self.is_interface && of_unit > 2.0 * of_range + 1e-6
        };
        (is_brightness && speaks_for_unit).then_some(RangeVerdict::Refuted)
    }

    /// The mean over the classes that are predicted in the range, if there are several.
    fn agreement(&self) -> Option<f64> {
        let by_class = izip!(&self.in_range.cases, &self.in_unit.cases)
            .filter_map(|(a, b)| Some((a.best_class()?, a.best_class() == b.best_class())))
            .into_group_map();
        let share =
            |same: &Vec<bool>| same.iter().filter(|&&is| is).count() as f64 / same.len() as f64;
        let shares = by_class.values().map(share).sorted_by(f64::total_cmp);
        (by_class.len() > 1).then(|| shares.sum::<f64>() / by_class.len() as f64)
    }

    /// The log loss. A case without a label is taken to be of the class that it gets in the range.
    fn loss(&self, record: &Record) -> Option<f64> {
        let scale = record.scale();
        let losses = izip!(&record.cases, &self.in_range.cases).map(|(case, in_range)| {
            let probability = scale.probability(case, case.label.or(in_range.best_class())?)?;
            Some(-f64::from(probability.max(f32::MIN_POSITIVE)).ln())
        });
        Some(losses.sum::<Option<f64>>()? / record.cases.len() as f64)
    }
}
