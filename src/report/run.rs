//! The report on one run.

pub mod soak;

use std::io::{Result, Write};

use boardcheck_settings::{JOBS, PRESENT_CLASSES_ONLY};
use itertools::Itertools;

use super::blocks::{LISTED, Report};
use super::html::gallery::{self, Exhibit};
use super::html::plot::{Mark, Plot, Scale};
use super::review::Review;
use super::words::{capitalized, counted, interval, milliseconds, percent};
use super::{cases, classes, terminal};
use crate::jobs::bench::ranking::Machine;
use crate::metrics::{Latency, share, wilson_interval};
use crate::record::{Case, Choice, Header, Record, Summary, TOP};

pub fn write(out: &mut dyn Write, record: &Record) -> Result<()> {
    terminal::show(out, &record.checks, |report| {
        settings(report, &record.header);
        describe(report, record);
        soak::describe(report, record);
        report.notes(Review::of_record(record, &record.checks).map(|review| review.headline));
    })
}

/// A run in a few words.
pub fn title(Header { model, backend, host, .. }: &Header) -> String {
    format!("{} with {} on {}", model.name(), backend.compute.iter().join(", "), host.name)
}

pub fn describe(report: &mut Report, record: &Record) {
    let (header, summary) = (&record.header, record.summary());
    report.fact("Prediction", scoring(record));
    accuracy(report, record, &summary);
    beyond_accuracy(report, record, &summary);
    cases_and_latency(report, header, &summary);
    report.notes(warnings(record, &summary));
    if report.is_page() {
        report.fold("Model, data and settings", |part| settings(part, header));
        soak::describe(report, record);
    }
    if record.has_labels() {
        classes::describe(report, record, &summary);
    }
    single_cases(report, record);
    let histogram = summary.latency_ms.iter().map(|latency| histogram(&record.cases, latency));
    report.plots("Latency distribution", histogram);
}

pub fn settings(report: &mut Report, header: &Header) {
    let Header { model, data, .. } = header;
    let [input, output] =
        [&model.input, &model.output].map(|end| format!("{} {:?}", end.element_type, end.shape));
    let name = if report.is_page() { &model.path } else { model.name() };
    report.fact("Model", format!("{name}: {input} to {output}"));
    report.fact("Runtime", runtime(header));
    report.facts("Compiled", &header.backend.compiled);
    report.fact("Data", data.options.path.display());
    report.fact("Preprocessing", &header.preprocessing);
    report.facts("Assumed", assumption(header));
    if report.is_page() {
        let hosts = [&header.host].into_iter().chain(&header.other_hosts);
        report.fact("Label offset", header.settings.label_offset);
        report.fact("SHA-256", &model.sha256);
        report.facts("Host", hosts.map(Machine::from));
        report.fact("Started", &header.started);
        report.facts("Notes", &header.notes);
    }
}

/// The normalization that nothing stated, if any, and how far it was tested.
pub fn assumption(header: &Header) -> Option<String> {
    let choice = header.assumed(Choice::NORMALIZE)?;
    let test = match choice.tested.map(|tested| tested.cases) {
        Some(0) => ": no other suits the input's range".into(),
        Some(cases) => format!(": no other is clearly more accurate on {}", counted(cases, "case")),
        None => ", which could not be tested".into(),
    };
    Some(format!("normalization {}{test}", choice.value))
}

/// What ran the model, and on what.
pub fn runtime(Header { backend, host, .. }: &Header) -> String {
    let devices = match &backend.kernels {
        Some(kernels) => format!("{kernels} kernels"),
        None => backend.compute.iter().join(", "),
    };
    let emulated = if host.emulated { " (emulated)" } else { "" };
    format!("{} {}, {devices}, on {}{emulated}", backend.name, backend.version, host.architecture)
}

