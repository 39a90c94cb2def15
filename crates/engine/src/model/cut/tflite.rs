//! Cuts TFLite models.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use tract_tflite::tflite::BuiltinOperator as Code;

use super::flatbuffer::{self, Field, Offset, Writer};
use super::operators::{Node, Operator, Outline, Role};
use super::{Cuttable, Known, Selection, place_in};
use crate::model::tflite::align::align;
use crate::model::tflite::external::ExternalWeights;
use crate::model::tflite::graph::{self, Graph};
use crate::model::tflite::table::CheckedTable;
use crate::model::{Intermediate, ModelFile};
use crate::tensor::TensorInfo;

// Positions of fields in the schema.
const MODEL_VERSION: usize = 0;
const MODEL_CODES: usize = 1;
const MODEL_SUBGRAPHS: usize = 2;
const MODEL_BUFFERS: usize = 4;
const SUBGRAPH_TENSORS: usize = 0;
const SUBGRAPH_INPUTS: usize = 1;
const SUBGRAPH_OUTPUTS: usize = 2;
const SUBGRAPH_OPERATORS: usize = 3;
const TENSOR_SHAPE: usize = 0;
const TENSOR_BUFFER: usize = 2;
const TENSOR_NAME: usize = 3;
const TENSOR_OPEN_SHAPE: usize = 7;
const TENSOR_EXTERNAL_BUFFER: usize = 10;
const OPERATOR_CODE: usize = 0;
/// The inputs, the outputs and the intermediates.
const OPERATOR_TENSORS: [usize; 3] = [1, 2, 8];
const OPERATOR_DEBUG_ENTRY: usize = 13;

const SCHEMA_VERSION: u32 = 3;

pub fn with_outputs(file: &ModelFile, layers: &[Intermediate]) -> Result<(Vec<u8>, Vec<usize>)> {
    let aligned = align(&file.bytes);
    let graph = Graph::read(&aligned)?;
    let mut outputs = graph.outputs.clone();
    // Names need not be unique, but layers come in running order.
    let mut computed = graph.nodes.iter().flat_map(|node| &node.outputs);
    let positions = layers.iter().map(|Intermediate { name, .. }| {
        let index = computed.find(|&&index| graph.tensors[index].name == *name);
        Ok(place_in(
            &mut outputs,
            *index.with_context(|| format!("no operator computes '{name}'"))?,
        ))
    });
    let positions = positions.collect::<Result<_>>()?;

    // Offsets point forward, so a longer list can go behind all else.
    let field = main_graph(&file.bytes)?.position(SUBGRAPH_OUTPUTS)?;
    let field = field.context("the model has no output")?;
    let mut bytes = file.bytes.clone();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    let offset = u32::try_from(bytes.len() - field)?;
    bytes[field..][..4].copy_from_slice(&offset.to_le_bytes());
    let list = [outputs.len()].into_iter().chain(outputs);
    bytes.extend(list.flat_map(|number| (number as u32).to_le_bytes()));
    Ok((bytes, positions))
}

fn main_graph(bytes: &[u8]) -> Result<CheckedTable<'_>> {
    CheckedTable::root(bytes)?.tables(MODEL_SUBGRAPHS)?.next().context("the model has no graph")?
}

pub struct Tflite<'a> {
    root: CheckedTable<'a>,
    tensors: Vec<Tensor<'a>>,
    /// Each node's table, and whether it runs another subgraph.
    nodes: Vec<(CheckedTable<'a>, bool)>,
}

struct Tensor<'a> {
    table: CheckedTable<'a>,
    /// Unlike the file's, it is unique.
    name: String,
    data: Vec<u8>,
    /// `None` if its type is not one of ours.
    info: Option<TensorInfo>,
}

