//! The `verify` command.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use super::verify_repro::ReproFolder;
use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, write_all};
use crate::jobs::verify::{VerifyOptions, VerifySpec};
use crate::outputs::thumbnails;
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
    let Args { path, options, load, data, preprocess, .. } = args;
    let json = OutputFile::if_asked(Content::Json(KIND.name), &args.json)?;
    let html = OutputFile::if_asked(Content::Page, &args.html)?;
    let repro = args.repro.map(|folder| ReproFolder::check(folder, &path)).transpose()?;
    let model = ModelSpec { path, load, preprocess, ..ModelSpec::default() };
    let job = VerifySpec { model, data, options, reproduce: repro.is_some() };

    let outputs = || json.iter().chain(&html);
    let mut verification = args.board.executor().verify(&job, &Console::new("steps", outputs()))?;
    let reproducers = std::mem::take(&mut verification.reproducers);
    console::show_notes(&verification.notes);
    console::print_beside(outputs(), |out| report::verification::write(out, &verification))?;

    let page = Page { verifications: vec![&verification], ..Page::default() };
    write_all(&[
        (&json, &|out| KIND.write(out, &verification)),
        (&html, &|out| page.write(out, thumbnails)),
    ])?;
    if let Some(repro) = repro {
        repro.write(&reproducers)?;
    }
    ensure!(
        verification.verdict != verification::Verdict::NotJudged,
        "what is listed under 'Not judged' may hide a fault: to accept that, give --max-unjudged N"
    );
    Ok(Verdict::of(verification.passed()))
}
