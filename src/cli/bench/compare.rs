//! The `compare` command, for two benchmarks.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::cli::{Verdict, console};
use crate::files::{Content, OutputFile, claim, write_all};
use crate::judge::Gates;
use crate::judge::cost::SlowdownGates;
use crate::outputs::pictures;
use crate::record::benchmark::comparison::{BenchmarkComparison, KIND};
use crate::record::benchmark::{self, Benchmark};
use crate::record::stored::Document;
use crate::report::html::Page;
use crate::report::{benchmark_comparison, benchmark_csv};
use crate::spec::PictureOptions;
use crate::text;

/// The part of `compare`'s arguments that benchmarks have a use for.
pub struct Args<'a> {
    pub files: [&'a PathBuf; 2],
    pub gates: &'a SlowdownGates,
    pub json: &'a Option<PathBuf>,
    pub html: &'a Option<PathBuf>,
    /// Whether any flag for models, data, cases or boards was given too.
    pub has_other_flags: bool,
}

/// Compares the files if they are benchmarks. `None` leaves them to the comparison of cases.
pub fn execute(args: Args) -> Result<Option<Verdict>> {
    if let Some(csv) =
        args.files.iter().find(|path| holds(path, Content::Csv(benchmark_csv::START)))
    {
        bail!(
            "{} lacks the samples that tell a change from noise: give what `bench` wrote with --json",
            csv.display()
        );
    }
    if !args.files.iter().any(|path| holds(path, Content::Json(benchmark::KIND.name))) {
        ensure!(
            !args.gates.any(),
            "--max-slowdown judges two benchmarks: measure each model with `boardcheck bench MODEL \
             --json FILE`, and compare those files"
        );
        return Ok(None);
    }
    let [a, b] = [read(args.files[0])?, read(args.files[1])?];
    ensure!(
        !args.has_other_flags,
        "benchmarks have no cases and are already measured, so only --max-slowdown, --json and \
         --html apply to them: leave the other flags out"
    );
    let json = OutputFile::if_asked(Content::Json(KIND.name), args.json)?;
    let html = OutputFile::if_asked(Content::Page, args.html)?;
    let outputs = || json.iter().chain(&html);
    claim(outputs(), args.files)?;

    let names = args.files.map(|path| path.display().to_string());
    let mut comparison = BenchmarkComparison::new([(&names[0], &a), (&names[1], &b)])?;
    comparison.checks = args.gates.judge([&a, &b], &comparison);
    comparison.passed = comparison.checks.iter().all(|check| check.passed);
    let page = Page { benchmark_comparisons: vec![&comparison], ..Page::default() };
    let pictures = pictures(&PictureOptions::default());
    write_all(&[
        (&json, &|out| KIND.write(out, &comparison)),
        (&html, &|out| page.write(out, pictures)),
    ])?;
    console::print_beside(outputs(), |out| benchmark_comparison::write(out, &comparison))?;
    Ok(Some(Verdict::of(comparison.passed)))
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
