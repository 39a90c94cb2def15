//! The section of one run, and the plot that sets runs side by side.

use anyhow::Result;
use itertools::Itertools;

use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, Tile, Tone, capped};
use super::gallery::{self, Exhibit, Gallery};
use super::plot::{self, Mark, Series};
use super::{detection, filter};
use crate::jobs::bench::ranking::Machine;
use crate::metrics::{Confusion, Latency, share};
use crate::record::{Case, ClassList, Fault, Header, Record, Summary, TOP};
use crate::report::benchmark::milliseconds;
use crate::report::terminal::{backend_line, percent};
use crate::report::{cases, figures};

const MATRIX_CLASSES: usize = 24;
const CONFUSED_PAIRS: usize = 20;
/// The most rows in a table of classes or cases.
pub const LISTED: usize = 1024;
const HISTOGRAM_BINS: usize = 40;

/// A run in a few words.
pub fn title(Header { model, backend, host, .. }: &Header) -> String {
    format!("{} with {} on {}", model.name(), backend.compute.iter().join(", "), host.name)
}

pub fn section(record: &Record, gallery: Gallery) -> Result<Section> {
    let (header, summary) = (&record.header, record.summary());
    let mut blocks = vec![Block::Tiles(tiles(record, &summary))];
    blocks.extend(figures::scoring(record).map(|rule| Block::Facts(vec![("Prediction", rule)])));
    blocks.extend(figures::warnings(record, &summary).into_iter().map(Block::Note));
    blocks.push(Block::folded("Model, data and settings", settings(header)));
    if record.has_labels() {
        let confusion = record.confusion();
        blocks.extend(match confusion.classes().len() {
            0 => Vec::new(),
            1..=MATRIX_CLASSES => matrix(&confusion, &header.classes),
            _ => confused_pairs(&confusion, &header.classes),
        });
        blocks.push(per_class(record, &summary));
        blocks.extend(detection::blocks(record, &summary)?);
    }
    blocks.extend(cases(record, gallery));
    blocks.extend(skipped(record));
    let histogram = summary.latency_ms.map(|latency| histogram(record, latency)).transpose()?;
    blocks.extend(Block::figures("Latency distribution", histogram.into_iter().collect()));
    Ok(Section { topic: "Run", title: title(header), blocks })
}

fn tiles(record: &Record, summary: &Summary) -> Vec<Tile> {
    let (header, cases) = (&record.header, summary.cases);
    let mut tiles = Vec::new();
    if let Some((correct, (low, high))) = summary.top1_correct.zip(summary.top1_interval) {
        let [value, low, high] = [summary.top1_accuracy, Some(low), Some(high)].map(percent);
        let detail = format!("{correct} of {cases}; 95% interval {low} to {high}");
        let label = if record.is_multi_label() { "Exact-match accuracy" } else { "Top-1 accuracy" };
        tiles.push(Tile { label, value, detail });
    }
    if let Some(correct) = summary.top5_correct.filter(|_| header.candidates().len() > TOP) {
        let (value, detail) = (percent(share(correct, cases)), format!("{correct} of {cases}"));
        tiles.push(Tile { label: "Top-5 accuracy", value, detail });
    }
    let others = figures::beyond_accuracy(record, summary).into_iter();
    tiles.extend(others.map(|(label, value, detail)| Tile { label, value, detail }));
    let mut detail =
        format!("of {} in the data; {} classes", header.data.cases, header.classes.count);
    if summary.skipped > 0 {
        detail += &format!("; {} skipped", summary.skipped);
    }
    tiles.push(Tile { label: "Cases", value: cases.to_string(), detail });
    tiles.extend(summary.latency_ms.map(|latency| Tile {
        label: if header.host.emulated { "Median latency, emulated" } else { "Median latency" },
        value: format!("{} ms", milliseconds(latency.median)),
        detail: format!(
            "p99 {} ms, with --jobs {}",
            milliseconds(latency.p99),
            header.settings.jobs
        ),
    }));
    tiles
}