impl<'a> Tflite<'a> {
    pub fn read(file: &'a ModelFile) -> Result<(Self, Outline)> {
        let aligned = align(&file.bytes);
        let mut graph = Graph::read(&aligned)?;
        let external = ExternalWeights::read(&graph, &file.path)?;
        external.attach(&mut graph)?;
        let tables = main_graph(&file.bytes)?;
        let mut taken = HashSet::new();
        let mut tensors = Vec::new();
        for (declared, table) in graph.tensors.iter().zip(tables.tables(SUBGRAPH_TENSORS)?) {
            let mut name = declared.name.clone();
            while !taken.insert(name.clone()) {
                name += &format!("_{}", tensors.len());
            }
            let info = declared.type_name().parse().ok().map(|element_type| TensorInfo {
                name: name.clone(),
                element_type,
                shape: declared.shape.clone(),
                quantization: declared.quantization(),
            });
            tensors.push(Tensor { table: table?, name, data: declared.data.to_vec(), info });
        }

        let nodes = tables.tables(SUBGRAPH_OPERATORS)?.zip(&graph.nodes);
        let nodes = nodes.map(|(table, node)| Ok((table?, !node.subgraphs.is_empty())));
        let model = Self {
            root: CheckedTable::root(&file.bytes)?,
            tensors,
            nodes: nodes.collect::<Result<_>>()?,
        };
        let nodes = graph.nodes.iter().enumerate();
        let outline = Outline {
            nodes: nodes.map(|(index, node)| model.outline(&graph, index, node)).collect(),
            inputs: model.names(&graph.inputs),
            outputs: model.names(&graph.outputs),
        };
        Ok((model, outline))
    }

    fn names<'i>(&self, indices: impl IntoIterator<Item = &'i usize>) -> Vec<String> {
        indices.into_iter().map(|&index| self.tensors[index].name.clone()).collect()
    }

    fn outline(&self, graph: &Graph, index: usize, node: &graph::Node) -> Node {
        let operands = node.inputs.iter().flatten().skip(1).map(|&input| &graph.tensors[input]);
        let constants = operands.filter(|tensor| !tensor.data.is_empty());
        let scales =
            constants.filter_map(|tensor| tensor.quantizations().ok()).flat_map(|all| all.1);
        let pool = node.options.builtin_options_as_pool_2_doptions();
        let alone = Operator {
            index,
            kind: node.operator.clone(),
            inputs: self.names(node.inputs.iter().flatten()),
            outputs: self.names(&node.outputs),
            weight_scale: scales.map(|channel| channel.scale).reduce(f32::max),
            window: pool
                .map(|pool| pool.filter_width().saturating_mul(pool.filter_height()) as usize),
            is_float16: false,
            nodes: vec![index],
        };
        let role = match node.code {
            Code::SHAPE | Code::RANK => Role::ReadsShape,
            Code::READ_VARIABLE => Role::ReadsState,
            _ => Role::Computes,
        };
        Node { alone, role }
    }

    /// Copies an operator. `tensors` and `codes` list the file's indices that the copy uses so far.
    fn write_node(
        &self,
        writer: &mut Writer,
        table: CheckedTable,
        tensors: &mut Vec<usize>,
        codes: &mut Vec<usize>,
    ) -> Result<Offset> {
        let code = place_in(codes, u32::from_le_bytes(table.number(OPERATOR_CODE)?) as usize);
        let mut fields = vec![
            (OPERATOR_CODE, Field::Number(code as u32)),
            (OPERATOR_DEBUG_ENTRY, Field::Absent),
        ];
        for field in OPERATOR_TENSORS {
            if table.position(field)?.is_some() {
                let old = table.vector(field, 4)?.1.as_chunks().0.iter().copied();
                // -1 stands for an optional input that is left out.
                let new = old.map(i32::from_le_bytes).map(|index| {
                    usize::try_from(index).map_or(-1, |index| place_in(tensors, index) as i32)
                });
                fields.push((field, writer.integers(new)));
            }
        }
        writer.copy(table, flatbuffer::OPERATOR, fields)
    }

    fn write_tensor(
        &self,
        writer: &mut Writer,
        index: usize,
        buffers: &mut Vec<Offset>,
        known: &Known,
    ) -> Result<Offset> {
        let tensor = self.tensors.get(index).context("an operator names no tensor")?;
        // Buffer 0 is the empty one.
        let mut buffer = 0;
        if !tensor.data.is_empty() {
            let data = Field::Points(writer.data(&tensor.data));
            buffer = buffers.len() as u32;
            buffers.push(writer.table(vec![(0, data)]));
        }
        let mut fields = vec![
            (TENSOR_BUFFER, Field::Number(buffer)),
            (TENSOR_NAME, writer.text(&tensor.name)),
            (TENSOR_EXTERNAL_BUFFER, Field::Absent),
        ];
        if let Some(info) = known.get(&tensor.name) {
            let shape = writer.integers(info.shape.iter().map(|&size| size as i32));
            fields.extend([(TENSOR_SHAPE, shape), (TENSOR_OPEN_SHAPE, Field::Absent)]);
        }
        writer.copy(tensor.table, flatbuffer::TENSOR, fields)
    }
}

