//! Answers for a build without Arm NN.

use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::backend::{Format, LoadOptions, Model, ModelFile, Runtime};

pub fn load(_file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
    bail!(
        "this build has no Arm NN, which --compute {} needs. Install Arm NN and build with \
         `cargo build --release --features armnn` (see docs/armnn.md), or use --compute tract",
        options.compute.iter().join(",")
    )
}

pub fn reads(_format: Format) -> bool {
    false
}

pub fn runtime(_plug_ins: Option<&Path>) -> Result<Option<Runtime>> {
    Ok(None)
}
