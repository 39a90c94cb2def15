//! The section on what `verify` found.

use anyhow::Result;

use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, Tile, Tone};
use super::plot::{self, Mark, Series};
use crate::record::verification::{Errors, Operator, Unit, Verdict, Verification};
use crate::report::verification::{UNITS, facts, fault_line, row, unjudged};

const BY_OPERATOR: Scale = Scale::Linear("operator's index");

pub fn section(verification: &Verification) -> Result<Section> {
    let count = |label, verdict| Tile {
        label,
        value: verification.count(verdict).to_string(),
        detail: format!("of {} operators", verification.operators.len()),
    };
    let verdict = verification.verdict.to_string();
    let mut blocks = vec![
        Block::Tiles(vec![
            Tile { label: "Verdict", value: verdict, detail: verification.compute.clone() },
            count("Exact", Verdict::Exact),
            count("Rounding", Verdict::Rounding),
            count("Faulty", Verdict::Fault),
            count("Not judged", Verdict::NotJudged),
        ]),
        Block::Text(verification.summary()),
        Block::Facts(facts(verification)),
    ];
    blocks.extend(verification.faults.iter().map(|fault| {
        let lead = if fault.file_output.is_some() { "The" } else { "Operator" };
        Block::Note(format!("{lead} {}", fault_line(verification, fault)))
    }));
    let unjudged = unjudged(verification).into_iter();
    blocks.extend(unjudged.map(|line| Block::Note(format!("Not judged: {line}"))));
    blocks.extend(verification.notes.iter().cloned().map(Block::Note));
    blocks.extend(Block::figures("Error by operator", figures(verification)?));

    let rows = verification.operators.iter().map(|operator| {
        let tone = match operator.verdict {
            Verdict::Fault | Verdict::NotRepeatable => Tone::Bad,
            Verdict::NotJudged => Tone::Quiet,
            Verdict::Exact | Verdict::Rounding => Tone::Good,
        };
        let cell = |(title, text)| match title {
            "Verdict" => (title, Cell::text(text).toned(tone)),
            "Operator" | "Type" | "Ran on" => (title, Cell::text(text)),
            _ => (title, Cell::number(text)),
        };
        row(verification, operator).into_iter().map(cell).collect()
    });
    blocks.extend([
        Block::Heading("Operators".into()),
        Block::Text(UNITS.into()),
        Table::block("operators", rows, &[]),
    ]);
    Ok(Section { topic: "Verification", title: verification.model.clone(), blocks })
}

fn figures(verification: &Verification) -> Result<Vec<Figure>> {
    let largest: fn(Errors) -> f64 = |errors| errors.largest;
    let plots = [
        ("Largest error of integer operators", Unit::Steps, Scale::FromZero("steps"), largest),
        ("Bias of integer operators", Unit::Steps, Scale::Linear("steps"), |errors| errors.bias),
        (
            "Largest error of float operators",
            Unit::Relative,
            Scale::FromZero("share of the bound"),
            |errors| errors.largest / errors.bound.max(f32::MIN_POSITIVE.into()),
        ),
    ];
    let mut figures = Vec::new();
    for (title, unit, scale, height) in plots {
        let series = |name: &str, is_fault: bool| {
            let dot = |operator: &Operator| {
                let errors = operator.errors.filter(|errors| errors.unit == unit)?;
                let is_shown = (operator.verdict == Verdict::Fault) == is_fault;
                is_shown.then(|| Mark::Dot((operator.operator as f64, height(errors))))
            };
            Series {
                name: name.into(),
                marks: verification.operators.iter().filter_map(dot).collect(),
            }
        };
        let series = [series("within rounding", false), series("fault", true)];
        if series.iter().any(|series| !series.marks.is_empty()) {
            figures.push(plot::draw(title.into(), BY_OPERATOR, scale, &series)?);
        }
    }
    Ok(figures)
}
