//! Any mix of results as one HTML page, which has no script and needs no network.

mod axis;
pub(super) mod gallery;
mod overview;
pub(super) mod plot;
mod releases;
mod runtimes;

use std::io::Write;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use self::gallery::Gallery;
pub use self::gallery::Thumbnails;
use super::blocks::Report;
use super::review::Review;
use super::{benchmark, benchmark_comparison, comparison, inspection, run, verification};
use crate::jobs::bench::ranking::{self, Ranking, Timing};
use crate::jobs::bench::releases::histories;
use crate::jobs::inspect::Inspection;
use crate::record::Record;
use crate::record::Storable;
use crate::record::benchmark::Benchmark;
use crate::record::benchmark::comparison::BenchmarkComparison;
use crate::record::comparison::Comparison;
use crate::record::verification::Verification;

/// The cases with a picture on a page, and the bounds on one section's share of them.
const CARDS: usize = 240;
const SECTION_CARDS: (usize, usize) = (6, 24);
/// The size of all of a page's lists of failures: some 15,000 cases with names of the usual length.
const LIST_BYTES: usize = 2_500_000;

/// What a page shows.
#[derive(Clone, Debug, Default)]
pub struct Page<'a> {
    pub title: Option<String>,
    /// The table on top. If it is empty, the checks of the runs and comparisons are shown.
    pub verdicts: Vec<Verdict>,
    /// Each with its title. If there are none, those of the runs and comparisons are shown.
    pub reviews: Vec<(String, Review)>,
    pub runs: Vec<&'a Record>,
    pub comparisons: Vec<&'a Comparison>,
    pub verifications: Vec<&'a Verification>,
    pub inspections: Vec<&'a Inspection>,
    pub benchmarks: Vec<&'a Benchmark>,
    pub benchmark_comparisons: Vec<&'a BenchmarkComparison>,
    /// The rows of CSV files.
    pub imported: Vec<Timing>,
    pub ranking: ranking::Options,
}

/// One line of the table on top.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Whether there are too few cases to be sure of a pass.
    pub undecided: bool,
    /// What was checked, such as a model on a board.
    pub subject: String,
    pub check: String,
    /// `None` if it was not judged.
    pub passed: Option<bool>,
    pub message: String,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write, thumbnails: Thumbnails) -> Result<()> {
        fn copies<T: Storable + Clone>(results: &[&T]) -> Vec<T> {
            results.iter().map(|one| one.without_home()).collect()
        }
        Page {
            runs: copies(&self.runs).iter().collect(),
            comparisons: copies(&self.comparisons).iter().collect(),
            verifications: copies(&self.verifications).iter().collect(),
            benchmarks: copies(&self.benchmarks).iter().collect(),
            benchmark_comparisons: copies(&self.benchmark_comparisons).iter().collect(),
            inspections: copies(&self.inspections).iter().collect(),
            ..self.clone()
        }
        .write_as_is(out, thumbnails)
    }

    fn write_as_is(&self, out: &mut dyn Write, thumbnails: Thumbnails) -> Result<()> {
        let ranking = self.ranking()?;
        let galleries = (self.runs.len() + self.comparisons.len()).max(1);
        let cards = (CARDS / galleries).clamp(SECTION_CARDS.0, SECTION_CARDS.1);
        let gallery = Some(Gallery { cards, list_bytes: LIST_BYTES / galleries, thumbnails });
        let mut sections = Vec::new();
        self.describe(&ranking, |topic, title, describe| {
            let mut report = Report { gallery, blocks: Vec::new() };
            describe(&mut report);
            sections.extend(
                (!report.blocks.is_empty()).then(|| (topic, title.to_owned(), report.blocks)),
            );
        });
        let mut templates = Environment::new();
        // The ending of the name turns escaping on.
        templates.add_template("page.html", include_str!("page.html"))?;
        let page = templates.get_template("page.html")?.render(context! {
            title => self.title.as_deref().unwrap_or("boardcheck report"),
            style => Value::from_safe_string(include_str!("page.css").into()),
            header => Value::from(Serde(overview::facts(self, &ranking).blocks)),
            sections => Value::from(Serde(sections)),
        })?;
        Ok(writeln!(out, "{page}")?)
    }

    /// The benchmarks and the imported rows, set against each other.
    pub fn ranking(&self) -> Result<Ranking> {
        let own = self.benchmarks.iter().flat_map(|benchmark| Timing::all_of(benchmark));
        Ranking::new(own.chain(self.imported.iter().cloned()).collect(), &self.ranking)
    }

    /// Gives `section` each one's topic, its title and what fills it.
    fn describe(
        &self,
        ranking: &Ranking,
        mut section: impl FnMut(&'static str, &str, &dyn Fn(&mut Report)),
    ) {
        let mut verdicts = overview::verdicts(self);
        verdicts.sort_by_key(|verdict| verdict.passed != Some(false));
        section("Verdicts", &overview::totals(&verdicts), &|part| {
            part.table("verdicts", "", verdicts.iter().map(overview::row));
        });
        for (title, review) in self.reviews() {
            section("Review", &title, &|part| review.describe(part));
        }
        for history in histories(&self.runs, &self.benchmarks) {
            section("Releases", &history.title, &|part| releases::describe(part, &history));
        }
        for both in &self.benchmark_comparisons {
            let title = format!("{} (A) against {} (B)", both.a.name(), both.b.name());
            section("Benchmarks", &title, &|part| benchmark_comparison::describe(part, both));
        }
        for device in ranking.devices() {
            let taskset = self.ranking.show_taskset;
            section("Runtimes", &device.title, &|part| runtimes::describe(part, &device, taskset));
        }
        section("Runs", "Accuracy against latency", &|part| overview::runs(part, &self.runs));
        for record in &self.runs {
            section("Run", &run::title(&record.header), &|part| run::describe(part, record));
        }
        for both in &self.comparisons {
            section("Comparison", &comparison::title(both), &|part| {
                comparison::describe(part, both)
            });
        }
        for one in &self.verifications {
            section("Verification", &one.model, &|part| verification::describe(part, one));
        }
        for one in &self.inspections {
            section("Model", &one.path, &|part| inspection::describe(part, one));
        }
        for one in &self.benchmarks {
            section("Benchmark", &benchmark::title(one), &|part| benchmark::describe(part, one));
        }
    }

    fn reviews(&self) -> Vec<(String, Review)> {
        if !self.reviews.is_empty() {
            return self.reviews.clone();
        }
        let of_comparisons = (self.comparisons.iter())
            .map(|both| (comparison::title(both), Review::of_comparison(both, &both.checks)));
        let of_runs = self.runs.iter().filter_map(|record| {
            Some((run::title(&record.header), Review::of_record(record, &record.checks)?))
        });
        of_comparisons.chain(of_runs).collect()
    }
}
