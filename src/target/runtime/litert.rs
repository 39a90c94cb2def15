//! LiteRT as a backend: as it ships, with its reference or optimized kernels, or with a delegate.

use std::path::Path;

use anyhow::Result;

use super::name::RuntimeName;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Installation, Model, Runtime};
use super::worker::PythonWorker;
use crate::model::{Format, ModelFile};

const WORKER: PythonWorker = PythonWorker {
    source: include_str!("../../../workers/litert_worker.py"),
    format: Format::Tflite,
};

pub struct LiteRt;

impl Runtime for LiteRt {
    fn name(&self) -> &'static str {
        "litert"
    }

    fn devices(&self) -> Vec<RuntimeName> {
        ["litert", "litert:reference", "litert:builtin"].map(RuntimeName::named).into()
    }

    fn argument(&self) -> Option<&'static str> {
        Some("DELEGATE.so")
    }

    fn driver(&self, device: &RuntimeName) -> String {
        let file_name = device.argument().and_then(|library| Path::new(library).file_name());
        file_name.map_or("xnnpack".into(), |name| name.to_string_lossy().into())
    }

    fn delegate_name(&self, device: &RuntimeName) -> String {
        if device.argument().is_some() { self.driver(device) } else { "XNNPACK".into() }
    }

    fn is_one_device(&self, device: &RuntimeName) -> bool {
        !self.devices().contains(device)
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        WORKER.survey(self.devices(), options).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        WORKER.load(file, options)
    }
}
