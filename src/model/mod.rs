//! TFLite and ONNX files, apart from any runtime: what they hold, and what they say about their use.

pub mod choice;
pub mod cut;
mod description;
mod file;
mod info;
mod metadata;
pub mod onnx;
mod options;
pub mod tflite;

use anyhow::Result;

pub use self::description::{Description, Port};
pub use self::file::{Format, ModelFile};
pub use self::info::{Intermediate, ModelInfo};
pub use self::metadata::*;
pub use self::options::TensorOptions;

/// What the file holds, even if no backend can run it.
pub fn describe(file: &ModelFile) -> Result<Description> {
    match file.format {
        Format::Tflite => tflite::describe(file),
        Format::Onnx => onnx::describe(file),
    }
}

/// What the file says about its own use, for a backend that does not read that itself.
pub fn metadata(file: &ModelFile) -> Result<Metadata> {
    match file.format {
        Format::Tflite => tflite::metadata(file),
        Format::Onnx => onnx::metadata(file),
    }
}

/// What the one value that `output` has for each case means, if it decides between two classes.
pub fn lone_score(file: &ModelFile, output: &str) -> Result<Option<LoneScore>> {
    match file.format {
        Format::Tflite => tflite::lone_score(file, output),
        Format::Onnx => onnx::lone_score(file, output),
    }
}
