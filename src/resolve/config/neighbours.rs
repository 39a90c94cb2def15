//! Tells which of the models in a folder its configuration files describe.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::files::holds_exports;
use super::{Config, Outline};
use crate::model::{self, ModelFile, TensorOptions};
use crate::preprocess::MODEL_CONFIG;

/// The name that exporters give the model of a configuration.
const EXPORTED: &str = "model";

/// A note, if the files beside the model at `path` are another's. Files that fit no model of the
/// folder count as this one's, so that they stop its job.
pub fn other_owner(config: &Config, path: &Path, own: Option<&Outline>) -> Result<Option<String>> {
    let (Some(own), Some(folder), [first, ..]) = (own, path.parent(), &config.files[..]) else {
        return Ok(None);
    };
    let is_exported = |path: &Path| path.file_stem().is_some_and(|stem| stem == EXPORTED);
    let fits = own.fits(config);
    if fits && (is_exported(path) || holds_exports(folder)) {
        return Ok(None);
    }
    let others = models_in(folder).filter(|other| other.file_name() != path.file_name());
    let others = others.sorted_by_key(|other| (!is_exported(other), other.clone()));
    // The exporter's own model settles it, if it fits. Else the first that is no form of this one.
    let decisive = |other: PathBuf| {
        let outline = outline(&other).filter(|outline| outline.fits(config))?;
        let is_rival = !(fits && outline.is_form_of(own));
        (is_rival || is_exported(&other)).then_some((other, is_rival))
    };
    let Some((rival, true)) = others.into_iter().find_map(decisive) else { return Ok(None) };
    let (listed, name) =
        (config.files.iter().map(|it| it.display()).join(" and "), rival.display());
    // Quantizers add to the exporter's name, and may pack the weights.
    let is_derived = path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(EXPORTED));
    if fits && (is_derived || !is_exported(&rival)) {
        bail!(
            "{listed} could describe this model or {name}, which is another: give {MODEL_CONFIG} {} if \
             it is this one, or else {MODEL_CONFIG} none",
            first.display()
        );
    }
    Ok(Some(format!(
        "{name} is the model of {listed}, so this one runs without. See {MODEL_CONFIG}"
    )))
}

fn models_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder.join(".")).into_iter().flatten().flatten();
    let is_model = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        ["onnx", "tflite"].iter().any(|it| ending.eq_ignore_ascii_case(it)) && path.is_file()
    };
    entries.map(|entry| folder.join(entry.file_name())).filter(is_model)
}

fn outline(path: &Path) -> Option<Outline> {
    Outline::of(&model::describe(&ModelFile::read(path).ok()?).ok()?, &TensorOptions::default())
}
