//! The pure-Rust backend: tract's graph and planner, with our own importers and integer operators.

mod buffers;
mod convert;
mod dot;
mod imported;
mod memory;
mod model;
mod onnx;
mod ops;
mod tflite;
mod workload;

use anyhow::{Error, Result};

use self::imported::Imported;
pub use self::onnx::external_files;
use super::{Description, Format, LoadOptions, LoneScore, Model, ModelFile, Workload};
use crate::kernels;

/// The version of tract, which `Cargo.toml` pins.
pub const VERSION: &str = "0.23.9";

pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
    Ok(Box::new(model::TractModel::new(import(file, options)?, options)?))
}

/// What the file holds, even if no backend can run it.
pub fn describe(file: &ModelFile) -> Result<Description> {
    match file.format {
        Format::Tflite => tflite::describe(file),
        Format::Onnx => onnx::describe(file),
    }
}

/// What the file says about its own use, for a backend that does not read that itself.
#[cfg(feature = "armnn")]
pub fn metadata(file: &ModelFile) -> Result<super::Metadata> {
    match file.format {
        Format::Tflite => tflite::metadata(file),
        Format::Onnx => Ok(super::Metadata::default()),
    }
}

/// What the one value that `output` has for each case means, if it decides between two classes.
pub fn lone_score(file: &ModelFile, output: &str) -> Result<Option<LoneScore>> {
    match file.format {
        Format::Tflite => tflite::lone_score(file, output),
        Format::Onnx => onnx::lone_score(file, output),
    }
}

/// The arithmetic of one inference.
pub fn workload(file: &ModelFile, options: &LoadOptions) -> Result<Workload> {
    workload::measure(import(file, options)?)
}

fn import(file: &ModelFile, options: &LoadOptions) -> Result<Imported> {
    kernels::check_choice().map_err(Error::msg)?;
    match file.format {
        Format::Tflite => tflite::import(file, options),
        Format::Onnx => onnx::import(file, options),
    }
}
