//! The jobs that can be done on any machine, and what they say meanwhile.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::jobs::bench::BenchSpec;
use crate::jobs::inspect::InspectSpec;
use crate::jobs::qualify::QualifySpec;
use crate::jobs::verify::VerifySpec;
use crate::judge::ComparisonGates;
use crate::paths::{PathRole, Paths};
use crate::resolve::Plan;
use crate::run::{Event, Resume};
use crate::target::runtime::RuntimeOptions;

/// A job as plain data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Run(Box<Plan>, Option<Box<Resume>>),
    Compare { plans: [Box<Plan>; 2], layers: bool, gates: ComparisonGates },
    Verify(Box<VerifySpec>),
    Qualify(Box<QualifySpec>),
    Bench(Box<BenchSpec>),
    Inspect(Box<InspectSpec>),
    Survey(RuntimeOptions),
}

impl Task {
    /// The options of each runtime that may have a compile step.
    pub(super) fn runtimes(&mut self) -> Vec<&mut RuntimeOptions> {
        match self {
            Self::Run(plan, _) => vec![&mut plan.spec.model.load.runtime],
            Self::Compare { plans, .. } => {
                plans.iter_mut().map(|plan| &mut plan.spec.model.load.runtime).collect()
            }
            Self::Verify(spec) => vec![&mut spec.model.load.runtime],
            Self::Qualify(spec) => vec![&mut spec.load.runtime],
            Self::Bench(spec) => vec![&mut spec.load.runtime],
            Self::Inspect(spec) => vec![&mut spec.load.runtime],
            Self::Survey(options) => vec![options],
        }
    }
}

/// What a task says while it goes on.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly all are cases, the large variant")]
pub enum Update {
    Event(Event),
    /// The steps that are done, and the steps in all.
    Progress(usize, usize),
}

/// A task as a board gets it.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub task: Task,
    /// How its advice is to be worded.
    pub has_keys: bool,
}

impl Paths for Assignment {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        self.task.paths()
    }
}

impl Paths for Task {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        match self {
            Self::Run(job, _) => job.paths(),
            Self::Compare { plans, .. } => plans.iter_mut().flat_map(|plan| plan.paths()).collect(),
            Self::Verify(job) => job.paths(),
            Self::Qualify(job) => job.paths(),
            Self::Bench(plan) => plan.paths(),
            Self::Inspect(request) => request.paths(),
            Self::Survey(options) => options.paths(),
        }
    }
}
