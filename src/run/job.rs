//! What a run is asked to do, as plain data.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::LoadOptions;
use crate::dataset::DataOptions;
use crate::preprocess::{PreprocessOptions, Resampler};
use crate::record::{Gates, Selection};

/// A model, and how data is to be fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelOptions {
    pub path: PathBuf,
    pub load: LoadOptions,
    pub preprocess: PreprocessOptions,
    /// For images, if `preprocess` names no resampler. Unlike that one, it is no error with a table.
    pub default_resampler: Option<Resampler>,
    pub class_names: Option<PathBuf>,
    /// Added to every numeric label.
    pub label_offset: i64,
}

/// One run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub model: ModelOptions,
    pub data: DataOptions,
    pub selection: Selection,
    pub gates: Gates,
    /// Cases in flight. By default, as many as keep all cores busy.
    pub jobs: Option<usize>,
    pub skip_unreadable: bool,
    /// Let each thread run case 0 once first, untimed and unchecked.
    pub warm_up: bool,
    /// Send each case's scores along with it.
    pub keep_scores: bool,
    /// Send [`super::Event::Graph`].
    pub graph: bool,
}

impl Job {
    /// The most cases in flight, and the most threads for one inference.
    pub const MOST_THREADS: usize = 1024;
}
