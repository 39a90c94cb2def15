//! The `diagnose` command.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Verdict, console};
use crate::dataset::DataOptions;
use crate::files;
use crate::jobs::diagnose::{self, Diagnosed};
use crate::outputs::Reports;
use crate::report;
use crate::spec::{CaseOptions, ModelSpec};

const EXAMPLES: &str = "\
The preprocessing flags and --label-offset are where the search starts. The last line of the output
holds the flags to pass to `run`.

Example:
  boardcheck diagnose testdata/digits-int8.tflite -d testdata/digits --normalize signed";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("iterations", |flag| flag.help("Cases in the sample, spread over the classes [default: 500]")),
)]
pub struct Args {
    /// Write every candidate and its figures as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    model: ModelSpec,
    #[command(flatten)]
    cases: CaseOptions,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let json = Reports::check(diagnose::KIND, &args.json, &None)?.files;
    let subject = Diagnosed::open(&args.model, &args.data)?;
    files::claim(&json, subject.input_files())?;

    // How much is left depends on how soon candidates drop out.
    let style =
        ProgressStyle::with_template("{spinner} trying candidates: {pos} cases, {elapsed}")?;
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let diagnosis = diagnose::diagnose(&subject, &args.cases, &move || {
        spinner.inc(1);
        Ok(())
    })?;

    console::show_notes(&diagnosis.notes);
    json.iter().try_for_each(|file| file.write(|out| diagnose::KIND.write(out, &diagnosis)))?;
    console::print_beside(&json, |out| report::diagnosis::write(out, &diagnosis))?;
    Ok(Verdict::of(diagnosis.found))
}
