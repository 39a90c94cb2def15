//! The nights of a suite: how each model fares on each target, and what changed when.

mod changes;
mod figures;
mod series;

use std::io::{Result, Write};
use std::time::SystemTime;

use itertools::Itertools;

use self::changes::changes;
use self::figures::Track;
use self::series::Series;
use super::blocks::{Block, Report, Row, number, optional, text};
use super::suite::glance;
use super::terminal;
use super::words::counted;
use crate::record::stored::Document;
use crate::record::suite::night::Night;

/// How many of a series' latest changes are in sight, in the terminal and on the page.
const SHOWN_CHANGES: [usize; 2] = [30, 12];
/// How many of its latest nights a series gives the figures of.
const TABLED_NIGHTS: usize = 14;

/// Nights, the earliest first.
#[derive(Debug, Default)]
pub struct History(Vec<NamedNight>);

#[derive(Debug)]
struct NamedNight {
    /// The tag, or else the file's name.
    name: String,
    started: Option<SystemTime>,
    night: Night,
}

impl NamedNight {
    /// Such as `n12, 2027-01-31`.
    fn label(&self) -> String {
        let day = self.night.started.iter().filter_map(|time| time.split('T').next());
        [&*self.name].into_iter().chain(day).dedup().join(", ")
    }
}

impl History {
    /// Files without a date, which earlier releases wrote, come first and stay in their order.
    pub fn add(&mut self, document: &Document) -> anyhow::Result<()> {
        let (started, night) = Night::parse(document)?;
        let name = night.tag.clone().unwrap_or_else(|| document.path().display().to_string());
        let place = self.0.partition_point(|other| other.started <= started);
        self.0.insert(place, NamedNight { name, started, night });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn title(&self) -> Option<String> {
        let last = self.0.last()?;
        Some(format!("{}: {}", last.night.suite, counted(self.0.len(), "night")))
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        terminal::show(out, &[], |report| {
            for (title, part) in self.sections(Report::default) {
                report.heading(title);
                report.blocks.extend(part.blocks);
            }
        })
    }

    /// The latest results, and then each model on each target. `open` gives an empty part.
    pub(super) fn sections(&self, open: impl Fn() -> Report) -> Vec<(String, Report)> {
        let all = Series::all_in(&self.0);
        let mut sections = vec![("The latest results".into(), open())];
        self.latest(&mut sections[0].1, &all);
        for series in &all {
            let mut part = open();
            self.follow(&mut part, series);
            sections.push((series.title.clone(), part));
        }
        sections
    }

    /// A rerun of one target leaves the others' results standing.
    fn latest(&self, report: &mut Report, all: &[Series]) {
        let steps = all.iter().flat_map(|series| series.nights().pop()).flatten().collect_vec();
        let outcomes = steps.iter().map(|(_, step)| step.entry.outcome.clone()).collect_vec();
        let last = self.0.last().into_iter();
        let unfinished = last.filter_map(|it| Some((it.label(), it.night.error.as_ref()?)));
        report.notes(unfinished.map(|(night, error)| format!("{night} was not done: {error}")));
        report.table("grid", "", glance::grid(&outcomes));
        let nights = steps.iter().map(|(_, step)| step.night).sorted().dedup();
        let nights = nights.map(|night| self.label(night)).join(" and ");
        report.blocks.extend((!steps.is_empty()).then(|| Block::Text(format!("From {nights}."))));
        let failures = outcomes.iter().filter_map(glance::failure).collect_vec();
        report.list("Failures", usize::MAX, failures.into_iter());
        if report.is_page() {
            let rows = self.0.iter().enumerate().map(|(place, NamedNight { name, night, .. })| {
                vec![
                    number("Night", place + 1),
                    text("Name", name),
                    text("Started", night.started.as_deref().unwrap_or("-")),
                    text("Tests", night.counts),
                ]
            });
            report.fold("All nights", |part| part.table("nights", "", rows));
        }
    }

    /// With the number by which the plots know it.
    fn label(&self, night: usize) -> String {
        format!("night {} ({})", night + 1, self.0[night].label())
    }

    fn follow(&self, report: &mut Report, series: &Series) {
        let (tracks, nights) = (figures::tracks(series), series.nights());
        let line = |((night, boards), all): ((_, Option<String>), Vec<_>)| {
            let on = boards.map(|boards| format!(" on {boards}")).unwrap_or_default();
            format!("{}{on}: {}", self.label(night), all.join("; "))
        };
        let mut earlier = changes(series, &tracks, &self.0).into_iter().map(line).collect_vec();
        let lines = earlier.split_off(earlier.len().saturating_sub(report.most(SHOWN_CHANGES)));
        let more = counted(earlier.len(), "earlier change");
        match (earlier.is_empty(), report.is_page()) {
            (true, _) => {}
            (false, true) => report.fold(&more, |part| part.blocks.push(Block::List(earlier))),
            (false, false) => report.text(format!("The page has {more}.")),
        }
        report.blocks.push(Block::List(match (lines.is_empty(), nights.len()) {
            (true, 1) => vec![format!("only in {}", self.label(series.steps[0].night))],
            (true, count) => vec![format!("no change beyond noise in {count} nights")],
            (false, _) => lines,
        }));
        if report.is_page() {
            let tabled = nights.iter().tail(TABLED_NIGHTS).flatten();
            let rows = tabled.map(|&(place, _)| self.row(series, &tracks, place));
            if nights.len() == 1 {
                return report.table("nights", "", rows);
            }
            report.plots("", figures::plots(series, &tracks));
            report.fold("The latest figures", |part| part.table("nights", "", rows));
        }
    }

    fn row(&self, series: &Series, tracks: &[Track], place: usize) -> Row {
        let step = &series.steps[place];
        let known = [
            number("Night", step.night + 1),
            text("Name", &self.0[step.night].name),
            text("Board", &step.boards),
            text("Result", step.entry.outcome.verdict()),
        ];
        let figures = tracks.iter().map(|track| optional(track.title, track.words(series, place)));
        known.into_iter().chain(figures).collect()
    }
}
