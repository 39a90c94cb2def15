//! The page of `inspect`: what a model holds, and its memory by layer.

use std::io::Write;

use anyhow::Result;
use indicatif::HumanCount;

use crate::engine::memory::LayerMemory;
use crate::jobs::inspect::Inspection;
use crate::report::html::axis::Scale;
use crate::report::html::blocks::{Block, Cell, Figure, Section, Table, Tone};
use crate::report::html::plot::{self, Mark, Series};
use crate::report::html::write_page;
use crate::report::inspection::facts;

pub fn write_inspection(out: &mut dyn Write, inspection: &Inspection) -> Result<()> {
    let facts = facts(inspection).into_iter().filter(|(_, lines)| !lines.is_empty());
    let facts = facts.map(|(label, lines)| (label, lines.join("; ")));
    let mut blocks = vec![Block::Facts(facts.collect())];
    let verdicts = inspection.checks.iter().map(|check| {
        let (word, tone) = if check.passed { ("PASS", Tone::Good) } else { ("FAIL", Tone::Bad) };
        vec![
            ("Verdict", Cell::text(word).toned(tone)),
            ("Subject", Cell::text(&inspection.path)),
            ("Check", Cell::text(&check.name)),
            ("Finding", Cell::text(&check.message)),
        ]
    });
    blocks.extend((verdicts.len() > 0).then(|| Table::block("verdicts", verdicts, &[])));
    if let Some(peak) = inspection.footprint.activation_bytes {
        let layers = &inspection.layers;
        let figures = vec![
            bars("Activations", layers, |layer| layer.activation_bytes)?,
            bars("Weights", layers, |layer| layer.weight_bytes)?,
        ];
        blocks.extend(Block::figures("Memory by layer", figures));
        blocks.push(table(layers, peak));
    }
    let section = Section { topic: "Model", title: inspection.path.clone(), blocks };
    write_page(out, "boardcheck report", Vec::new(), &[section])
}

fn bars(title: &str, layers: &[LayerMemory], bytes: fn(&LayerMemory) -> u64) -> Result<Figure> {
    let peak = layers.iter().map(bytes).max();
    let mut series = ["", "peak"].map(|name| Series { name: name.into(), marks: Vec::new() });
    for (index, layer) in layers.iter().enumerate() {
        let (x, y) = (index as f64, bytes(layer) as f64 / 1024.0);
        let is_peak = Some(bytes(layer)) == peak;
        series[usize::from(is_peak)].marks.push(Mark::Bar((x - 0.4, 0.0), (x + 0.4, y)));
    }
    plot::draw(title.into(), Scale::Linear("layer"), Scale::FromZero("KB"), &series)
}

fn table(layers: &[LayerMemory], peak: u64) -> Block {
    let rows = layers.iter().enumerate().map(|(index, layer)| {
        let share = layer.activation_bytes as f64 / peak.max(1) as f64;
        let activations = Cell::number(HumanCount(layer.activation_bytes)).shaded(Some(share));
        vec![
            ("Layer", Cell::number(index)),
            ("Operator", Cell::text(&layer.operator)),
            ("Weights (bytes)", Cell::number(HumanCount(layer.weight_bytes))),
            ("Output (bytes)", Cell::number(HumanCount(layer.output_bytes))),
            ("Activations (bytes)", activations),
            ("Name", Cell::text(&layer.name)),
        ]
    });
    Table::block("nodes memory", rows, &[])
}
