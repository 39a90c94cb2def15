//! The `armnn-test` command: the interface of Arm NN's test programs, over the runner of `run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};
use itertools::Itertools;

use super::armnn_programs::{DefaultCases, PROGRAMS, Program};
use super::run::{RunFlags, print_profile};
use super::{Verdict, console};
use crate::dataset::{DataKind, Dataset};
use crate::model::ModelFile;
use crate::outputs::Recording;
use crate::preprocess::Resampler;
use crate::report::armnn_log;
use crate::run::{Event, Run, Setup};
use crate::spec::RunSpec;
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
    /// The model's file in that folder [default: the program's]
    #[arg(long, value_name = "NAME")]
    model_file: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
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
    test(&args).or_else(|error| {
        // Scripts read the log on standard output; people may be watching only the other stream.
        console::tell(&format!("error: {error:#}"));
        console::print(|out| writeln!(out, "Error: {error:#}")).ok();
        Ok(Verdict::Failed)
    })
}

fn test(args: &Args) -> Result<Verdict> {
    let program = args.program.as_deref().map(Program::named).transpose()?;
    let mut job = job(args, program)?;
    let recording = Recording::check(&args.flags.outputs, &job)?;

    let default_cases = program.map(|program| &program.cases).filter(|_| job.data.labels.is_none());
    let setup = Setup::open_with(&job.model, &job.data, |data| match default_cases {
        Some(DefaultCases::Images(images)) => Dataset::of_images(&data.path, images).map(Arc::new),
        _ => Dataset::open(data).map(Arc::new),
    })?;
    choose_cases(&mut job, &setup, default_cases)?;
    let run = Run::new(&job, setup)?;
    recording.protect(run.input_files())?;

    let record = recording.record(
        |resume, emit| {
            run.execute(resume, &mut |event| emit(event).and_then(|()| console::check_interrupt()))
        },
        |event, _| {
            print_profile(&recording, event)?;
            console::print_beside(recording.files(), |out| match event {
                Event::Started(header) => armnn_log::write_start(out, header),
                Event::Case { case, .. } => armnn_log::write_case(out, case, &job.gates),
                Event::Skipped(case) => armnn_log::write_skipped(out, case),
                Event::Graph(_) | Event::Inputs(..) | Event::Profile(_) => Ok(()),
            })
        },
    )?;
    console::print_beside(recording.files(), |out| armnn_log::write_end(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

fn job(args: &Args, program: Option<&Program>) -> Result<RunSpec> {
    let file = args.model_file.clone().or(program.map(|program| program.model_file.into()));
    let file = file.context("name one of Arm NN's test programs, or give --model-file")?;
    let mut job = RunSpec { warm_up: true, ..args.flags.job(args.model_dir.join(file)) };
    // Timings are then those of one inference at a time, as Arm NN's are.
    job.cases.jobs.get_or_insert(1);
    let model = &mut job.model;
    model.default_resampler = Some(Resampler::Armnn);
    if let Some(program) = program {
        program.fill_in(model);
    }
    if model.load.compute.is_empty() {
        model
            .load
            .compute
            .0
            .extend(runtime::armnn_reference_device(ModelFile::read(&model.path)?.format));
    }
    Ok(job)
}

fn choose_cases(
    job: &mut RunSpec,
    setup: &Setup,
    default_cases: Option<&DefaultCases>,
) -> Result<()> {
    let (selection, length) = (&mut job.cases.selection, setup.dataset.len());
    if selection.first.is_none_or(|iterations| iterations == 0) {
        job.gates.require_correct |= setup.labels.is_some();
        selection.first = match default_cases {
            Some(DefaultCases::First(count)) if selection.ids.is_none() => Some(*count),
            _ => None,
        };
    }
    selection.wrap = setup.dataset.kind() == DataKind::Images;
    let count = selection.first.unwrap_or(length);
    ensure!(
        selection.wrap || count <= length,
        "{count} cases are asked for, and the data has only {length}: lower --iterations"
    );
    Ok(())
}
