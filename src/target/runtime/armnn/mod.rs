//! Arm NN as a runtime: loads a model through the C++ bridge, and says what became of each option.

#[allow(unsafe_code, reason = "the bridge to C++")]
mod bridge;
pub mod entry;
mod graph;
mod loader;
mod messages;
mod model;
mod network;
mod notes;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{BF16_TURBO_MODE, COMPUTE, DYNAMIC_BACKENDS_PATH, FP16_TURBO_MODE};
use itertools::Itertools;

use self::entry::CPU_REF;
use self::model::ArmnnModel;
use self::network::Installed;
use super::{FoundRuntime, Installation, LoadOptions, Model, RuntimeFacts, RuntimeName};
use crate::model::{Format, ModelFile};

/// The releases that `ARMNN_MAJOR_VERSION` names without doubt.
const RELEASES: [(u32, &str); 5] =
    [(22, "20.08"), (23, "20.11"), (24, "21.02"), (27, "21.11"), (28, "22.02")];

/// Loads a model on those of `options.compute` that are present.
pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Model> {
    let remedy = match file.format {
        Format::Tflite => {
            "build against an Arm NN that has libarmnnTfLiteParser (see docs/armnn.md)"
        }
        Format::Onnx => "convert the model to TFLite: Arm NN has deprecated its ONNX parser",
        Format::Other => return Err(file.unknown_format()),
    };
    ensure!(
        reads(file.format),
        "the Arm NN in this build has no {} parser for {}. Choose another {COMPUTE}, such as tract, \
         or {remedy}",
        file.format.title(),
        file.path.display()
    );
    ensure!(
        !(options.runtime.fp16_turbo_mode && options.runtime.bf16_turbo_mode),
        "{FP16_TURBO_MODE} and {BF16_TURBO_MODE} exclude each other: choose one"
    );

    let installed = Installed::find(options.runtime.dynamic_backends_path.as_deref())?;
    let is_present = |name: &&RuntimeName| installed.present.contains(name);
    let usable = options.compute.iter().filter(is_present).cloned().collect_vec();
    if usable.is_empty() {
        bail!(none_installed(&options.compute, &installed));
    }
    let (model, turbo_failure) = match ArmnnModel::load(file, options, &usable) {
        Err(failure) if options.runtime.fp16_turbo_mode || options.runtime.bf16_turbo_mode => {
            let mut plain = options.clone();
            (plain.runtime.fp16_turbo_mode, plain.runtime.bf16_turbo_mode) = (false, false);
            (ArmnnModel::load(file, &plain, &usable)?, Some(failure))
        }
        loaded => (loaded?, None),
    };
    let mut notes = notes::general(options, &installed, &model);
    notes.extend(notes::precision(options, &model, turbo_failure));
    let mut model = Model::new(model.interface.info.clone(), model.runtime.clone(), model);
    model.add_notes(notes);
    Ok(model)
}

/// Whether Arm NN is built in and has a parser for `format`.
pub fn reads(format: Format) -> bool {
    match format {
        Format::Tflite => bridge::capabilities().tflite,
        Format::Onnx => bridge::capabilities().onnx,
        Format::Other => false,
    }
}

/// Arm NN and those of its runtimes that it finds.
pub fn survey(plug_ins: Option<&Path>) -> Result<Installation> {
    let formats = [Format::Tflite, Format::Onnx].into_iter().filter(|&one| reads(one)).collect();
    Ok(Ok(FoundRuntime { runtime: runtime_on(Installed::find(plug_ins)?.present), formats }))
}

fn runtime_on(compute: Vec<RuntimeName>) -> RuntimeFacts {
    let bridge::Capabilities { version, major_version, .. } = bridge::capabilities();
    let version = match RELEASES.iter().find(|(major, _)| *major == major_version) {
        Some((_, release)) => (*release).into(),
        None => format!("ABI {version}"),
    };
    RuntimeFacts { name: "armnn".into(), version, compute, ..RuntimeFacts::default() }
}

fn none_installed(wanted: &[RuntimeName], installed: &Installed) -> String {
    let found = match installed.present.as_slice() {
        [] => "found no backend plug-in".into(),
        present => format!("has only {}", present.iter().join(" and ")),
    };
    let place = match &installed.plug_ins {
        Some(folder) => folder.display().to_string(),
        None => "its default folder".into(),
    };
    let is_arm = cfg!(any(target_arch = "aarch64", target_arch = "arm"));
    let remedy = if is_arm || wanted.contains(&CPU_REF) {
        let major = bridge::capabilities().major_version;
        let package = |name: &RuntimeName| format!("libarmnn-{name}-backend{major}").to_lowercase();
        format!(
            "Install the plug-in (on Debian: {}), or give its folder to {DYNAMIC_BACKENDS_PATH}",
            wanted.iter().map(package).join(" or ")
        )
    } else {
        format!("The accelerated backends are for ARM processors: use {COMPUTE} CpuRef here")
    };
    let wanted = wanted.iter().join(" or ");
    format!("Arm NN cannot run on {wanted}: it {found} in {place}{}. {remedy}", installed.log)
}
