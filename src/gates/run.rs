//! The gates on one run.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, at_least};
use crate::paths::{PathRole, Paths};
use crate::record::{Case, Check, Fault, Record};
use crate::values::fraction;

/// What a run must achieve to pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct RunGates {
    /// Fail if any case is not predicted as its label
    #[arg(long)]
    pub require_correct: bool,
    /// Fail below this top-1 accuracy, such as 0.85
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_accuracy: Option<f64>,
    /// Fail if a prediction differs from this file's: one class index a line, line n for case n
    #[arg(long = "validation-file-in", value_name = "FILE")]
    pub validation_file: Option<PathBuf>,
}

impl Gates for RunGates {}

impl Paths for RunGates {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(&mut self.validation_file)
    }
}

impl RunGates {
    /// Refuses gates that could not be judged.
    pub fn check_usable(&self, has_labels: bool) -> Result<()> {
        let flag = if self.require_correct { "--require-correct" } else { "--min-accuracy" };
        ensure!(
            has_labels || !(self.require_correct || self.min_accuracy.is_some()),
            "{flag} needs ground truth, and the data has no labels: give --labels FILE, or put \
             the images in one folder a class"
        );
        Ok(())
    }

    /// A verdict for each gate that is set, and for each kind of fault that occurred.
    pub fn judge(&self, record: &Record) -> Vec<Check> {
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
        if self.validation_file.is_some() {
            let fault = "differ from the validation file";
            checks.push(no_case(record, "validation-file", fault, Case::misses_expected));
        }
        if self.require_correct {
            checks.push(no_case(record, "require-correct", "are incorrect", Case::misses_label));
        }
        if let Some(minimum) = self.min_accuracy {
            let (accuracy, correct) = record.accuracy().zip(record.correct(1)).unwrap_or_default();
            let cases = record.cases.len();
            let figure = format!("top-1 accuracy {accuracy:.4} ({correct} of {cases})");
            checks.push(at_least("min-accuracy", &figure, accuracy, minimum));
        }
        checks
    }
}

/// The verdict of a gate that no case may fail.
fn no_case(record: &Record, name: &str, fault: &str, fails: fn(&Case) -> bool) -> Check {
    let total = record.cases.len();
    let mut failing = record.cases.iter().filter(|case| fails(case));
    let Some(Case { id, name: case, .. }) = failing.next() else {
        return Check::new(name, true, format!("0 of {total} cases {fault}"));
    };
    let count = 1 + failing.count();
    Check::new(name, false, format!("{count} of {total} cases {fault}, first case {id} ({case})"))
}
