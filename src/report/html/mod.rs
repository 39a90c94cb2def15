//! Any mix of results as one HTML page, which has no script and needs no network.

mod axis;
pub(super) mod gallery;
mod overview;
pub(super) mod plot;
pub(super) mod releases;
mod runtimes;
mod suite;
mod verdicts;

use std::io::Write;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use self::gallery::Gallery;
pub use self::gallery::Thumbnails;
use super::blocks::Report;
use super::history::History;
use super::review::Review;
use super::{
    benchmark, benchmark_comparison, comparison, inspection, qualification, recovery, run,
    verification,
};
use crate::jobs::bench::ranking::{self, Ranking, Timing};
use crate::jobs::bench::releases::histories;
use crate::jobs::inspect::Inspection;
use crate::record::benchmark::Benchmark;
use crate::record::benchmark::comparison::BenchmarkComparison;
use crate::record::comparison::Comparison;
use crate::record::qualification::Qualification;
use crate::record::recovery::Recovery;
use crate::record::suite::SuiteResults;
use crate::record::verification::Verification;
use crate::record::{Record, Storable};

/// The cases with a picture on a page, and the bounds on one section's share of them.
const CARDS: usize = 240;
const SECTION_CARDS: (usize, usize) = (6, 24);
/// The size of all of a page's lists of failures: some 15,000 cases with names of the usual length.
const LIST_BYTES: usize = 2_500_000;

/// What a page shows.
#[derive(Clone, Debug, Default)]
pub struct Page<'a> {
    pub title: Option<String>,
    /// Its trials stand in for the single results.
    pub suite: Option<&'a SuiteResults>,
    pub history: Option<&'a History>,
    pub runs: Vec<&'a Record>,
    pub comparisons: Vec<&'a Comparison>,
    pub recoveries: Vec<&'a Recovery>,
    pub verifications: Vec<&'a Verification>,
    pub qualifications: Vec<&'a Qualification>,
    pub inspections: Vec<&'a Inspection>,
    pub benchmarks: Vec<&'a Benchmark>,
    pub benchmark_comparisons: Vec<&'a BenchmarkComparison>,
    /// The rows of CSV files.
    pub imported: Vec<Timing>,
    pub ranking: ranking::Options,
}

/// Each section's topic, title and content.
struct Sections {
    gallery: Gallery,
    all: Vec<(&'static str, String, Report)>,
}

impl Sections {
    fn open(&mut self, topic: &'static str, title: &str) -> &mut Report {
        let (place, gallery) = (self.all.len(), Some(self.gallery));
        self.all.push((topic, title.into(), Report { gallery, blocks: Vec::new() }));
        &mut self.all[place].2
    }
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write, thumbnails: Thumbnails) -> Result<()> {
        fn copies<T: Storable + Clone>(results: &[&T]) -> Vec<T> {
            results.iter().map(|one| one.without_home()).collect()
        }
        Page {
            runs: copies(&self.runs).iter().collect(),
            comparisons: copies(&self.comparisons).iter().collect(),
            recoveries: copies(&self.recoveries).iter().collect(),
            verifications: copies(&self.verifications).iter().collect(),
            qualifications: copies(&self.qualifications).iter().collect(),
            benchmarks: copies(&self.benchmarks).iter().collect(),
            benchmark_comparisons: copies(&self.benchmark_comparisons).iter().collect(),
            inspections: copies(&self.inspections).iter().collect(),
            ..self.clone()
        }
        .write_as_is(out, thumbnails)
    }

    pub(super) fn write_as_is(&self, out: &mut dyn Write, thumbnails: Thumbnails) -> Result<()> {
        let ranking = self.ranking()?;
        let galleries = (self.runs.len() + self.comparisons.len()).max(1);
        let cards = (CARDS / galleries).clamp(SECTION_CARDS.0, SECTION_CARDS.1);
        let gallery = Gallery { cards, list_bytes: LIST_BYTES / galleries, thumbnails };
        let mut sections = Sections { gallery, all: Vec::new() };
        match self.suite {
            Some(suite) => suite::describe(self, suite, &ranking, &mut sections),
            None => self.describe(&ranking, &mut sections),
        }
        let filled = sections.all.iter().filter(|(.., report)| !report.blocks.is_empty());
        let sections =
            Vec::from_iter(filled.map(|(topic, title, part)| (topic, title, &part.blocks)));
        let mut templates = Environment::new();
        // The ending of the name turns escaping on.
        templates.add_template("page.html", include_str!("page.html"))?;
        let page = templates.get_template("page.html")?.render(context! {
            title => self.title.as_deref().unwrap_or("boardcheck report"),
            opens_with_grid => self.suite.is_some() || self.history.is_some(),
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

    fn describe(&self, ranking: &Ranking, sections: &mut Sections) {
        let open = || Report { gallery: Some(sections.gallery), blocks: Vec::new() };
        for (title, part) in self.history.map_or(Vec::new(), |history| history.sections(open)) {
            *sections.open("History", &title) = part;
        }
        let (totals, rows) = verdicts::table(self);
        sections.open("Verdicts", &totals).table("verdicts", "", rows);
        for (title, review) in self.reviews() {
            review.describe(sections.open("Review", &title));
        }
        self.across(ranking, sections);
        for record in &self.runs {
            run::describe(sections.open("Run", &run::title(&record.header)), record);
        }
        for both in &self.comparisons {
            comparison::describe(sections.open("Comparison", &comparison::title(both)), both);
        }
        for one in &self.recoveries {
            recovery::describe(sections.open("Recovery", &one.quantized.model.path), one);
        }
        for one in &self.verifications {
            verification::describe(sections.open("Verification", &one.model), one);
        }
        for one in &self.qualifications {
            qualification::describe(sections.open("Qualification", &one.compute.to_string()), one);
        }
        for one in &self.inspections {
            inspection::describe(sections.open("Model", &one.path), one);
        }
        for one in &self.benchmarks {
            benchmark::describe(sections.open("Benchmark", &benchmark::title(one)), one);
        }
    }

    /// The sections that set results against each other.
    fn across(&self, ranking: &Ranking, sections: &mut Sections) {
        for history in histories(&self.runs, &self.benchmarks) {
            releases::describe(sections.open("Releases", &history.title), &history);
        }
        for both in &self.benchmark_comparisons {
            let title = format!("{} (A) against {} (B)", both.a.name(), both.b.name());
            benchmark_comparison::describe(sections.open("Benchmarks", &title), both);
        }
        for device in ranking.devices() {
            let taskset = self.ranking.show_taskset;
            runtimes::describe(sections.open("Runtimes", &device.title), &device, taskset);
        }
        overview::runs(sections.open("Runs", "Accuracy against latency"), &self.runs);
    }

    fn reviews(&self) -> Vec<(String, Review)> {
        let of_comparisons = (self.comparisons.iter())
            .map(|both| (comparison::title(both), Review::of_comparison(both, &both.checks)));
        let of_runs = self.runs.iter().filter_map(|record| {
            Some((run::title(&record.header), Review::of_record(record, &record.checks)?))
        });
        of_comparisons.chain(of_runs).collect()
    }
}
