//! A loaded model that is known to be a classifier, and how its scores are read.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{MULTI_LABEL, OUTPUT_NAME, PRESENT_CLASSES_ONLY, THRESHOLD};
use itertools::Itertools;

use super::Config;
use crate::dataset::{ClassOptions, Classes};
use crate::engine::memory::footprint;
use crate::model::{self, ModelFile, ModelInfo, Quantizer, SingleScore};
use crate::preprocess::{case_shape, long_axes};
use crate::record::{ClassList, ModelFacts, OutputKind, ScoreKind, Scoring};
use crate::spec::ModelSpec;
use crate::target::runtime::{self, Inference, LoadOptions, Model, Session};
use crate::tensor::{ElementType, Tensor, TensorInfo};
use crate::{host, limits};

/// A model with its classes.
#[derive(Clone)]
pub struct Classifier {
    pub model: Arc<Model>,
    pub classes: Classes,
    pub facts: ModelFacts,
    pub config: Config,
    /// The model's file, and those that hold its weights and its configuration.
    pub files: Vec<PathBuf>,
    pub scoring: Scoring,
    head: Head,
}

/// What the output holds for each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Head {
    Scores(usize),
    /// One value for two classes. If the graph does not tell what it is, a flag or its values must.
    Single(Option<SingleScore>),
    /// The index of one of this many classes.
    Label(usize),
}

impl Classifier {
    /// Loads `file`, which is the one that `options` name.
    pub fn load(file: &ModelFile, options: &ModelSpec, load: &LoadOptions) -> Result<Self> {
        let path = file.path.display();
        // Before the model is loaded, so that they do not take memory at the same time.
        let config = Config::of(file, options.load.tensors.model_config.as_deref(), &load.tensors)?;
        let load = &mut load.clone();
        load.tensors.input_shape = config.input_shape(&load.tensors);
        let footprint = footprint(file, &load.tensors).ok();
        let model = runtime::load(file, load).with_context(|| format!("cannot load {path}"))?;
        let mut classifier = Self::configured(model, file, options, config)?;
        classifier.facts.activation_bytes = footprint.and_then(|sizes| sizes.activation_bytes);
        Ok(classifier)
    }

    /// Takes the `model` that was loaded from `file`. Its activation memory stays unknown.
    pub fn of(model: Model, file: &ModelFile, options: &ModelSpec) -> Result<Self> {
        Self::configured(model, file, options, Config::default())
    }

    /// As [`Self::of`], with what the model's files state.
    pub fn configured(
        model: Model,
        file: &ModelFile,
        options: &ModelSpec,
        config: Config,
    ) -> Result<Self> {
        let (path, info) = (file.path.display(), model.info());
        let head = Head::of(file, info).with_context(|| format!("{path} is no classifier"))?;
        info.inputs.iter().try_for_each(|input| case_shape(input, info.batch).map(drop))?;
        let (count, output) = (head.classes(), head.kind(file, info));
        let asked = &options.scoring;
        ensure!(
            output != OutputKind::Label
                || !(asked.threshold.is_some() || asked.multi_label || asked.present_classes_only),
            "{path} gives only a label, and {THRESHOLD}, {MULTI_LABEL} and {PRESENT_CLASSES_ONLY} \
             need scores: leave them out, or choose an output with scores by {OUTPUT_NAME}"
        );
        let scoring = Scoring { options: asked.clone(), output, among: None };

        config.check_classes(count, &options.classes)?;
        let classes = classes(count, info, &config, &options.classes)?;
        let mut files = file.external_files()?;
        let external = files.iter().filter_map(|path| Some(path.metadata().ok()?.len()));
        let facts = ModelFacts {
            path: path.to_string(),
            format: file.format,
            sha256: file.sha256()?,
            input: info.input().clone(),
            output: info.output.clone(),
            batch: info.batch,
            bytes: Some(file.bytes.len() as u64 + external.sum::<u64>()),
            activation_bytes: None,
        };
        files.insert(0, file.path.clone());
        files.extend_from_slice(&config.files);
        Ok(Self { model: model.into(), classes, facts, config, files, scoring, head })
    }

    /// Its classes under other `options`.
    pub fn classes_under(&self, options: &ClassOptions) -> Result<Classes> {
        classes(self.classes.count(), self.info(), &self.config, options)
    }

