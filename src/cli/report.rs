//! The `report` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Verdict, console};
use crate::files::{Content, OutputFile, claim};
use crate::jobs::bench::ranking::{self, Timing};
use crate::outputs::pictures;
use crate::record::Record;
use crate::record::benchmark::comparison::{self as benchmark_comparison, BenchmarkComparison};
use crate::record::benchmark::{self, Benchmark};
use crate::record::comparison::Comparison;
use crate::record::qualification::{self, Qualification};
use crate::record::recovery::{self, Recovery};
use crate::record::stored::Document;
use crate::record::suite;
use crate::record::verification::{self, Verification};
use crate::report::history::History;
use crate::report::html::Page;
use crate::spec::PictureOptions;
use crate::text;

const EXAMPLES: &str = "\
Examples:
  boardcheck run testdata/digits-int8.tflite -d testdata/digits --json run.json
  boardcheck bench testdata/digits-int8.tflite testdata/digits-float.tflite --json bench.json
  boardcheck report run.json bench.json --output page.html
  boardcheck report nights/*.json --output history.html
  boardcheck report phone.csv --baseline-runtime tflite --runtime-version tflite=2.16 --output page.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What `run`, `compare`, `verify`, `bench` or `check` wrote with --json, and benchmark CSVs from any tool
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "PAGE.html")]
    output: PathBuf,
    /// The runtime that the others are held against [default: tflite or litert, else the first]
    #[arg(long, value_name = "NAME")]
    baseline_runtime: Option<String>,
    /// A runtime's version for the page's header; may be repeated
    #[arg(long, value_name = "NAME=VERSION", value_parser = runtime_version)]
    runtime_version: Vec<(String, String)>,
    /// Hide or show the taskset column [default: shown where there is one]
    #[arg(long, value_enum)]
    platform: Option<Platform>,
    #[command(flatten)]
    pictures: PictureOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Platform {
    Server,
    Mobile,
}

/// What the files hold.
#[derive(Default)]
pub struct Contents {
    runs: Vec<Record>,
    comparisons: Vec<Comparison>,
    recoveries: Vec<Recovery>,
    verifications: Vec<Verification>,
    qualifications: Vec<Qualification>,
    benchmarks: Vec<Benchmark>,
    benchmark_comparisons: Vec<BenchmarkComparison>,
    imported: Vec<Timing>,
    history: History,
}

impl Contents {
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let (text, name) = (text::read(path)?, path.display());
        if !text.trim_start().starts_with('{') {
            let timings = ranking::import(&text)
                .with_context(|| format!("cannot read {name} as a benchmark CSV"))?;
            self.imported.extend(timings);
            return Ok(());
        }
        let document = Document::new(path, text)?;
        if document.is(Record::KIND) {
            self.runs.push(Record::parse(&document)?);
        } else if document.is(Comparison::KIND) {
            self.comparisons.push(Comparison::parse(&document)?);
        } else if document.is(recovery::KIND) {
            self.recoveries.push(document.parse(recovery::KIND)?);
        } else if document.is(verification::KIND) {
            self.verifications.push(document.parse(verification::KIND)?);
        } else if document.is(qualification::KIND) {
            self.qualifications.push(document.parse(qualification::KIND)?);
        } else if document.is(benchmark::KIND) {
            self.benchmarks.push(Benchmark::parse(&document)?);
        } else if document.is(benchmark_comparison::KIND) {
            self.benchmark_comparisons.push(document.parse(benchmark_comparison::KIND)?);
        } else if document.is(suite::KIND) {
            self.history.add(&document)?;
        } else {
            bail!(
                "{name} is no run record, comparison, verification, benchmark or suite's results: give what `run`, `compare`, `verify`, `bench` or `check` wrote with --json"
            );
        }
        Ok(())
    }

    pub fn page(&self) -> Page<'_> {
        Page {
            runs: self.runs.iter().collect(),
            comparisons: self.comparisons.iter().collect(),
            recoveries: self.recoveries.iter().collect(),
            verifications: self.verifications.iter().collect(),
            qualifications: self.qualifications.iter().collect(),
            benchmarks: self.benchmarks.iter().collect(),
            benchmark_comparisons: self.benchmark_comparisons.iter().collect(),
            title: self.history.title(),
            history: Some(&self.history).filter(|history| !history.is_empty()),
            imported: self.imported.clone(),
            ..Page::default()
        }
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let output = OutputFile::new(Content::Page, &args.output)?;
    // As after `report --output *.json`, where the page's name was forgotten.
    let ending = args.output.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        ending != "json" && ending != "csv",
        "--output {} is named like a file of results: give the page a name such as page.html",
        args.output.display()
    );
    claim([&output], &args.files)?;
    let mut contents = Contents::default();
    args.files.iter().try_for_each(|path| contents.add(path))?;
    let page = Page {
        ranking: ranking::Options {
            baseline: args.baseline_runtime,
            versions: args.runtime_version,
            show_taskset: args.platform.map(|platform| platform == Platform::Mobile),
        },
        ..contents.page()
    };
    console::show_notes(&page.ranking()?.notes);
    output.write(|out| page.write(out, pictures(&args.pictures)))?;
    if let Some(history) = page.history {
        console::print_beside(&[output], |out| history.write(out))?;
    }
    Ok(Verdict::Passed)
}

fn runtime_version(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(name, version)| (name.trim(), version.trim())) {
        Some((name, version)) if !name.is_empty() && !version.is_empty() => {
            Ok((name.into(), version.into()))
        }
        _ => Err("give a runtime and its version, such as tflite=2.16".into()),
    }
}
