//! The `armnn-test` command: the interface of Arm NN's test programs, over the runner of `run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};
use itertools::Itertools;

use super::Verdict;
use super::armnn_programs::{DefaultCases, PROGRAMS, Program};
use super::console::{self, Console};
use super::run::print_profile;
use crate::dataset::{DataKind, Dataset};
use crate::jobs::run::RunJob;
use crate::model::ModelFile;
use crate::outputs::Recording;
use crate::preprocess::Resampler;
use crate::report::armnn_log;
use crate::resolve::{Extras, Plan, Setup, Subject};
use crate::run::Event;
use crate::spec::{OutputOptions, RunSpec};
use crate::target::runtime;

const EXAMPLES: &str = "\
Examples:
  boardcheck armnn-test OnnxMnist-Armnn -m models -d mnist -i 1000 --validation-file-in Validation.txt
  boardcheck armnn-test -m testdata --model-file digits-int8.tflite -d testdata/digits -i 10

The exit status is 0 on success and 1 on any failure.";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("iterations", |flag| flag.help(
        "0: the default cases, which must match their labels. N: cases 0 to N-1 [default: 0]"
    )),
    mut_arg("model", |flag| flag.long("model-file").value_name("NAME").required(false).default_value("").hide_default_value(true).help("The model's file in that folder [default: the program's]")),
    mut_arg("jobs", |flag| flag.help("Cases in flight [default: 1]")),
    mut_arg("resampler", |flag| flag.help("How to resize [default: armnn]")),
    mut_arg("verbose", |flag| flag.hide(true)),
    mut_arg("compute", |flag| flag.num_args(1..)),
    mut_arg("event_based_profiling", with_optional_value),
    mut_arg("visualize_optimized_model", with_optional_value),
    mut_arg("fp16_turbo_mode", with_optional_value),
    mut_arg("bf16_turbo_mode", with_optional_value),
)]
pub struct Args {
    #[arg(help = format!("One of {}", PROGRAMS.iter().map(|program| program.name).join(", ")))]
    program: Option<String>,
    /// The folder that holds the model
    #[arg(short, long, value_name = "DIR")]
    model_dir: PathBuf,
    #[command(flatten)]
    spec: RunSpec,
    #[command(flatten)]
    outputs: OutputOptions,
}

/// Older versions of Arm NN take `-e 1`.
fn with_optional_value(flag: Arg) -> Arg {
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .value_name("0|1")
        .value_parser(BoolishValueParser::new())
        .default_value("0")
        .default_missing_value("1")
        .hide_default_value(true)
        .hide_possible_values(true)
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    test(&args).inspect_err(|error| {
        // Scripts read the log on standard output; people may be watching only the other stream.
        console::print(|out| writeln!(out, "Error: {error:#}")).ok();
    })
}

fn test(args: &Args) -> Result<Verdict> {
    let program = args.program.as_deref().map(Program::named).transpose()?;
    let mut plan = plan(args, program)?;
    let recording = Recording::check(&args.outputs, &plan.spec)?;
    let default_cases =
        program.map(|program| &program.cases).filter(|_| plan.spec.data.labels.is_none());
    let dataset = match default_cases {
        Some(DefaultCases::Images(images)) => {
            Some(Arc::new(Dataset::of_images(&plan.spec.data.path, images)?))
        }
        _ => None,
    };
    let subject = Subject::open(&mut plan, dataset)?;
    choose_cases(&mut plan, &subject, default_cases)?;
    let console = Console::new("cases", recording.files());
    let job = RunJob::of(Setup::new(plan, Arc::new(subject))?, &console)?;
    let record = recording.record(&job, &console, |event, _| {
        print_profile(&recording, event)?;
        console::print_beside(recording.files(), |out| match event {
            Event::Started(header) => armnn_log::write_start(out, header),
            Event::Case { case, .. } => armnn_log::write_case(out, case, &job.plan().spec.gates),
            Event::Skipped(case) => armnn_log::write_skipped(out, case),
            _ => Ok(()),
        })
    })?;
    console::print_beside(recording.files(), |out| armnn_log::write_end(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

fn plan(args: &Args, program: Option<&Program>) -> Result<Plan> {
    let mut job = args.spec.clone();
    let named = Some(job.model.path).filter(|file| !file.as_os_str().is_empty());
    let file = named.or(program.map(|program| program.model_file.into()));
    let file = file.context("name one of Arm NN's test programs, or give --model-file")?;
    job.model.path = args.model_dir.join(file);
    // Timings are then those of one inference at a time, as Arm NN's are.
    job.cases.jobs.get_or_insert(1);

    if let Some(program) = program {
        program.fill_in(&mut job.model);
    }
    if job.model.load.compute.is_empty() {
        let format = ModelFile::read(&job.model.path)?.format;
        job.model.load.compute.0.extend(runtime::armnn_reference_device(format));
    }
    let plan = Plan::new(job, &args.outputs);
    Ok(Plan { extras: Extras { warm_up: true, ..plan.extras }, ..plan })
}

fn choose_cases(
    plan: &mut Plan,
    subject: &Subject,
    default_cases: Option<&DefaultCases>,
) -> Result<()> {
    let (job, dataset) = (&mut plan.spec, &subject.dataset);
    if !matches!(dataset.kind(), DataKind::Table | DataKind::Audio | DataKind::Tensors) {
        job.model.preprocess.resampler.get_or_insert(Resampler::Armnn);
    }
    let (selection, length) = (&mut job.cases, dataset.len());
    if selection.first.is_none_or(|iterations| iterations == 0) {
        job.gates.require_correct |= subject.labels.is_some();
        selection.first = match default_cases {
            Some(DefaultCases::First(count)) if selection.ids.is_none() => Some(*count),
            _ => None,
        };
    }
    plan.extras.wrap = dataset.kind() == DataKind::Images;
    let count = selection.first.unwrap_or(length);
    ensure!(
        plan.extras.wrap || count <= length,
        "{count} cases are asked for, and the data has only {length}: lower --iterations"
    );
    Ok(())
}
