//! The `bench` command, and the worker process that it starts for each configuration.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;

use super::board::{BoardFlags, progress, watched};
use super::flags::{
    ArmnnFlags, ComputeList, DataFlags, PreprocessFlags, TensorFlags, compute_list, thread_count,
};
use super::{Verdict, console};
use crate::backend::Compute;
use crate::bench::{self, Launcher, Plan, Sweep};
use crate::files::{OutputFile, Staged, refuse_overlap};
use crate::record::benchmark::{self, Benchmark, Protocol};
use crate::report::{self, html::Page};

/// A program under an emulator cannot start itself again without naming the emulator.
const EMULATOR_VARIABLE: &str = "BOARDCHECK_EMULATOR";

const EXAMPLES: &str = "\
Examples:
  boardcheck bench testdata/digits-int8.tflite testdata/digits-float.tflite --threads 1,2
  boardcheck bench testdata/digits.onnx -d testdata/digits --batch 1,10,100 --csv digits.csv";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("data_dir", |flag| flag.required(false).help("The data that inputs are made from [default: noise]")),
    mut_group("DataFlags", |flags| flags.requires("data_dir")),
)]
pub struct Args {
    /// .tflite or .onnx files
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    /// Backends to measure, each on its own: tract, CpuAcc, CpuRef, GpuAcc
    #[arg(short, long, value_name = "LIST", value_parser = compute_list)]
    compute: Vec<ComputeList>,
    /// Thread counts for one inference
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = thread_count, default_value = "1")]
    threads: Vec<usize>,
    /// CPU sets: hexadecimal masks such as f0, `big`, `middle`, `little`, `all`, or `clusters` for each cluster
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    taskset: Vec<String>,
    /// Rows in one call, made by repeating or cutting the data
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = count(), default_value = "1")]
    batch: Vec<usize>,
    /// Untimed calls after the first inference
    #[arg(long, value_name = "N", default_value_t = 3)]
    warm_up: usize,
    /// Timed rounds
    #[arg(long, value_name = "N", value_parser = count(), default_value_t = 10)]
    repeat: usize,
    /// Calls in a round [default: as many as take 0.1 s, from 1 to 200]
    #[arg(long, value_name = "N", value_parser = count())]
    number: Option<usize>,
    /// End a configuration's rounds after this long, and skip its larger batches
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value_t = 30.0)]
    time_limit: f64,
    /// Kill a configuration that is still running after this long [default: the time limit plus 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<f64>,
    /// Time each node too
    #[arg(long)]
    profile: bool,
    /// Write every figure and sample as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write one line a configuration as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the results as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    data: Option<DataFlags>,
    #[command(flatten)]
    preprocess: PreprocessFlags,
    #[command(flatten)]
    tensors: TensorFlags,
    #[command(flatten)]
    armnn: ArmnnFlags,
    #[command(flatten)]
    board: BoardFlags,
}

impl Args {
    fn plan(&self) -> Plan {
        let Self { warm_up, repeat, number, time_limit, profile, .. } = *self;
        let timeout = self.timeout.unwrap_or(time_limit + 300.0);
        let compute = self.compute.concat();
        Plan {
            models: self.models.clone(),
            compute: if compute.is_empty() { vec![Compute::Tract] } else { compute },
            threads: self.threads.clone(),
            tasksets: self.taskset.clone(),
            batches: self.batch.clone(),
            protocol: Protocol { warm_up, repeat, number, time_limit, timeout, profile },
            load: self.armnn.added_to(self.tensors.options()),
            data: self.data.as_ref().map(DataFlags::options),
            preprocess: self.preprocess.options(),
        }
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let plan = args.plan();
    let (json, csv) =
        (OutputFile::optional(args.json.as_deref())?, OutputFile::optional(args.csv.as_deref())?);
    let html = OutputFile::optional(args.html.as_deref())?;
    let outputs = || json.iter().chain(&csv).chain(&html);
    refuse_overlap(outputs(), plan.input_files()?)?;

    let benchmark = match args.board.board() {
        Some(board) => watched(|watch| board.bench(&plan, watch, &mut progress("configurations")))?,
        None => measure_here(&plan)?,
    };
    console::print_beside(outputs(), |out| report::benchmark::write(out, &benchmark))?;
    ensure!(
        benchmark.rows.iter().any(|row| row.measurement.is_some()),
        "no configuration could be measured: {}",
        benchmark.rows.iter().find_map(|row| row.reason.as_deref()).unwrap_or_default()
    );
    let page = Page { benchmarks: vec![&benchmark], ..Page::default() };
    let staged = [
        json.as_ref().map(|file| file.stage(|out| benchmark::KIND.write(out, &benchmark))),
        csv.as_ref().map(|file| file.stage(|out| report::benchmark_csv::write(out, &benchmark))),
        html.as_ref().map(|file| file.stage(|out| page.write(out))),
    ];
    Staged::commit_all(staged.into_iter().flatten())?;
    Ok(Verdict::Passed)
}

fn measure_here(plan: &Plan) -> Result<Benchmark> {
    let sweep = Sweep::new(plan)?;
    let bar = console::progress_bar_of(sweep.rows(), "configurations");
    sweep.run(&launcher()?, &console::check_interrupt, &mut || bar.inc(1))
}

/// Starts this program's `bench-worker`.
pub(super) fn launcher() -> Result<Launcher> {
    let emulator = shlex::split(&std::env::var(EMULATOR_VARIABLE).unwrap_or_default())
        .with_context(|| format!("{EMULATOR_VARIABLE} has an unclosed quote"))?;
    let mut arguments: Vec<OsString> = emulator.into_iter().map(Into::into).collect();
    arguments.extend([std::env::current_exe()?.into(), "bench-worker".into()]);
    Ok(Launcher { program: arguments.remove(0), arguments })
}

pub(super) fn work() -> Result<Verdict> {
    let task = serde_json::from_reader(io::stdin().lock())?;
    let result = bench::measure(&task).map_err(|error| format!("{error:#}"));
    // On a line of its own, whatever a backend has printed.
    console::print(|out| writeln!(out, "\n{}", serde_json::to_string(&result)?))?;
    Ok(Verdict::Passed)
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds >= 0.0 && seconds.is_finite());
    seconds.ok_or_else(|| "give a number of seconds, such as 30 or 0.5".into())
}
