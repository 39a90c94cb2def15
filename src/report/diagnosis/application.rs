//! An application's input tensors against ours, for the terminal.

use std::io::{Result, Write};

use itertools::Itertools;

use crate::jobs::diagnose::application::{Aspect, Explanation, InputComparison, Likeness, Verdict};
use crate::record::Check;
use crate::report::blocks::{LISTED, Report, number, text};
use crate::report::terminal;
use crate::report::words::{capped, counted, percent};

pub fn write(out: &mut dyn Write, found: &InputComparison) -> Result<()> {
    let InputComparison { model, cases, explanations, .. } = found;
    terminal::show(out, &[verdict(found)], |report| {
        report.fact("Model", model.name());
        report.fact("Data", &found.data);
        report.fact("Ours", &found.preprocessing);
        if found.is_assumed(Aspect::Normalization) {
            report.fact("Assumed", "the normalization, which nothing states or tests here");
        }
        let identical = cases.iter().filter(|case| case.identical).count();
        report.fact(
            "Dumps",
            format!("{}, {identical} of {} identical to ours", found.app_inputs, cases.len()),
        );
        if identical < cases.len() {
            report.fact("Distance", distance(found));
        }
        let changed = found.changed_predictions;
        report.fact("Predictions", format!("{changed} of {} change", cases.len()));
        if let Some(accuracy) = found.accuracy {
            let [ours, theirs] = [accuracy.a_correct, accuracy.b_correct]
                .map(|it| percent(it as f64 / cases.len() as f64));
            let p = accuracy.mcnemar_p;
            report.fact(
                "Top-1",
                format!("{ours} on ours, {theirs} on the application's (McNemar's p = {p:.3})"),
            );
        }
        for (place, one) in explanations.iter().enumerate() {
            explanation(report, found, place, one);
        }
        unexplained(report, found);
    })
}

fn distance(InputComparison { cases, model, .. }: &InputComparison) -> String {
    let mean = cases.iter().map(|case| case.mean_error).sum::<f64>() / cases.len() as f64;
    let most = cases.iter().map(|case| case.max_error).fold(0.0, f64::max);
    let ours = cases.iter().map(|case| case.our_range).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (kind, span) = (model.input.element_type, span(ours.unwrap_or_default()));
    format!(
        "{} on average and {} at most, where our {kind} values span {span}",
        figure(mean),
        figure(most)
    )
}

fn explanation(report: &mut Report, found: &InputComparison, place: usize, one: &Explanation) {
    let how = match one.likeness {
        Likeness::Exact => "exactly",
        Likeness::Rounding => "to within rounding",
        Likeness::Decoder => {
            "to within what JPEG or YUV decoders, or very like resamplers, differ by"
        }
        Likeness::UnknownResampler => "as nearly as sound resamplers agree on these images",
    };
    let first = found.cases.iter().find(|case| case.explanation == Some(place));
    let example = first
        .filter(|_| one.cases < found.cases.len())
        .map(|case| format!(", such as that of {},", case.name));
    let dumps = counted(one.cases, "dump") + &example.unwrap_or_default();
    if one.differences.is_empty() {
        return report.text(format!("Our tensors reproduce {dumps} {how}."));
    }
    let rows = one.differences.iter().map(|difference| {
        vec![
            text("step", difference.aspect),
            text("verdict", if difference.is_fault { "wrong" } else { "harmless" }),
            text("ours", &difference.ours),
            text("application", &difference.application),
        ]
    });
    report.table("differences", &format!("These changes reproduce {dumps} {how}:"), rows);
    let assumed =
        one.differences.iter().map(|it| it.aspect).filter(|&it| found.is_assumed(it)).join(" and ");
    if !assumed.is_empty() {
        report.text(format!(
            "Our {assumed} is only a default. Give the flags of the model's training."
        ));
    }
    if let Some(flags) = one.flags.as_ref().filter(|flags| !flags.is_empty()) {
        report.text(format!("The flags that come nearest to the application: {}", flags.join(" ")));
    }
}

fn unexplained(report: &mut Report, InputComparison { cases, .. }: &InputComparison) {
    let open = cases.iter().filter(|case| case.is_unexplained()).collect_vec();
    let rows = open.iter().take(LISTED[0]).map(|case| {
        vec![
            text("case", &case.name),
            text("dump", &case.dump),
            number("mean error", figure(case.mean_error)),
            number("largest", figure(case.max_error)),
            text("our values", span(case.our_range)),
            text("its values", span(case.application_range)),
        ]
    });
    let title =
        format!("No change that boardcheck knows reproduces {}", counted(open.len(), "dump"));
    report.table("cases", &capped(&title, LISTED[0], open.len()), rows);
    if let blank @ 1.. = open.iter().filter(|case| case.is_blank()).count() {
        report.text(format!("One value fills {} throughout.", counted(blank, "dump")));
    }
    let mut strays = open.iter().filter_map(|case| Some((case, case.input_of.as_ref()?)));
    if let Some((case, other)) = strays.next() {
        report.text(format!(
            "{} is paired with {}, but is a sound input for {other}: check the order of the dumps, \
             or name each after its case.",
            case.dump, case.name
        ));
    }
}

fn verdict(found: &InputComparison) -> Check {
    let differences = found.explanations.iter().flat_map(|one| &one.differences);
    let faults = differences
        .filter(|one| one.is_fault)
        .map(|one| one.aspect.to_string())
        .unique()
        .join(", ");
    let open = counted(found.cases.iter().filter(|case| case.is_unexplained()).count(), "case");
    let message = match found.verdict {
        Verdict::Identical => "the application's tensors are ours, byte for byte".into(),
        Verdict::Equivalent => "the tensors differ only as those of sound programs do".into(),
        Verdict::Different => format!("the application differs in: {faults}"),
        Verdict::Unexplained if faults.is_empty() => {
            format!("the tensors differ in {open}, and the cause is not known")
        }
        Verdict::Unexplained => {
            format!("the application differs in: {faults}. In {open} the cause is not known")
        }
    };
    Check::new("app-inputs", found.passed(), message)
}

fn span((least, most): (f32, f32)) -> String {
    format!("{} to {}", figure(least.into()), figure(most.into()))
}

/// Three significant digits.
fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
