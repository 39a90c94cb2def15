//! ONNX Runtime as a backend, on the CPU or with an execution provider.

use anyhow::Result;

use super::name::RuntimeName;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Installation, Model, Runtime};
use super::worker::PythonWorker;
use crate::model::{Format, ModelFile};

const SOURCE: &str = include_str!("../../../workers/onnxruntime_worker.py");
const WORKER: PythonWorker = PythonWorker { source: SOURCE, format: Format::Onnx };

pub struct OnnxRuntime;

impl Runtime for OnnxRuntime {
    fn name(&self) -> &'static str {
        "onnxruntime"
    }

    fn argument(&self) -> Option<&'static str> {
        Some("PROVIDER")
    }

    fn is_one_device(&self, device: &RuntimeName) -> bool {
        device.argument().is_some()
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        WORKER.survey(self.devices(), options).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        WORKER.load(file, options)
    }
}
