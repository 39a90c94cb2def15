//! Puts a new main graph into a TFLite file, and keeps the rest of the file.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};
use zip::{ZipArchive, ZipWriter};

use super::tflite_read::{
    MEMORY_PLAN, MODEL_METADATA, MODEL_SUBGRAPHS, QUANTIZATION_AXIS, QUANTIZATION_SCALES,
    QUANTIZATION_ZERO_POINTS, SUBGRAPH_TENSORS, Source, TENSOR_QUANTIZATION, TYPES,
};
use super::{Form, Scales};
use crate::model::cut::flatbuffer::{self, Field, Layout, Offset, Pointer, Writer};
use crate::model::tflite::table::CheckedTable;

// Positions of fields in the schema.
const MODEL_VERSION: usize = 0;
const MODEL_CODES: usize = 1;
const MODEL_DESCRIPTION: usize = 3;
const MODEL_BUFFERS: usize = 4;
const MODEL_SIGNATURES: usize = 7;
const SUBGRAPH_INPUTS: usize = 1;
const SUBGRAPH_OUTPUTS: usize = 2;
const SUBGRAPH_OPERATORS: usize = 3;
const SUBGRAPH_NAME: usize = 4;
const TENSOR_SHAPE: usize = 0;
const TENSOR_TYPE: usize = 1;
const TENSOR_BUFFER: usize = 2;
const TENSOR_NAME: usize = 3;
const TENSOR_OPEN_SHAPE: usize = 7;
const TENSOR_EXTERNAL_BUFFER: usize = 10;
const OPERATOR_CODE: usize = 0;
const OPERATOR_INPUTS: usize = 1;
const OPERATOR_OUTPUTS: usize = 2;
const OPERATOR_INTERMEDIATES: usize = 8;
const OPERATOR_DEBUG_ENTRY: usize = 13;
/// An operator's number stands in a field of one byte, and in a wider one.
const CODE_NUMBERS: [usize; 2] = [0, 3];
const SIGNATURE_SUBGRAPH: usize = 4;

/// A name and a number: an entry of the metadata, or of a signature.
const ENTRY: Layout = &[(0, Pointer::Text)];
const SIGNATURE: Layout = &[
    (0, Pointer::Tables(ENTRY)),
    (1, Pointer::Tables(ENTRY)),
    (2, Pointer::Text),
    (3, Pointer::Text),
];

#[derive(Default)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub operators: Vec<Operator>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// A copy of the file's tensor `origin`, with what is given here in place of its own.
pub struct Tensor {
    pub origin: usize,
    pub name: String,
    pub shape: Option<Vec<usize>>,
    pub form: Option<Form>,
}

pub struct Operator {
    /// The file's operator, or a new one.
    pub origin: Result<usize, Code>,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
}

fn all(table: CheckedTable, field: usize) -> Result<Vec<CheckedTable>> {
    table.tables(field)?.collect()
}

fn number(table: CheckedTable, field: usize) -> Result<usize> {
    Ok(u32::from_le_bytes(table.number(field)?) as usize)
}

