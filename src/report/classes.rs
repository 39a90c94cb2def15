//! A run's figures class by class: what is taken for what, and a detector's thresholds.

use itertools::Itertools;

use super::blocks::{LISTED, Report, Row, Tone, number, optional, text};
use super::html::plot::{Mark, Plot, Point, Scale};
use super::words::{capped, interval, percent};
use crate::metrics::share;
use crate::record::{ClassSummary, OperatingPoint, Record, Summary, Target};
use crate::values::hundredths;

/// The most classes for a confusion matrix, and for the terminal to list them all.
const FEW_CLASSES: usize = 24;
/// As many as a plot has colours.
const PLOTTED: usize = 8;

pub fn describe(report: &mut Report, record: &Record, summary: &Summary) {
    confusion(report, record);
    per_class(report, record, summary);
    thresholds(report, record, summary);
}

fn confusion(report: &mut Report, record: &Record) {
    let (confusion, classes) = (record.confusion(), &record.header.classes);
    if confusion.classes().len() <= FEW_CLASSES && !record.is_multi_label() {
        let is_page = report.is_page();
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
                number(predicted.to_string(), count).toned(tone).shaded(heat)
            });
            let rates = [("precision", counts.precision()), ("recall", counts.recall())];
            let rates = rates.map(|(name, rate)| number(name, percent(rate)).shown_if(!is_page));
            [text("Label", classes.describe(label))].into_iter().chain(cells).chain(rates).collect()
        });
        let title = "Confusion matrix (a row for each label, a column for each prediction)";
        report.table("matrix", title, rows);
    }
    if classes.count > 2 {
        let (mistakes, most) = (confusion.mistakes(), report.most([5, 20]));
        let rows = mistakes.iter().take(most).map(|mistake| {
            let labelled = confusion.classes()[&mistake.label].labelled;
            vec![
                text("Label", classes.describe(mistake.label)),
                text("Taken for", classes.describe(mistake.predicted)),
                number("Cases", mistake.count).shaded(share(mistake.count, mistakes[0].count)),
                number("Share of the label", percent(share(mistake.count, labelled))),
            ]
        });
        report.table("pairs", &capped("Most confused pairs", most, mistakes.len()), rows);
    }
}

fn per_class(report: &mut Report, record: &Record, summary: &Summary) {
    let (count, is_multi_label) = (summary.per_class.len(), record.is_multi_label());
    let most = if count <= FEW_CLASSES { count } else { report.most(LISTED) };
    let recall = |class: &ClassSummary| class.recall.unwrap_or(f64::INFINITY);
    let worst_first = summary.per_class.iter().sorted_by(|a, b| recall(a).total_cmp(&recall(b)));
    let rows = worst_first.take(most).map(|class| {
        let own = summary.detection.iter().find(|one| one.class == class.class);
        let (area, precision) = own.map(|one| (one.roc_auc, one.average_precision)).unzip();
        vec![
            text("Class", record.header.classes.describe(class.class)),
            number("Cases", class.counts.labelled),
            number("Predicted", class.counts.predicted),
            number("Recall", percent(class.recall)),
            number("95% interval", interval(class.recall_interval)),
            number("Precision", percent(class.precision)),
            number("95% interval", interval(class.precision_interval)),
            number("F1", percent(class.f1)),
            number("ROC AUC", percent(area)).shown_if(is_multi_label),
            number("Average precision", percent(precision)).shown_if(is_multi_label),
        ]
    });
    let title = capped("Classes, the lowest recall first", most, count);
    report.fold(&title, |part| part.table("classes", "", rows));
}

/// For the rarer of two classes, or for all labels: the curves, what the threshold in use gives,
/// and the thresholds that meet each target.
fn thresholds(report: &mut Report, record: &Record, summary: &Summary) {
    let (classes, scale, rarer) = (&record.header.classes, record.scale(), record.rarer_class());
    let all = summary.detection.iter().filter(|one| record.is_multi_label() || one.class == rarer);
    let all = all.sorted_by(|a, b| a.roc_auc.total_cmp(&b.roc_auc)).collect_vec();
    if all.is_empty() {
        return;
    }
    let order = if record.is_multi_label() { ", the weakest label first" } else { "" };

    let curves =
        |title, x, y, start: Option<Point>, point: fn(&OperatingPoint) -> Option<Point>| {
            let mut plot = Plot::new(title, Scale::FromZero(x), Scale::FromZero(y));
            for detection in all.iter().take(PLOTTED) {
                let line =
                    start.into_iter().chain(detection.curve.iter().filter_map(point)).collect();
                let in_use =
                    record.operating_point(&scale, detection.class).as_ref().and_then(point);
                let marks = [Mark::Line(line)].into_iter().chain(in_use.map(Mark::Dot));
                plot.add(&classes.describe(detection.class), marks);
            }
            plot
        };
    if report.is_page() {
        let roc =
            curves("ROC curve", "false-alarm rate (%)", "recall (%)", Some((0.0, 0.0)), |at| {
                Some((at.false_alarm_rate * 100.0, at.recall * 100.0))
            });
        let tradeoff =
            curves("Precision against recall", "recall (%)", "precision (%)", None, |at| {
                Some((at.recall * 100.0, at.precision? * 100.0))
            });
        let title = format!("Curves with a dot at the threshold in use{order}");
        report.plots(&capped(&title, PLOTTED, all.len()), [roc, tradeoff]);
    }

    // Several labels with all the default targets would fill the screen.
    let options = &record.header.scoring.options;
    let is_asked = !options.at_recall.is_empty() || !options.at_false_alarm_rate.is_empty();
    let most = report.most([if is_asked { FEW_CLASSES } else { 1 }, 64]);
    let mut rows = Vec::new();
    for detection in all.iter().take(most) {
        let class = classes.describe(detection.class);
        rows.push(point_row(&class, "in use", record.operating_point(&scale, detection.class)));
        for tradeoff in &detection.thresholds {
            let (aim, limit) = match tradeoff.target {
                Target::Recall(least) => ("recall at least", least),
                Target::FalseAlarmRate(most) => ("false alarms at most", most),
            };
            rows.push(point_row(&class, &format!("{aim} {}%", hundredths(limit)), tradeoff.point));
        }
    }
    report.table("thresholds", &capped(&format!("Thresholds{order}"), most, all.len()), rows);
}

pub fn point_row(class: &str, aim: &str, point: Option<OperatingPoint>) -> Row {
    vec![
        text("Class", class),
        text("Aim", aim),
        number("Threshold", point.map_or("none".into(), |point| point.threshold.to_string())),
        optional("Recall", point.map(|point| percent(point.recall))),
        optional("False alarms", point.map(|point| percent(point.false_alarm_rate))),
        optional("Precision", point.map(|point| percent(point.precision))),
    ]
}
