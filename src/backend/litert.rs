//! LiteRT as a backend: as it ships, with its reference or optimized kernels, or with a delegate.

use std::path::Path;

use anyhow::Result;

use super::compute::Compute;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Backend, Installation, Model};
use super::worker::PythonWorker;
use crate::model::{Format, ModelFile};

const WORKER: PythonWorker =
    PythonWorker { source: include_str!("../../workers/litert_worker.py"), format: Format::Tflite };

pub struct LiteRt;

impl Backend for LiteRt {
    fn name(&self) -> &'static str {
        "litert"
    }

    fn devices(&self) -> Vec<Compute> {
        ["litert", "litert:reference", "litert:builtin"].map(Compute::named).into()
    }

    fn argument(&self) -> Option<&'static str> {
        Some("DELEGATE.so")
    }

    fn driver(&self, device: &Compute) -> String {
        let file_name = device.argument().and_then(|library| Path::new(library).file_name());
        file_name.map_or("xnnpack".into(), |name| name.to_string_lossy().into())
    }

    fn delegate_name(&self, device: &Compute) -> String {
        if device.argument().is_some() { self.driver(device) } else { "XNNPACK".into() }
    }

    fn is_one_device(&self, device: &Compute) -> bool {
        !self.devices().contains(device)
    }

    fn survey(&self, options: &RuntimeOptions) -> Result<Option<Installation>> {
        WORKER.survey(self.devices(), options).map(Some)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        WORKER.load(file, options)
    }
}
