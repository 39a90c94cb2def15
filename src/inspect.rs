//! Finds out what a model file holds, how much arithmetic it is, and which backends can run it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::backend::{self, Compute, LoadOptions};
use crate::engine::{self, Workload};
use crate::model::{Description, Format, ModelFile};

/// All that `inspect` shows. As JSON it is the output of `inspect --json`.
#[derive(Debug, Serialize)]
pub struct Inspection {
    pub path: String,
    pub format: Format,
    pub bytes: usize,
    /// Files beside the model that hold its weights.
    pub external_files: Vec<String>,
    #[serde(flatten)]
    pub description: Description,
    /// `None` if the engine, which counts it, cannot load the model.
    pub workload: Option<Workload>,
    pub backends: Vec<Support>,
}

/// Whether one device can run the model.
#[derive(Debug, Serialize)]
pub struct Support {
    pub compute: Compute,
    pub built_in: bool,
    pub can_run: bool,
    /// Why it cannot.
    pub reason: Option<String>,
    pub notes: Vec<String>,
}

/// `options` settle what the model leaves open. Their devices are ignored: each one is tried.
pub fn inspect(file: &ModelFile, options: &LoadOptions) -> Result<Inspection> {
    let path = file.path.display().to_string();
    let description = engine::describe(file).with_context(|| format!("cannot inspect {path}"))?;
    // A data file that is missing shows among the backends' reasons.
    let external_files = file.external_files().unwrap_or_default();
    let name = |path: &PathBuf| path.display().to_string();
    Ok(Inspection {
        path,
        format: file.format,
        bytes: file.bytes.len(),
        external_files: external_files.iter().map(name).collect(),
        description,
        workload: engine::workload(file, &options.tensors).ok(),
        backends: backend::listed_devices()
            .into_iter()
            .map(|compute| support(file, options, compute))
            .collect(),
    })
}

fn support(file: &ModelFile, options: &LoadOptions, compute: Compute) -> Support {
    let options = LoadOptions { compute: compute.clone().into(), ..options.clone() };
    let notes = backend::load(file, &options).and_then(|model| {
        // Some of the engine's operators refuse a type only when they run.
        if compute.is_engine() {
            model.session()?.infer(&model.info().zeros()?)?;
        }
        Ok(model.info().notes.clone())
    });
    let reason = notes.as_ref().err().map(|cause| format!("{cause:#}"));
    let built_in = compute.not_built_in().is_none();
    Support { compute, built_in, can_run: notes.is_ok(), reason, notes: notes.unwrap_or_default() }
}
