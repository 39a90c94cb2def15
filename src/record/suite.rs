//! What became of a suite's tests.

mod cause;
mod figures;
pub mod night;
mod outcome;
mod since;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub use self::figures::{Change, Costs};
pub use self::outcome::{Counts, TrialOutcome, retries};
pub use self::since::SinceAccepted;
use super::benchmark::{Benchmark, Measurement, SteadyFigures};
use super::comparison::Comparison;
use super::stored::Kind;
use super::verification::Verification;
use super::{Check, Record};
use crate::target::runtime::RuntimeName;

pub const KIND: Kind = Kind { name: "suite", version: 1 };

/// All of a suite's trials.
#[derive(Clone, Debug)]
pub struct SuiteResults {
    pub name: String,
    /// The name of the night.
    pub tag: Option<String>,
    pub started: SystemTime,
    pub trials: Vec<Trial>,
    /// Why the suite as a whole could not be done.
    pub error: Option<String>,
}

/// One test on one runtime in one place.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub test: String,
    pub compute: RuntimeName,
    /// `None` for this machine.
    pub board: Option<String>,
    /// The suite's name for the runtime and the boards, if it has one.
    pub target: Option<String>,
    /// The boards of a pool, which shared the cases. `board` is the first of them.
    pub pool: Vec<String>,
    /// The boards that must agree, with this one. Empty if each runs the test for itself.
    pub twins: Vec<String>,
    /// Each time that a board dropped, and what was done about it.
    pub retries: Vec<String>,
    /// Whether `error` says that the board is dead or frozen, and so nothing about the model.
    pub is_board_down: bool,
    /// Whether it has all its verdicts.
    pub has_ended: bool,
    pub checks: Vec<Check>,
    /// Why it could not be finished.
    pub error: Option<String>,
    pub record: Option<Record>,
    pub comparison: Option<Comparison>,
    pub benchmark: Option<Benchmark>,
    /// The reference model, measured on the same runtime and board.
    pub reference_benchmark: Option<Benchmark>,
    pub verification: Option<Verification>,
    /// Of the reference or, without one, of the baseline's model.
    pub sizes_before: Costs,
    /// Beside the run that its baseline holds, if there is one.
    pub since_accepted: Option<SinceAccepted>,
    /// Those that a gate holds to the baseline's.
    pub figures: Option<SteadyFigures>,
    /// What `--accept` changed in the baseline, a line each.
    pub accepted: Vec<String>,
    pub time: Duration,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum TrialStatus {
    #[strum(to_string = "passed")]
    Passed,
    /// It ran, and there was nothing to hold it to.
    #[strum(to_string = "no gate")]
    Ungated,
    #[strum(to_string = "FAILED")]
    Failed,
    #[strum(to_string = "ERROR")]
    Error,
}

/// What a suite calls this machine.
pub const LOCAL: &str = "local";

impl TrialStatus {
    pub fn is_failure(self) -> bool {
        self >= Self::Failed
    }
}

impl Trial {
    /// Whether the two are twins, or one trial that could have twins.
    pub fn must_agree_with(&self, other: &Self) -> bool {
        !self.twins.is_empty()
            && self.test == other.test
            && self.target == other.target
            && self.compute == other.compute
    }

    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.must_agree_with(other) && self.board != other.board
    }

    pub fn status(&self) -> TrialStatus {
        // A limit on skipped cases judges the data, and not the model.
        let has_no_gate = self.checks.iter().all(|check| check.name == "max-skipped");
        match (&self.error, self.checks.iter().all(|check| check.passed)) {
            (Some(_), _) => TrialStatus::Error,
            (None, true) if has_no_gate => TrialStatus::Ungated,
            (None, true) => TrialStatus::Passed,
            (None, false) => TrialStatus::Failed,
        }
    }

    pub fn place(&self) -> &str {
        self.board.as_deref().unwrap_or(LOCAL)
    }

    /// The names of the machines that it needs.
    pub fn machines(&self) -> Vec<String> {
        if self.pool.is_empty() { vec![self.place().into()] } else { self.pool.clone() }
    }

    /// `TARGET on BOARD`, where the runtime stands in for a target without a name.
    pub fn venue(&self) -> String {
        let boards = self.machines().join(" + ");
        format!("{} on {boards}", self.target.as_deref().unwrap_or(self.compute.name()))
    }

    pub fn title(&self) -> String {
        format!("{} ({})", self.test, self.venue())
    }

    pub fn measurement(&self) -> Option<&Measurement> {
        self.benchmark.as_ref()?.rows.first()?.measurement.as_ref()
    }
}

impl SuiteResults {
    pub fn outcomes(&self) -> Vec<TrialOutcome> {
        self.trials.iter().map(TrialOutcome::of).collect()
    }

    pub fn counts(&self) -> Counts {
        Counts::of(&self.outcomes(), self.error.is_some())
    }
}
