//! ONNX Runtime as a backend, on the CPU or with an execution provider.

use anyhow::Result;

use super::compute::Compute;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Backend, Installation, Model};
use super::worker::PythonWorker;
use crate::model::{Format, ModelFile};

const SOURCE: &str = include_str!("../../workers/onnxruntime_worker.py");
const WORKER: PythonWorker = PythonWorker { source: SOURCE, format: Format::Onnx };

pub struct OnnxRuntime;

impl Backend for OnnxRuntime {
    fn name(&self) -> &'static str {
        "onnxruntime"
    }

    fn argument(&self) -> Option<&'static str> {
        Some("PROVIDER")
    }

    fn is_one_device(&self, device: &Compute) -> bool {
        device.argument().is_some()
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        WORKER.survey(self.devices(), options).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        WORKER.load(file, options)
    }
}