/// `ports` has the new place of each input and output. Without it, the metadata is left out.
pub fn write(
    source: &Source,
    graph: &Graph,
    ports: Option<HashMap<usize, usize>>,
) -> Result<Vec<u8>> {
    let (root, writer) = (CheckedTable::root(&source.bytes)?, &mut Writer::default());
    let (subgraphs, mut metadata) = (all(root, MODEL_SUBGRAPHS)?, all(root, MODEL_METADATA)?);
    metadata.retain(|entry| ports.is_some() && entry.text(0).is_ok_and(|name| name != MEMORY_PLAN));
    let mut buffers = kept_buffers(writer, source, &subgraphs[1..], &metadata)?;
    let mut codes = writer.copy_all(root, MODEL_CODES, flatbuffer::OPERATOR_CODE)?;

    let old = all(subgraphs[0], SUBGRAPH_TENSORS)?;
    let tensors =
        graph.tensors.iter().map(|it| tensor(writer, source, it, old[it.origin], &mut buffers));
    let tensors: Vec<_> = tensors.try_collect()?;
    let (old, mut added, mut operators) =
        (all(subgraphs[0], SUBGRAPH_OPERATORS)?, HashMap::new(), Vec::new());
    let list =
        |writer: &mut Writer, places: &[usize]| writer.integers(places.iter().map(|&it| it as i32));
    for Operator { origin, inputs, outputs } in &graph.operators {
        let inputs = writer.integers(inputs.iter().map(|input| input.map_or(-1, |it| it as i32)));
        let mut fields = vec![(OPERATOR_INPUTS, inputs), (OPERATOR_OUTPUTS, list(writer, outputs))];
        operators.push(match *origin {
            Ok(index) => {
                let has_inner = !old[index].vector(OPERATOR_INTERMEDIATES, 4)?.1.is_empty();
                ensure!(!has_inner, "operator {index} has quantized values inside it");
                fields.push((OPERATOR_DEBUG_ENTRY, Field::Absent));
                writer.copy(old[index], flatbuffer::OPERATOR, fields)?
            }
            Err(Code(code)) => {
                let place = *added.entry(code).or_insert_with(|| {
                    codes.push(
                        writer
                            .table(CODE_NUMBERS.map(|at| (at, Field::Number(code as u32))).into()),
                    );
                    codes.len() as u32 - 1
                });
                fields.push((OPERATOR_CODE, Field::Number(place)));
                writer.table(fields)
            }
        });
    }
    let main = vec![
        (SUBGRAPH_TENSORS, writer.tables(&tensors)),
        (SUBGRAPH_INPUTS, list(writer, &graph.inputs)),
        (SUBGRAPH_OUTPUTS, list(writer, &graph.outputs)),
        (SUBGRAPH_OPERATORS, writer.tables(&operators)),
        (SUBGRAPH_NAME, writer.text(subgraphs[0].text(SUBGRAPH_NAME).unwrap_or_default())),
    ];
    let mut graphs = vec![writer.table(main)];
    for &other in &subgraphs[1..] {
        graphs.push(writer.copy(other, flatbuffer::SUBGRAPH, Vec::new())?);
    }
    let metadata: Vec<_> =
        metadata.iter().map(|&it| writer.copy(it, ENTRY, Vec::new())).try_collect()?;
    let signatures =
        ports.as_ref().map_or(Ok(Vec::new()), |ports| signatures(writer, root, ports))?;
    let model = vec![
        (MODEL_VERSION, Field::Number(number(root, MODEL_VERSION)? as u32)),
        (MODEL_CODES, writer.tables(&codes)),
        (MODEL_SUBGRAPHS, writer.tables(&graphs)),
        (MODEL_DESCRIPTION, writer.text(root.text(MODEL_DESCRIPTION).unwrap_or_default())),
        (MODEL_BUFFERS, writer.tables(&buffers)),
        (MODEL_METADATA, writer.tables(&metadata)),
        (MODEL_SIGNATURES, writer.tables(&signatures)),
    ];
    let model = writer.table(model);
    let bytes = std::mem::take(writer).finish(model);
    if ports.is_some() { with_attached_files(bytes, &source.bytes) } else { Ok(bytes) }
}

/// The file's buffers in their places, but empty unless other graphs or the metadata use them.
fn kept_buffers(
    writer: &mut Writer,
    source: &Source,
    others: &[CheckedTable],
    metadata: &[CheckedTable],
) -> Result<Vec<Offset>> {
    let mut used: HashSet<_> = metadata.iter().map(|&entry| number(entry, 1)).try_collect()?;
    for &graph in others {
        for tensor in all(graph, SUBGRAPH_TENSORS)? {
            used.insert(number(tensor, TENSOR_BUFFER)?);
        }
    }
    let mut buffers = vec![
        writer.table(Vec::new());
        used.iter().max().map_or(1, |last| last + 1).min(source.bytes.len())
    ];
    for (place, buffer) in
        all(CheckedTable::root(&source.bytes)?, MODEL_BUFFERS)?.into_iter().enumerate()
    {
        if used.contains(&place) {
            // Newer converters put the data behind the flatbuffer.
            let [start, size] = [buffer.number(1)?, buffer.number(2)?].map(u64::from_le_bytes);
            let behind =
                source.bytes.get(start as usize..).and_then(|rest| rest.get(..size as usize));
            let data = if start > 1 {
                behind.context("a buffer is cut off")?
            } else {
                buffer.vector(0, 1)?.1
            };
            buffers[place] = add_buffer(writer, data);
        }
    }
    Ok(buffers)
}

