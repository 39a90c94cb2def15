//! The report on a comparison of two runs.

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{LISTED, Report, number, optional, text};
use super::classes::point_row;
use super::html::gallery::{self, Exhibit};
use super::review::Review;
use super::words::{capitalized, capped, counted, percent, small_number};
use super::{cases, layers, run, terminal};
use crate::metrics::{Deviation, share};
use crate::record::comparison::{Accuracy, Comparison, FlipKind, Outputs, Scope};

pub fn write(out: &mut dyn Write, comparison: &Comparison) -> Result<()> {
    terminal::show(out, &comparison.checks, |report| {
        Review::of_comparison(comparison, &comparison.checks).describe(report);
        describe(report, comparison);
    })
}

/// Names the sides by the first of file name, run and path that tells them apart.
pub fn title(Comparison { a, b, .. }: &Comparison) -> String {
    let names = [a, b].map(|side| side.model.name().to_owned());
    let paths = [a, b].map(|side| side.model.path.clone());
    let telling = [names.clone(), [a, b].map(run::title), paths].into_iter().find(|[a, b]| a != b);
    let [a, b] = telling.unwrap_or(names);
    format!("{a} (A) against {b} (B)")
}

/// All but its review.
pub fn describe(report: &mut Report, comparison: &Comparison) {
    let Comparison { a, b, .. } = comparison;
    for (letter, side) in [("A", a), ("B", b)] {
        let host = (a.host.name != b.host.name).then(|| format!(", host {}", side.host.name));
        let offset = Some(side.settings.label_offset).filter(|&offset| offset != 0);
        let offset = offset.map(|offset| format!(", label offset {offset}")).unwrap_or_default();
        let runtime = run::runtime(side) + &host.unwrap_or_default();
        report.fact(letter, format!("{}: {runtime}", side.model.path));
        report.facts("", side.backend.compiled.iter().map(|step| format!("compiled {step}")));
        report.fact("", format!("{}{offset}", side.preprocessing));
    }
    report.facts("Assumed", run::assumption(a).or_else(|| run::assumption(b)));
    figures(report, comparison);
    operating_points(report, comparison);
    if report.is_page() {
        report.notes(&comparison.notes);
        report.fold("A's model, data and settings", |part| run::settings(part, a));
        report.fold("B's model, data and settings", |part| run::settings(part, b));
        beyond_the_review(report, comparison);
    }
    comparison.layers.iter().for_each(|layers| layers::describe(report, layers));
}

fn figures(report: &mut Report, comparison: &Comparison) {
    let Comparison { ref a, cases, agreeing, skipped, .. } = *comparison;
    let skipped = if skipped > 0 { format!(", and {skipped} skipped") } else { String::new() };
    let compared = match a.data.cases {
        all if cases < all => format!("{cases} of its {all} cases"),
        _ => counted(cases, "case"),
    };
    report.fact("Data", format!("{}, {compared}{skipped}", a.data.options.path.display()));
    if let Some(accuracy) = comparison.accuracy {
        let Accuracy { a_correct, b_correct, gained, lost, interval: (low, high), .. } = accuracy;
        let name = capitalized(&a.accuracy_name(1));
        let [a, b] = [a_correct, b_correct].map(|correct| percent(share(correct, cases)));
        report.fact(&name, format!("A {a} ({a_correct}), B {b} ({b_correct})"));
        let [change, low, high] = [accuracy.difference, low, high].map(|part| part * 100.0);
        let change = format!("{change:+.2} points (95% interval {low:+.2} to {high:+.2})");
        report.fact("Difference", format!("{change}: B loses {lost} and gains {gained}"));
        report.fact("McNemar's test", significance(&accuracy));
    } else {
        report.fact("Accuracy", "unknown: the data has no labels");
    }
    report
        .fact("Agreement", format!("{} ({agreeing} of {cases})", percent(share(agreeing, cases))));
    let kinds = comparison.flips.iter().map(|flip| flip.kind).sorted().dedup_with_count();
    let mut kinds = kinds.map(|(count, kind)| match kind {
        FlipKind::NotFinite => format!("{count} {kind}"),
        _ => counted(count, &kind.to_string()),
    });
    report.fact("Flipped", kinds.join(", "));
    report.facts("Scores", scores(comparison));
    report.facts("Hashes", comparison.causes());
}

