//! The `compare` command, for two benchmarks.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Args;
use crate::cli::{Verdict, console};
use crate::files::{Content, claim};
use crate::judge::{ComparisonGates, Gates};
use crate::outputs::Reports;
use crate::record::benchmark::comparison::{BenchmarkComparison, KIND};
use crate::record::benchmark::{self, Benchmark};
use crate::record::stored::Document;
use crate::report::html::Page;
use crate::report::{benchmark_comparison, benchmark_csv};
use crate::spec::CaseOptions;
use crate::text;

/// Whether `compare` was given a benchmark, and not two things with cases.
pub fn are_given(args: &Args) -> Result<bool> {
    let mut found = false;
    for path in [&args.a, &args.b] {
        ensure!(
            !holds(path, Content::Csv(benchmark_csv::START)),
            "{} lacks the samples that tell a change from noise: give what `bench` wrote with --json",
            path.display()
        );
        found |= holds(path, Content::Json(benchmark::KIND.name));
    }
    ensure!(
        found || !args.slowdown.any(),
        "--max-slowdown judges two benchmarks: measure each model with `boardcheck bench MODEL \
         --json FILE`, and compare those files"
    );
    Ok(found)
}

pub fn execute(args: &Args) -> Result<Verdict> {
    let [a, b] = [read(&args.a)?, read(&args.b)?];
    let has_other_flags = args.layers
        || args.data.is_some()
        || args.models.own.iter().chain([&args.models.shared]).any(|flags| !flags.is_empty())
        || args.cases != CaseOptions::default()
        || args.gates != ComparisonGates::default()
        || args.board.or_own(args.board_a.as_ref().or(args.board_b.as_ref())).is_some();
    ensure!(
        !has_other_flags,
        "benchmarks have no cases and are already measured, so only --max-slowdown, --json and \
         --html apply to them: leave the other flags out"
    );
    let reports = Reports::check(KIND, &args.json, &args.html)?;
    claim(&reports.files, [&args.a, &args.b])?;

    let names = [&args.a, &args.b].map(|path| path.display().to_string());
    let mut comparison = BenchmarkComparison::new([(&names[0], &a), (&names[1], &b)])?;
    comparison.checks = args.slowdown.judge([&a, &b], &comparison);
    comparison.passed = comparison.checks.iter().all(|check| check.passed);
    let page = Page { benchmark_comparisons: vec![&comparison], ..Page::default() };
    reports.write(page, |_, out| KIND.write(out, &comparison))?;
    console::print_beside(&reports.files, |out| benchmark_comparison::write(out, &comparison))?;
    Ok(Verdict::of(comparison.passed))
}

/// A pipe is not looked into, since that would empty it.
fn holds(path: &Path, content: Content) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        && content.may_replace(path).unwrap_or(false)
}

fn read(path: &Path) -> Result<Benchmark> {
    ensure!(
        !path.is_file() || holds(path, Content::Json(benchmark::KIND.name)),
        "{} is no benchmark, and the other file is one: give two files from `bench --json`",
        path.display()
    );
    Benchmark::parse(&Document::new(path, text::read(path)?)?)
}