    pub fn is_on_engine(&self) -> bool {
        self.model.runtime().compute.iter().all(|name| name.is_engine())
    }

    pub fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    /// Runs one case's `frames` from a fresh state. The last one's outputs count.
    pub fn infer(&self, session: &mut dyn Session, frames: &[Vec<Tensor>]) -> Result<Inference> {
        if self.info().is_stateful {
            session.reset()?;
        }
        last_of(frames.iter().map(|inputs| session.infer(inputs)))
    }

    /// The dequantized values of the case, which is the first row of `output`.
    pub fn values(&self, output: &Tensor) -> Vec<f32> {
        let info = self.info();
        let mut values = output.dequantized(info.output.quantization);
        values.truncate(values.len() / info.batch);
        values
    }

    /// One score for each class. `kind` tells what a single value is, where the model does not.
    pub fn scores(&self, output: &Tensor, kind: Option<ScoreKind>) -> Vec<f32> {
        let mut values = self.values(output);
        if let Some(calibration) = &self.info().metadata.score_calibration {
            calibration.apply(&mut values);
        }
        let first_class: fn(f32) -> f32 = match (self.head, kind) {
            (Head::Scores(_), _) => return values,
            (Head::Label(count), _) => {
                let one_hot = |label| (0..count).map(move |class| f32::from(class as f32 == label));
                return values.into_iter().flat_map(one_hot).collect();
            }
            (Head::Single(Some(SingleScore::Probability)), _)
            | (Head::Single(None), Some(ScoreKind::Probabilities)) => |second| 1.0 - second,
            (Head::Single(Some(SingleScore::Margin)), _) => |second| 0.0 - second,
            (Head::Single(None), _) => |_| 0.0,
        };
        values.into_iter().flat_map(|second| [first_class(second), second]).collect()
    }

    pub(super) fn gives_a_margin(&self) -> bool {
        self.head == Head::Single(Some(SingleScore::Margin))
    }

    /// What the user should hear about the model, if its scores are of this `kind`.
    pub fn notes(&self, kind: Option<ScoreKind>) -> Vec<String> {
        let reading = match self.head {
            Head::Scores(_) => None,
            Head::Single(None) => Some(match kind {
                Some(ScoreKind::Logits) => {
                    "one value, read as a logit: the second class wins above 0"
                }
                Some(_) => "one value, read as a probability: the second class wins above a half",
                None => "one value, the second class's score: a logit or a probability",
            }),
            Head::Single(Some(SingleScore::Probability)) => {
                Some("one probability p: the first class scores 1 - p, the second p")
            }
            Head::Single(Some(SingleScore::Margin)) => {
                Some("one margin m: the first class scores -m, the second m")
            }
            Head::Label(_) => Some("only a label, so there are no figures on scores"),
        };
        let reading = reading.map(|reading| format!("the model gives {reading}"));
        let calibration = (self.info().metadata.score_calibration.is_some())
            .then(|| "the scores are calibrated as the model's metadata states".into());
        let stated = self.info().notes.iter().chain(&self.config.note).chain(&self.classes.notes);
        stated.cloned().chain(reading).chain(calibration).collect()
    }

    /// The cases in flight that keep all cores busy and fit in memory, when the model was loaded
    /// with `options` and a decoded case takes `case_bytes`.
    pub fn jobs_for(&self, options: &LoadOptions, case_bytes: u64) -> usize {
        const THREAD_BYTES: u64 = 4 << 20;
        const WORKER_BYTES: u64 = 64 << 20;
        if self.model.runs_one_at_a_time() {
            return 1;
        }
        let cores = host::usable_cores();
        let threads = options.threads.unwrap_or(1).max(1);
        let ModelFacts { bytes, activation_bytes, batch, .. } = self.facts;
        // Decoding and resizing hold a few copies of a case, and a worker its own copy of the model.
        let activations = activation_bytes.unwrap_or(0).saturating_mul(2 * batch as u64);
        let worker = if self.model.has_queue() { WORKER_BYTES + 2 * bytes.unwrap_or(0) } else { 0 };
        let each = activations.saturating_add(THREAD_BYTES + 3 * case_bytes + worker);
        host::jobs_that_fit((cores / threads).max(1), each)
    }

