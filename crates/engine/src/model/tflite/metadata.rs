//! What a TFLite file states about its use: in its graph, in TFLite Support's metadata and in
//! the zip archive behind it.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_tflite::tflite::BuiltinOperator as Code;
use zip::ZipArchive;

use super::graph::Graph;
use super::table::CheckedTable;
use crate::model::{Metadata, Quantizer, ScoreCalibration, ScoreTransformation, Sigmoid};
use crate::{limits, text};

const ENTRY: &str = "TFLITE_METADATA";

// Positions of fields, and values of enumerations, in the metadata schema.
const MODEL_TEXTS: [(&str, usize); 4] =
    [("name", 0), ("version", 2), ("author", 4), ("licence", 5)];
const MODEL_SUBGRAPHS: usize = 3;
const SUBGRAPH_INPUTS: usize = 2;
const SUBGRAPH_OUTPUTS: usize = 3;
const TENSOR_CONTENT: usize = 3;
const TENSOR_PROCESS_UNITS: usize = 4;
const TENSOR_FILES: usize = 6;
const UNIT_KIND: usize = 0;
const UNIT_OPTIONS: usize = 1;
const NORMALIZATION_MEAN: usize = 0;
const NORMALIZATION_DEVIATION: usize = 1;
const CALIBRATION_TRANSFORMATION: usize = 0;
const CALIBRATION_DEFAULT: usize = 1;
const CONTENT_KIND: usize = 0;
const CONTENT_PROPERTIES: usize = 1;
const AUDIO_SAMPLE_RATE: usize = 0;
const FILE_NAME: usize = 0;
const FILE_KIND: usize = 2;
const KIND_NORMALIZATION: u8 = 1;
const KIND_CALIBRATION: u8 = 2;
const KIND_AUDIO: u8 = 4;
const KIND_CALIBRATION_FILE: u8 = 4;
const KIND_AXIS_LABELS: u8 = 2;
const KIND_VALUE_LABELS: u8 = 3;

/// Where exporters that do not use TFLite Support pack their settings.
const SETTINGS_FILE: &str = "metadata.json";
const SETTINGS: [&str; 4] = ["author", "task", "imgsz", "channels"];
const MAX_PACKED_BYTES: u64 = limits::CLASS_NAMES_BYTES as u64;

/// The name and the like, as far as they can be read.
pub fn properties<'a>(graph: &Graph<'a>) -> [(&'static str, Option<&'a str>); 4] {
    let root = graph.entry(ENTRY).and_then(|metadata| CheckedTable::root(metadata).ok());
    MODEL_TEXTS.map(|(name, field)| (name, root.and_then(|root| root.text(field).ok())))
}

/// What Ultralytics packs beside the class names. Its earlier releases gave it as the list of labels.
pub fn settings(graph: &Graph, file: &[u8]) -> Vec<(String, String)> {
    let as_labels = || {
        let root = CheckedTable::root(graph.entry(ENTRY)?).ok()?;
        let graph = root.tables(MODEL_SUBGRAPHS).ok()?.next()?.ok()?;
        let output = graph.tables(SUBGRAPH_OUTPUTS).ok()?.next()?.ok()?;
        attached(file, output, &[KIND_AXIS_LABELS]).ok()?
    };
    let packed = packed(file, SETTINGS_FILE).ok().or_else(as_labels);
    let all = packed.and_then(|packed| text::literal(&packed).ok()).unwrap_or_default();
    let setting = |key: &str| {
        let value = all.get(key)?;
        Some((key.into(), value.as_str().map_or_else(|| value.to_string(), String::from)))
    };
    SETTINGS.into_iter().filter_map(setting).collect()
}

/// What `file` says about the input and the output at these positions of its graph.
pub fn read(graph: &Graph, file: &[u8], [input, output]: [usize; 2]) -> Result<Metadata> {
    let mut found = Metadata {
        input_quantizer: graph.inputs.get(input).and_then(|&input| quantizer(graph, input)),
        class_names: packed(file, SETTINGS_FILE).ok().and_then(|json| text::attached_names(&json)),
        ..Metadata::default()
    };
    let Some(metadata) = graph.entry(ENTRY) else { return Ok(found) };
    let Some(graph) = CheckedTable::root(metadata)?.tables(MODEL_SUBGRAPHS)?.next().transpose()?
    else {
        return Ok(found);
    };
    if let Some(input) = graph.tables(SUBGRAPH_INPUTS)?.nth(input).transpose()? {
        found.normalization =
            process_unit(input, KIND_NORMALIZATION)?.map(normalization).transpose()?;
        found.sample_rate = sample_rate(input)?;
    }
    if let Some(output) = graph.tables(SUBGRAPH_OUTPUTS)?.nth(output).transpose()? {
        // The first list of labels. Further ones are translations.
        if let Some(list) = attached(file, output, &[KIND_AXIS_LABELS, KIND_VALUE_LABELS])? {
            let lines = || list.trim_end().lines().map(|line| line.trim().into()).collect();
            found.class_names = Some(text::attached_names(&list).unwrap_or_else(lines));
        }
        if let Some(options) = process_unit(output, KIND_CALIBRATION)? {
            let table = attached(file, output, &[KIND_CALIBRATION_FILE])?;
            let table = table.context("the score calibration has no file")?;
            found.score_calibration = Some(calibration(options, &table)?);
        }
    }
    Ok(found)
}