fn add_buffer(writer: &mut Writer, data: &[u8]) -> Offset {
    let data = (!data.is_empty()).then(|| (0, Field::Points(writer.data(data))));
    writer.table(Vec::from_iter(data))
}

fn tensor(
    writer: &mut Writer,
    source: &Source,
    tensor: &Tensor,
    table: CheckedTable,
    buffers: &mut Vec<Offset>,
) -> Result<Offset> {
    let (scales, data) = match &tensor.form {
        Some(Form::Constant(constant)) => (constant.scales.clone(), Some(&constant.bytes)),
        Some(Form::Coded(coding)) => (Some(Scales::from(*coding)), None),
        Some(Form::Plain) => (None, None),
        None => (None, source.others.get(&tensor.origin)),
    };
    buffers.extend(data.map(|data| add_buffer(writer, data)));
    let mut fields = vec![
        (TENSOR_BUFFER, Field::Number(data.map_or(0, |_| buffers.len() as u32 - 1))),
        (TENSOR_NAME, writer.text(&tensor.name)),
        (TENSOR_EXTERNAL_BUFFER, Field::Absent),
    ];
    if let Some(shape) = &tensor.shape {
        let shape = writer.integers(shape.iter().map(|&size| size as i32));
        fields.extend([(TENSOR_SHAPE, shape), (TENSOR_OPEN_SHAPE, Field::Absent)]);
    }
    if tensor.form.is_some() {
        let known =
            TYPES.iter().find(|known| Some(known.1) == scales.as_ref().map(|it| it.integers));
        let kind = known.map_or(TensorType::FLOAT32, |known| known.0);
        let quantization = scales.map_or(Field::Absent, |scales| quantization(writer, &scales));
        fields.extend([
            (TENSOR_TYPE, Field::Number(kind.0 as u32)),
            (TENSOR_QUANTIZATION, quantization),
        ]);
    }
    writer.copy(table, flatbuffer::TENSOR, fields)
}

fn quantization(writer: &mut Writer, Scales { each, axis, .. }: &Scales) -> Field {
    let zero_points =
        each.iter().flat_map(|one| i64::from(one.zero_point).to_le_bytes()).collect_vec();
    let fields = vec![
        (QUANTIZATION_SCALES, writer.integers(each.iter().map(|one| one.scale.to_bits() as i32))),
        (QUANTIZATION_ZERO_POINTS, Field::Points(writer.list(&zero_points, i64::from_le_bytes))),
        (QUANTIZATION_AXIS, Field::Number(if each.len() > 1 { *axis as u32 } else { 0 })),
    ];
    Field::Points(writer.table(fields))
}

fn signatures(
    writer: &mut Writer,
    root: CheckedTable,
    ports: &HashMap<usize, usize>,
) -> Result<Vec<Offset>> {
    let mut signatures = Vec::new();
    for signature in all(root, MODEL_SIGNATURES)? {
        let (mut fields, is_main) = (Vec::new(), number(signature, SIGNATURE_SUBGRAPH)? == 0);
        for field in [0, 1].into_iter().filter(|_| is_main) {
            let entries = all(signature, field)?.into_iter().map(|entry| {
                let place = ports.get(&number(entry, 1)?).context("its signature names no port")?;
                writer.copy(entry, ENTRY, vec![(1, Field::Number(*place as u32))])
            });
            let entries: Vec<_> = entries.try_collect()?;
            fields.push((field, writer.tables(&entries)));
        }
        signatures.push(writer.copy(signature, SIGNATURE, fields)?);
    }
    Ok(signatures)
}

/// Label files lie in a zip archive behind the model.
fn with_attached_files(bytes: Vec<u8>, original: &[u8]) -> Result<Vec<u8>> {
    let Ok(mut archive) = ZipArchive::new(Cursor::new(original)) else { return Ok(bytes) };
    let mut end = Cursor::new(bytes);
    end.set_position(end.get_ref().len() as u64);
    let mut writer = ZipWriter::new(end);
    for index in 0..archive.len() {
        writer.raw_copy_file(archive.by_index_raw(index)?)?;
    }
    Ok(writer.finish()?.into_inner())
}
