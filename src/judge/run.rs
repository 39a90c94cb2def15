//! The gates on one run.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::drift::Drift;
use super::shared::{SharedGates, guessed_normalization};
use super::validation;
use super::verdicts::{Gates, ROUNDING_ADVICE};
use crate::paths::{PathRole, Paths};
use crate::record::{Case, Check, Fault, Header, Record};

/// What a run must achieve to pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct RunGates {
    /// Fail if any case is not predicted as its label
    #[arg(long)]
    pub require_correct: bool,
    /// Fail if a prediction differs from this file's: one class index a line, line n for case n
    #[arg(long = "validation-file-in", value_name = "FILE")]
    pub validation_file: Option<PathBuf>,
    /// Fail if a prediction differs from this file's, which holds cases by name: `check --accept`
    /// writes it
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub shared: SharedGates,
}

impl Gates for RunGates {}

impl Paths for RunGates {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(self.validation_file.iter_mut().chain(&mut self.baseline))
    }
}

impl RunGates {
    /// Refuses gates that need labels, if the data has none.
    pub fn check_usable(&self, has_labels: bool) -> Result<()> {
        self.shared.check_labels(has_labels, self.require_correct.then_some("--require-correct"))
    }

    /// Refuses gates that could not be judged on such a run.
    pub fn check_fits(&self, header: &Header) -> Result<()> {
        self.check_usable(header.data.labels.is_some())?;
        ensure!(
            self.validation_file.is_none() || !header.scoring.options.multi_label,
            "a validation file holds one class a case, and this run has several labels: use a \
             baseline"
        );
        self.shared.quality.check_fits(header)
    }

    /// A verdict for each gate that is set, and for each kind of fault that occurred.
    pub fn judge(&self, record: &Record) -> Vec<Check> {
        self.judge_with(record, Vec::new())
    }

    /// Drops the gates that hold a run to earlier results, which are about to be replaced.
    pub fn without_baseline(&mut self) {
        (self.baseline, self.validation_file) = (None, None);
        self.shared.drift = Default::default();
    }

    /// As [`Self::judge`], with more verdicts that must hold for every case.
    pub fn judge_with(&self, record: &Record, mut of_every_case: Vec<Check>) -> Vec<Check> {
        let cases = record.cases.len();
        let skips = self.shared.skips(record.skipped.len(), cases);
        let has_own_tolerance = self.shared.drift.max_score_error.is_some();
        if record.cases.iter().any(|case| case.output_error.is_some()) && !has_own_tolerance {
            let fault = "differ from the output that the data expects";
            of_every_case.push(no_case(record, "expected-outputs", fault, |case| {
                case.fault == Some(Fault::UnexpectedOutput)
            }));
        }
        if self.validation_file.is_some() {
            of_every_case.push(validation_file(record));
        }
        if self.require_correct {
            of_every_case.push(no_case(
                record,
                "require-correct",
                "are incorrect",
                Case::misses_label,
            ));
        }
        of_every_case.extend(self.drift(record));

        let mut checks = faults(record);
        checks.extend(of_every_case.into_iter().map(|check| skips.missing_from(check)));
        checks.extend(self.shared.judge_quality(record));
        checks.extend(skips.judge());
        checks
    }

    fn drift(&self, record: &Record) -> Vec<Check> {
        if !self.shared.drift.any() {
            return Vec::new();
        }
        let sample = self.shared.sample(record.cases.len());
        let mut checks =
            self.shared.drift.judge(&Drift::of(record), &record.header.classes, sample);
        if !record.cases.iter().any(Drift::has_reference) {
            for check in &mut checks {
                check.message += ": this gate needs a baseline or a reference model";
            }
        }
        checks
    }
}

/// What fails a run whatever its gates.
fn faults(record: &Record) -> Vec<Check> {
    let mut checks = vec![
        no_case(record, "finite-outputs", "have NaN or infinite outputs", |case| {
            case.fault == Some(Fault::NotFinite)
        }),
        no_case(
            record,
            "label-output",
            "have a label output that disagrees with their scores",
            |case| matches!(case.fault, Some(Fault::LabelOutput(_))),
        ),
    ];
    checks.retain(|check| !check.passed);
    checks.extend(guessed_normalization(record));
    checks
}

fn validation_file(record: &Record) -> Check {
    let fault = "differ from the validation file";
    let mut check = no_case(record, "validation-file", fault, Case::misses_expected);
    check.message += &near_ties(record).unwrap_or_default();
    validation::require_all_cases(check, &record.header, record.header.validation_entries)
}

/// Ends a verdict on changed predictions, if rounding could have changed most of them.
pub fn near_ties(record: &Record) -> Option<String> {
    let changed = || record.cases.iter().filter(|case| case.has_changed());
    changed().next()?;
    let scale = record.scale();
    // For each near-tie, whether it is within one step.
    let near = changed().filter_map(|case| {
        let before = case.predicted_before()?;
        if let Some(now) = case.decision.as_ref().filter(|_| scale.is_detector()) {
            let is_near = |class| {
                scale.probability(case, class).is_some_and(|found| scale.is_near_threshold(found))
            };
            let is_disputed =
                |class: &usize| before.classes().contains(class) != now.classes().contains(class);
            return record
                .detected_classes(&scale)
                .filter(is_disputed)
                .all(is_near)
                .then_some(false);
        }
        let before = case.score_of(*before.classes().first()?)?;
        let now = case.score_of(case.prediction()?)?;
        scale.is_near_tie(now, before).then(|| scale.is_one_step(now - before))
    });
    let near: Vec<bool> = near.collect();
    let is_one_step = near.iter().all(|&is_one_step| is_one_step);
    let closeness = if is_one_step { ", one step of the output apart at most" } else { "" };
    let share = match (near.len(), changed().count()) {
        (1, 1) => "It is a near-tie".into(),
        (near, all) if near == all => "All are near-ties".into(),
        (near, all) if near * 2 > all => format!("{near} of them are near-ties"),
        _ => return None,
    };
    Some(format!(". {share}{closeness}. {ROUNDING_ADVICE}"))
}

/// The verdict of a gate that no case may fail.
fn no_case(record: &Record, name: &str, fault: &str, fails: fn(&Case) -> bool) -> Check {
    let failing = || record.cases.iter().filter(|case| fails(case));
    let first = failing().next().map(|case| format!(", first case {} ({})", case.id, case.name));
    let (count, total) = (failing().count(), record.cases.len());
    let message = format!("{count} of {total} cases {fault}{}", first.unwrap_or_default());
    Check::none_allowed(name, count, message)
}
