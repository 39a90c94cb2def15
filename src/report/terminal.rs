//! The summary of a run that a person reads in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::{Alignment, TabWriter};

use super::cases;
pub use super::cases::top_line;
use super::figures::{self, Row};
use super::review::Review;
use crate::metrics::{Confusion, share, wilson_interval};
use crate::record::{Check, ClassList, Header, Record, Summary, TOP};

/// The most classes for a confusion matrix and a per-class table.
const MATRIX_CLASSES: usize = 20;
/// The most lines in each list.
const LISTED: usize = 10;
const LISTED_MISTAKES: usize = 5;

/// Writes the whole summary.
pub fn write(out: &mut dyn Write, record: &Record) -> Result<()> {
    let (header, summary) = (&record.header, record.summary());
    let mut table = TabWriter::new(&mut *out);
    write_settings(&mut table, header)?;
    if let Some(rule) = figures::scoring(record) {
        writeln!(table, "Prediction\t{}", plain(&rule))?;
    }
    write_cases(&mut table, header, &summary)?;
    write_figures(&mut table, record, &summary)?;
    write_latency(&mut table, header, &summary)?;
    table.flush()?;

    let classes = &header.classes;
    if !record.has_labels() {
        write_list(out, "Predictions", LISTED, &record.cases, |case| top_line(case, classes))?;
    } else {
        write_classes(out, record, &summary)?;
    }
    write_list(out, "Failures, the gravest first", LISTED, &record.failures(), |case| {
        format!("{}: {}", cases::place(case), cases::failure(case, classes))
    })?;
    write_list(out, "Skipped as unreadable", LISTED, &record.skipped, |case| {
        format!("case {} ({}): {}", case.id, plain(&case.name), plain(&case.reason))
    })?;
    let headline = Review::of_record(record, &record.checks).map(|review| review.headline);
    for remark in figures::warnings(record, &summary).into_iter().chain(headline) {
        writeln!(out, "\n{}", plain(&remark))?;
    }
    write_checks(out, &record.checks)
}

fn write_settings(out: &mut dyn Write, header: &Header) -> Result<()> {
    let Header { model, data, .. } = header;
    let (input, output) = (&model.input, &model.output);
    writeln!(
        out,
        "Model\t{}: {} {:?} to {} {:?}",
        plain(model.name()),
        input.element_type,
        input.shape,
        output.element_type,
        output.shape
    )?;
    writeln!(out, "Backend\t{}", backend_line(header))?;
    writeln!(out, "Data\t{}", plain(&data.options.path.to_string_lossy()))?;
    writeln!(out, "Preprocessing\t{}", header.preprocessing)?;
    assumption(header).iter().try_for_each(|line| writeln!(out, "Assumed\t{line}"))
}

/// The normalization that nothing stated, if any, and how far it was tested.
pub(super) fn assumption(header: &Header) -> Option<String> {
    let choice = header.assumed_normalization()?;
    Some(match choice.tested {
        Some(tested) if tested.cases > 0 => format!(
            "normalization {}: no other is clearly more accurate on {}",
            choice.value,
            counted(tested.cases, "case")
        ),
        Some(_) => format!("normalization {}: no other suits the input's range", choice.value),
        None => format!("normalization {}, which could not be tested", choice.value),
    })
}

/// What ran the model, and on what.
pub(super) fn backend_line(Header { backend, host, .. }: &Header) -> String {
    let devices = match &backend.kernels {
        Some(kernels) => format!("{kernels} kernels"),
        None => backend.compute.iter().join(", "),
    };
    let emulated = if host.emulated { " (emulated)" } else { "" };
    format!("{} {}, {devices}, on {}{emulated}", backend.name, backend.version, host.architecture)
}

fn write_cases(out: &mut dyn Write, header: &Header, summary: &Summary) -> Result<()> {
    write!(out, "Cases\t{}", summary.cases)?;
    if header.planned < header.data.cases {
        write!(out, " of {}", header.data.cases)?;
    }
    if let Some(shard) = header.selection.shard {
        write!(out, ", shard {shard}")?;
    }
    if summary.skipped > 0 {
        write!(out, ", and {} skipped", summary.skipped)?;
    }
    writeln!(out)
}

fn write_figures(out: &mut dyn Write, record: &Record, summary: &Summary) -> Result<()> {
    let (header, cases) = (&record.header, summary.cases);
    if !record.has_labels() {
        writeln!(out, "Accuracy\tunknown: the data has no labels")?;
    }
    // With k classes or fewer, top-k is always perfect.
    for k in 1..header.candidates().len().min(TOP + 1) {
        let Some(correct) = record.correct(k) else { break };
        let (low, high) = wilson_interval(correct, cases);
        writeln!(
            out,
            "{}\t{} ({correct} of {cases}; 95% interval {} to {})",
            capitalized(&header.accuracy_name(k)),
            percent(share(correct, cases)),
            percent(Some(low)),
            percent(Some(high))
        )?;
    }
    for (name, value, detail) in figures::beyond_accuracy(record, summary) {
        match detail.is_empty() {
            true => writeln!(out, "{name}\t{value}")?,
            false => writeln!(out, "{name}\t{value} ({})", plain(&detail))?,
        }
    }
    Ok(())
}

