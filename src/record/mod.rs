//! The run record: all that a run found, as plain data. Summaries and reports derive from it.

pub mod benchmark;
mod case;
mod check;
mod choice;
pub mod comparison;
mod detection;
mod failures;
mod fields;
mod hash;
mod header;
pub mod qualification;
pub mod recovery;
mod scoring;
mod selection;
pub mod soak;
pub mod stored;
pub mod suite;
mod summary;
pub mod verification;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::case::{Accepted, Case, Fault, Prediction, Repeats, Score, Skipped, TOP};
pub use self::check::{Check, GateSettings};
pub use self::choice::{Choice, Tested};
pub use self::detection::{Detection, OperatingPoint, Target};
pub use self::fields::{Field, Storable, messages};
pub use self::hash::Hash;
pub use self::header::{ClassList, DataFacts, Header, ModelFacts, Settings};
pub use self::scoring::{OutputKind, ScoreKind, ScoreScale, Scoring, ScoringOptions};
pub use self::selection::{CaseList, Selection, Shard};
pub use self::summary::{ClassSummary, Summary};
use crate::paths::{self, Destination};
use crate::{limits, text};

/// A finished run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// A verdict for each gate that was set, and for each kind of fault that occurred.
    pub checks: Vec<Check>,
    #[serde(flatten)]
    pub header: Header,
    /// In id order, and never empty.
    pub cases: Vec<Case>,
    /// In id order.
    pub skipped: Vec<Skipped>,
    /// Absent for the built-in engine, and for a device's stored scores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<soak::Soak>,
}

impl Record {
    pub const KIND: stored::Kind = stored::Kind { name: "run", version: 2 };

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&stored::Document::new(path, text::read(path)?)?)
    }

    /// A record whose indices can be trusted.
    pub fn parse(document: &stored::Document) -> Result<Self> {
        let (mut record, path) = (document.parse::<Self>(Self::KIND)?, document.path().display());
        record.verify().with_context(|| format!("{path} is a damaged run record"))?;
        record.settle_earlier_release();
        paths::restore(&mut record.header.data.options, document.path());
        Ok(record)
    }

    /// Writes the record, with its summary for other programs to read.
    pub fn write(&self, out: &mut Destination) -> Result<()> {
        // Field by field, since a copy of the cases could double the memory that a run takes.
        #[derive(Serialize)]
        struct WithResults<'a> {
            passed: bool,
            summary: Summary,
            checks: Vec<Check>,
            #[serde(flatten)]
            header: Header,
            cases: &'a [Case],
            skipped: Vec<Skipped>,
            #[serde(skip_serializing_if = "Option::is_none")]
            repeats: &'a Option<Repeats>,
            #[serde(skip_serializing_if = "Option::is_none")]
            soak: Option<soak::Soak>,
        }
        let Self { checks, header, cases, skipped, repeats, soak } = self;
        let results = WithResults {
            passed: self.passed(),
            summary: self.summary(),
            checks: checks.without_home(),
            header: header.stored_in(out.folder),
            cases,
            skipped: skipped.without_home(),
            repeats,
            soak: soak.without_home(),
        };
        stored::Kind { version: header.format_version(), ..Self::KIND }.write_as_is(out, &results)
    }

    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    /// What each content is predicted as.
    pub fn predictions(&self) -> impl Iterator<Item = (Hash, Prediction)> {
        self.cases.iter().filter_map(|case| Some((case.source_hash, case.predicted()?)))
    }

    /// Whether the runtime gave the same answer to every case that it got again.
    pub fn is_repeatable(&self) -> bool {
        self.repeats.iter().all(|repeats| repeats.differing.is_empty())
            && self.soak.iter().all(|soak| !soak.answers.changes_predictions)
    }

    /// Checks what the rest of the program relies on, for a record that came from outside.
    pub fn verify(&self) -> Result<()> {
        let Header { classes, data, selection, planned, scoring, .. } = &self.header;
        ensure!((2..=limits::CLASSES).contains(&classes.count), "it has {} classes", classes.count);
        ensure!(
            classes.names.as_ref().is_none_or(|names| names.len() == classes.count),
            "its class names do not fit its classes"
        );
        ensure!(
            scoring.among.iter().flatten().all(|&class| class < classes.count),
            "it chooses among classes that it lacks"
        );
        let held = self.cases.len() + self.skipped.len();
        ensure!(!self.cases.is_empty(), "it has no cases");
        ensure!(held == *planned, "it holds {held} of its {planned} cases");
        let ids = self.cases.iter().map(|case| case.id);
        let ids = ids.merge(self.skipped.iter().map(|skipped| skipped.id));
        ensure!(ids.tuple_windows().all(|(a, b)| a < b), "its cases are repeated or out of order");
        let id_bound = if selection.wrap { Selection::MAX_CASES } else { data.cases };
        for case in &self.cases {
            let id = case.id;
            ensure!(id < id_bound.min(Selection::MAX_CASES), "case {id} lies past its data");
            ensure!(
                case.named_classes().iter().all(|&class| class < classes.count)
                    && [0, classes.count].contains(&case.scores.len()),
                "case {id} names an unknown class"
            );
            let is_multi_label = scoring.options.multi_label;
            let is_ascending = |labels: &Vec<usize>| labels.is_sorted_by(|a, b| a < b);
            ensure!(
                case.labels.as_ref().is_none_or(|labels| is_multi_label && is_ascending(labels))
                    && (case.label.is_none() || !is_multi_label),
                "the labels of case {id} do not fit its scoring"
            );
            ensure!(case.time_ms >= 0.0, "case {id} has a negative time");
            ensure!(
                case.truth().is_some() == data.labels.is_some(),
                "only some of its cases have labels"
            );
        }
        Ok(())
    }
}