pub fn settings(header: &Header) -> Vec<Block> {
    let Header { model, data, .. } = header;
    let [input, output] =
        [&model.input, &model.output].map(|end| format!("{} {:?}", end.element_type, end.shape));
    let facts = vec![
        ("Model", format!("{}: {input} to {output}", model.path)),
        ("SHA-256", model.sha256.clone()),
        ("Backend", backend_line(header)),
        (
            "Host",
            [&header.host].into_iter().chain(&header.other_hosts).map(Machine::from).join(", "),
        ),
        ("Data", data.options.path.display().to_string()),
        ("Preprocessing", header.preprocessing.to_string()),
        ("Label offset", header.settings.label_offset.to_string()),
        ("Started", header.started.clone()),
    ];
    let assumed = crate::report::terminal::assumption(header).map(|line| ("Assumed", line));
    [Block::Facts(facts.into_iter().chain(assumed).collect())]
        .into_iter()
        .chain(header.notes.iter().cloned().map(Block::Text))
        .collect()
}

fn matrix(confusion: &Confusion, classes: &ClassList) -> Vec<Block> {
    let rows = confusion.classes().iter().map(|(&label, counts)| {
        let cells = confusion.classes().keys().map(|&predicted| {
            let count = confusion.count(label, predicted);
            let tone = match count {
                0 => Tone::Quiet,
                _ if predicted == label => Tone::Good,
                _ => Tone::Bad,
            };
            // The root makes rare mistakes visible.
            let heat = share(count, counts.labelled).map(f64::sqrt);
            (predicted.to_string(), Cell::number(count).toned(tone).shaded(heat))
        });
        [("Label".to_owned(), Cell::text(classes.describe(label)))]
            .into_iter()
            .chain(cells)
            .collect()
    });
    vec![
        Block::Heading("Confusion matrix".into()),
        Block::Text("A row for each label, a column for each prediction.".into()),
        Table::block("matrix", rows, &[]),
    ]
}

fn confused_pairs(confusion: &Confusion, classes: &ClassList) -> Vec<Block> {
    let mistakes = confusion.mistakes();
    let Some(worst) = mistakes.first() else { return Vec::new() };
    let rows = mistakes.iter().take(CONFUSED_PAIRS).map(|mistake| {
        let labelled = confusion.classes()[&mistake.label].labelled;
        vec![
            ("Label", Cell::text(classes.describe(mistake.label))),
            ("Taken for", Cell::text(classes.describe(mistake.predicted))),
            ("Cases", Cell::number(mistake.count).shaded(share(mistake.count, worst.count))),
            ("Share of the label", Cell::number(percent(share(mistake.count, labelled)))),
        ]
    });
    let heading = capped("Most confused pairs", CONFUSED_PAIRS, mistakes.len());
    vec![Block::Heading(heading), Table::block("pairs", rows, &[])]
}

fn per_class(record: &Record, summary: &Summary) -> Block {
    let mut rows = figures::classes(record, summary);
    let title = capped("Figures for each class, the lowest recall first", LISTED, rows.len());
    rows.truncate(LISTED);
    Block::folded(title, vec![Table::of_text("classes", rows, 1)])
}

/// The failures or, where nothing can be judged, the first predictions.
fn cases(record: &Record, gallery: Gallery) -> Vec<Block> {
    let (most, classes, failures) = (gallery.cards, &record.header.classes, record.failures());
    let (shown, heading) = match failures.is_empty() {
        true if record.has_labels() => return Vec::new(),
        true => (record.cases.iter().collect(), "Predictions"),
        false => (failures.clone(), "Failed cases, the gravest first"),
    };
    let exhibits = shown.iter().take(most).map(|&case| Exhibit {
        case,
        remark: remark(case, classes),
        results: vec![("", case, classes)],
    });
    let mut blocks = vec![Block::Heading(capped(heading, most, shown.len()))];
    blocks.extend(gallery::blocks(exhibits.collect(), &[&record.header.data], gallery));
    if !failures.is_empty() {
        blocks.extend(filter::blocks(
            "All failed cases",
            (&failures, gallery.list_bytes),
            classes,
            |&case| (case, cases::failure(case, classes)),
        ));
    }
    blocks
}

