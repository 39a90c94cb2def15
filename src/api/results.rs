//! What a run found, for the library's users.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Error;
use crate::files::{Content, OutputFile, claim};
use crate::metrics::ClassCounts;
use crate::paths::Destination;
use crate::record::stored::Kind;
use crate::record::{Case, Check, Prediction, Record};

/// What an [`Evaluation`](super::Evaluation) found. A figure is `None` if the data has no labels.
#[derive(Clone, Debug)]
pub struct Results {
    pub(super) record: Record,
    pub(super) inputs: Vec<PathBuf>,
}

impl Results {
    /// Reads a run record, as `--json` and [`Self::save`] write it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is no run record.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { record: Record::read(path.as_ref()).map_err(Error)?, inputs: Vec::new() })
    }

    /// Top-1 accuracy from 0 to 1.
    pub fn accuracy(&self) -> Option<f64> {
        self.record.accuracy()
    }

    /// The mean of the classes' recalls.
    pub fn balanced_accuracy(&self) -> Option<f64> {
        self.record.summary().balanced_accuracy
    }

    /// The mean of the classes' F1 scores.
    pub fn macro_f1(&self) -> Option<f64> {
        self.record.summary().macro_f1
    }

    /// The area under the ROC curve, for two classes or several labels.
    pub fn roc_auc(&self) -> Option<f64> {
        self.record.summary().roc_auc
    }

    /// The average precision of the second of two classes, or its mean over several labels.
    pub fn average_precision(&self) -> Option<f64> {
        self.record.summary().average_precision
    }

    /// The share of the class's cases that were found, if it has any.
    pub fn recall(&self, class: usize) -> Option<f64> {
        self.record.class_counts().get(&class).and_then(ClassCounts::recall)
    }

    /// The share of the class's predictions that are right, if it has any.
    pub fn precision(&self, class: usize) -> Option<f64> {
        self.record.class_counts().get(&class).and_then(ClassCounts::precision)
    }

    /// The time of one case's inference. With the option `jobs` at 1, cases do not slow each other.
    pub fn latency(&self) -> Latency {
        let found = self.record.latency();
        let times = found.map(|all| [all.min, all.median, all.mean, all.p90, all.p99, all.max]);
        let [min, median, mean, p90, p99, max] = times.unwrap_or_default().map(duration);
        Latency { min, median, mean, p90, p99, max }
    }

    /// Whether every check passed, which is when `boardcheck run` exits with 0.
    pub fn passed(&self) -> bool {
        self.record.passed()
    }

    /// A verdict for each gate that was set, and for each kind of fault that occurred.
    pub fn checks(&self) -> impl ExactSizeIterator<Item = CheckResult<'_>> {
        self.record.checks.iter().map(CheckResult::of)
    }

    /// Every case that ran, in the data's order.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = CaseResult<'_>> {
        self.record.cases.iter().map(CaseResult::of)
    }

    /// The names of the cases that the option `skip-unreadable` left out.
    pub fn skipped(&self) -> impl ExactSizeIterator<Item = &str> {
        self.record.skipped.iter().map(|case| case.name.as_str())
    }

    /// Writes the run record, as `--json` does.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, is one that the run read, or is a file of another kind.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        save(Record::KIND, path.as_ref(), &self.inputs, |out| self.record.write(out))
    }
}

pub(super) fn save(
    kind: Kind,
    path: &Path,
    inputs: &[PathBuf],
    write: impl FnOnce(&mut Destination) -> anyhow::Result<()>,
) -> Result<(), Error> {
    let file = OutputFile::new(Content::Json(kind.name), path).map_err(Error)?;
    claim([&file], inputs).and_then(|()| file.write(write)).map_err(Error)
}

fn duration(milliseconds: f64) -> Duration {
    Duration::try_from_secs_f64(milliseconds / 1e3).unwrap_or(Duration::MAX)
}

/// The distribution of the cases' inference times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the statistics' names say it all")]
pub struct Latency {
    pub min: Duration,
    pub median: Duration,
    pub mean: Duration,
    pub p90: Duration,
    pub p99: Duration,
    pub max: Duration,
}

/// One test case's result.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CaseResult<'a> {
    /// The case's path below the data folder, or its file and row.
    pub name: &'a str,
    /// The true class, if the data has one label a case.
    pub label: Option<usize>,
    /// The first class with the highest score, or the one that the option `threshold` gives.
    /// `None` if that is "unknown", or if a score is NaN or infinite.
    pub prediction: Option<usize>,
    case: &'a Case,
}

impl<'a> CaseResult<'a> {
    pub(super) fn of(case: &'a Case) -> Self {
        Self { name: &case.name, label: case.label, prediction: case.prediction(), case }
    }

    /// Each class's dequantized score. A model of more than 64 classes keeps them only with the
    /// option `all-scores`.
    pub fn scores(&self) -> Option<&'a [f32]> {
        Some(&self.case.scores[..]).filter(|scores| !scores.is_empty())
    }

    /// Up to five classes with their scores, the best first.
    pub fn best_scores(&self) -> impl ExactSizeIterator<Item = (usize, f32)> + use<'a> {
        self.case.top5.iter().map(|best| (best.class, best.score))
    }

    /// The true labels, of multi-label data.
    pub fn labels(&self) -> Option<&'a [usize]> {
        self.case.labels.as_deref()
    }

    /// The predicted labels, of multi-label data.
    pub fn predicted_labels(&self) -> Option<&'a [usize]> {
        match &self.case.decision {
            Some(Prediction::Labels(labels)) => Some(labels),
            _ => None,
        }
    }

    /// Whether the prediction is the ground truth.
    pub fn is_correct(&self) -> bool {
        self.case.is_correct()
    }

    /// The time of the inference alone.
    pub fn time(&self) -> Duration {
        duration(self.case.time_ms)
    }
}

/// By name, label and prediction, since no two runs have the same times.
impl PartialEq for CaseResult<'_> {
    fn eq(&self, other: &Self) -> bool {
        let key = |one: &Self| (one.name, one.case.truth(), one.case.predicted());
        key(self) == key(other)
    }
}

impl Eq for CaseResult<'_> {}

/// The verdict of one gate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CheckResult<'a> {
    /// The gate's flag, such as `min-recall`.
    pub name: &'a str,
    /// Whether the gate is met.
    pub passed: bool,
    /// Whether there are too few cases to be sure of that.
    pub undecided: bool,
    /// The figure that was judged, if there is one.
    pub value: Option<f64>,
    /// The gate's limit.
    pub limit: Option<f64>,
    /// The verdict in words.
    pub message: &'a str,
}

impl<'a> CheckResult<'a> {
    pub(super) fn of(check: &'a Check) -> Self {
        let &Check { ref name, passed, undecided, value, limit, ref message, .. } = check;
        Self { name, passed, undecided, value, limit, message }
    }
}