/// The quantizer of `tensor`, or of the first tensor that its values reach unchanged.
fn quantizer(graph: &Graph, mut tensor: usize) -> Option<Quantizer> {
    for _ in 0..=graph.nodes.len() {
        let declared = &graph.tensors[tensor];
        if let Some(quantization) = declared.quantization() {
            return Some(Quantizer {
                element_type: declared.type_name().parse().ok()?,
                quantization,
            });
        }
        let reads_values = |node: &&super::graph::Node| {
            node.code != Code::SHAPE && node.inputs.contains(&Some(tensor))
        };
        let reader = graph.nodes.iter().filter(reads_values).exactly_one().ok()?;
        let passes =
            [Code::QUANTIZE, Code::RESHAPE, Code::TRANSPOSE, Code::SQUEEZE, Code::EXPAND_DIMS];
        tensor = *reader.outputs.first().filter(|_| passes.contains(&reader.code))?;
    }
    None
}

/// The options of the tensor's first process unit of this `kind`.
fn process_unit(tensor: CheckedTable<'_>, kind: u8) -> Result<Option<CheckedTable<'_>>> {
    for unit in tensor.tables(TENSOR_PROCESS_UNITS)? {
        let unit = unit?;
        if unit.number(UNIT_KIND)? == [kind] {
            return unit.table(UNIT_OPTIONS);
        }
    }
    Ok(None)
}

fn normalization(options: CheckedTable) -> Result<(Vec<f32>, Vec<f32>)> {
    let mean = options.floats(NORMALIZATION_MEAN)?;
    let deviation = options.floats(NORMALIZATION_DEVIATION)?;
    ensure!(
        !mean.is_empty()
            && !deviation.is_empty()
            && mean.iter().all(|mean| mean.is_finite())
            && deviation.iter().all(|deviation| deviation.is_normal()),
        "the normalization has the mean {mean:?} and the deviation {deviation:?}"
    );
    Ok((mean, deviation))
}

fn sample_rate(input: CheckedTable) -> Result<Option<u32>> {
    let Some(content) = input.table(TENSOR_CONTENT)? else { return Ok(None) };
    Ok(match (content.number(CONTENT_KIND)?, content.table(CONTENT_PROPERTIES)?) {
        ([KIND_AUDIO], Some(audio)) => {
            Some(u32::from_le_bytes(audio.number(AUDIO_SAMPLE_RATE)?)).filter(|&rate| rate > 0)
        }
        _ => None,
    })
}

/// `table` has a line for each class: `scale,slope,offset`, perhaps with a minimum, or nothing.
fn calibration(options: CheckedTable, table: &str) -> Result<ScoreCalibration> {
    let transformation = match options.number(CALIBRATION_TRANSFORMATION)? {
        [0] => ScoreTransformation::Identity,
        [1] => ScoreTransformation::Log,
        [2] => ScoreTransformation::InverseLogistic,
        [other] => bail!("the score calibration has the unknown transformation {other}"),
    };
    let sigmoid = |line: &str| {
        let number = |cell: &str| cell.trim().parse().ok().filter(|value: &f32| value.is_finite());
        match line.split(',').map(number).collect::<Option<Vec<_>>>().as_deref() {
            _ if line.trim().is_empty() => Ok(None),
            Some(&[scale, slope, offset, ref rest @ ..]) if rest.len() <= 1 => {
                Ok(Some(Sigmoid { scale, slope, offset, min_score: rest.first().copied() }))
            }
            _ => bail!("{} is no line of a score calibration", text::excerpt(line)),
        }
    };
    let default_score = f32::from_le_bytes(options.number(CALIBRATION_DEFAULT)?);
    // The last class may have an empty line with no line end.
    let sigmoids = table.split('\n').map(sigmoid).try_collect()?;
    Ok(ScoreCalibration { transformation, default_score, sigmoids })
}

/// The text of the tensor's first file of one of these `kinds`.
fn attached(file: &[u8], tensor: CheckedTable, kinds: &[u8]) -> Result<Option<String>> {
    for entry in tensor.tables(TENSOR_FILES)? {
        let entry = entry?;
        if kinds.contains(&u8::from_le_bytes(entry.number(FILE_KIND)?)) {
            let name = entry.text(FILE_NAME)?;
            return packed(file, name).map(Some).with_context(|| format!("cannot unpack '{name}'"));
        }
    }
    Ok(None)
}

fn packed(file: &[u8], name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let mut archive = ZipArchive::new(Cursor::new(file))?;
    archive.by_name(name)?.take(MAX_PACKED_BYTES).read_to_end(&mut bytes)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        (bytes.len() as u64) < MAX_PACKED_BYTES
            && text.trim_end().lines().count() <= limits::CLASSES,
        "it is past the limit of {} classes and {} MiB",
        limits::CLASSES,
        MAX_PACKED_BYTES >> 20
    );
    Ok(text.into_owned())
}
