//! The jobs that can be done on any machine, and what comes back from them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::dataset::DataOptions;
use crate::jobs::bench;
use crate::jobs::compare;
use crate::jobs::inspect::{self, Inspection};
use crate::jobs::survey::Survey;
use crate::jobs::verify;
use crate::paths::{PathRole, Paths};
use crate::preprocess::PreprocessOptions;
use crate::record::Selection;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::record::verification::Verification;
use crate::run::{Event, Resume};
use crate::spec::RunSpec;
use crate::target::runtime::RuntimeOptions;

/// A job as plain data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Run(Box<RunSpec>, Option<Box<Resume>>),
    Compare(Box<compare::CompareSpec>),
    Verify(Box<verify::VerifySpec>),
    Bench(Box<bench::BenchSpec>),
    Inspect(Box<inspect::InspectSpec>),
    Survey(RuntimeOptions),
}

/// What a task says while it goes on.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly all are cases, the large variant")]
pub enum Update {
    Event(Event),
    /// What the user should hear.
    Notes(Vec<String>),
    /// The steps that are done, and the steps in all.
    Progress(usize, usize),
}

/// The result of each kind of [`Task`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Ran,
    Compared(Box<Comparison>),
    Verified(Box<Verification>),
    Measured(Box<Benchmark>),
    Inspected(Box<Inspection>),
    Surveyed(Box<Survey>),
}

impl Task {
    pub fn run(job: &RunSpec) -> Self {
        Self::Run(Box::new(job.clone()), None)
    }

    /// The data, and the cases of it that are opened.
    pub(super) fn data(&self) -> Option<(&DataOptions, Selection)> {
        match self {
            Self::Run(job, _) => Some((&job.data, job.cases.selection.clone())),
            Self::Compare(job) => Some((job.data.as_ref()?, job.cases.selection.clone())),
            Self::Verify(job) => {
                let first = Some(verify::MAX_CASES);
                Some((job.data.as_ref()?, Selection { first, ..Selection::default() }))
            }
            Self::Bench(plan) => {
                let first = plan.batches.iter().copied().max();
                Some((plan.data.as_ref()?, Selection { first, ..Selection::default() }))
            }
            Self::Inspect(_) | Self::Survey(_) => None,
        }
    }

    pub(super) fn preprocessing(&self) -> Vec<&PreprocessOptions> {
        match self {
            Self::Run(job, _) => vec![&job.model.preprocess],
            Self::Compare(job) => job.models().map(|model| &model.preprocess).collect(),
            Self::Verify(job) => vec![&job.model.preprocess],
            Self::Bench(plan) => vec![&plan.preprocess],
            Self::Inspect(_) | Self::Survey(_) => Vec::new(),
        }
    }
}

impl Paths for Task {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        match self {
            Self::Run(job, _) => job.paths(),
            Self::Compare(job) => job.paths(),
            Self::Verify(job) => job.paths(),
            Self::Bench(plan) => plan.paths(),
            Self::Inspect(request) => request.paths(),
            Self::Survey(options) => options.paths(),
        }
    }
}
