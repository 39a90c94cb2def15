//! Answers for a build without Arm NN.

pub mod entry;

use std::path::Path;

use anyhow::{Result, bail};
use boardcheck_settings::{COMPUTE, DYNAMIC_BACKENDS_PATH};
use itertools::Itertools;

use crate::model::{Format, ModelFile};
use crate::target::runtime::{Installation, LoadOptions, Model};

pub fn load(_file: &ModelFile, options: &LoadOptions) -> Result<Model> {
    bail!(
        "this build has no Arm NN, which {COMPUTE} {} needs. Install Arm NN and build with \
         `cargo build --release --features armnn` (see docs/armnn.md), or use {COMPUTE} tract",
        options.compute.iter().join(",")
    )
}

pub fn reads(_format: Format) -> bool {
    false
}

pub fn survey(plug_ins: Option<&Path>) -> Result<Installation> {
    if plug_ins.is_some() {
        log::warn!("{DYNAMIC_BACKENDS_PATH} is not honoured: this build has no Arm NN");
    }
    Ok(Err("armnn is not built in (Cargo feature `armnn`)".into()))
}
