//! The report on what `inspect` finds out about a model.

use std::cmp::Reverse;
use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;

use super::blocks::{Report, number, text};
use super::html::plot::{Mark, Plot, Scale};
use super::words::{bytes, percent, shortened};
use super::{causes, terminal};
use crate::engine::Workload;
use crate::engine::memory::LayerMemory;
use crate::jobs::inspect::{Inspection, Support};
use crate::model::Port;
use crate::quant::Quantization;

/// The characters of a metadata value that the text shows. The JSON has them all.
const VALUE_WIDTH: usize = 100;

const NAME_WIDTH: usize = 40;

pub fn write(out: &mut dyn Write, inspection: &Inspection) -> io::Result<()> {
    terminal::show(out, &inspection.checks, |report| describe(report, inspection))
}

pub fn describe(report: &mut Report, inspection: &Inspection) {
    let Inspection { path, description, footprint, .. } = inspection;
    let (format, size) = (inspection.format.title(), HumanBytes(inspection.bytes as u64));
    let parameters = footprint.weight_bytes.map(|_| HumanCount(description.parameters));
    let activations = match &inspection.peak_layer {
        Some(LayerMemory { name, operator, activation_bytes, .. }) => format!(
            "{} at the peak, in the {operator} that computes '{}'",
            bytes(*activation_bytes),
            shortened(name, NAME_WIDTH)
        ),
        None => "not known, since the engine cannot load the model to find its shapes".into(),
    };
    let arenas = inspection.backends.iter().filter_map(|support| {
        let arena = support.runtime.as_ref()?.arena_bytes?;
        Some(format!("{} on {}", bytes(arena), support.compute))
    });
    let sums = inspection.workload.as_ref().map(|work| HumanCount(work.multiply_accumulates));
    let arithmetic = match sums {
        Some(count) => format!("{count} multiply-accumulates an inference"),
        None => "not counted, since the engine cannot load the model".into(),
    };
    let width = description.operators.values().max().map_or(0, |most| most.to_string().len());
    let operators = description.operators.iter().sorted_by_key(|(_, count)| Reverse(**count));
    let property =
        |(key, value): (&String, &String)| format!("{key}: {}", shortened(value, VALUE_WIDTH));
    report.fact("Model", format!("{path} ({format}, {size})"));
    report.facts("Data files", &inspection.external_files);
    report.facts("Inputs", description.inputs.iter().map(port));
    report.facts("Outputs", description.outputs.iter().map(port));
    report.facts("Parameters", parameters);
    report.facts("Weights", footprint.weight_bytes.map(bytes));
    report.fact("Activations", activations);
    report.facts("Arena", arenas);
    report.fact("Arithmetic", arithmetic);
    report.facts("In integers", inspection.workload.iter().map(integer_share));
    report.facts("Operators", operators.map(|(name, count)| format!("{count:>width$} {name}")));
    report.facts("Metadata", description.properties.iter().map(property));
    report.facts("Configuration", &inspection.config_files);
    let flags = Some(inspection.stated_flags.join(" ")).filter(|flags| !flags.is_empty());
    report.facts("Images", flags.iter().chain(&inspection.stated_faults));
    report.facts("Runtimes", runtimes(&inspection.backends));
    let compiled = inspection.backends.iter().find_map(|it| it.runtime.as_ref()?.compiled.as_ref());
    report.facts("Compiled", compiled);
    report.notes(causes::clipped_biases(&inspection.clipped_biases));
    if let Some(peak) = footprint.activation_bytes {
        layers(report, &inspection.layers, peak);
    }
}

fn layers(report: &mut Report, layers: &[LayerMemory], peak: u64) {
    let bars = |title, bytes: fn(&LayerMemory) -> u64| {
        let peak = layers.iter().map(bytes).max();
        let mut plot = Plot::new(title, Scale::Linear("layer"), Scale::FromZero("KB")).with("", []);
        for (index, size) in layers.iter().map(bytes).enumerate() {
            let (x, y) = (index as f64, size as f64 / 1024.0);
            let name = if Some(size) == peak { "peak" } else { "" };
            plot.add(name, [Mark::Bar((x - 0.4, 0.0), (x + 0.4, y))]);
        }
        plot
    };
    let activations = bars("Activations", |layer| layer.activation_bytes);
    report.plots("", [activations, bars("Weights", |layer| layer.weight_bytes)]);
    let name_width = report.most([NAME_WIDTH, usize::MAX]);
    let rows = layers.iter().enumerate().map(|(index, layer)| {
        let share = layer.activation_bytes as f64 / peak.max(1) as f64;
        vec![
            number("layer", index),
            text("operator", &layer.operator),
            number("weights", HumanCount(layer.weight_bytes)),
            number("output", HumanCount(layer.output_bytes)),
            number("activations", HumanCount(layer.activation_bytes)).shaded(Some(share)),
            text("name", shortened(&layer.name, name_width)),
        ]
    });
    report.table("nodes memory", "Memory by layer, in bytes", rows);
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
            format!("{} of the multiply-accumulates, {nodes}", percent(share))
        }
    }
}

/// A line for each device, but one for all those of a runtime that the build lacks.
fn runtimes(devices: &[Support]) -> Vec<String> {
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
