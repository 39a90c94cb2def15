//! The `verify` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::dataset::DataOptions;
use crate::jobs::verify::{VerifyOptions, VerifySpec};
use crate::outputs::{Reports, reproducers};
use crate::preprocess::PreprocessOptions;
use crate::record::verification::{self, KIND};
use crate::report::{self, html::Page};
use crate::spec::{LoadSpec, ModelSpec};

const EXAMPLES: &str = "\
Each operator is cut out, run on the runtime and judged against the exact engine. Then the file
itself is run. The verdict is `exact` or `rounding` (exit status 0), `fault` or `not repeatable`
(1), or `not judged` (2). No data is needed.

Examples:
  boardcheck verify testdata/digits-int8.tflite --compute litert
  boardcheck verify model.tflite --compute litert:/usr/lib/libvx_delegate.so --board pi@imx8 --repro bugs";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("compute", |flag| flag.required(true).help("The runtime to judge. `run --help` lists them")),
    mut_arg("compute_timeout", |flag| flag.help("After this long, a load or an inference counts as a hang [default: 30 for one operator, else 120]")),
    mut_arg("data_dir", |flag| flag.required(false).help("Make the model's inputs from this data [default: generated ones]")),
    mut_group("DataOptions", |flags| flags.requires("data_dir")),
)]
pub struct Args {
    /// A .tflite or .onnx file
    #[arg(value_name = "MODEL")]
    path: PathBuf,
    /// Write the verdict, the faults and each operator's figures as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write one HTML page that draws the error by operator
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// For each fault, write the smallest model, its input, both outputs and a script that shows it
    #[arg(long, value_name = "DIR")]
    repro: Option<PathBuf>,
    #[command(flatten)]
    options: VerifyOptions,
    #[command(flatten)]
    load: LoadSpec,
    #[command(flatten)]
    data: Option<DataOptions>,
    #[command(flatten)]
    preprocess: PreprocessOptions,
    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let Args { path, options, load, data, preprocess, repro, .. } = args;
    let reports = Reports::check(KIND, &args.json, &args.html)?;
    let cannot_write = |folder: &Path| format!("cannot write reproducers to {}", folder.display());
    if let Some(folder) = &repro {
        reproducers::check(folder, &path).context(cannot_write(folder))?;
    }
    let model = ModelSpec { path, load, preprocess, ..ModelSpec::default() };
    let job = VerifySpec { model, data, options, reproduce: repro.is_some() };

    let mut verification =
        args.board.executor().verify(&job, &Console::new("steps", &reports.files))?;
    let faults = std::mem::take(&mut verification.reproducers);
    console::show_notes(&verification.notes);
    console::print_beside(&reports.files, |out| report::verification::write(out, &verification))?;

    let page = Page { verifications: vec![&verification], ..Page::default() };
    reports.write(page, |_, out| KIND.write(out, &verification))?;
    if let Some(folder) = &repro {
        reproducers::write(folder, &job.model.path, &faults).context(cannot_write(folder))?;
    }
    ensure!(
        verification.verdict != verification::Verdict::NotJudged,
        "what is listed under 'Not judged' may hide a fault: to accept that, give --max-unjudged N"
    );
    Ok(Verdict::of(verification.passed()))
}
