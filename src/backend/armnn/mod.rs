//! The Arm NN backend.

use anyhow::{Result, bail};

use super::{LoadOptions, Model, ModelFile};

pub fn load(_file: &ModelFile, _options: &LoadOptions) -> Result<Box<dyn Model>> {
    bail!("this build has no Arm NN: build it with `cargo build --release --features armnn`")
}
