//! The pure-Rust backend: tract's graph and planner, with our own importers and integer operators.

mod onnx;
mod ops;
mod tflite;

use anyhow::Result;

use super::{LoadOptions, Model, ModelFile};

pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
    todo!()
}
