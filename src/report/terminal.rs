//! The summary of a run that a person reads in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::{Alignment, TabWriter};

use crate::metrics::{Confusion, share, wilson_interval};
use crate::record::{Case, Check, ClassList, Fault, Header, Record, Score, TOP};

/// The most classes for a confusion matrix and a per-class table.
const MATRIX_CLASSES: usize = 20;
/// The most lines in each list.
const LISTED: usize = 10;
const LISTED_MISTAKES: usize = 5;

/// Writes the whole summary.
pub fn write(out: &mut dyn Write, record: &Record) -> Result<()> {
    let mut table = TabWriter::new(&mut *out);
    write_settings(&mut table, &record.header)?;
    write_figures(&mut table, record)?;
    table.flush()?;

    let classes = &record.header.classes;
    if record.has_labels() {
        let confusion = record.confusion();
        if classes.count <= MATRIX_CLASSES {
            write_matrix(out, &confusion, classes)?;
        }
        let mistakes = confusion.mistakes();
        write_list(out, "Most confused", LISTED_MISTAKES, &mistakes, |mistake| {
            let (label, taken) = (class(classes, mistake.label), class(classes, mistake.predicted));
            format!("{label} taken for {taken}: {}", mistake.count)
        })?;
    } else {
        write_list(out, "Predictions", LISTED, &record.cases, |case| top_line(case, classes))?;
    }
    // Those that fail the run come before those that only lower its accuracy.
    let (failing, others): (Vec<_>, Vec<_>) =
        record.cases.iter().partition(|case| case.fault.is_some() || case.misses_expected());
    let failures = failing.into_iter().chain(others.into_iter().filter(|case| case.misses_label()));
    write_list(out, "Failures", LISTED, &failures.collect_vec(), |case| {
        failure_line(case, classes)
    })?;
    write_list(out, "Skipped as unreadable", LISTED, &record.skipped, |case| {
        format!("case {} ({}): {}", case.id, plain(&case.name), plain(&case.reason))
    })?;
    write_verdicts(out, record)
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
    writeln!(out, "Preprocessing\t{}", header.preprocessing)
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

fn write_figures(out: &mut dyn Write, record: &Record) -> Result<()> {
    let (header, summary) = (&record.header, record.summary());
    let cases = summary.cases;
    write!(out, "Cases\t{cases}")?;
    if header.planned < header.data.cases {
        write!(out, " of {}", header.data.cases)?;
    }
    if let Some(shard) = header.selection.shard {
        write!(out, ", shard {shard}")?;
    }
    if summary.skipped > 0 {
        write!(out, ", and {} skipped", summary.skipped)?;
    }
    writeln!(out)?;
    match summary.top_k_correct {
        // With k classes or fewer, top-k is always perfect.
        Some(counts) => {
            for (k, correct) in (1..header.classes.count.min(TOP + 1)).zip(counts) {
                let (low, high) = wilson_interval(correct, cases);
                writeln!(
                    out,
                    "Top-{k} accuracy\t{} ({correct} of {cases}; 95% interval {} to {})",
                    percent(share(correct, cases)),
                    percent(Some(low)),
                    percent(Some(high))
                )?;
            }
        }
        None => writeln!(out, "Accuracy\tunknown: the data has no labels (see --labels)")?,
    }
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
    match items.len() {
        0 => return Ok(()),
        count if count > most => writeln!(out, "\n{title} (first {most} of {count})")?,
        _ => writeln!(out, "\n{title}")?,
    }
    items.iter().take(most).try_for_each(|item| writeln!(out, "  {}", line(item)))
}

fn write_verdicts(out: &mut dyn Write, record: &Record) -> Result<()> {
    if record.is_near_chance() {
        writeln!(
            out,
            "\nThe accuracy is near chance, which usually means wrong preprocessing or a wrong \
             label offset.\nTo find the right ones, run `boardcheck diagnose` with the same model \
             and data."
        )?;
    }
    write_checks(out, &record.checks)
}

pub(super) fn write_checks(out: &mut dyn Write, checks: &[Check]) -> Result<()> {
    if !checks.is_empty() {
        writeln!(out)?;
    }
    checks.iter().try_for_each(|check| {
        let verdict = if check.passed { "PASS" } else { "FAIL" };
        writeln!(out, "{verdict} {}: {}", check.name, plain(&check.message))
    })
}

/// A case's best classes with their scores.
pub fn top_line(case: &Case, classes: &ClassList) -> String {
    let ranking = case.top5.iter().map(|best| scored(classes, best.class, case)).join(", ");
    let ranking = if ranking.is_empty() { NOT_FINITE } else { &ranking };
    let label = case.label.map(|label| format!("; label {}", class(classes, label)));
    format!("case {} ({}): {ranking}{}", case.id, plain(&case.name), label.unwrap_or_default())
}

const NOT_FINITE: &str = "an output is NaN or infinite";

/// What is wrong with a case.
pub fn failure_line(case: &Case, classes: &ClassList) -> String {
    let place = format!("case {} ({})", case.id, plain(&case.name));
    let Some(&Score { class: predicted, .. }) = case.top5.first() else {
        return format!("{place}: {NOT_FINITE}");
    };
    let (source, wanted) = match (case.fault, case.expected, case.label) {
        (Some(Fault::LabelOutput(named)), ..) => ("the label output says", named),
        (_, Some(expected), _) if expected != predicted => ("the validation file has", expected),
        (.., label) => ("expected", label.unwrap_or(predicted)),
    };
    format!(
        "{place}: {source} {}, predicted {}, margin {:.4}",
        scored(classes, wanted, case),
        scored(classes, predicted, case),
        case.margin().unwrap_or(0.0)
    )
}

fn scored(classes: &ClassList, index: usize, case: &Case) -> String {
    match case.score_of(index) {
        Some(score) => format!("{} at {score:.4}", class(classes, index)),
        None => format!("{} outside the top {TOP}", class(classes, index)),
    }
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
