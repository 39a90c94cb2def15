//! How trials ended, and how many ended so: what every output of a suite opens with.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cause::{self, BOARD_DOWN, Evidence, NOT_DONE};
use super::{Trial, TrialStatus};
use crate::record::{Case, Check};
use crate::target::runtime::RuntimeName;

/// Which trial this is, and how it ended. The first files lack the fields that have a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialOutcome {
    pub name: String,
    pub backend: RuntimeName,
    pub board: String,
    /// The suite's name for it, or else `RUNTIME on BOARD`.
    #[serde(default)]
    pub target: String,
    #[serde(default)]
    pub pool: Vec<String>,
    #[serde(default)]
    pub title: String,
    pub result: TrialStatus,
    pub error: Option<String>,
    #[serde(default)]
    pub board_down: bool,
    /// The most telling first.
    #[serde(default)]
    pub causes: Vec<String>,
    /// The error and the failed checks, in one line.
    pub reason: Option<String>,
    /// The most telling part of that.
    #[serde(skip)]
    pub first_reason: Option<String>,
    #[serde(default)]
    pub retries: Vec<String>,
}

impl TrialOutcome {
    pub fn of(trial: &Trial) -> Self {
        let record = trial.record.as_ref();
        let answers = trial.measurement().and_then(|measured| measured.answers.as_ref());
        let evidence = Evidence {
            has_changed: record.is_some_and(|record| record.cases.iter().any(Case::has_changed)),
            has_skipped: record.is_some_and(|record| !record.skipped.is_empty()),
            has_wavered: answers.is_some_and(|answers| answers.changed > 0),
        };
        let mut outcome = Self {
            name: trial.test.clone(),
            backend: trial.compute.clone(),
            board: trial.place().into(),
            target: trial.target.clone().unwrap_or_else(|| trial.venue()),
            pool: trial.pool.clone(),
            title: trial.title(),
            result: trial.status(),
            error: trial.error.clone(),
            board_down: trial.is_board_down && trial.error.is_some(),
            causes: Vec::new(),
            reason: None,
            first_reason: None,
            retries: trial.retries.clone(),
        };
        outcome.explain(&trial.checks, evidence);
        outcome
    }

    /// Gives one from an earlier release the fields that it lacks.
    pub(super) fn complete(&mut self, checks: &[Check]) {
        if self.target.is_empty() {
            self.target = format!("{} on {}", self.backend, self.board);
            self.title = format!("{} ({})", self.name, self.target);
            self.explain(checks, Evidence::default());
        }
    }

    fn explain(&mut self, checks: &[Check], evidence: Evidence) {
        let failures = cause::of_failures(checks, evidence).into_iter();
        let failures = failures.map(|(cause, check)| (cause, &check.message));
        let of_error = if self.board_down { BOARD_DOWN } else { NOT_DONE };
        let mut all = failures.collect_vec();
        // A failure from before an interruption or an error says more than those do.
        let place = if self.board_down { 0 } else { all.len() };
        all.splice(place..place, self.error.iter().map(|error| (of_error, error)));
        self.causes = all.iter().map(|&(cause, _)| cause).unique().map(String::from).collect();
        let lines = all.iter().map(|(_, text)| text.replace(char::is_control, " ")).collect_vec();
        self.first_reason = lines.first().cloned();
        self.reason = (!lines.is_empty()).then(|| lines.join(". Also: "));
    }

    /// The board, or all those of a pool.
    pub fn boards(&self) -> String {
        if self.pool.is_empty() { self.board.clone() } else { self.pool.join(" + ") }
    }

    /// Such as `passed` or `FAILED: slower`.
    pub fn verdict(&self) -> String {
        let cause = self.causes.first().map(|cause| format!(": {cause}"));
        format!("{}{}", self.result, cause.unwrap_or_default())
    }
}

/// What every output counts: trials, so that each twin is one and a pool is one.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    /// A fault of the suite itself is one of these.
    pub error: usize,
    /// A part of `error`.
    pub board_down: usize,
    pub ungated: usize,
    pub retries: usize,
}

impl Counts {
    pub fn of<'a>(
        outcomes: impl IntoIterator<Item = &'a TrialOutcome>,
        has_own_error: bool,
    ) -> Self {
        let mut counts = Self { error: has_own_error.into(), ..Self::default() };
        for outcome in outcomes {
            *match outcome.result {
                TrialStatus::Passed => &mut counts.passed,
                TrialStatus::Ungated => &mut counts.ungated,
                TrialStatus::Failed => &mut counts.failed,
                TrialStatus::Error => &mut counts.error,
            } += 1;
            counts.board_down += usize::from(outcome.board_down);
            counts.retries += outcome.retries.len();
        }
        counts
    }

    pub fn is_green(&self) -> bool {
        self.failed + self.error == 0
    }
}

/// `1 retry` or `2 retries`.
pub fn retries(count: usize) -> Option<String> {
    (count > 0).then(|| format!("{count} {}", if count == 1 { "retry" } else { "retries" }))
}

/// Such as `3 passed, 1 failed, 2 could not be done (2 with a board down), 1 retry`.
impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} passed, {} failed", self.passed, self.failed)?;
        for (count, before, after) in [
            (self.error, ", ", " could not be done"),
            (self.board_down, " (", " with a board down)"),
            (self.ungated, ", ", " without a gate"),
        ] {
            if count > 0 {
                write!(formatter, "{before}{count}{after}")?;
            }
        }
        retries(self.retries).map_or(Ok(()), |retries| write!(formatter, ", {retries}"))
    }
}
