//! Arm NN's entry in the registry, in a build with it and in one without.

use anyhow::Result;

use crate::model::{Format, ModelFile};
use crate::target::runtime::compile::SourceModel;
use crate::target::runtime::name::RuntimeName;
use crate::target::runtime::options::{LoadOptions, RuntimeOptions};
use crate::target::runtime::traits::{Installation, Model, Runtime};

pub const CPU_ACC: RuntimeName = RuntimeName::named("CpuAcc");
pub const CPU_REF: RuntimeName = RuntimeName::named("CpuRef");
pub const GPU_ACC: RuntimeName = RuntimeName::named("GpuAcc");
pub const NAMES: [RuntimeName; 3] = [CPU_ACC, CPU_REF, GPU_ACC];

pub struct Armnn;

impl Runtime for Armnn {
    fn name(&self) -> &'static str {
        "armnn"
    }

    fn names(&self) -> Vec<RuntimeName> {
        NAMES.into()
    }

    fn driver(&self, name: &RuntimeName) -> String {
        name.to_string()
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        super::survey(options.dynamic_backends_path.as_deref()).map(Some)
    }

    fn load(
        &self,
        _: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        super::load(file, options)
    }
}

/// The runtime that Arm NN's test programs use by default, if this build can read `format` with it.
pub fn reference_device(format: Format) -> Option<RuntimeName> {
    super::reads(format).then_some(CPU_REF)
}