/// The p-value, and what it means.
fn significance(accuracy: &Accuracy) -> String {
    let meaning = match (accuracy.is_noise(), accuracy.lost > accuracy.gained) {
        _ if accuracy.lost == accuracy.gained => "there is no difference",
        (true, _) => "the difference is within noise",
        (false, true) => "B is worse, beyond noise",
        (false, false) => "B is better, beyond noise",
    };
    match accuracy.mcnemar_p {
        ..0.0001 => format!("p < 0.0001: {meaning}"),
        p => format!("p = {p:.4}: {meaning}"),
    }
}

fn scores(Comparison { a, b, outputs, .. }: &Comparison) -> Option<String> {
    let Outputs { scope, deviation } = outputs.as_ref()?;
    let Deviation { max_error, mean_error, cosine, .. } = *deviation;
    let [a, b] = [a, b].map(|side| side.model.output.quantization);
    let steps = a.filter(|_| a == b && max_error > 0.0).map(|both| {
        format!(" ({})", counted((max_error / f64::from(both.scale)).round() as usize, "step"))
    });
    let [largest, mean] = [max_error, mean_error].map(small_number);
    let (steps, sqnr) = (steps.unwrap_or_default(), layers::sqnr(deviation));
    let cosine = cosine.map_or("-".into(), |cosine| format!("{cosine:.6}"));
    let over = " (over the best scores, as the records keep no more)";
    Some(format!(
        "largest error {largest}{steps}, mean {mean}, cosine similarity {cosine}, SQNR {sqnr}{}",
        if *scope == Scope::Top5 { over } else { "" }
    ))
}

/// How a detector's operating point moved, and the thresholds that would move it back.
fn operating_points(report: &mut Report, Comparison { a, operating_points, .. }: &Comparison) {
    let most = report.most([3, 64]);
    let rows = operating_points.iter().take(most).flat_map(|shift| {
        let class = a.classes.describe(shift.class);
        [
            point_row(&class, "A as it is", Some(shift.a)),
            point_row(&class, "B as it is", Some(shift.b)),
            point_row(&class, "B with A's recall", shift.b_at_a_recall),
            point_row(&class, "B with A's false alarms", shift.b_at_a_false_alarm_rate),
        ]
    });
    report.table("thresholds", &capped("Operating point", most, operating_points.len()), rows);
}

/// The cases and classes of which a review lists only the first.
fn beyond_the_review(report: &mut Report, comparison: &Comparison) {
    let (Comparison { a, b, flips, per_class, unshared, .. }, most) =
        (comparison, report.most(LISTED));
    let rows =
        unshared.iter().map(|case| vec![text("Case", &case.name), text("Reason", case.reason)]);
    let title = capped("Cases that are not compared", most, unshared.len());
    report.fold(&title, |part| part.table("skipped", "", rows.take(most)));

    let exhibits = flips.iter().map(|flip| {
        let outcome = match (flip.a.is_correct(), flip.b.is_correct()) {
            (true, _) => "Broken. ",
            (_, true) => "Fixed. ",
            _ => "",
        };
        let label = flip.a.truth().map(|truth| a.classes.describe_prediction(&truth));
        let label = label.map(|label| format!("Label: {label}. ")).unwrap_or_default();
        let remark = format!("{outcome}{label}Flip: {}", flip.kind);
        Exhibit { remark, sides: vec![("A", &flip.a, a), ("B", &flip.b, b)] }
    });
    gallery::cards(report, "Flipped cases, the gravest first", exhibits);
    let findings = flips.iter().map(|flip| (&flip.a, cases::flip(flip, comparison)));
    gallery::filter(report, "All flipped cases", &a.classes, findings);

    let rows = per_class.iter().take(most).map(|change| {
        vec![
            text("Class", a.classes.describe(change.class)),
            number("Cases", change.cases),
            number("Flipped", change.flipped).shaded(share(change.flipped, change.cases)),
            optional("A correct", change.a_correct).shown_if(comparison.accuracy.is_some()),
            optional("B correct", change.b_correct).shown_if(comparison.accuracy.is_some()),
        ]
    });
    let title = capped("Classes with flipped cases, the worst first", most, per_class.len());
    report.fold(&title, |part| part.table("classes", "", rows));
}
