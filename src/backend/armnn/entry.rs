//! Arm NN's entry in the registry, in a build with it and in one without.

use anyhow::Result;

use crate::backend::compute::Compute;
use crate::backend::options::{LoadOptions, RuntimeOptions};
use crate::backend::traits::{Backend, Installation, Model};
use crate::model::{Format, ModelFile};

pub const CPU_ACC: Compute = Compute::named("CpuAcc");
pub const CPU_REF: Compute = Compute::named("CpuRef");
pub const GPU_ACC: Compute = Compute::named("GpuAcc");
pub const DEVICES: [Compute; 3] = [CPU_ACC, CPU_REF, GPU_ACC];

pub struct Armnn;

impl Backend for Armnn {
    fn name(&self) -> &'static str {
        "armnn"
    }

    fn devices(&self) -> Vec<Compute> {
        DEVICES.into()
    }

    fn driver(&self, device: &Compute) -> String {
        device.to_string()
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn shares_layers(&self) -> bool {
        true
    }

    fn not_built_in(&self) -> Option<&'static str> {
        cfg!(not(feature = "armnn")).then_some("this build has no Arm NN (see docs/armnn.md)")
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        super::survey(options.dynamic_backends_path.as_deref()).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        super::load(file, options)
    }
}

/// The device that Arm NN's test programs use by default, if this build can read `format` with it.
pub fn reference_device(format: Format) -> Option<Compute> {
    super::reads(format).then_some(CPU_REF)
}
