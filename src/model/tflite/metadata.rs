//! Class names and normalization, from TFLite Support's metadata and the zip archive behind a model.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::graph::Graph;
use super::table::Table;
use crate::limits;
use crate::model::Metadata;

const ENTRY: &str = "TFLITE_METADATA";

// Positions of fields, and values of enumerations, in the metadata schema.
const MODEL_TEXTS: [(&str, usize); 4] =
    [("name", 0), ("version", 2), ("author", 4), ("licence", 5)];
const MODEL_SUBGRAPHS: usize = 3;
const SUBGRAPH_INPUTS: usize = 2;
const SUBGRAPH_OUTPUTS: usize = 3;
const TENSOR_PROCESS_UNITS: usize = 4;
const TENSOR_FILES: usize = 6;
const UNIT_KIND: usize = 0;
const UNIT_OPTIONS: usize = 1;
const NORMALIZATION_MEAN: usize = 0;
const NORMALIZATION_DEVIATION: usize = 1;
const FILE_NAME: usize = 0;
const FILE_KIND: usize = 2;
const KIND_NORMALIZATION: u8 = 1;
const KIND_AXIS_LABELS: u8 = 2;
const KIND_VALUE_LABELS: u8 = 3;

const LABEL_BYTES: u64 = limits::CLASS_NAMES_BYTES as u64;

/// The name and the like, as far as they can be read.
pub fn properties<'a>(graph: &Graph<'a>) -> [(&'static str, Option<&'a str>); 4] {
    let root = graph.entry(ENTRY).and_then(|metadata| Table::root(metadata).ok());
    MODEL_TEXTS.map(|(name, field)| (name, root.and_then(|root| root.text(field).ok())))
}

/// What `file` says about the input and the output at these positions of its graph.
pub fn read(graph: &Graph, file: &[u8], [input, output]: [usize; 2]) -> Result<Metadata> {
    let mut found = Metadata::default();
    let Some(metadata) = graph.entry(ENTRY) else { return Ok(found) };
    let Some(graph) = Table::root(metadata)?.tables(MODEL_SUBGRAPHS)?.next().transpose()? else {
        return Ok(found);
    };
    if let Some(input) = graph.tables(SUBGRAPH_INPUTS)?.nth(input) {
        found.normalization = normalization(input?)?;
    }
    if let Some(output) = graph.tables(SUBGRAPH_OUTPUTS)?.nth(output) {
        found.class_names = class_names(file, output?)?;
    }
    Ok(found)
}

fn normalization(input: Table) -> Result<Option<(Vec<f32>, Vec<f32>)>> {
    for unit in input.tables(TENSOR_PROCESS_UNITS)? {
        let unit = unit?;
        if let ([KIND_NORMALIZATION], Some(options)) =
            (unit.number(UNIT_KIND)?, unit.table(UNIT_OPTIONS)?)
        {
            let mean = options.floats(NORMALIZATION_MEAN)?;
            let deviation = options.floats(NORMALIZATION_DEVIATION)?;
            ensure!(
                !mean.is_empty()
                    && !deviation.is_empty()
                    && mean.iter().all(|mean| mean.is_finite())
                    && deviation.iter().all(|deviation| deviation.is_normal()),
                "the normalization has the mean {mean:?} and the deviation {deviation:?}"
            );
            return Ok(Some((mean, deviation)));
        }
    }
    Ok(None)
}

/// The first list of labels. Further ones are translations.
fn class_names(file: &[u8], output: Table) -> Result<Option<Vec<String>>> {
    for entry in output.tables(TENSOR_FILES)? {
        let entry = entry?;
        if let [KIND_AXIS_LABELS | KIND_VALUE_LABELS] = entry.number(FILE_KIND)? {
            let name = entry.text(FILE_NAME)?;
            let names = packed_lines(file, name);
            return names.map(Some).with_context(|| format!("cannot unpack '{name}'"));
        }
    }
    Ok(None)
}

fn packed_lines(file: &[u8], name: &str) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    ZipArchive::new(Cursor::new(file))?.by_name(name)?.take(LABEL_BYTES).read_to_end(&mut bytes)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let lines = text.trim_end().lines();
    ensure!(
        (bytes.len() as u64) < LABEL_BYTES && lines.clone().count() <= limits::CLASSES,
        "it is past the limit of {} classes and {} MiB",
        limits::CLASSES,
        LABEL_BYTES >> 20
    );
    Ok(lines.map(|line| line.trim().into()).collect())
}
