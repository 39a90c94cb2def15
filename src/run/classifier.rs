//! A loaded model that is known to be a classifier, and how its scores are read.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::dataset::Classes;
use crate::engine::memory::footprint;
use crate::model::{self, LoneScore, ModelFile, ModelInfo};
use crate::record::{ClassList, ModelFacts, OutputKind, Scoring};
use crate::spec::ModelSpec;
use crate::target::runtime::{self, LoadOptions, Model};
use crate::tensor::{ElementType, Tensor, TensorInfo};
use crate::{host, limits};

/// A model with its classes.
pub struct Classifier {
    pub model: Box<dyn Model>,
    pub classes: Classes,
    pub facts: ModelFacts,
    /// The model's file and those that hold its weights.
    pub files: Vec<PathBuf>,
    pub scoring: Scoring,
    head: Head,
}

/// What the output holds for each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Head {
    Scores(usize),
    /// One value for two classes. If the graph does not tell what it is, its values will.
    Lone(Option<LoneScore>),
    /// The index of one of this many classes.
    Label(usize),
}

impl Classifier {
    /// Loads `file`, which is the one that `options` name.
    pub fn load(file: &ModelFile, options: &ModelSpec) -> Result<Self> {
        let path = file.path.display();
        // Before the model is loaded, so that the two do not take memory at the same time.
        let footprint = footprint(file, &options.load.tensors.options()).ok();
        let model = runtime::load(file, &options.load.options())
            .with_context(|| format!("cannot load {path}"))?;
        let info = model.info();
        let head = Head::of(file, info).with_context(|| format!("{path} is no classifier"))?;
        let count = match head {
            Head::Scores(count) | Head::Label(count) => count,
            Head::Lone(_) => 2,
        };
        let output = head.kind(file, info);
        let asked = &options.scoring;
        ensure!(
            output != OutputKind::Label
                || !(asked.threshold.is_some() || asked.multi_label || asked.present_classes_only),
            "{path} gives only a label, and --threshold, --multi-label and --present-classes-only \
             need scores: leave them out, or choose an output with scores by --output-name"
        );
        let scoring = Scoring { options: asked.clone(), output, among: None };
        let default_names = options.default_class_names.as_deref();
        let classes = Classes::with_offset(
            count,
            options.classes.class_names.as_deref(),
            info.metadata.class_names.as_deref().or(default_names.filter(|all| all.len() == count)),
            info.metadata.class_values.as_deref(),
            options.classes.label_offset,
        )?;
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
            activation_bytes: footprint.and_then(|sizes| sizes.activation_bytes),
        };
        files.insert(0, file.path.clone());
        Ok(Self { model, classes, facts, files, scoring, head })
    }

    pub fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    /// One dequantized score for each class, for each case of a batch in turn.
    pub fn scores(&self, output: &Tensor) -> Vec<f32> {
        let info = self.info();
        let mut values = output.dequantized(info.output.quantization);
        if let Some(calibration) = &info.metadata.score_calibration {
            let width = (values.len() / info.batch).max(1);
            values.chunks_mut(width).for_each(|scores| calibration.apply(scores));
        }
        match self.head {
            Head::Scores(_) => values,
            Head::Lone(lone) => {
                let first = |second: f32| match lone {
                    Some(LoneScore::Probability) => 1.0 - second,
                    Some(LoneScore::Margin) => 0.0 - second,
                    None => 0.0,
                };
                values.into_iter().flat_map(|second| [first(second), second]).collect()
            }
            Head::Label(count) => {
                let one_hot = |label| (0..count).map(move |class| f32::from(class as f32 == label));
                values.into_iter().flat_map(one_hot).collect()
            }
        }
    }

    /// What the user should hear about the model.
    pub fn notes(&self) -> Vec<String> {
        let reading = match self.head {
            Head::Scores(_) => None,
            Head::Lone(Some(LoneScore::Probability)) => {
                Some("one probability p: the first class scores 1 - p, the second p")
            }
            Head::Lone(Some(LoneScore::Margin)) => {
                Some("one margin m: the first class scores -m, the second m")
            }
            Head::Lone(None) => Some(
                "one value a case, which is taken for the second class's score: a logit, against 0 \
                 for the first class, unless the values prove to be probabilities",
            ),
            Head::Label(_) => Some("only a label, so there are no figures on scores"),
        };
        let reading = reading.map(|reading| format!("the model gives {reading}"));
        let calibration = (self.info().metadata.score_calibration.is_some())
            .then(|| "the scores are calibrated as the model's metadata states".into());
        self.info().notes.iter().cloned().chain(reading).chain(calibration).collect()
    }

    /// The values that one case has in the input tensor.
    pub fn features(&self) -> usize {
        self.info().input().shape.iter().product::<usize>() / self.info().batch
    }

    /// As [`Self::jobs_for`], where the cases are held in memory already.
    pub fn default_jobs(&self, options: &LoadOptions) -> usize {
        self.jobs_for(options, 0)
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

    /// Loads the model again to take `batch` cases at once. A model that cannot stays as it is.
    pub(super) fn widen(&mut self, file: &ModelFile, options: &LoadOptions, batch: usize) {
        // A queue hides the way there and back already, and an accelerator may hold only one model.
        if self.model.has_queue() || self.model.stored_scores().is_some() {
            return;
        }
        let mut options = options.clone();
        options.tensors.batch = Some(batch);
        let Ok(model) = runtime::load(file, &options) else { return };
        let info = model.info();
        let per_case = |info: &ModelInfo| info.output.shape.iter().product::<usize>() / info.batch;
        if info.batch == batch
            && Head::of(file, info).is_ok_and(|head| head == self.head)
            && per_case(info) == per_case(self.info())
        {
            self.facts.input = info.input().clone();
            self.facts.output = info.output.clone();
            self.facts.batch = info.batch;
            self.model = model;
        }
    }
}

