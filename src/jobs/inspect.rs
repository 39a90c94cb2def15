//! Finds out what a model file holds, what it takes to run, and which runtimes can run it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use itertools::{Itertools, concat};
use serde::{Deserialize, Serialize};

use crate::engine::memory::{self, Footprint, LayerMemory};
use crate::engine::{self, Workload};
use crate::interrupt::Interrupted;
use crate::model::edit::{ClippedBiases, Network};
use crate::model::{Description, Format, ModelFile, ModelInfo, Port};
use crate::paths::{PathRole, Paths};
use crate::record::{Check, Field, Storable, messages};
use crate::resolve::{Classifier, Config};
use crate::spec::{ModelSpec, config_paths};
use crate::target::runtime::{self, LoadOptions, RuntimeFacts, RuntimeName};
use crate::tensor::TensorInfo;

/// What `inspect` is asked to do, as plain data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectSpec {
    pub model: PathBuf,
    pub model_config: Option<PathBuf>,
    /// Each of its runtimes is tried on its own. With none, those that are part of this program are.
    pub load: LoadOptions,
}

impl InspectSpec {
    /// The model's file and those of its data and its configuration, as far as they can be found.
    pub fn input_files(&self) -> Vec<PathBuf> {
        // Reading a pipe would empty it.
        let file = self.model.is_file().then(|| ModelFile::read(&self.model).ok()).flatten();
        let data_files = file.and_then(|file| file.external_files().ok());
        let config = Config::of_path(&self.model, self.model_config.as_deref(), &self.load.tensors);
        let own = config.unwrap_or_default().files.into_iter().chain([self.model.clone()]);
        data_files.into_iter().flatten().chain(own).collect()
    }
}

impl Paths for InspectSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        concat([
            PathRole::Model.of([&mut self.model]),
            config_paths(&mut self.model_config),
            self.load.runtime.paths(),
        ])
    }
}

/// All that `inspect` shows. As JSON it is the output of `inspect --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inspection {
    pub path: String,
    pub format: Format,
    pub bytes: usize,
    /// Files beside the model that hold its weights.
    pub external_files: Vec<String>,
    /// Those of Hugging Face or timm that `run` follows.
    #[serde(default)]
    pub config_files: Vec<String>,
    /// The steps for images that they and the model's properties state, as flags.
    #[serde(default)]
    pub stated_flags: Vec<String>,
    /// Why further steps cannot be followed.
    #[serde(default)]
    pub stated_faults: Vec<String>,
    #[serde(flatten)]
    pub description: Description,
    #[serde(flatten)]
    pub footprint: Footprint,
    /// The first of `layers` at which the activations peak.
    pub peak_layer: Option<LayerMemory>,
    /// The smallest of the runtimes' arenas, if one has an arena.
    pub arena_bytes: Option<u64>,
    pub layers: Vec<LayerMemory>,
    #[serde(default)]
    pub clipped_biases: Vec<ClippedBiases>,
    /// `None` if the engine, which counts it, cannot load the model.
    pub workload: Option<Workload>,
    pub backends: Vec<Support>,
    pub checks: Vec<Check>,
}

impl Storable for Inspection {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let paths = self
            .external_files
            .iter_mut()
            .chain(&mut self.config_files)
            .chain([&mut self.path])
            .map(Field::PathAsText);
        let said =
            self.backends.iter_mut().flat_map(|one| one.notes.iter_mut().chain(&mut one.reason));
        paths.chain(messages(said.chain(&mut self.stated_faults))).chain(self.checks.fields())
    }
}

/// What one runtime does with the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Support {
    pub compute: RuntimeName,
    pub built_in: bool,
    /// Whether `run` takes the model on this runtime, given data that fits it.
    pub can_run: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// Present if the runtime loads the model, which need not be a classifier for that.
    pub runtime: Option<RuntimeFacts>,
    pub notes: Vec<String>,
}

