//! Tests TFLite and ONNX classifiers, on a PC or an ARM Linux board.

mod backend;
mod cli;
mod dataset;
mod files;
mod host;
mod kernels;
mod limits;
mod metrics;
mod preprocess;
mod quant;
mod record;
mod report;
mod run;
mod sample;
mod suggest;
mod tensor;
mod text;
mod validation;

#[doc(hidden)]
pub use cli::run_command_line;
