//! The `bench` command, and the worker process that it starts for each configuration.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::builder::RangedU64ValueParser;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::dataset::DataOptions;
use crate::files::Content;
use crate::jobs::bench::{self, BenchSpec};
use crate::judge::CostGates;
use crate::outputs::Reports;
use crate::preprocess::PreprocessOptions;
use crate::record::benchmark::{self, Protocol};
use crate::report::{self, html::Page};
use crate::spec::{Release, TensorSpec};
use crate::target::runtime::{LoadOptions, RuntimeList, RuntimeName, RuntimeOptions};
use crate::values::{seconds, thread_count};

const EXAMPLES: &str = "\
Examples:
  boardcheck bench testdata/digits-int8.tflite testdata/digits-float.tflite --threads 1,2
  boardcheck bench testdata/digits.onnx -d testdata/digits --batch 1,10,100 --csv digits.csv";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("data_dir", |flag| flag.required(false).help("The data that inputs are made from [default: noise]")),
    mut_arg("compute", |flag| flag.help("Runtimes to measure, each on its own. `run --help` lists them")),
    mut_group("DataOptions", |flags| flags.requires("data_dir")),
)]
pub struct Args {
    /// .tflite or .onnx files, or any models that a worker reads
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,
    #[command(flatten)]
    compute: RuntimeList,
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
    /// Write every figure and sample as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write one line a configuration as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the results as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    release: Release,
    #[command(flatten)]
    gates: CostGates,
    #[command(flatten)]
    data: Option<DataOptions>,
    #[command(flatten)]
    preprocess: PreprocessOptions,
    #[command(flatten)]
    tensors: TensorSpec,
    #[command(flatten)]
    runtime: RuntimeOptions,
    #[command(flatten)]
    board: BoardFlags,
}

impl Args {
    fn plan(&self) -> BenchSpec {
        let Self { warm_up, repeat, number, time_limit, profile, .. } = *self;
        let timeout = self.timeout.unwrap_or(time_limit + 300.0);
        let compute = self.compute.clone();
        BenchSpec {
            models: self.models.clone(),
            compute: if compute.is_empty() { RuntimeName::default().into() } else { compute },
            threads: self.threads.clone(),
            tasksets: self.taskset.clone(),
            batches: self.batch.clone(),
            protocol: Protocol { warm_up, repeat, number, time_limit, timeout, profile },
            load: LoadOptions {
                tensors: self.tensors.options(),
                runtime: self.runtime.clone(),
                ..LoadOptions::default()
            },
            data: self.data.clone(),
            preprocess: self.preprocess.clone(),
            crowding_up_to_ms: None,
            model_config: self.tensors.model_config.clone(),
            steps: Default::default(),
        }
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    args.runtime.require_runtime(&args.compute)?;
    let reports = Reports::check(benchmark::KIND, &args.json, &args.html)?
        .with(Content::Csv(report::benchmark_csv::START), &args.csv)?;
    let mut benchmark = args
        .board
        .executor()
        .bench(&args.plan(), &Console::new("configurations", &reports.files))?;
    benchmark.tag = args.release.tag;
    benchmark.checks = args.gates.judge_all(&benchmark);
    console::print_beside(&reports.files, |out| report::benchmark::write(out, &benchmark))?;
    ensure!(
        benchmark.rows.iter().any(|row| row.measurement.is_some()),
        "no configuration could be measured: {}",
        benchmark.rows.iter().find_map(|row| row.reason.as_deref()).unwrap_or_default()
    );
    let page = Page { benchmarks: vec![&benchmark], ..Page::default() };
    reports.write(page, |content, out| match content {
        Content::Csv(_) => report::benchmark_csv::write(out, &benchmark),
        _ => benchmark::KIND.write(out, &benchmark),
    })?;
    let failures = Vec::from_iter(benchmark.rows.iter().filter(|row| row.has_failed()));
    if let Some(first) = failures.first() {
        bail!(
            "{} of {} configurations could not be measured. The first is {}: {}",
            failures.len(),
            benchmark.rows.len(),
            first.configuration.title(),
            first.reason.as_deref().unwrap_or_default()
        );
    }

    Ok(Verdict::of(benchmark.checks.iter().all(|check| check.passed)))
}

pub(super) fn work() -> Result<Verdict> {
    let answer = bench::work(io::stdin().lock())?;
    console::print(|out| out.write_all(answer.as_bytes()))?;
    Ok(Verdict::Passed)
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}
