//! What `verify` found: for each operator, whether a runtime's differences are rounding or a fault.

mod summary;

use serde::{Deserialize, Serialize};
use strum::Display;

pub(super) use self::summary::first_few;
use super::stored::Kind;
use crate::host::Host;
use crate::model::Format;
use crate::target::runtime::{RuntimeFacts, RuntimeName, worker_files};
use crate::tensor::ElementType;

pub const KIND: Kind = Kind { name: "verify", version: 1 };

/// One model on one runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub verdict: Verdict,
    /// The gravest first.
    pub faults: Vec<Defect>,
    /// Errors beyond rounding that are small and were shown to be harmless, the gravest first.
    #[serde(default)]
    pub imprecise: Vec<Defect>,
    /// The runtime's run of the file against the engine's, if there are faults or imprecise operators.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_model: Option<Effect>,
    /// Set if the runtime does not load the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// What was seen, if the verdict is [`Verdict::NotRepeatable`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_repeatable: Option<String>,
    /// The indices of the operators that could not be judged.
    pub not_judged: Vec<usize>,
    /// In running order.
    pub operators: Vec<Operator>,
    /// How many more operators the model has, which were not chosen.
    #[serde(default)]
    pub left_out: usize,
    pub pieces: Pieces,
    /// Of the model file itself. It is run only if its operators and pieces show no fault.
    #[serde(default)]
    pub outputs: Vec<Output>,
    pub boardcheck_version: String,
    pub host: Host,
    /// As it ran the whole model. `None` if it crashed on that, and on each operator.
    pub backend: Option<RuntimeFacts>,
    /// As `--compute` names the runtime.
    pub compute: RuntimeName,
    pub model: String,
    /// The data that inputs were made from, if any.
    pub data: Option<String>,
    pub seed: u64,
    pub allow_float16: bool,
    #[serde(default)]
    pub max_steps: Option<u32>,
    #[serde(default)]
    pub require_rounding: bool,
    /// Whether an operator that was not judged stands in the way of a pass.
    pub judge_all: bool,
    pub notes: Vec<String>,
    /// They come back from a board this way, and are taken out before the record is stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reproducers: Vec<Reproducer>,
}

/// From the best to the worst.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Exact,
    Rounding,
    /// Beyond rounding, but small and harmless.
    Imprecise,
    #[strum(to_string = "not judged")]
    #[default]
    NotJudged,
    Fault,
    #[strum(to_string = "not repeatable")]
    NotRepeatable,
}

/// One operator, run alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operator {
    /// Its index in the model.
    pub operator: usize,
    pub kind: String,
    /// The tensor that it computes.
    pub output: String,
    pub element_type: Option<ElementType>,
    pub verdict: Verdict,
    /// `None` if it did not run, or the runtime has no delegate or provider.
    pub ran_on: Option<Device>,
    pub errors: Option<Errors>,
    /// Why it was not judged.
    pub reason: Option<String>,
    /// Whether the runtime, or its compiler, does not take it alone.
    #[serde(default)]
    pub is_refused: bool,
    /// The piece that `errors` come from, if it does not load alone or is wrong only there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judged_in: Vec<usize>,
}

/// One output of the model file, against its operators one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub verdict: Verdict,
    pub errors: Option<Errors>,
    /// Why it was not judged.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[strum(to_string = "delegate")]
    Delegate,
    #[strum(to_string = "CPU")]
    Cpu,
}

/// How far a runtime's results lie from the expected ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub unit: Unit,
    pub largest: f64,
    /// The largest error that rounding explains.
    pub bound: f64,
    pub bias: f64,
    pub inferences: usize,
    pub values: u64,
    pub differing: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Of an integer tensor.
    #[default]
    Steps,
    /// A share of the largest magnitude in a float tensor.
    Relative,
}

impl Unit {
    pub fn show(self, error: f64) -> String {
        match self {
            _ if error >= f32::MAX.into() => "infinite".into(),
            Self::Relative if error != 0.0 => format!("{error:.1e}"),
            _ => format!("{error:.0}"),
        }
    }
}

/// The runs of several operators together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pieces {
    pub judged: usize,
    /// Those that gave other results than their operators one at a time.
    pub differing: usize,
    /// Those that the runtime refused, or that no input suited.
    pub not_judged: usize,
}

/// What some errors do to the model's results.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// Of the whole model.
    pub inputs: usize,
    /// `None` if the model has a single score.
    pub changed_predictions: Option<usize>,
    pub unit: Unit,
    /// The most that a score moves.
    pub score_change: f64,
    /// The most that small errors in the scores themselves, or rounding in every operator, would.
    pub harmless: f64,
}

impl Effect {
    pub fn is_harmless(&self) -> bool {
        self.score_change <= self.harmless
    }

    /// Above 1 for harm.
    pub fn gravity(&self) -> f64 {
        self.score_change / self.harmless.max(f32::MIN_POSITIVE.into())
    }
}

/// A runtime's refusal of the whole model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub message: String,
    /// The operators that it also refuses when they are cut out. None were found if it is empty.
    pub operators: Vec<usize>,
    /// Whether it refuses them only together.
    pub only_together: bool,
}

/// A fault, or an imprecise operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Defect {
    /// The index in the model of the operator whose result is wrong.
    pub operator: usize,
    pub kind: String,
    /// The smallest piece that fails. It holds `operator`.
    pub piece: Vec<usize>,
    /// The wrong output, if only the model file itself fails. `operator` is then not to blame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_output: Option<String>,
    pub symptom: Symptom,
    pub message: String,
    /// Of these errors alone, in the engine's run. `None` if that could not be measured.
    #[serde(default)]
    pub effect: Option<Effect>,
}

impl Defect {
    pub fn location(&self) -> String {
        match &self.file_output {
            Some(name) => format!("output '{name}' of the model file"),
            None => format!("{} {}", self.operator, self.kind),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Symptom {
    /// Errors beyond the bound.
    Error,
    Bias,
    /// The runtime crashed, hung or gave up during an inference.
    Failure,
}

/// The files that show one fault without this program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproducer {
    pub folder: String,
    /// Each file's name, and its content in base64.
    pub files: Vec<(String, String)>,
}

impl Reproducer {
    /// The file that describes the fault.
    pub const FACTS: &str = "fault.json";

    pub fn is_folder(name: &str) -> bool {
        name.strip_prefix("operator-").is_some_and(|index| index.parse::<usize>().is_ok())
    }

    pub fn is_file(name: &str) -> bool {
        let number = name.strip_prefix("input-").and_then(|rest| rest.strip_suffix(".npy"));
        let mut workers = [Format::Tflite, Format::Onnx].into_iter().flat_map(worker_files);
        number.is_some_and(|number| number.parse::<usize>().is_ok())
            || ["input.npy", "expected.npy", "actual.npy"].contains(&name)
            || [Self::FACTS, "model.tflite", "model.onnx", "reproduce.py"].contains(&name)
            || workers.any(|(own, _)| own == name)
    }
}

impl Verification {
    pub fn passed(&self) -> bool {
        // Records of earlier releases do not have this in their verdict.
        let is_complete = self.not_judged.is_empty() && !self.lacks_pieces();
        self.verdict <= Verdict::Imprecise && (is_complete || !self.judge_all)
    }

    /// Whether the model has operators that run together, and none could be judged so.
    pub fn lacks_pieces(&self) -> bool {
        self.pieces.judged == 0 && self.pieces.not_judged > 0 && self.outputs.is_empty()
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.operators.iter().filter(|operator| operator.verdict == verdict).count()
    }
}
