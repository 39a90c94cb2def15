//! The `inspect` command.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::files::{OutputFile, STDOUT};
use crate::jobs::executor::Task;
use crate::jobs::inspect::{InspectSpec, Inspection};
use crate::judge::cost::SizeGates;
use crate::outputs::Reports;
use crate::record::stored::Kind;
use crate::report::{self, html::Page};
use crate::spec::TensorSpec;
use crate::target::runtime::{LoadOptions, RuntimeList, RuntimeOptions};

pub(super) const KIND: Kind = Kind { name: "inspect", version: 1 };

const EXAMPLES: &str = "\
Examples:
  boardcheck inspect testdata/digits-int8.tflite
  boardcheck inspect testdata/digits-int8.tflite --compute tflite-micro --max-activation-kb 64";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    override_usage = "boardcheck inspect [OPTIONS] <MODEL>",
    mut_arg("compute", |flag| flag.help("Runtimes to try, each on its own. `run --help` lists them [default: those in this program]")),
)]
pub struct Args {
    /// A .tflite or .onnx file, or any model that a worker reads
    #[arg(required_unless_present = "json")]
    model: Option<PathBuf>,
    /// Write JSON to FILE. Without FILE, or with -, print it in place of the text
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    json: Option<PathBuf>,
    /// Write one HTML page, with plots of the memory by layer
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    tensors: TensorSpec,
    #[command(flatten)]
    compute: RuntimeList,
    #[command(flatten)]
    runtime: RuntimeOptions,
    #[command(flatten)]
    gates: SizeGates,
    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let Args { model, json, html, tensors, compute, runtime, gates, board } = args;
    let (model, json) = match (model, json) {
        (Some(model), json) => (model, json),
        // In `inspect --json MODEL` the flag has no file.
        (None, Some(model)) if model.as_os_str() != STDOUT => (model, Some(STDOUT.into())),
        (None, _) => bail!("name the model to inspect, as in `boardcheck inspect MODEL --json`"),
    };
    let reports = Reports::check(KIND, &json, &html)?;
    let load =
        LoadOptions { tensors: tensors.options(), compute, runtime, ..LoadOptions::default() };
    let mut inspection: Inspection = board.executor().perform(
        Task::Inspect(Box::new(InspectSpec { model, model_config: tensors.model_config, load })),
        &Console::new("", &reports.files),
    )?;
    inspection.checks = gates.judge(Some(inspection.footprint), inspection.arena_bytes)?;

    let page = Page { inspections: vec![&inspection], ..Page::default() };
    reports.write(page, |_, out| KIND.write(out, &inspection))?;
    if !reports.files.iter().any(OutputFile::is_stdout) {
        console::print(|out| report::inspection::write(out, &inspection))?;
    }
    Ok(Verdict::of(inspection.checks.iter().all(|check| check.passed)))
}
