//! Scores that a device without Linux gave earlier, as a runtime that runs nothing.

mod files;
mod pairing;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{COMPUTE, VISUALIZE_OPTIMIZED_MODEL};

use self::files::ScoreRows;
pub use self::files::raw_files;
pub use self::pairing::{Stored, cases_of};
use self::values::Reading;
use super::facts::RuntimeFacts;
use super::name::RuntimeName;
use super::options::LoadOptions;
use super::traits::{Inference, Model, Runtime, Session};
use crate::engine::Engine;
use crate::model::{Format, Metadata, ModelFile, ModelInfo};
use crate::target::runtime::compile::SourceModel;
use crate::target::runtime::traits::Executable;
use crate::tensor::{ElementType, Tensor, TensorInfo};

pub const NAME: &str = "scores";

pub struct Scores;

impl RuntimeName {
    /// The runtime for `path`, if that holds scores and no model.
    pub fn of_scores(path: &Path) -> Option<Self> {
        let is_array = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
        (is_array || path.is_dir()).then(|| Self::typed(&format!("{NAME}:{}", path.display())))
    }

    /// Where the scores lie, for a runtime that is known to be stored scores.
    pub fn scores_path(&self) -> Option<&Path> {
        self.argument().map(Path::new)
    }
}

impl Runtime for Scores {
    fn name(&self) -> &'static str {
        NAME
    }

    fn argument(&self) -> Option<&'static str> {
        Some("PATH")
    }

    fn reads_any_format(&self) -> bool {
        true
    }

    fn load(
        &self,
        _: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        ensure!(!options.tensors.trace, "a device's scores have no layers: leave --layers out");
        let path = Path::new(options.compute[0].argument().unwrap_or_default());
        let cannot_read = || format!("cannot read the scores in {}", path.display());
        let (rows, mut info) = match file.format {
            Format::Other if file.require_executorch().is_ok() => {
                let info = super::executorch::describe(file, options)?;
                (ScoreRows::open(path, &info).with_context(cannot_read)?, info)
            }
            Format::Other => {
                let rows = ScoreRows::of_array(path).with_context(cannot_read)?;
                let info = without_model(&rows.get(0)?, options)?;
                (rows, info)
            }
            _ => {
                let info = Engine::load(file, &options.tensors)?.info().clone();
                (ScoreRows::open(path, &info).with_context(cannot_read)?, info)
            }
        };
        let reading = Reading::of(&rows, &info).with_context(cannot_read)?;
        if reading == Reading::Real {
            (info.output.element_type, info.output.quantization) = (ElementType::Float32, None);
        }
        let runtime = RuntimeFacts {
            name: NAME.into(),
            version: "from a device".into(),
            compute: options.compute.to_vec(),
            ..RuntimeFacts::default()
        };
        Ok(Model::new(
            info.clone(),
            runtime,
            StoredScores { path: path.into(), rows, reading, info },
        ))
    }
}

/// A model that takes the data as it is, and gives rows like `first`.
fn without_model(first: &Tensor, options: &LoadOptions) -> Result<ModelInfo> {
    use ElementType::{Float32, Int8, Int16, Uint8, Uint16};
    let tensor = |name: &str, element_type, shape| TensorInfo {
        name: name.into(),
        element_type,
        shape,
        quantization: None,
    };
    let input_shape = options.tensors.input_shape.clone().context("give a TFLite or ONNX model")?;
    let element_type = match first.element_type() {
        small @ (Int8 | Uint8 | Int16 | Uint16) => small,
        _ => Float32,
    };
    Ok(ModelInfo {
        inputs: vec![tensor("data", Float32, input_shape)],
        output: tensor(NAME, element_type, vec![1, first.shape.iter().product()]),
        batch: 1,
        metadata: Metadata::default(),
        layers: Vec::new(),
        is_stateful: false,
        notes: Vec::new(),
    })
}

/// A row of scores for each of some cases.
pub struct StoredScores {
    path: PathBuf,
    rows: ScoreRows,
    reading: Reading,
    info: ModelInfo,
}

impl StoredScores {
    pub fn files(&self) -> Vec<PathBuf> {
        self.rows.files()
    }

    /// The case of each row, in any order, when `chosen` of the data's `all` cases run. `name_of`
    /// gives the name of a case below `all`.
    pub fn cases(
        &self,
        chosen: &[usize],
        all: usize,
        name_of: &dyn Fn(usize) -> String,
    ) -> Result<Vec<usize>> {
        let stored = match &self.rows {
            ScoreRows::Array(array) => Stored::InOrder(array.len()),
            ScoreRows::Raw { files, .. } => Stored::Files(files),
        };
        cases_of(&self.path, stored, NAME, (chosen, all), name_of)
    }

    /// The output for a batch that has each row at the position beside it.
    pub fn output(&self, rows: impl Iterator<Item = (usize, usize)>) -> Result<Tensor> {
        let TensorInfo { element_type, shape, .. } = &self.info.output;
        let mut bytes = Tensor::zeros(*element_type, shape)?.bytes().to_vec();
        let row_bytes = bytes.len() / self.info.batch;
        for (row, position) in rows {
            let values = self.reading.encode(&self.rows.get(row)?, &self.info.output);
            ensure!(values.len() == row_bytes, "{} changed during the run", self.path.display());
            bytes[position * row_bytes..][..row_bytes].copy_from_slice(&values);
        }
        Tensor::from_bytes(*element_type, shape, &bytes)
    }
}

impl Executable for StoredScores {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(Idle))
    }

    fn stored_scores(&self) -> Option<&StoredScores> {
        Some(self)
    }

    fn dot_graph(&self) -> Result<Option<String>> {
        bail!("a device's scores have no graph: leave out {VISUALIZE_OPTIMIZED_MODEL}")
    }
}

/// The session of a model that cannot run.
struct Idle;

impl Session for Idle {
    fn infer(&mut self, _: &[Tensor]) -> Result<Inference> {
        bail!("a device's scores serve only `run`, `compare` and `check`: choose another {COMPUTE}")
    }
}
