//! ExecuTorch, which runs programs of its own format from its Python package.

use anyhow::Result;

use super::python::EXECUTORCH;
use super::traits::Runtime;
use super::{LoadOptions, RuntimeName};
use crate::model::{ModelFile, ModelInfo};

/// The inputs and the output of a program whose scores were computed elsewhere.
pub(super) fn describe(file: &ModelFile, options: &LoadOptions) -> Result<ModelInfo> {
    let compute = RuntimeName::named(EXECUTORCH.name()).into();
    let model = EXECUTORCH.load(None, file, &LoadOptions { compute, ..options.clone() })?;
    Ok(ModelInfo { notes: Vec::new(), ..model.info().clone() })
}
