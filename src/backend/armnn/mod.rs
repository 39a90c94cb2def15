//! The Arm NN backend.

use anyhow::{Result, bail};

use super::{Format, LoadOptions, Model, ModelFile, Runtime};

pub fn load(_file: &ModelFile, _options: &LoadOptions) -> Result<Box<dyn Model>> {
    bail!("this build has no Arm NN: build it with `cargo build --release --features armnn`")
}

/// Whether Arm NN is built in and has a parser for `format`.
pub fn reads(format: Format) -> bool {
    cfg!(feature = "armnn") && format == Format::Tflite
}

/// Arm NN and the devices that it finds, if it is built in.
pub fn runtime(_plug_ins: Option<&std::path::Path>) -> Result<Option<Runtime>> {
    Ok(None)
}