/// No gate is judged yet.
pub fn inspect(request: &InspectSpec) -> Result<Inspection> {
    let InspectSpec { model, model_config, load } = request;
    load.runtime.require_runtime(&load.compute)?;
    let (file, path) = (&runtime::read_model(model, &load.compute)?, model.display().to_string());
    let cannot_inspect = || format!("cannot inspect {path}");
    let config = match Config::of(file, model_config.as_deref(), &load.tensors) {
        Err(error) if model_config.is_some() => return Err(error),
        found => found,
    };
    let load = &mut load.clone();
    let followed = config.as_ref().ok().cloned().unwrap_or_default();
    load.tensors.input_shape = followed.input_shape(&load.tensors);
    let (stated_flags, stated_faults) = followed.steps.spelled_out(followed.image_size());
    let description = match file.format {
        Format::Other => described_by_a_worker(file, load),
        _ => engine::describe(file),
    };
    let description = description.with_context(cannot_inspect)?;
    let (footprint, layers) =
        memory::footprint_by_layer(file, &load.tensors).with_context(cannot_inspect)?;
    let is_peak = |layer: &&LayerMemory| Some(layer.activation_bytes) == footprint.activation_bytes;

    let names =
        if load.compute.is_empty() { runtime::listed_devices() } else { load.compute.to_vec() };
    let backends: Vec<_> =
        names.into_iter().unique().map(|name| support(file, load, &config, name)).try_collect()?;
    // A data file that is missing shows among the runtimes' reasons.
    let external_files = file.external_files().unwrap_or_default();
    Ok(Inspection {
        path,
        format: file.format,
        bytes: file.bytes.len(),
        external_files: external_files.iter().map(|path| path.display().to_string()).collect(),
        config_files: followed.files.iter().map(|path| path.display().to_string()).collect(),
        stated_flags,
        stated_faults,
        description,
        footprint,
        peak_layer: layers.iter().find(is_peak).cloned(),
        arena_bytes: backends.iter().filter_map(|it| it.runtime.as_ref()?.arena_bytes).min(),
        layers,
        clipped_biases: Network::read(file).map(|it| it.all_clipped_biases()).unwrap_or_default(),
        workload: engine::workload(file, &load.tensors).ok(),
        backends,
        checks: Vec::new(),
    })
}

fn described_by_a_worker(file: &ModelFile, options: &LoadOptions) -> Result<Description> {
    let model = runtime::load(file, &LoadOptions { allow_fallback: true, ..options.clone() })?;
    let ModelInfo { inputs, output, .. } = model.info();
    let port = |tensor: &TensorInfo| Port {
        name: tensor.name.clone(),
        element_type: tensor.element_type.to_string(),
        shape: tensor.shape.iter().copied().map(Some).collect(),
        quantization: tensor.quantization,
    };
    let (inputs, outputs) = (inputs.iter().map(port).collect(), vec![port(output)]);
    Ok(Description { inputs, outputs, ..Description::default() })
}

fn support(
    file: &ModelFile,
    options: &LoadOptions,
    config: &Result<Config>,
    compute: RuntimeName,
) -> Result<Support> {
    let load = LoadOptions { compute: compute.clone().into(), ..options.clone() };
    let (mut runtime, mut notes) = (None, Vec::new());
    let verdict = runtime::load(file, &load).and_then(|model| {
        // Some operators refuse a type only when they run. A crash in another library that is
        // linked in would end this process.
        if compute.is_engine() || model.has_queue() {
            model.session()?.infer(&model.info().zeros()?)?;
        }
        (runtime, notes) = (Some(model.runtime().clone()), model.info().notes.clone());
        let config = config.as_ref().map_err(|why| anyhow!("{why:#}"))?.clone();
        Classifier::configured(model, file, &ModelSpec::default(), config)
            .map(|it| notes = it.notes(None))
    });
    let reason = match verdict {
        // A compiler that is missing says nothing about the model.
        Err(cause) if cause.is::<Interrupted>() => return Err(cause),
        verdict => verdict.err().map(|cause| format!("{cause:#}")),
    };
    let built_in = compute.not_built_in().is_none();
    Ok(Support { compute, built_in, can_run: reason.is_none(), reason, runtime, notes })
}
