//! The `inspect` command.

use std::path::PathBuf;

use anyhow::Result;

use super::{Verdict, console};
use crate::backend::{LoadOptions, RuntimeOptions};
use crate::inspect::inspect;
use crate::model::{ModelFile, TensorOptions};
use crate::record::stored::Kind;
use crate::report;

const KIND: Kind = Kind { name: "inspect", version: 1 };

#[derive(clap::Args)]
#[command(after_help = "Example:\n  boardcheck inspect testdata/digits-int8.tflite")]
pub struct Args {
    /// A .tflite or .onnx file
    model: PathBuf,

    /// Print JSON in place of text
    #[arg(long)]
    json: bool,

    /// Look for Arm NN's backend plug-ins in this folder
    #[arg(long, value_name = "DIR")]
    dynamic_backends_path: Option<PathBuf>,

    #[command(flatten)]
    tensors: TensorOptions,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let Args { model, json, dynamic_backends_path, tensors } = args;
    let runtime = RuntimeOptions { dynamic_backends_path, ..RuntimeOptions::default() };
    let options = LoadOptions { tensors, runtime, ..LoadOptions::default() };
    let inspection = inspect(&ModelFile::read(&model)?, &options)?;
    let mut text = Vec::new();
    if json {
        KIND.write(&mut text, &inspection)?;
    } else {
        report::inspection::write(&mut text, &inspection)?;
    }
    console::print(|out| out.write_all(&text))?;
    Ok(Verdict::Passed)
}
