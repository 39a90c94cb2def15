//! ExecuTorch, which runs programs of its own format from its Python package.

use anyhow::Result;

use super::python::EXECUTORCH;
use super::traits::{Installation, Model, Runtime};
use super::{LoadOptions, RuntimeName, RuntimeOptions};
use crate::model::{ModelFile, ModelInfo};

pub struct Executorch;

/// The inputs and the output of a program whose scores were computed elsewhere.
pub(super) fn describe(file: &ModelFile, options: &LoadOptions) -> Result<ModelInfo> {
    let compute = RuntimeName::named(EXECUTORCH.name()).into();
    let model = Executorch.load(file, &LoadOptions { compute, ..options.clone() })?;
    Ok(ModelInfo { notes: Vec::new(), ..model.info().clone() })
}

impl Runtime for Executorch {
    fn name(&self) -> &'static str {
        EXECUTORCH.name()
    }

    fn reads_any_format(&self) -> bool {
        true
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        EXECUTORCH.survey(options)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        file.require_executorch()?;
        EXECUTORCH.load(file, options)
    }
}
