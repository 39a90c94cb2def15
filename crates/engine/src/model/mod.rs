//! TFLite and ONNX files, apart from any runtime: what they hold, and what they say about their use.

pub mod build;
mod c_array;
pub mod choice;
pub mod cut;
mod description;
pub mod edit;
mod file;
mod info;
mod metadata;
pub mod onnx;
mod options;
pub mod tflite;

use anyhow::Result;
use tract_tflite::tflite::BuiltinOperator;

pub use self::description::{Description, Port};
pub use self::file::{Format, ModelFile};
pub use self::info::{Intermediate, ModelInfo};
pub use self::metadata::*;
pub use self::options::TensorOptions;

/// What the file holds, even if no runtime can run it.
pub fn describe(file: &ModelFile) -> Result<Description> {
    match file.format {
        Format::Tflite => tflite::describe(file),
        Format::Onnx => onnx::describe(file),
        Format::Other => Err(file.unknown_format()),
    }
}

/// What the file says about the input and the output at `positions`, for a runtime that does not
/// read that itself.
pub fn metadata(file: &ModelFile, positions: [usize; 2]) -> Result<Metadata> {
    match file.format {
        Format::Tflite => tflite::metadata(file, positions),
        Format::Onnx => onnx::metadata(file),
        Format::Other => Ok(Metadata::default()),
    }
}

/// The names of TFLite's operators, in the order of their codes.
pub fn tflite_operator_names() -> Vec<&'static str> {
    (0..).map_while(|code| BuiltinOperator(code).variant_name()).collect()
}

/// `options`, with each name from a TFLite signature replaced by the tensor's own.
pub fn with_tensor_names(file: &ModelFile, options: &TensorOptions) -> TensorOptions {
    let mut options = options.clone();
    for name in [&mut options.input_name, &mut options.output_name].into_iter().flatten() {
        if file.format == Format::Tflite
            && let Some(own) = tflite::tensor_name(file, name)
        {
            *name = own;
        }
    }
    options
}

/// What the one value that `output` has for each case means, if it decides between two classes.
pub fn single_score(file: &ModelFile, output: &str) -> Result<Option<SingleScore>> {
    match file.format {
        Format::Tflite => tflite::single_score(file, output),
        Format::Onnx => onnx::single_score(file, output),
        Format::Other => Ok(None),
    }
}

/// The number of classes that `output` chooses among, if it holds class indices and not scores.
pub fn label_classes(file: &ModelFile, output: &str) -> Result<Option<usize>> {
    match file.format {
        Format::Tflite => tflite::label_classes(file, output),
        Format::Onnx => onnx::label_classes(file, output),
        Format::Other => Ok(None),
    }
}
