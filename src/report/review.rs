//! Better or worse? A model before and after a change, which every output leads with.

use itertools::Itertools;

use super::blocks::{Block, Report, Row, number, text};
use super::cases;
use super::words::{counted, milliseconds, percent};
use crate::metrics::share;
use crate::record::comparison::{ClassChange, Comparison, SideFigures};
use crate::record::suite::{Change, Costs};
use crate::record::{Check, ClassList, Header, Record};
use crate::values::hundredths;

/// The most lines in each list.
const LISTED: usize = 10;

/// What changed.
#[derive(Default)]
pub struct Review {
    /// The answer in a sentence.
    pub headline: String,
    pub change: Option<Change>,
    pub figures: Vec<Row>,
    /// More figures: size, memory and latency.
    pub costs: Vec<Row>,
    /// The cases broken and fixed, the classes that lost most, and the cases that were left out.
    pub lists: Report,
}

fn figure(name: &str, values: [String; 4]) -> Row {
    let values = ["before", "after", "change", "limit"].into_iter().zip(values);
    [text("figure", name)]
        .into_iter()
        .chain(values.map(|(column, it)| number(column, it)))
        .collect()
}

/// A row for each cost that is known after the change, with its limit among `checks`.
pub fn cost_figures(before: Costs, after: Costs, checks: &[Check]) -> Vec<Row> {
    let both = |cost: fn(Costs) -> Option<f64>| [before, after].map(cost);
    let kilobytes = |size: fn(Costs) -> Option<u64>| {
        [before, after].map(|side| Some(size(side)? as f64 / 1024.0))
    };
    let rows = [
        ("model size", "max-model-kb", "KB", kilobytes(|side| side.model_bytes)),
        ("activation memory", "max-activation-kb", "KB", kilobytes(|side| side.activation_bytes)),
        ("peak memory", "max-memory-mb", "MB", both(|side| side.memory_mb)),
        ("median latency", "max-latency-ms", "ms", both(|side| side.median_ms)),
        ("p99 latency", "max-p99-ms", "ms", both(|side| side.p99_ms)),
    ];
    let known = rows.into_iter().filter(|(.., [_, after])| after.is_some());
    let figures = known.map(|(name, gate, unit, [old, new])| {
        let written = |value: Option<f64>, side: Costs| match (value, unit) {
            (None, _) => "-".into(),
            (Some(time), "ms") => {
                milliseconds(time) + if side.emulated { " ms (emulated)" } else { " ms" }
            }
            (Some(size), "KB") if size < 1.0 => format!("{} bytes", size * 1024.0),
            (Some(size), _) => format!("{size:.1} {unit}"),
        };
        let change = old.filter(|&old| old > 0.0).zip(new).map(|(old, new)| new / old - 1.0);
        let change = change.map_or("-".into(), |change| format!("{:+.1}%", change * 100.0));
        let limit =
            limits(checks, |name, limit| (name == gate).then(|| format!("at most {limit} {unit}")));
        figure(name, [written(old, before), written(new, after), change, limit])
    });
    figures.collect()
}

/// The limits of the `checks` for which `wording` has words.
fn limits(checks: &[Check], wording: impl Fn(&str, f64) -> Option<String>) -> String {
    let written = checks.iter().filter_map(|check| {
        let verdict = match (check.passed, check.undecided) {
            (true, false) => "",
            (true, true) => " (undecided)",
            (false, false) => " (FAIL)",
            (false, true) => " (FAIL, undecided)",
        };
        Some(wording(&check.name, check.limit?)? + verdict)
    });
    Some(written.collect_vec().join(", ")).filter(|all| !all.is_empty()).unwrap_or("-".into())
}

/// The row of a share, if it is known after the change. `gates` are those that limit it.
fn share_figure(
    name: &str,
    [before, after]: [Option<f64>; 2],
    gates: &[&str],
    checks: &[Check],
) -> Option<Row> {
    let after = after?;
    let change =
        before.map_or("-".into(), |before| format!("{:+.2} points", (after - before) * 100.0));
    let limit = limits(checks, |name, limit| {
        gates.contains(&name).then(|| match (name, hundredths(limit)) {
            ("max-drop" | "max-class-drop", points) => format!("at least -{points} points"),
            ("min-relative-accuracy", share) => format!("at least {share}% of before"),
            (_, share) => format!("at least {share}%"),
        })
    });
    Some(figure(name, [percent(before), percent(after), change, limit]))
}

fn headline(change: Change, skipped: usize, header: &Header) -> String {
    let Change { cases, changed, accuracy, .. } = change;
    let [broken, fixed] = [change.broken, change.fixed].map(Option::unwrap_or_default);
    let [before, after] = [change.accuracy_before, change.accuracy_after].map(percent);
    let (name, all) = (header.accuracy_name(1), counted(cases, "case"));
    let direction = if broken > fixed { "Worse" } else { "Better" };
    let verdict = match accuracy {
        _ if broken == fixed => "No better or worse".into(),
        Some(both) if both.is_noise() => format!("{direction}, but within noise"),
        _ => direction.into(),
    };
    let finding = match (accuracy, changed) {
        (None, 0) => format!("No prediction changed in {all}"),
        (None, _) => {
            format!("{changed} of {all} changed; without labels, better or worse is unknown")
        }
        (Some(_), 0) => format!("No prediction changed: {name} stays {after} on {all}"),
        (Some(_), _) => format!(
            "{verdict}: {name} goes from {before} to {after} on {all}, with {broken} broken and \
                 {fixed} fixed"
        ),
    };
    match skipped {
        0 => format!("{finding}."),
        skipped => format!("{finding}. {skipped} more were skipped."),
    }
}