fn accuracy(report: &mut Report, record: &Record, Summary { cases, .. }: &Summary) {
    if !record.has_labels() {
        report.tile("Accuracy", "unknown", "the data has no labels");
    }
    // With k classes or fewer, top-k is always perfect.
    for k in 1..record.header.candidates().len().min(TOP + 1) {
        let Some(correct) = record.correct(k) else { break };
        let name = capitalized(&record.header.accuracy_name(k));
        let ends = interval(wilson_interval(correct, *cases));
        let detail = format!("{correct} of {cases}; 95% interval {ends}");
        if !report.is_page() || [1, TOP].contains(&k) {
            report.tile(&name, percent(share(correct, *cases)), detail);
        }
    }
}

/// The figures that accuracy alone does not tell.
fn beyond_accuracy(report: &mut Report, record: &Record, summary: &Summary) {
    let classes = &record.header.classes;
    let mut tile = |name, value: Option<f64>, detail: String| {
        value.into_iter().for_each(|value| report.tile(name, percent(value), &detail));
    };
    let [balanced, area] = [summary.balanced_accuracy_interval, summary.roc_auc_interval]
        .map(|ends| format!("95% interval {}", interval(ends)));
    if let Some(guess) = &summary.commonest_class {
        let answer = classes.describe_prediction(&guess.prediction);
        tile("Commonest class", Some(guess.accuracy), format!("by always guessing {answer}"));
    }
    tile("Balanced accuracy", summary.balanced_accuracy, balanced);
    tile("Macro F1", summary.macro_f1, String::new());
    let right = summary.covered_accuracy.map(percent);
    let right =
        right.map(|right| format!("; {right} of the answers are right")).unwrap_or_default();
    tile("Coverage", summary.coverage, format!("the other cases are unknown{right}"));
    tile("ROC AUC", summary.roc_auc, area);
    let scope = match &summary.detection[..] {
        [first, second] if !record.is_multi_label() => {
            let [own, other] = [second, first].map(|one| classes.describe(one.class));
            format!("for class {own}; {} for class {other}", percent(first.average_precision))
        }
        all => format!("the mean over {} labels", all.len()),
    };
    tile("Average precision", summary.average_precision, scope);
    tile("Calibration error", summary.calibration_error, "over ten bins of probability".into());
}

fn cases_and_latency(report: &mut Report, header: &Header, summary: &Summary) {
    let mut cases = summary.cases.to_string();
    cases
        .extend((header.planned < header.data.cases).then(|| format!(" of {}", header.data.cases)));
    let mut detail = format!("for {} classes", header.classes.count);
    detail.extend(header.selection.shard.map(|shard| format!(", shard {shard}")));
    detail.extend((summary.skipped > 0).then(|| format!(", and {} skipped", summary.skipped)));
    report.tile("Cases", cases, detail);

    let Some(latency) = summary.latency_ms else { return };
    let [median, mean, p99] = [latency.median, latency.mean, latency.p99].map(milliseconds);
    let mut detail = format!("the median a case; mean {mean} ms, p99 {p99} ms");
    detail.extend(
        (header.model.batch > 1).then(|| format!(", in batches of {}", header.model.batch)),
    );
    detail += &format!(", with {JOBS} {}", header.settings.jobs);
    let name = if header.host.emulated { "Latency, emulated" } else { "Latency" };
    report.tile(name, format!("{median} ms"), detail);
}

/// How predictions are made, unless that is by the best score of all.
fn scoring(record: &Record) -> String {
    let (header, scale) = (&record.header, record.scale());
    let threshold = scale.threshold;
    let rule = header.scoring.has_threshold().then(|| match header.classes.count {
        _ if record.is_multi_label() => format!("each label from probability {threshold}"),
        2 => format!("class {} from probability {threshold}", header.classes.describe(1)),
        _ => format!("the best class from probability {threshold}, else unknown"),
    });
    let rule = rule.zip(scale.kind).map(|(rule, kind)| format!("{rule}; the scores are {kind}"));
    let among = header.scoring.among.as_ref().map(|among| {
        format!("among the {} of {} classes that the data has", among.len(), header.classes.count)
    });
    rule.into_iter().chain(among).join("; ")
}

