//! What changed between two runs, for the library's users.

use std::path::{Path, PathBuf};

use super::results::save;
use super::{CaseResult, CheckResult, Error, Results, parse};
use crate::jobs::compare::CompareJob;
use crate::jobs::executor::{Executor, Unobserved};
use crate::judge::ComparisonGates;
use crate::record::comparison as record;
use crate::resolve::Side;

/// What changed from a reference to another run, on the cases that they share.
#[derive(Clone, Debug)]
pub struct Comparison {
    record: record::Comparison,
    inputs: Vec<PathBuf>,
}

impl Results {
    /// Compares `other` with these results, which are the reference. `gates` are those of
    /// `boardcheck compare`, as in `&["--max-drop", "1%"]`, or none.
    ///
    /// # Errors
    ///
    /// If a gate is wrong, or if the two runs are not of the same data.
    pub fn compare(&self, other: &Self, gates: &[&str]) -> Result<Comparison, Error> {
        let gates: ComparisonGates = parse(gates).map_err(Error)?;
        let sides = [self, other].map(|side| Side::Record(Box::new(side.record.clone())));
        let (local, options) = ([&Executor::Local; 2], Default::default());
        let job = CompareJob::resolve(sides, local, [None; 2], &options, &gates, &Unobserved);
        let record = job.and_then(|job| job.execute(false, &Unobserved));
        let inputs = [&self.inputs[..], &other.inputs].concat();
        Ok(Comparison { record: record.map_err(Error)?, inputs })
    }
}

impl Comparison {
    /// How many cases were compared.
    pub fn cases(&self) -> usize {
        self.record.cases
    }

    /// The share of those on which both runs predict the same.
    pub fn agreement(&self) -> f64 {
        self.record.agreement()
    }

    /// The other run's accuracy minus the reference's, if the data has labels.
    pub fn accuracy_change(&self) -> Option<f64> {
        self.record.accuracy.map(|accuracy| accuracy.difference)
    }

    /// The 95% interval of [`Self::accuracy_change`].
    pub fn accuracy_change_interval(&self) -> Option<(f64, f64)> {
        self.record.accuracy.map(|accuracy| accuracy.interval)
    }

    /// The largest distance between two scores that both runs kept.
    pub fn max_score_error(&self) -> Option<f64> {
        self.record.outputs.map(|outputs| outputs.deviation.max_error)
    }

    /// Each case whose prediction changed, in the reference and in the other run. The cases that
    /// broke come first. They keep only their best scores.
    pub fn changed(&self) -> impl ExactSizeIterator<Item = (CaseResult<'_>, CaseResult<'_>)> {
        self.record.flips.iter().map(|flip| (CaseResult::of(&flip.a), CaseResult::of(&flip.b)))
    }

    /// The cases that only the reference gets right, as they are in the other run.
    pub fn broken(&self) -> impl Iterator<Item = CaseResult<'_>> {
        self.changed().filter(|(before, _)| before.is_correct()).map(|(_, after)| after)
    }

    /// The cases that only the other run gets right.
    pub fn fixed(&self) -> impl Iterator<Item = CaseResult<'_>> {
        self.changed().map(|(_, after)| after).filter(CaseResult::is_correct)
    }

    /// The names of the cases that were left out, because the data changed between the runs.
    pub fn not_compared(&self) -> impl ExactSizeIterator<Item = &str> {
        self.record.unshared.iter().map(|case| case.name.as_str())
    }

    /// Whether every check passed, which is when `boardcheck compare` exits with 0.
    pub fn passed(&self) -> bool {
        self.record.passed()
    }

    /// A verdict for each gate that was set.
    pub fn checks(&self) -> impl ExactSizeIterator<Item = CheckResult<'_>> {
        self.record.checks.iter().map(CheckResult::of)
    }

    /// Writes the comparison, as `compare --json` does.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, is one that a run read, or is a file of another kind.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        save(record::Comparison::KIND, path.as_ref(), &self.inputs, |out| self.record.write(out))
    }
}