fn remark(case: &Case, classes: &ClassList) -> String {
    let fault = case.fault.map(|fault| match fault {
        Fault::NotFinite => "An output is NaN or infinite".into(),
        Fault::UnexpectedOutput => "The output is not the expected one".into(),
        Fault::LabelOutput(class) => format!("Label output: {}", classes.describe(class)),
    });
    let earlier = if case.accepted.is_some() { "Baseline" } else { "Validation file" };
    let predictions = [
        (earlier, case.predicted_before().filter(|_| case.has_changed())),
        ("Label", case.truth()),
        ("Predicted", case.decision.clone()),
    ];
    let predictions = predictions.into_iter().filter_map(|(role, prediction)| {
        Some(format!("{role}: {}", classes.describe_prediction(&prediction?)))
    });
    fault.into_iter().chain(predictions).join(". ")
}

fn skipped(record: &Record) -> Vec<Block> {
    if record.skipped.is_empty() {
        return Vec::new();
    }
    let rows = record.skipped.iter().take(LISTED).map(|case| {
        vec![
            ("Case", Cell::number(case.id)),
            ("Name", Cell::text(&case.name)),
            ("Reason", Cell::text(&case.reason)),
        ]
    });
    let heading = capped("Skipped as unreadable", LISTED, record.skipped.len());
    vec![Block::Heading(heading), Table::block("skipped", rows, &[])]
}

/// In bins of equal width on a log axis, since a few slow cases lie far out.
fn histogram(record: &Record, latency: Latency) -> Result<Figure> {
    const SHORTEST_MS: f64 = 1e-6;
    let low = latency.min.max(SHORTEST_MS);
    let step = (latency.max / low).max(1.1).ln() / HISTOGRAM_BINS as f64;
    let bin = |case: &Case| (((case.time_ms / low).ln() / step) as usize).min(HISTOGRAM_BINS - 1);
    let edge = |bin: usize| low * (step * bin as f64).exp();
    let counts = record.cases.iter().map(bin).counts().into_iter().sorted();
    let bars =
        counts.map(|(bin, count)| Mark::Bar((edge(bin), count as f64), (edge(bin + 1), 0.0)));
    let series = [Series::unnamed(bars.collect())];
    plot::draw(
        "Time of each case's inference".into(),
        Scale::Log("ms"),
        Scale::FromZero("cases"),
        &series,
    )
}

/// A plot for each set of cases that more than one run has met.
pub fn accuracy_against_latency(records: &[&Record]) -> Result<Option<Section>> {
    let cases_of = |record: &Record| {
        let Header { data, planned, .. } = &record.header;
        (data.fingerprint.clone(), *planned, record.cases.first().map(|case| case.id))
    };
    let mut figures = Vec::new();
    for cases in records.iter().map(|record| cases_of(record)).unique() {
        let same_cases = records.iter().filter(|record| cases_of(record) == cases);
        let points = same_cases.filter_map(|record| {
            let latency = record.latency()?;
            Some((&record.header, (latency.median, record.accuracy()? * 100.0)))
        });
        let points = points.collect_vec();
        if let [(first, _), _, ..] = points[..] {
            let series =
                points.iter().zip(1..).map(|(&(header, point), number): (_, usize)| Series {
                    name: format!(
                        "{number}: {}{}",
                        title(header),
                        if header.host.emulated { " (emulated)" } else { "" }
                    ),
                    marks: vec![Mark::Dot(point), Mark::Label(point, number.to_string())],
                });
            let path = &first.data.options.path;
            let title = format!(
                "{}, {} cases",
                path.file_name().unwrap_or(path.as_os_str()).display(),
                first.planned
            );
            let (x, y) = (Scale::Log("median ms a case"), Scale::Linear("top-1 accuracy (%)"));
            figures.push(plot::draw(title, x, y, &series.collect_vec())?);
        }
    }
    Ok((!figures.is_empty()).then(|| Section {
        topic: "Runs",
        title: "Accuracy against latency".into(),
        blocks: vec![Block::Figures(figures)],
    }))
}