/// What a reader of the figures must not miss.
fn warnings(record: &Record, summary: &Summary) -> Vec<String> {
    let header = &record.header;
    let mut warnings = Vec::new();
    if let Some(guess) = &summary.commonest_class
        && !guess.beaten
        && guess.accuracy < 1.0
    {
        warnings.push(format!(
            "The model does not beat always guessing {}, which scores {}.",
            header.classes.describe_prediction(&guess.prediction),
            percent(guess.accuracy)
        ));
    }
    if record.is_near_chance() {
        warnings.push(
            "The accuracy is near chance, which usually means wrong preprocessing or a wrong label \
             offset. To find the right ones, run `boardcheck diagnose` with the same model and data."
                .into(),
        );
    }
    let (present, absent): (Vec<_>, Vec<_>) =
        summary.per_class.iter().partition(|class| class.counts.labelled > 0);
    let strays: usize = absent.iter().map(|class| class.counts.predicted).sum();
    if strays > 0
        && present.len() > 1
        && header.planned == header.data.cases
        && header.ranks_classes()
        && header.classes.count - present.len() > header.settings.label_offset.max(0) as usize
    {
        warnings.push(format!(
            "The data has only {} of the model's {} classes, and {strays} of its cases were taken \
             for another. To choose among those {0} alone, run it with {PRESENT_CLASSES_ONLY}.",
            present.len(),
            header.classes.count
        ));
    }
    warnings
}

/// The first predictions where there are no labels, the failures, and what was skipped.
fn single_cases(report: &mut Report, record: &Record) {
    const FAILURES: &str = "Failures, the gravest first";
    let (header, failures, most) = (&record.header, record.failures(), report.most(LISTED));
    let (classes, is_unlabelled) = (&header.classes, !record.has_labels());
    let findings = failures.iter().map(|&case| (case, cases::failure(case, classes)));
    if report.is_page() {
        let exhibit = |(case, remark)| Exhibit { remark, sides: vec![("", case, header)] };
        if is_unlabelled && failures.is_empty() {
            let all = record.cases.iter().map(|case| (case, cases::decision(case, classes)));
            gallery::cards(report, "Predictions", all.map(exhibit));
        }
        gallery::cards(report, FAILURES, findings.clone().map(exhibit));
        gallery::filter(report, "All failed cases", classes, findings);
    } else {
        if is_unlabelled {
            let lines = record.cases.iter().map(|case| cases::top_line(case, classes));
            report.list("Predictions", most, lines);
        }
        report.list(FAILURES, most, findings.map(|(case, finding)| cases::line(case, &finding)));
    }
    let skipped = record.skipped.iter();
    let skipped = skipped.map(|case| format!("case {} ({}): {}", case.id, case.name, case.reason));
    report.list("Skipped as unreadable", most, skipped);
}

/// In bins of equal width on a log axis, since a few slow cases lie far out.
fn histogram(cases: &[Case], latency: &Latency) -> Plot {
    const BINS: usize = 40;
    const SHORTEST_MS: f64 = 1e-6;
    let low = latency.min.max(SHORTEST_MS);
    let step = (latency.max / low).max(1.1).ln() / BINS as f64;
    let bin = |case: &Case| (((case.time_ms / low).ln() / step) as usize).min(BINS - 1);
    let edge = |bin: usize| low * (step * bin as f64).exp();
    let counts = cases.iter().map(bin).counts().into_iter().sorted();
    let bars =
        counts.map(|(bin, count)| Mark::Bar((edge(bin), count as f64), (edge(bin + 1), 0.0)));
    let (x, y) = (Scale::Log("ms"), Scale::FromZero("cases"));
    Plot::new("Time of each case's inference", x, y).with("", bars)
}
