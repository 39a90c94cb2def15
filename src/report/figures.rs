//! A run's figures in words, for the terminal and the page alike.

use itertools::Itertools;

use super::terminal::percent;
use crate::record::{ClassSummary, Detection, OperatingPoint, Record, Summary, Target};
use crate::values::hundredths;

/// A table's row: each column's title with its cell.
pub type Row = Vec<(&'static str, String)>;

/// A figure's name, its value, and what more there is to say of it.
pub type Figure = (&'static str, String, String);

/// The figures that accuracy alone does not tell.
pub fn beyond_accuracy(record: &Record, summary: &Summary) -> Vec<Figure> {
    let classes = &record.header.classes;
    let with_interval = |name, value: Option<f64>, ends: Option<(f64, f64)>| {
        value.map(|_| (name, percent(value), format!("95% interval {}", interval(ends))))
    };
    let guess = summary.commonest_class.as_ref().map(|guess| {
        let answer = classes.describe_prediction(&guess.prediction);
        ("Commonest class", percent(Some(guess.accuracy)), format!("by always guessing {answer}"))
    });
    let coverage = summary.coverage.map(|coverage| {
        let accuracy = summary.covered_accuracy.map(|right| percent(Some(right)));
        let accuracy = accuracy.map(|right| format!("; {right} of the answers are right"));
        let detail = format!("the other cases are unknown{}", accuracy.unwrap_or_default());
        ("Coverage", percent(Some(coverage)), detail)
    });
    let precision = summary.average_precision.map(|mean| match &summary.detection[..] {
        [first, second] if !record.is_multi_label() => {
            let [second, first, other] = [
                classes.describe(second.class),
                classes.describe(first.class),
                percent(Some(first.average_precision)),
            ];
            (percent(Some(mean)), format!("for class {second}; {other} for class {first}"))
        }
        all => (percent(Some(mean)), format!("the mean over {} labels", all.len())),
    });
    let calibration = summary.calibration_error.map(|error| {
        ("Calibration error", percent(Some(error)), "over ten bins of probability".to_owned())
    });
    let figures = [
        guess,
        with_interval(
            "Balanced accuracy",
            summary.balanced_accuracy,
            summary.balanced_accuracy_interval,
        ),
        summary.macro_f1.map(|f1| ("Macro F1", percent(Some(f1)), String::new())),
        coverage,
        with_interval("ROC AUC", summary.roc_auc, summary.roc_auc_interval),
        precision.map(|(value, detail)| ("Average precision", value, detail)),
        calibration,
    ];
    figures.into_iter().flatten().collect()
}

/// How predictions are made, unless that is by the best score of all.
pub fn scoring(record: &Record) -> Option<String> {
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
    Some(rule.into_iter().chain(among).join("; ")).filter(|text| !text.is_empty())
}

/// What a reader of the figures must not miss.
pub fn warnings(record: &Record, summary: &Summary) -> Vec<String> {
    let header = &record.header;
    let mut warnings = Vec::new();
    if let Some(guess) = &summary.commonest_class
        && !guess.beaten
        && guess.accuracy < 1.0
    {
        warnings.push(format!(
            "The model does not beat always guessing {}, which scores {}.",
            header.classes.describe_prediction(&guess.prediction),
            percent(Some(guess.accuracy))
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
             for another. To choose among those {0} alone, use `boardcheck run \
             --present-classes-only`.",
            present.len(),
            header.classes.count
        ));
    }
    warnings
}

fn interval(ends: Option<(f64, f64)>) -> String {
    let written = |(low, high)| format!("{} to {}", percent(Some(low)), percent(Some(high)));
    ends.map_or_else(|| "-".into(), written)
}

/// A row for each class that occurs, the lowest recall first.
pub fn classes(record: &Record, summary: &Summary) -> Vec<Row> {
    let recall = |class: &ClassSummary| class.recall.unwrap_or(f64::INFINITY);
    let worst_first = summary.per_class.iter().sorted_by(|a, b| recall(a).total_cmp(&recall(b)));
    let rows = worst_first.map(|class| {
        let mut row = vec![
            ("Class", record.header.classes.describe(class.class)),
            ("Cases", class.counts.labelled.to_string()),
            ("Predicted", class.counts.predicted.to_string()),
            ("Recall", percent(class.recall)),
            ("95% interval", interval(class.recall_interval)),
            ("Precision", percent(class.precision)),
            ("95% interval", interval(class.precision_interval)),
            ("F1", percent(Some(class.f1))),
        ];
        if record.is_multi_label() {
            let own = summary.detection.iter().find(|one| one.class == class.class);
            row.push(("ROC AUC", percent(own.map(|one| one.roc_auc))));
            row.push(("Average precision", percent(own.map(|one| one.average_precision))));
        }
        row
    });
    rows.collect()
}

/// The rarer of two classes, or all labels with the weakest first.
pub fn detections<'a>(record: &Record, summary: &'a Summary) -> Vec<&'a Detection> {
    let rarer = record.rarer_class();
    let shown =
        summary.detection.iter().filter(|one| record.is_multi_label() || one.class == rarer);
    shown.sorted_by(|a, b| a.roc_auc.total_cmp(&b.roc_auc)).collect()
}

/// What the threshold in use gives for a class, and the thresholds that meet each target.
pub fn thresholds(record: &Record, detections: &[&Detection]) -> Vec<Row> {
    let scale = record.scale();
    let rows = detections.iter().flat_map(|detection| {
        let targets = detection.thresholds.iter().map(|tradeoff| {
            let target = match tradeoff.target {
                Target::Recall(least) => format!("recall at least {}%", hundredths(least)),
                Target::FalseAlarmRate(most) => {
                    format!("false alarms at most {}%", hundredths(most))
                }
            };
            (target, tradeoff.point)
        });
        let in_use = ("in use".to_owned(), record.operating_point(&scale, detection.class));
        let class = record.header.classes.describe(detection.class);
        [in_use].into_iter().chain(targets).map(move |(aim, point)| point_row(&class, aim, point))
    });
    rows.collect()
}

pub fn point_row(class: &str, aim: String, point: Option<OperatingPoint>) -> Row {
    vec![
        ("Class", class.into()),
        ("Aim", aim),
        ("Threshold", point.map_or("none".into(), |point| point.threshold.to_string())),
        ("Recall", percent(point.map(|point| point.recall))),
        ("False alarms", percent(point.map(|point| point.false_alarm_rate))),
        ("Precision", percent(point.and_then(|point| point.precision))),
    ]
}
