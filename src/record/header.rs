//! What a record says about a run as a whole: model, data, settings and machine.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{GateSettings, Hash, Selection};
use crate::backend::Runtime;
use crate::dataset::{DataKind, DataOptions};
use crate::host::Host;
use crate::model::Format;
use crate::preprocess::Preprocessing;
use crate::tensor::TensorInfo;

/// All that is known before the first case runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub boardcheck_version: String,
    /// In RFC 3339's form.
    pub started: String,
    pub host: Host,
    /// The other machines that ran shards of a merged run, or began a resumed one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hosts: Vec<Host>,
    pub backend: Runtime,
    pub model: ModelFacts,
    pub data: DataFacts,
    pub classes: ClassList,
    pub preprocessing: Preprocessing,
    pub settings: Settings,
    pub selection: Selection,
    /// How many cases the selection comes to.
    pub planned: usize,
    pub gates: GateSettings,
    /// Of the predictions in the validation file, if there is one.
    pub validation_hash: Option<Hash>,
    /// What the user should hear.
    pub notes: Vec<String>,
}

/// The model that ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFacts {
    pub path: String,
    pub format: Format,
    /// Of the file, followed by its external weights.
    pub sha256: String,
    pub input: TensorInfo,
    pub output: TensorInfo,
    /// Cases per inference.
    pub batch: usize,
}

impl ModelFacts {
    /// The file's name without its folder.
    pub fn name(&self) -> &str {
        Path::new(&self.path).file_name().and_then(|name| name.to_str()).unwrap_or(&self.path)
    }
}

/// The data set that the cases were chosen from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFacts {
    /// Opens the data again: its paths are absolute.
    #[serde(flatten)]
    pub options: DataOptions,
    pub kind: DataKind,
    /// In the whole data set.
    pub cases: usize,
    /// SHA-256 over the cases' names and sizes.
    pub fingerprint: String,
    /// Of the cases' stored bytes: all of a modest array, else a few spread over the data.
    pub content_hash: Hash,
    /// Of all the labels, if there is ground truth.
    #[serde(rename = "labels_hash")]
    pub labels: Option<Hash>,
}

/// The model's classes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassList {
    pub count: usize,
    pub names: Option<Vec<String>>,
}

impl ClassList {
    /// The class's name, if it has one that says more than its index.
    pub fn name(&self, class: usize) -> Option<&str> {
        let name = self.names.as_ref()?.get(class)?;
        (!name.is_empty() && *name != class.to_string()).then_some(name)
    }

    /// `3 (cat)`, or `3` for a class without a name.
    pub fn describe(&self, class: usize) -> String {
        self.name(class).map_or_else(|| class.to_string(), |name| format!("{class} ({name})"))
    }
}

/// The choices that no other part of the header shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub label_offset: i64,
    pub skip_unreadable: bool,
    pub fp16_turbo_mode: bool,
    pub bf16_turbo_mode: bool,
    /// Threads for one inference.
    pub threads: usize,
    /// Cases in flight.
    pub jobs: usize,
}

impl Header {
    /// Notes the machines on which `part` of this run was done.
    pub fn add_hosts_of(&mut self, part: &Self) {
        for host in [&part.host].into_iter().chain(&part.other_hosts) {
            if *host != self.host && !self.other_hosts.contains(host) {
                self.other_hosts.push(host.clone());
            }
        }
    }

    /// What keeps the two from being parts of one run, if anything. Paths, machines and the
    /// shard may differ.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        macro_rules! differs {
            ($($($field:ident).+),+) => { $(self.$($field).+ != other.$($field).+)||+ };
        }
        [
            ("the version of boardcheck", differs!(boardcheck_version)),
            ("the model", differs!(model.sha256)),
            ("the data", differs!(data.fingerprint, data.content_hash, data.cases)),
            ("the model's input or output", differs!(model.input, model.output, model.batch)),
            ("the --label-offset setting", differs!(settings.label_offset)),
            ("the data's ground truth", differs!(data.labels)),
            ("the list of class names", differs!(classes)),
            ("the preprocessing setting", differs!(preprocessing, data.options.ignore_exif)),
            ("a turbo mode setting", differs!(settings.fp16_turbo_mode, settings.bf16_turbo_mode)),
            ("the --skip-unreadable setting", differs!(settings.skip_unreadable)),
            ("the choice of cases", differs!(selection.first, selection.ids, selection.wrap)),
            ("a gate's setting", !self.gates.asks_the_same_as(&other.gates)),
            ("the validation file", differs!(validation_hash)),
        ]
        .into_iter()
        .find_map(|(what, differs)| differs.then_some(what))
        .or_else(|| self.backend.difference(&other.backend))
    }
}