    pub fn class_list(&self) -> ClassList {
        ClassList { count: self.classes.count(), names: self.classes.names().map(<[_]>::to_vec) }
    }
}

/// The `count` classes of a model, as the flags or else the model name them.
fn classes(
    count: usize,
    info: &ModelInfo,
    config: &Config,
    options: &ClassOptions,
) -> Result<Classes> {
    let stated = config.class_names().map(|(names, _)| names).filter(|names| names.len() > 1);
    let names = stated.or(info.metadata.class_names.as_deref());
    let values = info.metadata.class_values.as_deref();
    Classes::with_offset(count, options.class_names.as_deref(), names, values, options.offset())
}

/// The model once more, for an experiment that no fault of the runtime under test may spoil.
pub fn load_on_engine(spec: &ModelSpec, batch: Option<usize>) -> Option<(Model, ModelFile)> {
    let file = super::preview(&spec.path)?;
    let mut options = spec.load.on_engine().options();
    options.tensors.batch = batch;
    Some((runtime::load(&file, &options).ok()?, file))
}

impl Head {
    fn of(file: &ModelFile, info: &ModelInfo) -> Result<Self> {
        let (TensorInfo { name, element_type, shape, .. }, batch) = (&info.output, info.batch);
        let found = format!(
            "a classifier gives scores of shape [{batch}, classes] or the index of a class, but \
             the output '{name}' is {element_type} of shape {shape:?}"
        );
        let remedy = format!(
            "If another output holds the scores, choose it with {OUTPUT_NAME}; \
                      `boardcheck inspect` lists them"
        );
        let is_score = !matches!(element_type, ElementType::Int32 | ElementType::Int64);
        let axes = long_axes(shape);
        let head = match if batch == 1 { Some(&axes[..]) } else { axes.strip_prefix(&[batch]) } {
            Some([]) => match model::label_classes(file, name)? {
                Some(count) if count > 1 => Self::Label(count),
                None if info.metadata.score_calibration.is_some() => {
                    Self::Single(Some(SingleScore::Probability))
                }
                None if is_score => {
                    let by_range = spans_unit(&info.output).then_some(SingleScore::Probability);
                    Self::Single(model::single_score(file, name)?.or(by_range))
                }
                _ => bail!("{found}, and the graph does not show which classes it names. {remedy}"),
            },
            Some(&[count]) if is_score && count > 0 && batch > 0 => Self::Scores(count),
            _ => bail!("{found}. {remedy}"),
        };
        let most = limits::CLASSES;
        ensure!(head.classes() <= most, "{found}, and the limit is {most} classes");
        Ok(head)
    }

    fn classes(self) -> usize {
        match self {
            Self::Scores(count) | Self::Label(count) => count,
            Self::Single(_) => 2,
        }
    }

    fn kind(self, file: &ModelFile, info: &ModelInfo) -> OutputKind {
        let score = || model::single_score(file, &info.output.name);
        let ends_in_sigmoid = || matches!(score(), Ok(Some(SingleScore::Probability)));
        match self {
            Self::Label(_) => OutputKind::Label,
            Self::Single(None) => OutputKind::SingleScore,
            Self::Single(Some(SingleScore::Margin)) => OutputKind::Scores,
            _ if info.metadata.score_calibration.is_some() => OutputKind::Probabilities,
            _ if spans_unit(&info.output) || ends_in_sigmoid() => OutputKind::Probabilities,
            _ => OutputKind::Scores,
        }
    }
}

/// Whether the quantizer spans just 0 to 1, as a sigmoid's or a softmax's does. That shows even
/// where an NPU's compiler has hidden the operators.
fn spans_unit(output: &TensorInfo) -> bool {
    let of_bytes = Quantizer::of(output).filter(|_| output.element_type.size() == 1);
    of_bytes
        .map(Quantizer::range)
        .is_some_and(|(low, high)| low == 0.0 && (0.99..=1.001).contains(&high))
}

/// The last of a case's inferences, with the time of them all.
pub fn last_of(inferences: impl Iterator<Item = Result<Inference>>) -> Result<Inference> {
    let joined = |earlier: Inference, later: Inference| Inference {
        time: earlier.time + later.time,
        ..later
    };
    inferences.process_results(|all| all.reduce(joined))?.context("a case has no frames")
}
