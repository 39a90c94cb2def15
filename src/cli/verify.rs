//! The `verify` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::dataset::DataOptions;
use crate::jobs::executor::Task;
use crate::jobs::qualify::QualifySpec;
use crate::jobs::verify::{VerifyOptions, VerifySpec};
use crate::outputs::{Reports, reproducers};
use crate::preprocess::PreprocessOptions;
use crate::record::qualification::{self, Qualification};
use crate::record::verification::{self, Reproducer};
use crate::report::{self, html::Page};
use crate::spec::{LoadSpec, ModelSpec};

const EXAMPLES: &str = "\
Each operator is cut out, run on the runtime and judged against the exact engine. Then the file
itself is run. The verdict is `exact`, `rounding` or `imprecise` (exit status 0), `fault` or
`not repeatable` (1), or `not judged` (2). No data is needed.

Without a model, built-in ones try the common operators in each type. --operators then takes kinds
and types.

Examples:
  boardcheck verify --compute litert --operators CONV_2D,int8
  boardcheck verify testdata/digits-int8.tflite --compute litert
  boardcheck verify model.tflite --compute litert:/usr/lib/libvx_delegate.so --board pi@imx8 --repro bugs";

const FOR_A_MODEL: [&str; 3] = ["data_dir", "max_unjudged", "judge_all"];

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("compute", |flag| flag.required(true).help("The runtime to judge. `run --help` lists them")),
    mut_arg("compute_timeout", |flag| flag.help("After this long, a load or an inference counts as a hang [default: 30 for one operator, else 120]")),
    mut_arg("data_dir", |flag| flag.required(false).help("Make the model's inputs from this data [default: generated ones]")),
    mut_group("DataOptions", |flags| flags.requires("data_dir")),
    group(ArgGroup::new("for_model").args(FOR_A_MODEL).multiple(true).requires("path")),
    mut_group("TensorSpec", |flags| flags.requires("path")),
    mut_group("PreprocessOptions", |flags| flags.requires("path")),
)]
pub struct Args {
    /// A .tflite or .onnx file [default: built-in models of the common operators]
    #[arg(value_name = "MODEL")]
    path: Option<PathBuf>,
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

pub(super) fn execute(mut args: Args) -> Result<Verdict> {
    let kind = if args.path.is_some() { verification::KIND } else { qualification::KIND };
    let reports = Reports::check(kind, &args.json, &args.html)?;
    if let Some(folder) = &args.repro {
        reproducers::check(folder, args.path.as_deref()).context(cannot_write(folder))?;
    }
    match args.path.take() {
        Some(path) => verify(path, args, &reports),
        None => qualify(args, &reports),
    }
}

fn verify(path: PathBuf, args: Args, reports: &Reports) -> Result<Verdict> {
    let Args { options, load, data, preprocess, repro, .. } = args;
    let model = ModelSpec { path, load, preprocess, ..ModelSpec::default() };
    let job = VerifySpec { model, data, options, reproduce: repro.is_some() };

    let mut verification =
        args.board.executor().verify(&job, &Console::new("steps", &reports.files))?;
    let faults = std::mem::take(&mut verification.reproducers);
    console::show_notes(&verification.notes);
    console::print_beside(&reports.files, |out| report::verification::write(out, &verification))?;

    let page = Page { verifications: vec![&verification], ..Page::default() };
    reports.write(page, |_, out| verification::KIND.write(out, &verification))?;
    write_reproducers(repro, Some(&job.model.path), &faults)?;
    ensure!(
        verification.refusal.is_none() || verification.verdict != verification::Verdict::NotJudged,
        "the runtime refuses the model: export it without what is named above, or choose another --compute"
    );
    ensure!(
        verification.verdict != verification::Verdict::NotJudged,
        "what is listed under 'Not judged' may hide a fault: to accept that, give --max-unjudged N"
    );
    Ok(Verdict::of(verification.passed()))
}

fn qualify(args: Args, reports: &Reports) -> Result<Verdict> {
    let Args { options, load, repro, .. } = args;
    let job = QualifySpec { load, options, reproduce: repro.is_some() };
    // A board need not hear of a job that cannot be done.
    job.check()?;

    let console = Console::new("models", &reports.files);
    let mut found: Qualification =
        args.board.executor().perform(Task::Qualify(Box::new(job)), &console)?;
    let faults = std::mem::take(&mut found.reproducers);
    console::print_beside(&reports.files, |out| report::qualification::write(out, &found))?;

    let page = Page { qualifications: vec![&found], ..Page::default() };
    reports.write(page, |_, out| qualification::KIND.write(out, &found))?;
    write_reproducers(repro, None, &faults)?;
    ensure!(
        found.verdict != verification::Verdict::NotJudged,
        "{} ran no model that could be judged: check its --compute-option, or choose other \
         --operators",
        found.compute
    );
    Ok(Verdict::of(found.passed()))
}

fn write_reproducers(
    folder: Option<PathBuf>,
    model: Option<&Path>,
    faults: &[Reproducer],
) -> Result<()> {
    folder.map_or(Ok(()), |folder| {
        reproducers::write(&folder, model, faults).context(cannot_write(&folder))
    })
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write reproducers to {}", folder.display())
}
