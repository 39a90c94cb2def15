//! Any mix of results as one HTML page, which has no script and needs no network.

mod axis;
pub mod benchmark;
mod blocks;
mod comparison;
mod detection;
mod filter;
mod gallery;
mod layers;
mod overview;
mod plot;
mod releases;
mod review;
mod run;
mod runtimes;
mod verification;

use std::io::Write;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use self::blocks::{Block, Section};
use self::gallery::Gallery;
pub use self::gallery::Thumbnails;
use crate::jobs::bench::ranking::{self, Ranking, Timing};
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::benchmark::comparison::BenchmarkComparison;
use crate::record::comparison::Comparison;
use crate::record::verification::Verification;
use crate::report::review::Review;

/// The cases with a picture on a page, and the bounds on one section's share of them.
const CARDS: usize = 240;
const SECTION_CARDS: (usize, usize) = (6, 24);
/// The size of all of a page's lists of failures: some 15,000 cases with names of the usual length.
const LIST_BYTES: usize = 2_500_000;

/// What a page shows.
#[derive(Debug, Default)]
pub struct Page<'a> {
    pub title: Option<String>,
    /// The table on top. If it is empty, the checks of the runs and comparisons are shown.
    pub verdicts: Vec<Verdict>,
    /// Each with its title. If there are none, those of the runs and comparisons are shown.
    pub reviews: Vec<(String, Review)>,
    pub runs: Vec<&'a Record>,
    pub comparisons: Vec<&'a Comparison>,
    pub verifications: Vec<&'a Verification>,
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
        let ranking = self.ranking()?;
        let title = self.title.as_deref().unwrap_or("boardcheck report");
        write_page(
            out,
            title,
            overview::facts(self, &ranking),
            &self.sections(&ranking, thumbnails)?,
        )
    }

    /// The benchmarks and the imported rows, set against each other.
    pub fn ranking(&self) -> Result<Ranking> {
        let own = self.benchmarks.iter().flat_map(|benchmark| Timing::all_of(benchmark));
        Ranking::new(own.chain(self.imported.iter().cloned()).collect(), &self.ranking)
    }

    fn sections(&self, ranking: &Ranking, thumbnails: Thumbnails) -> Result<Vec<Section>> {
        let galleries = (self.runs.len() + self.comparisons.len()).max(1);
        let cards = (CARDS / galleries).clamp(SECTION_CARDS.0, SECTION_CARDS.1);
        let gallery = Gallery { cards, list_bytes: LIST_BYTES / galleries, thumbnails };
        let mut sections = Vec::from_iter(overview::verdicts(self));
        sections.extend(review::sections(self));
        sections.extend(releases::sections(&self.runs, &self.benchmarks)?);
        for comparison in &self.benchmark_comparisons {
            sections.push(benchmark::comparison_section(comparison)?);
        }
        for device in ranking.devices() {
            sections.push(runtimes::section(&device, self.ranking.show_taskset)?);
        }
        sections.extend(run::accuracy_against_latency(&self.runs)?);
        for record in &self.runs {
            sections.push(run::section(record, gallery)?);
        }
        for comparison in &self.comparisons {
            sections.push(comparison::section(comparison, gallery)?);
        }
        for one in &self.verifications {
            sections.push(verification::section(one)?);
        }
        for benchmark in &self.benchmarks {
            sections.push(benchmark::section(benchmark)?);
        }
        Ok(sections)
    }
}

fn write_page(
    out: &mut dyn Write,
    title: &str,
    header: Vec<Block>,
    sections: &[Section],
) -> Result<()> {
    let mut templates = Environment::new();
    // The ending of the name turns escaping on.
    templates.add_template("page.html", include_str!("page.html"))?;
    let page = templates.get_template("page.html")?.render(context! {
        title => title,
        style => Value::from_safe_string(include_str!("page.css").into()),
        header => Value::from(Serde(header)),
        sections => Value::from(Serde(sections)),
    })?;
    Ok(writeln!(out, "{page}")?)
}
