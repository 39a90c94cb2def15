//! What `verify` found without a model: how a runtime does on the built-in ones.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::stored::Kind;
use super::verification::{Device, Errors, Reproducer, Verdict, first_few};
use crate::host::Host;
use crate::model::Format;
use crate::target::runtime::{RuntimeFacts, RuntimeName};

pub const KIND: Kind = Kind { name: "qualify", version: 1 };

/// One runtime on the built-in models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Qualification {
    pub verdict: Verdict,
    /// They are numbered from 1, as are the folders of their reproducers.
    pub faults: Vec<VariantFault>,
    /// Those of one format, operator and type follow each other.
    pub models: Vec<ModelResult>,
    pub boardcheck_version: String,
    pub host: Host,
    /// `None` if it loaded no model.
    pub backend: Option<RuntimeFacts>,
    /// As `--compute` names the runtime.
    pub compute: RuntimeName,
    pub seed: u64,
    /// The words that chose some of the models.
    pub operators: Vec<String>,
    pub allow_float16: bool,
    pub max_steps: Option<u32>,
    pub require_rounding: bool,
    /// They come back from a board this way, and are taken out before the record is stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reproducers: Vec<Reproducer>,
}

/// The type that a model computes in.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Precision {
    Float32,
    Int8,
    Uint8,
    Int16,
    Uint16,
    /// Float values and 8-bit weights.
    Dynamic,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Grade {
    Right,
    Imprecise,
    /// The accelerator left it to the CPU, where it shows no fault.
    #[strum(to_string = "CPU")]
    Cpu,
    Refused,
    #[strum(to_string = "not judged")]
    NotJudged,
    Faulty,
}

/// One built-in model on the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelResult {
    pub format: Format,
    pub kind: String,
    #[serde(rename = "type")]
    pub precision: Precision,
    /// Each trait, such as the stride, with its value.
    pub variant: BTreeMap<String, String>,
    pub outcome: Grade,
    /// `None` if it did not run, or the runtime has no delegate or provider.
    pub ran_on: Option<Device>,
    pub errors: Option<Errors>,
    /// What is wrong, or why it was refused or not judged.
    pub message: Option<String>,
}

/// The plainest model that still fails as some built-in ones do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariantFault {
    pub plainest: ModelResult,
    /// What sets it apart from the operator's plain variant.
    pub needs: Vec<Need>,
    /// The places in `models` of the faulty ones that have all of that.
    pub models: Vec<usize>,
}

/// A trait without which the runtime does not fail so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    #[serde(rename = "trait")]
    pub name: String,
    pub value: String,
    pub plain_value: String,
    /// With the plain value, and all else unchanged.
    pub otherwise: Grade,
}

impl ModelResult {
    /// Whether both belong in one cell of the matrix.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.format, &self.kind, self.precision) == (other.format, &other.kind, other.precision)
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.precision, self.kind)
    }
}

impl Qualification {
    pub fn passed(&self) -> bool {
        self.verdict <= Verdict::Imprecise
    }

    pub fn count(&self, outcome: Grade) -> usize {
        self.models.iter().filter(|model| model.outcome == outcome).count()
    }

    /// The verdict and what it rests on, in one line.
    pub fn summary(&self) -> String {
        let counts = self.models.iter().map(|model| model.outcome).sorted().dedup_with_count();
        let mut counts = counts.map(|(count, outcome)| match outcome {
            Grade::Cpu => format!("{count} left to the CPU"),
            Grade::NotJudged => format!("{count} not judged, which may hide a fault"),
            _ => format!("{count} {outcome}"),
        });
        let faulty = self.faults.iter().map(|fault| fault.plainest.title()).dedup().collect_vec();
        let finding = match faulty.len() {
            0 if self.passed() => "no fault".into(),
            0 => "not judged".into(),
            _ => format!("fault in {}", first_few(&faulty)),
        };
        format!("{finding}: of {} models, {}", self.models.len(), counts.join(", "))
    }
}