fn write_latency(out: &mut dyn Write, header: &Header, summary: &Summary) -> Result<()> {
    if let Some(latency) = summary.latency_ms {
        write!(
            out,
            "Latency\tmedian {:.3} ms, mean {:.3} ms, p99 {:.3} ms a case",
            latency.median, latency.mean, latency.p99
        )?;
        if header.model.batch > 1 {
            write!(out, ", in batches of {}", header.model.batch)?;
        }
        writeln!(out, ", with --jobs {}", header.settings.jobs)?;
    }
    Ok(())
}

fn write_classes(out: &mut dyn Write, record: &Record, summary: &Summary) -> Result<()> {
    let (confusion, classes) = (record.confusion(), &record.header.classes);
    if classes.count <= MATRIX_CLASSES && !record.is_multi_label() {
        write_matrix(out, &confusion, classes)?;
    }
    let rows = figures::classes(record, summary);
    let most = if rows.len() <= MATRIX_CLASSES { MATRIX_CLASSES } else { LISTED };
    let title = capped("Classes, the lowest recall first", most, rows.len());
    write_table(out, &title, &rows[..rows.len().min(most)])?;
    if classes.count > 2 {
        write_list(out, "Most confused", LISTED_MISTAKES, &confusion.mistakes(), |mistake| {
            let (label, taken) = (class(classes, mistake.label), class(classes, mistake.predicted));
            format!("{label} taken for {taken}: {}", mistake.count)
        })?;
    }
    // Several labels with all the default targets would fill the screen.
    let options = &record.header.scoring.options;
    let is_asked = !options.at_recall.is_empty() || !options.at_false_alarm_rate.is_empty();
    let most = if is_asked { MATRIX_CLASSES } else { 1 };
    let all = figures::detections(record, summary);
    let rows = figures::thresholds(record, &all[..all.len().min(most)]);
    let order = if record.is_multi_label() { ", the weakest label first" } else { "" };
    write_table(out, &capped(&format!("Thresholds{order}"), most, all.len()), &rows)
}

/// Nothing, if there are no rows.
pub(super) fn write_table(out: &mut dyn Write, title: &str, rows: &[Row]) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    writeln!(out, "\n{title}")?;
    let mut table = TabWriter::new(out);
    writeln!(table, "  {}", first.iter().map(|(title, _)| title).format("\t"))?;
    for row in rows {
        writeln!(table, "  {}", row.iter().map(|(_, cell)| plain(cell)).format("\t"))?;
    }
    table.flush()
}

fn write_matrix(out: &mut dyn Write, confusion: &Confusion, classes: &ClassList) -> Result<()> {
    writeln!(out, "\nConfusion matrix (a row for each label, a column for each prediction)")?;
    let mut table = TabWriter::new(out).alignment(Alignment::Right).padding(1);
    // Only a cell that a tab ends is aligned.
    writeln!(table, "\t{}\t precision\t recall\t", (0..classes.count).format("\t"))?;
    for label in 0..classes.count {
        let counts = confusion.classes().get(&label).copied().unwrap_or_default();
        writeln!(
            table,
            "  {}\t{}\t{}\t{}\t",
            class(classes, label),
            (0..classes.count).map(|predicted| confusion.count(label, predicted)).format("\t"),
            percent(counts.precision()),
            percent(counts.recall())
        )?;
    }
    table.flush()
}

pub(super) fn write_list<Item>(
    out: &mut dyn Write,
    title: &str,
    most: usize,
    items: &[Item],
    line: impl Fn(&Item) -> String,
) -> Result<()> {
    if !items.is_empty() {
        writeln!(out, "\n{}", capped(title, most, items.len()))?;
    }
    items.iter().take(most).try_for_each(|item| writeln!(out, "  {}", line(item)))
}

/// `heading`, which says so if only the first `most` of `count` things follow.
pub fn capped(heading: &str, most: usize, count: usize) -> String {
    if count > most { format!("{heading} (first {most} of {count})") } else { heading.into() }
}

pub(super) fn write_checks(out: &mut dyn Write, checks: &[Check]) -> Result<()> {
    if !checks.is_empty() {
        writeln!(out)?;
    }
    checks.iter().try_for_each(|check| {
        let verdict = if check.passed { "PASS" } else { "FAIL" };
        let doubt = if check.undecided { " (undecided)" } else { "" };
        writeln!(out, "{verdict} {}{doubt}: {}", check.name, plain(&check.message))
    })
}

fn capitalized(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

pub(super) fn class(classes: &ClassList, index: usize) -> String {
    plain(&classes.describe(index))
}

/// `1 call` or `2 calls`.
pub(super) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// `87.07%`, or a dash for a figure that does not exist.
pub fn percent(fraction: Option<f64>) -> String {
    fraction.map_or_else(|| "-".into(), |fraction| format!("{:.2}%", fraction * 100.0))
}

/// `text` without the control characters that would break a table or steer the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
