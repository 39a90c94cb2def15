//! The jobs that can be done on any machine, and what comes back from them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::dataset::DataOptions;
use crate::jobs::bench;

use crate::jobs::inspect::{self, Inspection};
use crate::jobs::survey::Survey;
use crate::jobs::verify;
use crate::judge::ComparisonGates;
use crate::paths::{PathRole, Paths};
use crate::preprocess::PreprocessOptions;
use crate::record::Selection;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::record::verification::Verification;
use crate::resolve::Plan;
use crate::run::{Event, Resume};
use crate::target::runtime::RuntimeOptions;

/// A job as plain data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Run(Box<Plan>, Option<Box<Resume>>),
    Compare { plans: [Box<Plan>; 2], layers: bool, gates: ComparisonGates },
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

    /// The steps that are done, and the steps in all.
    Progress(usize, usize),
}

macro_rules! task_results {
    ($($name:ident($result:ty)),+) => {
        /// The result of each kind of [`Task`].
        #[derive(Debug, Serialize, Deserialize)]
        pub enum TaskResult {
            $($name(Box<$result>)),+
        }
        $(
            impl From<$result> for TaskResult {
                fn from(result: $result) -> Self {
                    Self::$name(Box::new(result))
                }
            }

            impl From<TaskResult> for Option<$result> {
                fn from(result: TaskResult) -> Self {
                    if let TaskResult::$name(result) = result { Some(*result) } else { None }
                }
            }
        )+
    };
}

task_results!(
    Ran(()),
    Compared(Comparison),
    Verified(Verification),
    Measured(Benchmark),
    Inspected(Inspection),
    Surveyed(Survey)
);

impl Task {
    /// The data, and the cases of it that are opened.
    pub(super) fn data(&self) -> Option<(&DataOptions, Selection)> {
        match self {
            Self::Run(plan, _) | Self::Compare { plans: [plan, _], .. } => {
                Some((&plan.spec.data, plan.selection()))
            }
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
            Self::Run(plan, _) => vec![&plan.spec.model.preprocess],
            Self::Compare { plans, .. } => {
                plans.iter().map(|plan| &plan.spec.model.preprocess).collect()
            }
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
            Self::Compare { plans, .. } => plans.iter_mut().flat_map(|plan| plan.paths()).collect(),
            Self::Verify(job) => job.paths(),
            Self::Bench(plan) => plan.paths(),
            Self::Inspect(request) => request.paths(),
            Self::Survey(options) => options.paths(),
        }
    }
}