impl Cuttable for Tflite<'_> {
    fn declared(&self, name: &str) -> Option<TensorInfo> {
        self.tensors.iter().find(|tensor| tensor.name == name)?.info.clone()
    }

    fn write(&self, selection: &Selection, known: &Known) -> Result<Vec<u8>> {
        let writer = &mut Writer::default();
        let all_codes: Vec<_> = self.root.tables(MODEL_CODES)?.try_collect()?;
        let (mut codes, mut buffers, mut subgraphs) = (Vec::new(), Vec::new(), Vec::new());
        // The other subgraphs are copied unchanged, so codes and buffers must keep their indices.
        if selection.nodes.iter().any(|&node| self.nodes[node].1) {
            codes.extend(0..all_codes.len());
            buffers = writer.copy_all(self.root, MODEL_BUFFERS, flatbuffer::BUFFER)?;
            for subgraph in self.root.tables(MODEL_SUBGRAPHS)?.skip(1) {
                subgraphs.push(writer.copy(subgraph?, flatbuffer::SUBGRAPH, Vec::new())?);
            }
        } else {
            buffers.push(writer.table(Vec::new()));
        }

        let (mut tensors, mut nodes) = (Vec::new(), Vec::new());
        for &node in &selection.nodes {
            nodes.push(self.write_node(writer, self.nodes[node].0, &mut tensors, &mut codes)?);
        }
        let mut list = |names: &[&str]| {
            let place = |name: &&str| {
                tensors.iter().position(|&old| {
                    self.tensors.get(old).is_some_and(|tensor| tensor.name == *name)
                })
            };
            writer.integers(names.iter().filter_map(place).map(|place| place as i32))
        };
        let (inputs, outputs) = (list(&selection.inputs), list(&selection.outputs));
        let tensors =
            tensors.iter().map(|&old| self.write_tensor(writer, old, &mut buffers, known));
        let tensors: Vec<_> = tensors.try_collect()?;
        let main = vec![
            (SUBGRAPH_TENSORS, writer.tables(&tensors)),
            (SUBGRAPH_INPUTS, inputs),
            (SUBGRAPH_OUTPUTS, outputs),
            (SUBGRAPH_OPERATORS, writer.tables(&nodes)),
        ];
        subgraphs.insert(0, writer.table(main));
        let codes = codes
            .iter()
            .map(|&old| writer.copy(all_codes[old], flatbuffer::OPERATOR_CODE, Vec::new()));
        let codes: Vec<_> = codes.try_collect()?;
        let model = vec![
            (MODEL_VERSION, Field::Number(SCHEMA_VERSION)),
            (MODEL_CODES, writer.tables(&codes)),
            (MODEL_SUBGRAPHS, writer.tables(&subgraphs)),
            (MODEL_BUFFERS, writer.tables(&buffers)),
        ];
        let model = writer.table(model);
        Ok(std::mem::take(writer).finish(model))
    }
}
