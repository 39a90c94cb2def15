//! The report on what `verify` found.

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{LISTED, Report, Row, Tone, number, optional, text};
use super::html::plot::{Mark, Plot, Scale};
use super::terminal;
use super::words::percent;
use crate::record::verification::{
    Defect, Effect, Errors, Operator, Output, Symptom, Unit, Verdict, Verification,
};
use crate::target::runtime::{RuntimeFacts, RuntimeName};

pub fn write(out: &mut dyn Write, verification: &Verification) -> Result<()> {
    terminal::show(out, &[], |report| {
        describe(report, verification);
        report.text(verification.summary());
    })
}

pub fn describe(report: &mut Report, verification: &Verification) {
    let Verification { operators, faults, imprecise, .. } = verification;
    if report.is_page() {
        report.tile("Verdict", verification.verdict, verification.compute.to_string());
        let all = format!("of {} operators", operators.len());
        report.tile("Exact", verification.count(Verdict::Exact), &all);
        report.tile("Rounding", verification.count(Verdict::Rounding), &all);
        report.tile("Imprecise", verification.count(Verdict::Imprecise), &all);
        report.tile("Faulty", verification.count(Verdict::Fault), &all);
        report.tile("Not judged", verification.count(Verdict::NotJudged), &all);
        report.text(verification.summary());
        report.notes(faults.iter().map(|fault| {
            let lead = if fault.file_output.is_some() { "The" } else { "Operator" };
            format!("{lead} {}", fault_line(operators, fault))
        }));
        report.notes(&verification.notes);
    }
    facts(report, verification);
    report.plots("Error by operator", plots(operators));
    let has_delegate = operators.iter().any(|operator| operator.ran_on.is_some());
    let units = "Errors are in steps for integers, and relative to the largest value for floats";
    let row = |one: &Operator| {
        let mut found = faults.iter().chain(imprecise).filter(|found| found.file_output.is_none());
        row(one, has_delegate, found.find(|found| found.operator == one.operator))
    };
    report.table("operators", units, operators.iter().map(row));
    let line = |fault| fault_line(operators, fault);
    report.list("Imprecise, gravest first", report.most(LISTED), imprecise.iter().map(line));
    report.list("Not judged", usize::MAX, unjudged(verification).into_iter());
    report.list("Faults, gravest first", usize::MAX, faults.iter().map(line));
    let refusal = verification.refusal.iter().map(|refusal| refusal.message.clone());
    report.list("The model does not load", usize::MAX, refusal);
}

/// As the user named it, and as it names itself.
pub fn runtime(compute: &RuntimeName, backend: Option<&RuntimeFacts>) -> String {
    backend.map_or(compute.to_string(), |own| format!("{compute} ({} {})", own.name, own.version))
}

fn facts(report: &mut Report, verification: &Verification) {
    let Verification { compute, pieces, seed, .. } = verification;
    let backend = verification.backend.as_ref();
    let (judged, differing) = (pieces.judged, pieces.differing);
    let mut together =
        format!("{judged} judged, of which {differing} differ from their operators one at a time");
    together.extend((pieces.not_judged > 0).then(|| format!("; {} not judged", pieces.not_judged)));
    let source = verification.data.as_ref().map(|data| format!("{data}, and "));
    let outputs = verification.outputs.iter().map(|one| format!("'{}': {}", one.name, one.verdict));
    let outputs = Some(outputs.format(", ").to_string()).filter(|list| !list.is_empty());
    report.fact("Model", &verification.model);
    report.fact("Runtime", runtime(compute, backend));
    report.facts("Compiled", backend.and_then(|backend| backend.compiled.as_ref()));
    report.fact("Inputs", format!("{}generated from seed {seed}", source.unwrap_or_default()));
    report.fact("Pieces", together);
    report.fact("The file's outputs", outputs.as_deref().unwrap_or("not judged"));
    let whole = verification.whole_model.map(|all| format!("at its outputs, {}", effect(all)));
    report.facts("Whole model", whole);
}

