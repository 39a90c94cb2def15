//! Shows what `inspect` finds out about a model.

use std::cmp::Reverse;
use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use tabwriter::TabWriter;

use super::benchmark::{bytes, checks};
use super::terminal::{percent, plain};
use crate::engine::Workload;
use crate::engine::memory::LayerMemory;
use crate::jobs::inspect::{Inspection, Support};
use crate::model::Port;
use crate::quant::Quantization;

/// The characters of a metadata value that the text shows. The JSON has them all.
const VALUE_WIDTH: usize = 100;

/// The characters of a layer's name, and of the longest bar beside it.
const NAME_WIDTH: usize = 40;
const BAR_WIDTH: u128 = 20;

pub fn write(out: &mut dyn Write, inspection: &Inspection) -> io::Result<()> {
    let mut table = TabWriter::new(&mut *out);
    for (label, texts) in facts(inspection) {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        for (label, text) in labels.zip(texts) {
            writeln!(table, "{label}\t{}", plain(&text))?;
        }
    }
    table.flush()?;
    layers(out, inspection)?;
    checks(out, &inspection.checks)
}

/// Each label with its lines, which may be none.
pub(super) fn facts(inspection: &Inspection) -> Vec<(&'static str, Vec<String>)> {
    let Inspection { path, description, footprint, .. } = inspection;
    let (format, size) = (inspection.format.title(), HumanBytes(inspection.bytes as u64));
    let parameters = footprint.weight_bytes.map(|_| HumanCount(description.parameters).to_string());
    let activations = match &inspection.peak_layer {
        Some(LayerMemory { name, operator, activation_bytes, .. }) => format!(
            "{} at the peak, in the {operator} that computes '{}'",
            bytes(Some(*activation_bytes)),
            shortened(name, NAME_WIDTH)
        ),
        None => "not known, since the engine cannot load the model to find its shapes".into(),
    };
    let arenas = inspection.backends.iter().filter_map(|support| {
        let arena = support.runtime.as_ref()?.arena_bytes?;
        Some(format!("{} on {}", bytes(Some(arena)), support.compute))
    });
    let arithmetic = match &inspection.workload {
        Some(work) => {
            format!("{} multiply-accumulates an inference", HumanCount(work.multiply_accumulates))
        }
        None => "not counted, since the engine cannot load the model".into(),
    };
    let width = description.operators.values().max().map_or(0, |most| most.to_string().len());
    let operators = description.operators.iter().sorted_by_key(|(_, count)| Reverse(**count));
    let property =
        |(key, value): (&String, &String)| format!("{key}: {}", shortened(value, VALUE_WIDTH));
    vec![
        ("Model", vec![format!("{path} ({format}, {size})")]),
        ("Data files", inspection.external_files.clone()),
        ("Inputs", description.inputs.iter().map(port).collect()),
        ("Outputs", description.outputs.iter().map(port).collect()),
        ("Parameters", Vec::from_iter(parameters)),
        ("Weights", Vec::from_iter(footprint.weight_bytes.map(|sum| bytes(Some(sum))))),
        ("Activations", vec![activations]),
        ("Arena", arenas.collect()),
        ("Arithmetic", vec![arithmetic]),
        ("In integers", inspection.workload.iter().map(integer_share).collect()),
        ("Operators", operators.map(|(name, count)| format!("{count:>width$} {name}")).collect()),
        ("Metadata", description.properties.iter().map(property).collect()),
        ("Backends", backends(&inspection.backends)),
    ]
}

fn layers(out: &mut dyn Write, inspection: &Inspection) -> io::Result<()> {
    let Some(peak) = inspection.footprint.activation_bytes else { return Ok(()) };
    writeln!(out, "\nMemory by layer, in bytes:")?;
    let mut table = TabWriter::new(out);
    writeln!(table, "layer\toperator\t    weights\t     output\tactivations\t\tname")?;
    for (index, layer) in inspection.layers.iter().enumerate() {
        let sizes = [layer.weight_bytes, layer.output_bytes, layer.activation_bytes];
        let length = (u128::from(layer.activation_bytes) * BAR_WIDTH).div_ceil(peak.max(1).into());
        writeln!(
            table,
            "{index}\t{}\t{}\t{}\t{}",
            plain(&layer.operator),
            sizes.map(|size| format!("{:>11}", HumanCount(size).to_string())).join("\t"),
            "#".repeat(length as usize),
            plain(&shortened(&layer.name, NAME_WIDTH))
        )?;
    }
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

pub(super) fn shortened(value: &str, width: usize) -> String {
    match value.char_indices().nth(width) {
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

fn support(Support { compute, runtime, reason, notes, .. }: &Support) -> Vec<String> {
    let verdict = match (reason, runtime) {
        (None, _) => format!("{compute} can run it"),
        (Some(reason), None) => format!("{compute} cannot run it: {reason}"),
        (Some(reason), Some(_)) => {
            format!("{compute} loads it, so `bench` can time it, but `run` refuses it: {reason}")
        }
    };
    let notes = notes.iter().map(|note| format!("  {note}"));
    verdict.lines().map(String::from).chain(notes).collect()
}
