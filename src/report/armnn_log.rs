//! The log lines of Arm NN's test programs, which their users' scripts search for.

use std::io::{Result, Write};

use itertools::Itertools;

use super::words::plain;
use crate::judge::RunGates;
use crate::record::{Case, Fault, Header, Record, Skipped};

/// Writes what runs the model, and how its input is made.
pub fn write_start(out: &mut dyn Write, header: &Header) -> Result<()> {
    let (backend, devices) = (&header.backend, header.backend.compute.iter().join(", "));
    writeln!(out, "Info: Running on {devices} ({} {})", backend.name, backend.version)?;
    writeln!(out, "Info: Preprocessing: {}", header.preprocessing)?;
    header.notes.iter().try_for_each(|note| writeln!(out, "Info: {}", plain(note)))
}

pub fn write_skipped(out: &mut dyn Write, case: &Skipped) -> Result<()> {
    writeln!(out, "Info: Skipped test case {}: {}", case.id, plain(&case.reason))
}

/// Writes one case's ranking, and what fails it under `gates`.
pub fn write_case(out: &mut dyn Write, case: &Case, gates: &RunGates) -> Result<()> {
    let id = case.id;
    writeln!(out, "Info: = Prediction values for test #{id}")?;
    for (rank, best) in (1..).zip(&case.top5) {
        writeln!(out, "Info: Top({rank}) prediction is {} with value: {}", best.class, best.score)?;
    }
    let Some(predicted) = case.prediction() else {
        return writeln!(out, "Error: Test case {id} has an output that is NaN or infinite");
    };
    let failure = format!("Error: Prediction for test case {id} ({predicted})");
    if let Some(label) = case.label.filter(|_| gates.require_correct && case.misses_label()) {
        writeln!(out, "{failure} is incorrect (should be {label})")?;
    }
    if let Some(expected) = case.expected.filter(|_| case.misses_expected()) {
        writeln!(
            out,
            "{failure} doesn't match the prediction in the validation file ({expected})"
        )?;
    }
    if let Some(Fault::LabelOutput(named)) = case.fault {
        writeln!(out, "{failure} doesn't match the model's label output ({named})")?;
    }
    Ok(())
}

/// Writes the lines that end a run.
pub fn write_end(out: &mut dyn Write, record: &Record) -> Result<()> {
    let cases = record.cases.len();
    let total_ms: f64 = record.cases.iter().map(|case| case.time_ms).sum();
    writeln!(out, "Info: Total time for {cases} test cases: {:.3} seconds", total_ms / 1e3)?;
    writeln!(out, "Info: Average time per test case: {:.3} ms", total_ms / cases as f64)?;
    match record.accuracy() {
        _ if !record.passed() => writeln!(out, "Error: One or more test cases failed"),
        Some(accuracy) => writeln!(out, "Info: Overall accuracy: {accuracy:.3}"),
        None => writeln!(out, "Info: The data has no labels, so there is no accuracy"),
    }
}
