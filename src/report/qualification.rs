//! The report on how a runtime does on the built-in models.

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{Cell, LISTED, Report, Row, Tone, optional, text};
use super::terminal;
use super::verification::runtime;
use super::words::{capitalized, shortened};
use crate::record::qualification::{Grade, ModelResult, Need, Qualification, VariantFault};
use crate::record::verification::Device;

/// A runtime's own words may come with its whole log.
const MESSAGE_LETTERS: [usize; 2] = [200, 2000];

pub fn write(out: &mut dyn Write, qualification: &Qualification) -> Result<()> {
    terminal::show(out, &[], |report| {
        describe(report, qualification);
        report.text(qualification.summary());
    })
}

pub fn describe(report: &mut Report, qualification: &Qualification) {
    let Qualification { models, faults, compute, backend, seed, operators, .. } = qualification;
    if report.is_page() {
        use Grade::{Cpu, Faulty, Imprecise, Refused, Right};
        for outcome in [Right, Imprecise, Faulty, Cpu, Refused] {
            let all = format!("of {} models", models.len());
            report.tile(&capitalized(&outcome.to_string()), qualification.count(outcome), all);
        }
        report.text(qualification.summary());
    }
    report.fact("Runtime", runtime(compute, backend.as_ref()));
    report.fact("Models", format!("{}, generated from seed {seed}", models.len()));
    report.fact("Only", operators.join(", "));
    for models in models.chunk_by(|a, b| a.format == b.format) {
        let title = format!(
            "{} operators. Where variants differ, those that are not right are counted",
            models[0].format.title()
        );
        report.table("operators", &title, matrix(models));
    }
    let letters = report.most(MESSAGE_LETTERS);
    for outcome in [Grade::Refused, Grade::NotJudged, Grade::Imprecise] {
        let lines = models.chunk_by(ModelResult::is_like).filter_map(|alike| {
            let own = alike.iter().filter(|model| model.outcome == outcome).rev();
            let largest = |model: &ModelResult| model.errors.map_or(0.0, |errors| errors.largest);
            let worst = own.max_by(|a, b| largest(a).total_cmp(&largest(b)))?;
            Some(format!("{}: {}", worst.title(), message(worst, letters)))
        });
        let (title, most) = (capitalized(&outcome.to_string()), report.most(LISTED));
        report.list(&title, most, lines.collect_vec().into_iter());
    }
    let line = |(place, fault): (usize, &VariantFault)| {
        format!("{}. {}: {}", place + 1, cause(fault, models), message(&fault.plainest, letters))
    };
    report.list("Faults", usize::MAX, faults.iter().enumerate().map(line));
    if report.is_page() {
        report.fold("Each model", |part| part.table("classes", "", models.iter().map(row)));
    }
}

/// A row for each operator, and a column for each type.
fn matrix(models: &[ModelResult]) -> impl Iterator<Item = Row> {
    let types = models.iter().map(|model| model.precision).sorted().dedup().collect_vec();
    models.chunk_by(|a, b| a.kind == b.kind).map(move |models| {
        let cells = types.iter().map(|&precision| {
            let own = models.iter().filter(|model| model.precision == precision);
            let outcomes = own.map(|model| model.outcome).sorted().rev().collect_vec();
            cell(precision.to_string(), &outcomes)
        });
        [text("Operator", &models[0].kind)].into_iter().chain(cells).collect()
    })
}

/// `outcomes` are in order, from the worst.
fn cell(column: String, outcomes: &[Grade]) -> Cell {
    let Some(&worst) = outcomes.first() else { return text(column, "-").toned(Tone::Quiet) };
    let others = outcomes.iter().filter(|&&outcome| outcome != Grade::Right).dedup_with_count();
    let mut shares = others.map(|(count, outcome)| format!("{outcome} {count}/{}", outcomes.len()));
    let words = if outcomes.iter().all_equal() { worst.to_string() } else { shares.join(", ") };
    toned(text(column, words), worst)
}

fn toned(cell: Cell, outcome: Grade) -> Cell {
    match outcome {
        Grade::Right => cell.toned(Tone::Good),
        Grade::Imprecise => cell,
        Grade::Cpu | Grade::Refused | Grade::NotJudged => cell.toned(Tone::Quiet),
        Grade::Faulty => cell.marked_if(true),
    }
}

fn row(model: &ModelResult) -> Row {
    let variant = model.variant.iter().map(|(name, value)| format!("{name} {value}")).join(", ");
    vec![
        text("Operator", model.title()),
        text("Variant", variant),
        optional("Largest error", model.errors.map(|errors| errors.unit.show(errors.largest))),
        optional("Bound", model.errors.map(|errors| errors.unit.show(errors.bound))),
        toned(text("Result", model.outcome), model.outcome),
    ]
}

fn message(model: &ModelResult, letters: usize) -> String {
    shortened(model.message.as_deref().unwrap_or_default(), letters)
}

/// Says of a trait that the fault needs it only if the runtime was seen to be sound without it.
fn cause(fault: &VariantFault, models: &[ModelResult]) -> String {
    let VariantFault { plainest, needs, models: shown } = fault;
    let all = models.iter().filter(|model| model.is_like(plainest)).count();
    let place = if plainest.ran_on == Some(Device::Cpu) { " on the CPU" } else { "" };
    let with = needs.iter().map(|Need { name, value, .. }| format!("{name} {value}")).join(" and ");
    let sound = needs.iter().filter(|need| need.otherwise <= Grade::Imprecise);
    let sound = sound.map(|need| format!("{} {}", need.name, need.plain_value)).join(" or ");
    let when = match (with.is_empty(), sound.is_empty()) {
        (true, _) => "even in its plain form".into(),
        (false, true) => format!("with {with}"),
        (false, false) => format!("with {with}, but not with {sound}"),
    };
    format!("{}{place}, {when} ({} of {all} variants)", plainest.title(), shown.len())
}
