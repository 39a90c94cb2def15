//! A loaded model that is known to give one score a class.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::ModelOptions;
use crate::backend::{self, LoadOptions, Model, ModelFile, ModelInfo};
use crate::dataset::Classes;
use crate::limits;
use crate::record::{ClassList, ModelFacts};
use crate::tensor::{ElementType, TensorInfo};

/// A model with its classes.
pub struct Classifier {
    pub model: Box<dyn Model>,
    pub classes: Classes,
    pub facts: ModelFacts,
    /// The model's file and those that hold its weights.
    pub files: Vec<PathBuf>,
}

impl Classifier {
    /// Loads `file`, which is the one that `options` name.
    pub fn load(file: &ModelFile, options: &ModelOptions) -> Result<Self> {
        let path = file.path.display();
        let model =
            backend::load(file, &options.load).with_context(|| format!("cannot load {path}"))?;
        let info = model.info();
        let count = class_count(&info.output, info.batch)
            .with_context(|| format!("{path} is no classifier"))?;
        let classes = Classes::with_offset(
            count,
            options.class_names.as_deref(),
            info.metadata.class_names.as_deref(),
            info.metadata.class_values.as_deref(),
            options.label_offset,
        )?;
        let mut files = file.external_files()?;
        let facts = ModelFacts {
            path: path.to_string(),
            format: file.format,
            sha256: sha256(&file.bytes, &files)?,
            input: info.input.clone(),
            output: info.output.clone(),
            batch: info.batch,
        };
        files.insert(0, file.path.clone());
        Ok(Self { model, classes, facts, files })
    }

    pub fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    /// The values that one case has in the input tensor.
    pub fn features(&self) -> usize {
        self.info().input.shape.iter().product::<usize>() / self.info().batch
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
        let options = LoadOptions { batch: Some(batch), ..options.clone() };
        let Ok(model) = backend::load(file, &options) else { return };
        let info = model.info();
        let count = class_count(&info.output, info.batch).ok();
        if info.batch == batch && count == Some(self.classes.count()) {
            self.facts.input = info.input.clone();
            self.facts.output = info.output.clone();
            self.facts.batch = info.batch;
            self.model = model;
        }
    }
}

/// The scores that `output` has for each of `batch` cases.
fn class_count(output: &TensorInfo, batch: usize) -> Result<usize> {
    let TensorInfo { name, element_type, shape, .. } = output;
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
        Some([]) => bail!(
            "{found}: one value a case, as from a regressor or a lone sigmoid. Export the model \
             with one score a class. {remedy}"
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
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).join(""))
}
