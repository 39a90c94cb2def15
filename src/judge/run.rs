//! The gates on one run.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use boardcheck_settings::REQUIRE_CORRECT;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::drift::Drift;
use super::near_ties::explain_changes;
use super::shared::SharedGates;
use super::soak::SoakGates;
use super::validation;
use super::verdicts::Gates;
use crate::paths::{PathRole, Paths};
use crate::record::{Case, Check, Fault, Header, Record, Repeats};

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
    #[command(flatten)]
    #[serde(flatten)]
    pub soak: SoakGates,
}

impl Gates for RunGates {}

impl Paths for RunGates {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(self.validation_file.iter_mut().chain(&mut self.baseline))
    }
}

/// Gives a run's record its verdicts. That is done on the user's machine once the run is over, since
/// only that machine knows which board the run was on.
pub struct Judge {
    gates: RunGates,
    pub baseline: Option<Baseline>,
    /// `None` for this machine.
    board: Option<String>,
    /// A target's boards are twins, and share what is accepted.
    pub target: Option<String>,
}

impl Judge {
    pub fn open(gates: &RunGates, board: Option<&str>) -> Result<Self> {
        let baseline = gates.baseline.as_deref().map(Baseline::read).transpose()?;
        Ok(Self { gates: gates.clone(), baseline, board: board.map(Into::into), target: None })
    }

    pub fn judge(&self, mut record: Record) -> Record {
        let (board, target) = (self.board.as_deref(), self.target.as_deref());
        let held = self.baseline.as_ref().map(|it| it.hold(&record.header, board, target));
        let against_baseline = held.as_ref().map(|held| held.judge_answers(&mut record));
        record.checks = self.gates.judge(&record, against_baseline);
        record.checks.extend(held.and_then(|held| held.judge_placement()));
        record
    }
}

impl RunGates {
    /// Refuses gates that could not be judged on such a run.
    pub fn check_fits(&self, header: &Header) -> Result<()> {
        ensure!(
            self.validation_file.is_none() || !header.scoring.options.multi_label,
            "a validation file holds one class a case, and this run has several labels: use a \
             baseline"
        );
        let flag = self.require_correct.then_some(REQUIRE_CORRECT);
        self.shared.check_fits(header, header.data.labels.is_some(), flag)
    }

    /// Drops the gates that hold a run to earlier results, which are about to be replaced.
    pub fn without_baseline(&mut self) {
        (self.baseline, self.validation_file) = (None, None);
        self.shared.drift = Default::default();
    }

    pub fn judge_soak(&self, record: &Record) -> Vec<Check> {
        self.soak.judge(record, self.shared.confidence.is_some())
    }

    /// A verdict for each gate that is set, and for each kind of fault that occurred.
    fn judge(&self, record: &Record, baseline: Option<Check>) -> Vec<Check> {
        let mut of_every_case = Vec::from_iter(baseline);
        let sample = self.shared.sample_of(record);
        if self.validation_file.is_some() {
            of_every_case.push(validation_file(record));
        }
        if self.require_correct {
            let fault = "are incorrect";
            of_every_case.push(no_case(record, "require-correct", fault, Case::misses_label));
        }
        let mut drifts = match self.shared.drift.any() {
            true => self.shared.drift.judge(&Drift::of(record), &record.header.classes, sample),
            false => Vec::new(),
        };
        if !record.cases.iter().any(Drift::has_reference) {
            let advice = ": this gate needs a baseline or a reference model";
            drifts.iter_mut().for_each(|check| check.message += advice);
        }

        let always_on = faults(record, self.shared.drift.max_score_error.is_none());
        let of_every_case = always_on.into_iter().chain(of_every_case).chain(drifts);
        let mut checks = Vec::from_iter(of_every_case.map(|check| sample.unless_skipped(check)));
        checks.extend(super::class_order::judge(record));
        checks.extend(self.shared.judge_quality(record));
        checks.extend(sample.judge_skipped());
        checks.extend(self.judge_soak(record));
        checks
    }
}

/// The checks that are always on, for a run alone and for each side of a comparison.
pub(super) fn faults(record: &Record, holds_to_expected: bool) -> Vec<Check> {
    let not_finite = no_case(record, "finite-outputs", "have NaN or infinite outputs", |case| {
        case.fault == Some(Fault::NotFinite)
    });
    let fault = "have a label output that disagrees with their scores";
    let label_output = no_case(record, "label-output", fault, |case| {
        matches!(case.fault, Some(Fault::LabelOutput(_)))
    });
    let mut checks = vec![not_finite, label_output];
    checks.retain(|check| !check.passed);
    if holds_to_expected && record.cases.iter().any(|case| case.output_error.is_some()) {
        let fault = "differ from the output that the data expects";
        checks.push(no_case(record, "expected-outputs", fault, |case| {
            case.fault == Some(Fault::UnexpectedOutput)
        }));
    }
    if let Some(Repeats { cases, differing }) =
        record.repeats.as_ref().filter(|repeats| !repeats.differing.is_empty())
    {
        let first = record.cases.iter().find(|case| case.id == differing[0]);
        let first = first.map(|case| format!(", first case {} ({})", case.id, case.name));
        let message = format!(
            "the runtime is not repeatable: {} of {cases} cases got another answer when they ran again{}",
            differing.len(),
            first.unwrap_or_default()
        );
        checks.push(Check::none_allowed("repeatable", differing.len(), message));
    }
    checks
}

fn validation_file(record: &Record) -> Check {
    let fault = "differ from the validation file";
    let mut check = no_case(record, "validation-file", fault, Case::misses_expected);
    check.message += &explain_changes(record).unwrap_or_default();
    validation::require_all_cases(check, &record.header)
}

/// The verdict of a gate that no case may fail.
fn no_case(record: &Record, name: &str, fault: &str, fails: fn(&Case) -> bool) -> Check {
    let failing = || record.cases.iter().filter(|case| fails(case));
    let first = failing().next().map(|case| format!(", first case {} ({})", case.id, case.name));
    let (count, total) = (failing().count(), record.cases.len());
    let message = format!("{count} of {total} cases {fault}{}", first.unwrap_or_default());
    Check::none_allowed(name, count, message)
}
