//! What the two ends say to each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::dataset::DataOptions;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::run::{self, Event, ModelOptions, Resume};
use crate::{bench, compare};

/// What a board is asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Run(Box<run::Job>, Option<Box<Resume>>),
    Compare(Box<compare::Job>),
    Bench(Box<bench::Plan>),
    Info { json: bool, plug_ins: Option<PathBuf> },
}

/// One line from the worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The first, with the hash that the program's file has on the board.
    Ready(String),
    Alive,
    /// The places in the manifest of the contents that must be sent.
    Wanted(Vec<usize>),
    Event(Event),
    /// What the user should hear.
    Notes(Vec<String>),
    /// The steps that are done, and the steps in all.
    Progress(usize, usize),
    Done(Outcome),
    Failed(String),
}

/// The result of each kind of [`Task`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Ran,
    Compared(Box<Comparison>),
    Measured(Box<Benchmark>),
    Described(String),
}

/// The paths in a task.
#[derive(Default)]
pub(super) struct Paths<'a> {
    /// Of files that are sent.
    pub sent: Vec<&'a mut PathBuf>,
    /// Of Arm NN's plug-ins, which belong to the board.
    pub on_board: Vec<&'a mut PathBuf>,
}

impl Task {
    pub(super) fn paths(&mut self) -> Paths<'_> {
        let mut paths = Paths::default();
        match self {
            Self::Run(job, _) => {
                let run::Job { model, data, gates, .. } = &mut **job;
                paths.add_model(model);
                paths.add_data(Some(data));
                paths.sent.extend(&mut gates.validation_file);
            }
            Self::Compare(job) => {
                let compare::Job { sides, data, .. } = &mut **job;
                for side in sides {
                    if let compare::Source::Model(model) = side {
                        paths.add_model(model);
                    }
                }
                paths.add_data(data.as_mut());
            }
            Self::Bench(plan) => {
                let bench::Plan { models, load, data, .. } = &mut **plan;
                paths.sent.extend(models);
                paths.on_board.extend(&mut load.dynamic_backends_path);
                paths.add_data(data.as_mut());
            }
            Self::Info { plug_ins, .. } => paths.on_board.extend(plug_ins),
        }
        paths
    }
}

impl<'a> Paths<'a> {
    fn add_model(&mut self, model: &'a mut ModelOptions) {
        self.sent.push(&mut model.path);
        self.sent.extend(&mut model.class_names);
        self.on_board.extend(&mut model.load.dynamic_backends_path);
    }

    fn add_data(&mut self, data: Option<&'a mut DataOptions>) {
        if let Some(DataOptions { path, labels, exclude_list, .. }) = data {
            self.sent.extend([path].into_iter().chain(labels).chain(exclude_list));
        }
    }
}
