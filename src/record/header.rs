//! What a record says about a run as a whole: model, data, settings and machine.

use std::path::Path;

use anyhow::{Result, bail};
use boardcheck_settings::{LABEL_OFFSET, SKIP_UNREADABLE, THRESHOLD};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Choice, GateSettings, Hash, OutputKind, Prediction, Scoring, Selection};
use crate::dataset::{DataKind, DataOptions};
use crate::host::Host;
use crate::model::Format;
use crate::preprocess::Preprocessing;
use crate::suggest::did_you_mean;
use crate::target::runtime::RuntimeFacts;
use crate::tensor::TensorInfo;

/// All that is known before the first case runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub boardcheck_version: String,
    /// A hash of the program's source. Earlier releases lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boardcheck_build: Option<String>,
    /// The name of the release that was tested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// In RFC 3339's form.
    pub started: String,
    pub host: Host,
    /// The other machines that ran shards of a merged run, or began a resumed one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hosts: Vec<Host>,
    pub backend: RuntimeFacts,
    pub model: ModelFacts,
    pub data: DataFacts,
    pub classes: ClassList,
    pub preprocessing: Preprocessing,
    #[serde(default)]
    pub scoring: Scoring,
    pub settings: Settings,
    #[serde(default)]
    pub choices: Vec<Choice>,
    pub selection: Selection,
    /// How many cases the selection comes to.
    pub planned: usize,
    /// See [`Selection::classes_left_out`].
    #[serde(default)]
    pub classes_left_out: usize,
    pub gates: GateSettings,
    /// Of the predictions in the validation file, if there is one.
    pub validation_hash: Option<Hash>,
    /// How many entries the validation file has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation_entries: Option<usize>,
    /// Of the stored bytes of every chosen case of a data folder, those of other shards included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen_hash: Option<Hash>,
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
    /// The rows of the input, all of which hold the one case that runs.
    pub batch: usize,
    /// The size of the file and its external weights. The first records lack it.
    pub bytes: Option<u64>,
    /// The most that the tensors between the layers take at one time.
    pub activation_bytes: Option<u64>,
}

impl ModelFacts {
    /// Of the output's quantization, or zero.
    pub fn step(&self) -> f32 {
        self.output.quantization.map_or(0.0, |output| output.scale)
    }

    /// The file's name without its folder.
    pub fn name(&self) -> &str {
        Path::new(&self.path).file_name().and_then(|name| name.to_str()).unwrap_or(&self.path)
    }
}

/// The data set that the cases were chosen from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFacts {
    /// Opens the data again. Its paths are absolute here, and relative to the file when stored.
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

    pub fn describe_prediction(&self, prediction: &Prediction) -> String {
        match (prediction, prediction.classes()) {
            (Prediction::Unknown, _) => "unknown".into(),
            (_, []) => "no label".into(),
            (_, classes) => classes.iter().map(|&class| self.describe(class)).join(" + "),
        }
    }

    /// The class that the user means by a name or, if no class has that name, by an index.
    pub fn find(&self, typed: &str) -> Result<usize> {
        let names = self.names.as_deref().unwrap_or_default();
        let loose = |name: &str| name.to_lowercase().replace(['_', '-'], " ");
        let mut found = names.iter().positions(|name| name == typed).collect_vec();
        if found.is_empty() {
            found = names.iter().positions(|name| loose(name) == loose(typed)).collect();
        }
        let last = self.count - 1;
        match (&found[..], typed.parse::<usize>()) {
            (&[class], _) => Ok(class),
            ([], Ok(class)) if class <= last => Ok(class),
            ([], _) if names.is_empty() => bail!(
                "the model has no class '{typed}': give an index from 0 to {last}, or run it with \
                 a list of class names"
            ),
            ([], _) => bail!(
                "the model has no class '{typed}': give a name, such as '{}', or an index from 0 \
                 to {last}.{}",
                names[last],
                did_you_mean(typed, names.iter().map(String::as_str))
            ),
            _ => {
                bail!("classes {} are all named '{typed}': give an index", found.iter().join(", "))
            }
        }
    }
}

/// The choices that no other part of the header shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub label_offset: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_order: Option<Vec<usize>>,
    pub skip_unreadable: bool,
    /// Whether the normalization was assumed, with no quantized range to go by.
    #[serde(default)]
    pub guessed_normalization: bool,
    pub fp16_turbo_mode: bool,
    pub bf16_turbo_mode: bool,
    /// Threads for one inference.
    pub threads: usize,
    /// Cases in flight.
    pub jobs: usize,
}

impl Header {
    /// The oldest version that holds such a run. A reader of version 1 would take each case's best
    /// class for its prediction.
    pub(super) fn format_version(&self) -> u32 {
        if self.scoring.has_threshold() { 2 } else { 1 }
    }

    /// Whether each case has one label and a score for each class, as top-k accuracy needs.
    pub fn ranks_classes(&self) -> bool {
        !self.scoring.options.multi_label && self.scoring.output != OutputKind::Label
    }

    /// Whether the scores came from a device's files, and no model ran.
    pub fn has_stored_scores(&self) -> bool {
        self.backend.name == "scores"
    }

    /// The classes that may be predicted.
    pub fn candidates(&self) -> Vec<usize> {
        self.scoring.among.clone().unwrap_or_else(|| (0..self.classes.count).collect())
    }

    /// What top-`k` accuracy is called for such a run.
    pub fn accuracy_name(&self, k: usize) -> String {
        match self.scoring.options.multi_label {
            true => "exact-match accuracy".into(),
            false => format!("top-{k} accuracy"),
        }
    }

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
    pub fn difference(&self, other: &Self) -> Option<String> {
        macro_rules! differs {
            ($($($field:ident).+),+) => { $(self.$($field).+ != other.$($field).+)||+ };
        }
        [
            ("the version of boardcheck", differs!(boardcheck_version, boardcheck_build)),
            ("the model", differs!(model.sha256)),
            // The first two share a version, and only the second stores the model's size.
            (
                "the release of boardcheck",
                self.model.bytes.is_some() != other.model.bytes.is_some(),
            ),
            ("the data", differs!(data.fingerprint, data.content_hash, data.cases)),
            (
                "the model's input or output",
                differs!(model.input, model.output, model.batch, scoring.output),
            ),
            (&*format!("the {LABEL_OFFSET} setting"), differs!(settings.label_offset)),
            ("the data's ground truth", differs!(data.labels)),
            ("the list of class names", differs!(classes)),
            ("the preprocessing setting", differs!(preprocessing, data.options.ignore_exif)),
            (
                &*format!("a setting for the scores, such as {THRESHOLD},"),
                differs!(scoring.options, scoring.among),
            ),
            ("a turbo mode setting", differs!(settings.fp16_turbo_mode, settings.bf16_turbo_mode)),
            (&*format!("the {SKIP_UNREADABLE} setting"), differs!(settings.skip_unreadable)),
            (
                "the choice of cases",
                differs!(selection.first, selection.sample, selection.ids, selection.wrap),
            ),
            ("a gate's setting", !self.gates.asks_the_same_as(&other.gates)),
            ("the validation file", differs!(validation_hash)),
        ]
        .into_iter()
        .find_map(|(what, differs)| differs.then(|| what.to_owned()))
        .or_else(|| self.backend.difference(&other.backend))
        // A part on the CPU must not pass as one on the NPU.
        .or_else(|| differs!(backend.placement).then(|| "the operators' placement".into()))
    }
}
