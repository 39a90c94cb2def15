//! The result of `verify` as a person reads it in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::terminal::{percent, plain};
use crate::record::verification::{Errors, Fault, Operator, Output, Unit, Verdict, Verification};

pub const UNITS: &str =
    "Errors are in steps for integers, and relative to the largest value for floats.";

pub fn write(out: &mut dyn Write, verification: &Verification) -> Result<()> {
    let mut table = TabWriter::new(&mut *out);
    for (name, value) in facts(verification) {
        writeln!(table, "{name}\t{}", plain(&value))?;
    }
    table.flush()?;

    writeln!(out, "\n{UNITS}")?;
    let mut table = TabWriter::new(&mut *out);
    for (place, operator) in verification.operators.iter().enumerate() {
        let row = row(verification, operator);
        if place == 0 {
            writeln!(table, "  {}", row.iter().map(|(title, _)| title).join("\t"))?;
        }
        let mark = if operator.verdict == Verdict::Fault { '>' } else { ' ' };
        writeln!(table, "{mark} {}", row.iter().map(|(_, cell)| plain(cell)).join("\t"))?;
    }
    table.flush()?;

    let faults = verification.faults.iter().map(|fault| fault_line(verification, fault));
    for (heading, lines) in [("Not judged", unjudged(verification)), ("Faults", faults.collect())] {
        if !lines.is_empty() {
            writeln!(out, "\n{heading}")?;
            lines.iter().try_for_each(|line| writeln!(out, "  {}", plain(line)))?;
        }
    }
    writeln!(out, "\n{}", plain(&verification.summary()))
}

pub fn facts(verification: &Verification) -> Vec<(&'static str, String)> {
    let Verification { compute, pieces, seed, .. } = verification;
    let runtime = verification.backend.as_ref();
    let version = runtime.map(|runtime| format!(" ({} {})", runtime.name, runtime.version));
    let mut together = format!(
        "{} judged, of which {} differ from their operators one at a time",
        pieces.judged, pieces.differing
    );
    if pieces.not_judged > 0 {
        together += &format!("; {} not judged", pieces.not_judged);
    }
    let source = verification.data.as_ref().map(|data| format!("{data}, and "));
    let outputs = verification.outputs.iter().map(|one| format!("'{}': {}", one.name, one.verdict));
    let outputs = Some(outputs.format(", ").to_string()).filter(|list| !list.is_empty());
    vec![
        ("Model", verification.model.clone()),
        ("Runtime", format!("{compute}{}", version.unwrap_or_default())),
        ("Inputs", format!("{}generated from seed {seed}", source.unwrap_or_default())),
        ("Pieces", together),
        ("The file's outputs", outputs.unwrap_or_else(|| "not run".into())),
    ]
}

/// Each column's title and text.
pub fn row(verification: &Verification, operator: &Operator) -> Vec<(&'static str, String)> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let figure = |show: fn(Errors) -> String| or_dash(operator.errors.map(show));
    let has_delegate = verification.operators.iter().any(|other| other.ran_on.is_some());
    let ran_on = operator.ran_on.map(|device| device.to_string());
    let ran_on = ran_on.or((!has_delegate && operator.errors.is_some()).then(|| "runtime".into()));
    vec![
        ("Index", operator.operator.to_string()),
        ("Operator", operator.kind.clone()),
        ("Type", or_dash(operator.element_type.map(|kind| kind.to_string()))),
        ("Ran on", or_dash(ran_on)),
        ("Largest error", figure(|errors| errors.unit.show(errors.largest))),
        ("Bound", figure(|errors| errors.unit.show(errors.bound))),
        ("Bias", figure(bias)),
        (
            "Differing",
            figure(|errors| percent(Some(errors.differing as f64 / errors.values as f64))),
        ),
        (
            "Verdict",
            match &operator.judged_in[..] {
                [] => operator.verdict.to_string(),
                piece => format!("{} in piece {}", operator.verdict, piece.iter().join("+")),
            },
        ),
    ]
}

fn bias(errors: Errors) -> String {
    match errors.unit {
        _ if errors.bias == 0.0 => "0".into(),
        Unit::Steps => format!("{:+.3}", errors.bias),
        Unit::Relative => format!("{:+.1e}", errors.bias),
    }
}

pub fn unjudged(verification: &Verification) -> Vec<String> {
    let line = |Operator { operator, kind, reason, .. }: &Operator| {
        Some(format!("operator {operator} {kind}: {}", reason.as_ref()?))
    };
    let output = |Output { name, reason, .. }: &Output| {
        Some(format!("output '{name}' of the model file: {}", reason.as_ref()?))
    };
    let outputs = verification.outputs.iter().filter_map(output);
    verification.operators.iter().filter_map(line).chain(outputs).collect()
}

pub fn fault_line(verification: &Verification, fault: &Fault) -> String {
    let others = verification
        .operators
        .iter()
        .filter(|other| other.operator != fault.operator && fault.piece.contains(&other.operator));
    let others = others.map(|other| format!("{} {}", other.operator, other.kind)).join(", ");
    let company = match fault.file_output {
        Some(_) => ", against its operators one at a time".into(),
        None if others.is_empty() => others,
        None => format!(", only together with {others}"),
    };
    format!("{}{company}: {}", fault.place(), fault.message)
}
