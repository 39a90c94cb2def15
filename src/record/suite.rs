//! What became of a suite's tests.

use std::time::Duration;

use super::benchmark::Benchmark;
use super::comparison::Comparison;
use super::{Check, Record};
use crate::backend::Compute;

/// One test on one backend in one place.
#[derive(Debug)]
pub struct Trial {
    pub test: String,
    pub compute: Compute,
    /// `None` for this machine.
    pub board: Option<String>,
    pub checks: Vec<Check>,
    /// Why it could not be finished.
    pub error: Option<String>,
    pub record: Option<Record>,
    pub comparison: Option<Comparison>,
    pub benchmark: Option<Benchmark>,
    /// What `--accept` changed in the baseline, a line each.
    pub accepted: Vec<String>,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Standing {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "FAILED")]
    Failed,
    #[strum(to_string = "ERROR")]
    Error,
}

/// What a suite calls this machine.
pub const LOCAL: &str = "local";

impl Trial {
    /// One that has not run.
    pub fn new(test: String, compute: Compute, board: Option<String>) -> Self {
        Self {
            test,
            compute,
            board,
            checks: Vec::new(),
            error: None,
            record: None,
            comparison: None,
            benchmark: None,
            accepted: Vec::new(),
            time: Duration::ZERO,
        }
    }

    pub fn standing(&self) -> Standing {
        match (&self.error, self.checks.iter().all(|check| check.passed)) {
            (Some(_), _) => Standing::Error,
            (None, true) => Standing::Passed,
            (None, false) => Standing::Failed,
        }
    }

    pub fn place(&self) -> &str {
        self.board.as_deref().unwrap_or(LOCAL)
    }

    pub fn title(&self) -> String {
        format!("{} ({} on {})", self.test, self.compute, self.place())
    }

    /// The failed checks and the error, a line each.
    pub fn problems(&self) -> Vec<String> {
        let failed = self.checks.iter().filter(|check| !check.passed);
        failed.map(|check| check.message.clone()).chain(self.error.clone()).collect()
    }
}

/// How many of `trials` ended so.
pub fn count(trials: &[Trial], standing: Standing) -> usize {
    trials.iter().filter(|trial| trial.standing() == standing).count()
}
