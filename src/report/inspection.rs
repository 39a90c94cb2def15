//! Shows what `inspect` finds out about a model.

use std::cmp::Reverse;
use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use tabwriter::TabWriter;

use super::terminal::{percent, plain};
use crate::engine::Workload;
use crate::inspect::{Inspection, Support};
use crate::model::Port;
use crate::quant::Quantization;

/// The characters of a metadata value that the text shows. The JSON has them all.
const VALUE_WIDTH: usize = 100;

pub fn write(out: impl Write, inspection: &Inspection) -> io::Result<()> {
    let Inspection { path, description, .. } = inspection;
    let format = inspection.format.title();
    let mut table = TabWriter::new(out);
    let mut rows = |label: &str, texts: &[String]| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels.zip(texts).try_for_each(|(label, text)| writeln!(table, "{label}\t{}", plain(text)))
    };

    rows("Model", &[format!("{path} ({format}, {})", HumanBytes(inspection.bytes as u64))])?;
    rows("Data files", &inspection.external_files)?;
    rows("Inputs", &description.inputs.iter().map(port).collect_vec())?;
    rows("Outputs", &description.outputs.iter().map(port).collect_vec())?;
    rows("Parameters", &[HumanCount(description.parameters).to_string()])?;
    match &inspection.workload {
        Some(workload) => {
            let count = HumanCount(workload.multiply_accumulates);
            rows("Arithmetic", &[format!("{count} multiply-accumulates an inference")])?;
            rows("In integers", &[integer_share(workload)])?;
        }
        None => {
            rows("Arithmetic", &["not counted, since the engine cannot load the model".into()])?
        }
    }
    let width = description.operators.values().max().map_or(0, |most| most.to_string().len());
    let operators = description.operators.iter().sorted_by_key(|(_, count)| Reverse(**count));
    rows(
        "Operators",
        &operators.map(|(name, count)| format!("{count:>width$} {name}")).collect_vec(),
    )?;
    let property = |(key, value): (&String, &String)| format!("{key}: {}", shortened(value));
    rows("Metadata", &description.properties.iter().map(property).collect_vec())?;
    rows("Backends", &backends(&inspection.backends))?;
    table.flush()
}

fn port(Port { name, element_type, shape, quantization }: &Port) -> String {
    let mut sizes = shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string()));
    let quantization = quantization.map_or(String::new(), |Quantization { scale, zero_point }| {
        format!(", scale {scale}, zero point {zero_point}")
    });
    format!("{name}: {element_type} [{}]{quantization}", sizes.join(", "))
}

fn integer_share(workload: &Workload) -> String {
    let nodes = format!("{} of the {} nodes that run", workload.integer_nodes, workload.nodes);
    match workload.multiply_accumulates {
        0 => nodes,
        all => {
            let share = workload.integer_multiply_accumulates as f64 / all as f64;
            format!("{} of the multiply-accumulates, {nodes}", percent(Some(share)))
        }
    }
}

fn shortened(value: &str) -> String {
    match value.char_indices().nth(VALUE_WIDTH) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None => value.into(),
    }
}

/// A line for each device, but one for all those of a backend that the build lacks.
fn backends(devices: &[Support]) -> Vec<String> {
    let lines = |devices: &[Support]| match devices[0].compute.not_built_in() {
        Some(reason) => {
            let names = devices.iter().map(|device| &device.compute).join(", ");
            vec![format!("{names} cannot run it: {reason}")]
        }
        None => devices.iter().flat_map(support).collect(),
    };
    devices.chunk_by(|a, b| a.compute.runtime() == b.compute.runtime()).flat_map(lines).collect()
}

fn support(Support { compute, reason, notes, .. }: &Support) -> Vec<String> {
    let verdict = match reason {
        None => format!("{compute} can run it"),
        Some(reason) => format!("{compute} cannot run it: {reason}"),
    };
    let notes = notes.iter().map(|note| format!("  {note}"));
    verdict.lines().map(String::from).chain(notes).collect()
}