impl Review {
    /// The headline, the accuracy, and the recall of the class that lost most.
    fn new(
        change: Change,
        skipped: usize,
        header: &Header,
        classes: &[ClassChange],
        checks: &[Check],
    ) -> Self {
        let gates = ["min-accuracy", "max-drop", "min-relative-accuracy"];
        let accuracies = [change.accuracy_before, change.accuracy_after];
        let accuracy = share_figure(&header.accuracy_name(1), accuracies, &gates, checks);
        let drop = |change: &&ClassChange| {
            (change.lost as f64 - change.gained as f64) / change.cases as f64
        };
        let worst = classes.iter().max_by(|a, b| drop(a).total_cmp(&drop(b)));
        let recall = worst.filter(|change| change.lost > change.gained).and_then(|change| {
            let name = format!("recall of class {}", header.classes.describe(change.class));
            let recalls =
                [change.a_correct, change.b_correct].map(|right| share(right?, change.cases));
            share_figure(&name, recalls, &["max-class-drop"], checks)
        });
        let figures = accuracy.into_iter().chain(recall).collect();
        let headline = headline(change, skipped, header);
        Self { headline, change: Some(change), figures, ..Self::default() }
    }

    /// From A to B. Limits are taken from `checks`.
    pub fn of_comparison(comparison: &Comparison, checks: &[Check]) -> Self {
        let Comparison { a, b, flips, per_class, .. } = comparison;
        let change = Change::new(comparison.cases, flips.len(), comparison.accuracy);
        let both = |figure: fn(SideFigures) -> Option<f64>| comparison.figures.map(figure);
        let mut review = Self::new(change, comparison.skipped, a, per_class, checks);
        let mut add =
            |name, values, gates| review.figures.extend(share_figure(name, values, gates, checks));
        add("always guessing the commonest class", both(|side| side.commonest_class_accuracy), &[]);
        add("balanced accuracy", both(|side| side.balanced_accuracy), &["min-balanced-accuracy"]);
        add("macro F1", both(|side| side.macro_f1), &[]);
        add("ROC AUC", both(|side| side.roc_auc), &["min-auc"]);
        add("average precision", both(|side| side.average_precision), &[]);
        add("agreement", [None, Some(comparison.agreement())], &["min-agreement"]);
        let [a_ms, b_ms] = both(|side| side.median_ms);
        review.costs = cost_figures(Costs::of_run(a, a_ms), Costs::of_run(b, b_ms), checks);
        let guessing = change.accuracy_after.zip(comparison.figures[1].commonest_class_accuracy);
        if guessing.is_some_and(|(own, guess)| own <= guess && guess < 1.0) {
            review.headline += " That does not beat always guessing the commonest class.";
        }
        review.add_cases(
            flips,
            |flip| (flip.a.is_correct(), flip.b.is_correct()),
            |flip| cases::line(&flip.a, &cases::flip(flip, comparison)),
        );
        review.add_classes(per_class, &a.classes);
        let unshared = comparison.unshared.iter();
        let unshared = unshared.map(|case| format!("{}: {}", case.name, case.reason));
        review.lists.list("Not compared", LISTED, unshared);
        review
    }

    /// From the baseline or the validation file to the run, if it has one.
    pub fn of_record(record: &Record, checks: &[Check]) -> Option<Self> {
        let header = &record.header;
        let change = Some(Change::since_accepted(record)).filter(|change| change.cases > 0)?;
        let mut classes = ClassChange::since_accepted(&record.cases);
        classes.retain(|change| change.flipped > 0);
        let mut review = Self::new(change, record.skipped.len(), header, &classes, checks);
        review.costs = cost_figures(Costs::default(), Costs::of_record(record), checks);
        let changed = record.failures().into_iter().filter(|case| case.has_changed()).collect_vec();
        review.add_cases(
            &changed,
            |case| (case.was_correct(), case.is_correct()),
            |case| cases::line(case, &cases::failure(case, &header.classes)),
        );
        review.add_classes(&classes, &header.classes);
        Some(review)
    }

    /// `outcome` tells whether a changed case was right before, and whether it is now.
    fn add_cases<Item>(
        &mut self,
        changed: &[Item],
        outcome: impl Fn(&Item) -> (bool, bool),
        line: impl Fn(&Item) -> String,
    ) {
        let is_unjudged = changed.iter().all(|item| outcome(item) == (false, false));
        for (title, wanted) in [
            ("Broken cases, the gravest first", (true, false)),
            ("Fixed cases", (false, true)),
            (if is_unjudged { "Changed cases" } else { "Other changed cases" }, (false, false)),
        ] {
            let items = changed.iter().filter(|item| outcome(item) == wanted).collect_vec();
            self.lists.list(title, LISTED, items.into_iter().map(&line));
        }
    }

    fn add_classes(&mut self, changes: &[ClassChange], classes: &ClassList) {
        let lines = changes.iter().map(|change| {
            let ClassChange { cases, flipped, .. } = change;
            let name = classes.describe(change.class);
            let Some((a, b)) = change.a_correct.zip(change.b_correct) else {
                return format!("{name}: B changes {flipped} of A's {cases} predictions");
            };
            let gain = b as i64 - a as i64;
            format!("{name}: {a} to {b} correct of {cases} ({gain:+}), {flipped} flipped")
        });
        self.lists.list("Classes, the worst first", LISTED, lines);
    }

    pub fn describe(self, report: &mut Report) {
        report.blocks.push(Block::Lead(self.headline));
        report.table("review", "", self.figures.into_iter().chain(self.costs));
        report.blocks.extend(self.lists.blocks);
    }
}