fn row(operator: &Operator, has_delegate: bool, found: Option<&Defect>) -> Row {
    let Operator { errors, verdict, .. } = *operator;
    let ran_on = match operator.ran_on {
        Some(device) => device.to_string(),
        None => if !has_delegate && errors.is_some() { "runtime" } else { "-" }.into(),
    };
    let mut finding = match &operator.judged_in[..] {
        [] if operator.is_refused => "refused".into(),
        [] => verdict.to_string(),
        [first, .., last] if operator.judged_in.len() > 4 => {
            format!("{verdict} in piece {first} to {last}")
        }
        piece => format!("{verdict} in piece {}", piece.iter().join("+")),
    };
    // The largest error does not show these.
    finding += match found.map(|found| found.symptom) {
        Some(Symptom::Bias) => ", by its bias",
        Some(Symptom::Failure) => ", as it fails to run",
        Some(Symptom::Error) if errors.is_some_and(|all| all.largest <= all.bound) => {
            ", by its many errors"
        }
        _ => "",
    };
    let tone = match verdict {
        Verdict::Fault | Verdict::NotRepeatable => Tone::Bad,
        Verdict::NotJudged | Verdict::Imprecise => Tone::Quiet,
        Verdict::Exact | Verdict::Rounding => Tone::Good,
    };
    vec![
        number("Index", operator.operator),
        text("Operator", &operator.kind),
        optional("Type", operator.element_type),
        text("Ran on", ran_on),
        optional("Largest error", errors.map(|errors| errors.unit.show(errors.largest))),
        optional("Bound", errors.map(|errors| errors.unit.show(errors.bound))),
        optional("Bias", errors.map(bias)),
        optional("Differing", errors.map(|all| percent(all.differing as f64 / all.values as f64))),
        text("Verdict", finding).toned(tone).marked_if(verdict == Verdict::Fault),
    ]
}

fn bias(errors: Errors) -> String {
    match errors.unit {
        _ if errors.bias == 0.0 => "0".into(),
        Unit::Steps => format!("{:+.3}", errors.bias),
        Unit::Relative => format!("{:+.1e}", errors.bias),
    }
}

fn unjudged(verification: &Verification) -> Vec<String> {
    let line = |Operator { operator, kind, reason, .. }: &Operator| {
        Some(format!("operator {operator} {kind}: {}", reason.as_ref()?))
    };
    let output = |Output { name, reason, .. }: &Output| {
        Some(format!("output '{name}' of the model file: {}", reason.as_ref()?))
    };
    let outputs = verification.outputs.iter().filter_map(output);
    let pieces = verification.lacks_pieces().then(|| "every piece of several operators".into());
    verification.operators.iter().filter_map(line).chain(pieces).chain(outputs).collect()
}

fn fault_line(operators: &[Operator], fault: &Defect) -> String {
    let others = operators
        .iter()
        .filter(|other| other.operator != fault.operator && fault.piece.contains(&other.operator));
    let others = others.map(|other| format!("{} {}", other.operator, other.kind)).join(", ");
    let company = match fault.file_output {
        Some(_) => ", against its operators one at a time".into(),
        None if others.is_empty() => others,
        None => format!(", only together with {others}"),
    };
    let effect = fault.effect.map(|one| format!(". In the engine's run, {}", effect(one)));
    format!("{}{company}: {}{}", fault.location(), fault.message, effect.unwrap_or_default())
}

fn effect(effect: Effect) -> String {
    let Effect { inputs, changed_predictions, unit, score_change, harmless } = effect;
    if score_change == 0.0 {
        return format!("no score changes on {inputs} inputs");
    }
    let (change, harmless) = (unit.show(score_change), unit.show(harmless));
    let unit = match unit {
        Unit::Steps if score_change == 1.0 => "step",
        Unit::Steps => "steps",
        Unit::Relative => "of the largest",
    };
    let changed = match changed_predictions {
        Some(ties @ 1..) if effect.is_harmless() => {
            format!("{ties} of {inputs} predictions change, at near ties")
        }
        Some(changed) => format!("{changed} of {inputs} predictions change"),
        None => format!("{inputs} inputs were tried"),
    };
    format!("scores move by {change} {unit} ({harmless} is harmless) and {changed}")
}

fn plots(operators: &[Operator]) -> impl Iterator<Item = Plot> {
    let plot = |title, unit, scale, height: fn(Errors) -> f64| {
        let dots = |verdict: Verdict| {
            let own =
                operators.iter().filter(move |one| one.verdict.max(Verdict::Rounding) == verdict);
            own.filter_map(move |operator| {
                let errors = operator.errors.filter(|errors| errors.unit == unit)?;
                Some(Mark::Dot((operator.operator as f64, height(errors))))
            })
        };
        let plot = Plot::new(title, Scale::Linear("operator's index"), scale);
        let plot = plot.with("within rounding", dots(Verdict::Rounding));
        plot.with("fault", dots(Verdict::Fault))
            .with("imprecise", dots(Verdict::Imprecise))
            .if_marked()
    };
    let (steps, of_bound) = (Scale::FromZero("steps"), Scale::FromZero("share of the bound"));
    let plots = [
        plot("Largest error of integer operators", Unit::Steps, steps, |errors| errors.largest),
        plot("Bias of integer operators", Unit::Steps, Scale::Linear("steps"), |errors| {
            errors.bias
        }),
        plot("Largest error of float operators", Unit::Relative, of_bound, |errors| {
            errors.largest / errors.bound.max(f32::MIN_POSITIVE.into())
        }),
    ];
    plots.into_iter().flatten()
}
