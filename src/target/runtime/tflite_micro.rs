//! TFLite Micro's interpreter as a backend.

use anyhow::Result;

use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Installation, Model, Runtime};
use super::worker::PythonWorker;
use crate::model::{Format, ModelFile};

const SOURCE: &str = include_str!("../../../workers/tflite_micro_worker.py");
const WORKER: PythonWorker = PythonWorker { source: SOURCE, format: Format::Tflite };

pub struct TfliteMicro;

impl Runtime for TfliteMicro {
    fn name(&self) -> &'static str {
        "tflite-micro"
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        WORKER.survey(self.devices(), options).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        WORKER.load(file, options)
    }
}
