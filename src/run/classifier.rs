//! A loaded model that is known to be a classifier, and how its scores are read.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::backend::{self, LoadOptions, Model};
use crate::dataset::Classes;
use crate::limits;
use crate::model::{self, LoneScore, ModelFile, ModelInfo};
use crate::options::ModelOptions;
use crate::record::{ClassList, ModelFacts};
use crate::tensor::{ElementType, Tensor, TensorInfo};

/// A model with its classes.
pub struct Classifier {
    pub model: Box<dyn Model>,
    pub classes: Classes,
    pub facts: ModelFacts,
    /// The model's file and those that hold its weights.
    pub files: Vec<PathBuf>,
    lone_score: Option<LoneScore>,
}

impl Classifier {
    /// Loads `file`, which is the one that `options` name.
    pub fn load(file: &ModelFile, options: &ModelOptions) -> Result<Self> {
        let path = file.path.display();
        let model =
            backend::load(file, &options.load).with_context(|| format!("cannot load {path}"))?;
        let info = model.info();
        let is_lone = info.output.shape.iter().product::<usize>() == info.batch;
        let lone_score = if is_lone { model::lone_score(file, &info.output.name)? } else { None };
        let count =
            class_count(info, lone_score).with_context(|| format!("{path} is no classifier"))?;
        let classes = Classes::with_offset(
            count,
            options.classes.class_names.as_deref(),
            info.metadata.class_names.as_deref(),
            info.metadata.class_values.as_deref(),
            options.classes.label_offset,
        )?;
        let mut files = file.external_files()?;
        let facts = ModelFacts {
            path: path.to_string(),
            format: file.format,
            sha256: sha256(&file.bytes, &files)?,
            input: info.input().clone(),
            output: info.output.clone(),
            batch: info.batch,
        };
        files.insert(0, file.path.clone());
        Ok(Self { model, classes, facts, files, lone_score })
    }

    pub fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    /// One dequantized score for each class, for each case of a batch in turn.
    pub fn scores(&self, output: &Tensor) -> Vec<f32> {
        let values = output.dequantized(self.info().output.quantization);
        let total = match self.lone_score {
            None => return values,
            Some(LoneScore::Probability) => 1.0,
            Some(LoneScore::Margin) => 0.0,
        };
        values.into_iter().flat_map(|second| [total - second, second]).collect()
    }

    /// What the user should hear about the model.
    pub fn notes(&self) -> Vec<String> {
        let reading = self.lone_score.map(|lone_score| match lone_score {
            LoneScore::Probability => "probability p: the first class scores 1 - p, the second p",
            LoneScore::Margin => "margin m: the first class scores -m, the second m",
        });
        let reading = reading.map(|reading| format!("the model gives one {reading}"));
        self.info().notes.iter().cloned().chain(reading).collect()
    }

    /// The values that one case has in the input tensor.
    pub fn features(&self) -> usize {
        self.info().input().shape.iter().product::<usize>() / self.info().batch
    }

    /// The cases in flight that keep all cores busy, when the model was loaded with `options`.
    pub fn default_jobs(&self, options: &LoadOptions) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or(1).max(1);
        if self.model.runs_one_at_a_time() { 1 } else { (cores / threads).max(1) }
    }

    pub fn class_list(&self) -> ClassList {
        ClassList { count: self.classes.count(), names: self.classes.names().map(<[_]>::to_vec) }
    }

    /// Loads the model again to take `batch` cases at once. A model that cannot stays as it is.
    pub(super) fn widen(&mut self, file: &ModelFile, options: &LoadOptions, batch: usize) {
        // A queue hides the way there and back already, and an accelerator may hold only one model.
        if self.model.has_queue() {
            return;
        }
        let mut options = options.clone();
        options.tensors.batch = Some(batch);
        let Ok(model) = backend::load(file, &options) else { return };
        let info = model.info();
        let per_case = |info: &ModelInfo| info.output.shape.iter().product::<usize>() / info.batch;
        if info.batch == batch
            && class_count(info, self.lone_score).is_ok()
            && per_case(info) == per_case(self.info())
        {
            self.facts.input = info.input().clone();
            self.facts.output = info.output.clone();
            self.facts.batch = info.batch;
            self.model = model;
        }
    }
}

/// The classes that the model's output tells apart.
fn class_count(info: &ModelInfo, lone_score: Option<LoneScore>) -> Result<usize> {
    let (TensorInfo { name, element_type, shape, .. }, batch) = (&info.output, info.batch);
    let found = format!(
        "a classifier gives float32, uint8 or int8 scores of shape [{batch}, classes], but the \
         output '{name}' is {element_type} of shape {shape:?}"
    );
    let remedy = "If another output holds the scores, choose it with --output-name; \
                  `boardcheck inspect` lists them";
    let is_score =
        matches!(element_type, ElementType::Float32 | ElementType::Uint8 | ElementType::Int8);
    ensure!(is_score, "{found}. {remedy}");
    let axes = shape.iter().copied().filter(|&axis| axis != 1).collect_vec();
    let per_case = if batch == 1 { Some(&axes[..]) } else { axes.strip_prefix(&[batch]) };
    match per_case {
        Some([]) if lone_score.is_some() => Ok(2),
        Some([]) => bail!(
            "{found}: one value a case, as from a regressor. If it is the logit of two classes, \
             export the model with a sigmoid at its end. {remedy}"
        ),
        Some(&[count]) if count > limits::CLASSES => {
            bail!("{found}, and the limit is {} classes", limits::CLASSES)
        }
        Some(&[count]) if count > 0 && batch > 0 => Ok(count),
        _ => bail!("{found}. {remedy}"),
    }
}

fn sha256(model: &[u8], external_files: &[PathBuf]) -> Result<String> {
    let mut hasher = Sha256::new_with_prefix(model);
    for path in external_files {
        let cannot_read = || format!("cannot read {}", path.display());
        let mut reader = BufReader::new(File::open(path).with_context(cannot_read)?);
        while let chunk @ [_, ..] = reader.fill_buf().with_context(cannot_read)? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    }
    Ok(format!("{:02x}", hasher.finalize().iter().format("")))
}