impl Head {
    fn of(file: &ModelFile, info: &ModelInfo) -> Result<Self> {
        let (TensorInfo { name, element_type, shape, .. }, batch) = (&info.output, info.batch);
        let found = format!(
            "a classifier gives scores of shape [{batch}, classes] or the index of a class, but \
             the output '{name}' is {element_type} of shape {shape:?}"
        );
        let remedy = "If another output holds the scores, choose it with --output-name; \
                      `boardcheck inspect` lists them";
        let is_score = !matches!(element_type, ElementType::Int32 | ElementType::Int64);
        let axes = shape.iter().copied().filter(|&axis| axis != 1).collect_vec();
        let head = match if batch == 1 { Some(&axes[..]) } else { axes.strip_prefix(&[batch]) } {
            Some([]) => match model::label_classes(file, name)? {
                Some(count) if count > 1 => Self::Label(count),
                None if info.metadata.score_calibration.is_some() => {
                    Self::Lone(Some(LoneScore::Probability))
                }
                None if is_score => {
                    let by_range = spans_unit(&info.output).then_some(LoneScore::Probability);
                    Self::Lone(model::lone_score(file, name)?.or(by_range))
                }
                _ => bail!("{found}, and the graph does not show which classes it names. {remedy}"),
            },
            Some(&[count]) if is_score && count > 0 && batch > 0 => Self::Scores(count),
            _ => bail!("{found}. {remedy}"),
        };
        if let Self::Scores(count) | Self::Label(count) = head {
            ensure!(
                count <= limits::CLASSES,
                "{found}, and the limit is {} classes",
                limits::CLASSES
            );
        }
        Ok(head)
    }

    fn kind(self, file: &ModelFile, info: &ModelInfo) -> OutputKind {
        let ends_in_sigmoid = || {
            matches!(model::lone_score(file, &info.output.name), Ok(Some(LoneScore::Probability)))
        };
        match self {
            Self::Label(_) => OutputKind::Label,
            Self::Lone(None) => OutputKind::LoneValue,
            Self::Lone(Some(LoneScore::Margin)) => OutputKind::Scores,
            _ if info.metadata.score_calibration.is_some() => OutputKind::Probabilities,
            _ if spans_unit(&info.output) || ends_in_sigmoid() => OutputKind::Probabilities,
            _ => OutputKind::Scores,
        }
    }
}

/// Whether the quantizer spans just 0 to 1, as a sigmoid's or a softmax's does. That shows even
/// where an NPU's compiler has hidden the operators.
fn spans_unit(output: &TensorInfo) -> bool {
    let lowest = match output.element_type {
        ElementType::Uint8 => 0,
        ElementType::Int8 => -128,
        _ => return false,
    };
    output.quantization.is_some_and(|quantization| {
        quantization.zero_point == lowest && (0.99..=1.001).contains(&(quantization.scale * 255.0))
    })
}
