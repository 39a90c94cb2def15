//! The `diagnose` command.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Verdict, console};
use crate::dataset::DataOptions;
use crate::files;
use crate::jobs::diagnose::application::{self, Application};
use crate::jobs::diagnose::{self, Diagnosed};
use crate::outputs::Reports;
use crate::report;
use crate::spec::{CaseOptions, ModelSpec, RunSpec};

const EXAMPLES: &str = "\
The preprocessing flags and --label-offset are where the search starts. The last line of the output
holds the flags to pass to `run`.

With --app-inputs, the flags are the model's right preprocessing, and the application is held to it.

Examples:
  boardcheck diagnose testdata/digits-int8.tflite -d testdata/digits --normalize signed
  boardcheck diagnose model.tflite -d photos --crop 0.875 --app-inputs dumps/";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("iterations", |flag| flag.help("Cases in the sample, spread over the classes [default: 500, and more until the answer is clear]. With --app-inputs, the first N")),
)]
pub struct Args {
    /// Explain how the input tensors that your application dumped differ from ours: a folder of raw or .npy files, or one .npy array
    #[arg(long, value_name = "PATH")]
    app_inputs: Option<PathBuf>,
    /// Write every candidate or case, and its figures, as JSON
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
    if let Some(dumps) = args.app_inputs.clone() {
        return examine_application(args, dumps);
    }
    let json = Reports::check(diagnose::KIND, &args.json, &None)?.files;
    let subject = Diagnosed::open(&args.model, &args.data)?;
    files::claim(&json, subject.input_files())?;
    let diagnosis = diagnose::diagnose(&subject, &args.cases, &spinner()?)?;

    console::show_notes(&diagnosis.notes);
    json.iter().try_for_each(|file| file.write(|out| diagnose::KIND.write(out, &diagnosis)))?;
    console::print_beside(&json, |out| report::diagnosis::write(out, &diagnosis))?;
    Ok(Verdict::of(diagnosis.found))
}

fn examine_application(
    Args { json, data, model, cases, .. }: Args,
    dumps: PathBuf,
) -> Result<Verdict> {
    let json = Reports::check(application::KIND, &json, &None)?.files;
    let subject = Application::open(RunSpec { data, model, cases, ..RunSpec::default() }, &dumps)?;
    files::claim(&json, subject.input_files())?;
    let found = subject.examine(&spinner()?)?;

    console::show_notes(&found.notes);
    json.iter().try_for_each(|file| file.write(|out| application::KIND.write(out, &found)))?;
    console::print_beside(&json, |out| report::diagnosis::application::write(out, &found))?;
    Ok(Verdict::of(found.passed()))
}

/// Counts cases. How many are left depends on how soon candidates drop out.
fn spinner() -> Result<impl Fn() -> Result<()>> {
    let style =
        ProgressStyle::with_template("{spinner} trying candidates: {pos} cases, {elapsed}")?;
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move || {
        spinner.inc(1);
        Ok(())
    })
}
