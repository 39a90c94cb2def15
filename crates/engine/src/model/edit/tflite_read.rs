//! Reads a TFLite model's main graph.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use tract_tflite::tflite::{
    ActivationFunctionType as Activation, BuiltinOperator as Code, TensorType,
};

use super::{Coding, Constant, Form, Integers, Kind, Layer, Outline, Port, Scales, Weights};
use crate::model::tflite::align::align;
use crate::model::tflite::declared::Declared;
use crate::model::tflite::external::ExternalWeights;
use crate::model::tflite::graph::{Graph, Node};
use crate::model::tflite::table::CheckedTable;
use crate::model::{Format, ModelFile};
use boardcheck_kernels::quant::Quantization;

// Positions of fields in the schema.
pub const MODEL_SUBGRAPHS: usize = 2;
pub const MODEL_METADATA: usize = 6;
pub const SUBGRAPH_TENSORS: usize = 0;
pub const TENSOR_QUANTIZATION: usize = 4;
pub const QUANTIZATION_SCALES: usize = 2;
pub const QUANTIZATION_ZERO_POINTS: usize = 3;
pub const QUANTIZATION_AXIS: usize = 6;

/// The metadata that tells TFLite Micro where each tensor lies.
pub const MEMORY_PLAN: &str = "OfflineMemoryAllocation";

pub const TYPES: [(TensorType, Integers); 5] = [
    (TensorType::INT8, Integers::Int8),
    (TensorType::UINT8, Integers::Uint8),
    (TensorType::INT16, Integers::Int16),
    (TensorType::INT32, Integers::Int32),
    (TensorType::INT64, Integers::Int64),
];

/// What the writer copies.
pub struct Source {
    pub bytes: Vec<u8>,
    /// Each tensor's index in the file.
    pub origins: Vec<usize>,
    /// The data of the constants that are no real numbers, or are packed.
    pub others: HashMap<usize, Vec<u8>>,
}

/// Hides a memory plan, in which later tensors overwrite those that a trace would read.
pub fn without_memory_plan(mut file: ModelFile) -> ModelFile {
    let place = || {
        let root =
            CheckedTable::root(&file.bytes).ok().filter(|_| file.format == Format::Tflite)?;
        let names =
            root.tables(MODEL_METADATA).ok()?.filter_map(|entry| entry.ok()?.vector(0, 1).ok());
        names.filter(|name| name.1 == MEMORY_PLAN.as_bytes()).map(|name| name.0).next()
    };
    if let Some(place) = place() {
        file.bytes[place] = b'_';
    }
    file
}

pub(super) fn read(file: &ModelFile) -> Result<(Outline, super::Source)> {
    let aligned = align(&file.bytes);
    let mut graph = Graph::read(&aligned)?;
    let external = ExternalWeights::read(&graph, &file.path)?;
    external.attach(&mut graph)?;
    let main = CheckedTable::root(&file.bytes)?.tables(MODEL_SUBGRAPHS)?.next();
    let tables = main.context("the model has no graph")??.tables(SUBGRAPH_TENSORS)?;

    let (mut outline, mut others, mut taken) = (Outline::default(), HashMap::new(), HashSet::new());
    for (index, (declared, table)) in graph.tensors.iter().zip(tables).enumerate() {
        let (mut name, form) = (declared.name.clone(), form(declared, table?)?);
        while !declared.is_constant() && !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        if declared.is_constant() && form == Form::Plain {
            others.insert(index, declared.data.to_vec());
        }
        outline.add_tensor(name, form);
    }
    let mut origins = (0..graph.tensors.len()).collect_vec();
    for (index, node) in graph.nodes.iter().enumerate() {
        let mut own_use = |tensor: usize| match outline.forms[tensor].clone() {
            form @ Form::Constant(_) => {
                origins.push(tensor);
                outline.add_tensor(graph.tensors[tensor].name.clone(), form)
            }
            _ => tensor,
        };
        let inputs = node.inputs.iter().map(|input| input.map(&mut own_use)).collect();
        let mut layer = Layer::new(index, &node.operator, inputs, node.outputs.clone());
        (layer.bounds, layer.weights) =
            (bounds(node).unwrap_or(layer.bounds), weights(node, &layer, &outline));
        let is_foreign = |tensor: usize| match &outline.forms[tensor] {
            Form::Constant(constant) => {
                let is_sum = constant.scales.as_ref().is_some_and(|it| it.integers.size() > 2);
                layer.kind == Kind::Converts || is_sum && layer.bias() != Some(tensor)
            }
            _ => {
                let declared = &graph.tensors[tensor];
                let is_packed = declared.is_constant() && declared.is_quantized_type();
                let is_unusual = layer.kind == Kind::Converts
                    && outline.forms[tensor] == Form::Plain
                    && declared.kind != TensorType::FLOAT32;
                declared.is_variable() || is_packed || is_unusual
            }
        };
        if [Code::CUSTOM, Code::CAST, Code::TRANSPOSE_CONV].contains(&node.code)
            || !(node.subgraphs.is_empty() && node.intermediates.is_empty())
            || layer.tensors().any(is_foreign)
        {
            (layer.kind, layer.weights) = (Kind::Sealed, None);
        }
        outline.layers.push(layer);
    }
    let port = |&tensor: &usize| {
        let is_coded = matches!(outline.forms[tensor], Form::Coded(_));
        Port { name: graph.tensors[tensor].name.clone(), tensor, is_coded }
    };
    let [inputs, outputs] =
        [&graph.inputs, &graph.outputs].map(|all| all.iter().map(port).collect());
    let source = Source { bytes: file.bytes.clone(), origins, others };
    Ok((Outline { inputs, outputs, ..outline }, super::Source::Tflite(source)))
}

fn form(declared: &Declared, table: CheckedTable) -> Result<Form> {
    let integers = TYPES.iter().find(|known| known.0 == declared.kind).map(|known| known.1);
    if !declared.is_constant() {
        let coding = integers.filter(|it| it.size() <= 2).zip(declared.quantization());
        let coded = |(integers, quantization)| Form::Coded(Coding { integers, quantization });
        return Ok(coding.map_or(Form::Plain, coded));
    }
    let mut scales = None;
    if let Some((integers, given)) = integers.zip(table.table(TENSOR_QUANTIZATION)?) {
        let zero_points = given.vector(QUANTIZATION_ZERO_POINTS, 8)?.1.as_chunks().0.iter();
        let zero_points = zero_points.map(|&bytes| i64::from_le_bytes(bytes) as i32);
        let zero_points = zero_points.pad_using(1, |_| 0).collect_vec().into_iter().cycle();
        let each = given.floats(QUANTIZATION_SCALES)?.into_iter().zip(zero_points);
        let each = each.map(|(scale, zero_point)| Quantization { scale, zero_point }).collect_vec();
        // Older converters give a bias the axis of the weights that it belongs to.
        let has_axis = declared.shape.len() > 1 && each.len() > 1;
        let axis = if has_axis { u32::from_le_bytes(given.number(QUANTIZATION_AXIS)?) } else { 0 };
        let is_scaled = each.iter().any(|one| one.scale > 0.0);
        scales = is_scaled.then_some(Scales { integers, each, axis: axis as usize });
    }
    let is_real =
        (scales.is_some() || declared.kind == TensorType::FLOAT32) && !declared.is_sparse();
    let constant =
        is_real.then(|| Constant::stored(declared.shape.clone(), declared.data.to_vec(), scales));
    Ok(constant.flatten().map_or(Form::Plain, |constant| Form::Constant(constant.into())))
}

fn bounds(node: &Node) -> Option<[f32; 2]> {
    macro_rules! fused {
        ($($options:ident)*) => {
            None$(.or(node.options.$options().map(|it| it.fused_activation_function())))*
        };
    }
    let activation = fused!(
        builtin_options_as_conv_2_doptions builtin_options_as_depthwise_conv_2_doptions
        builtin_options_as_fully_connected_options builtin_options_as_pool_2_doptions
        builtin_options_as_add_options builtin_options_as_sub_options builtin_options_as_mul_options
    );
    match activation? {
        Activation::RELU => Some([0.0, f32::INFINITY]),
        Activation::RELU6 => Some([0.0, 6.0]),
        Activation::RELU_N1_TO_1 => Some([-1.0, 1.0]),
        _ => None,
    }
}

fn weights(node: &Node, layer: &Layer, outline: &Outline) -> Option<Weights> {
    let shape = |position| match &outline.forms[layer.input(position)?] {
        Form::Constant(constant) => Some(&constant.shape[..]),
        _ => None,
    };
    let is_adjoint =
        node.options.builtin_options_as_batch_mat_mul_options().is_some_and(|it| it.adj_y());
    let (output_axis, input_axis) = match (node.code, shape(1)?.len()) {
        (Code::CONV_2D, 4) => (0, 3),
        (Code::DEPTHWISE_CONV_2D, 4) => (3, 3),
        (Code::FULLY_CONNECTED, 2) => (0, 1),
        (Code::BATCH_MATMUL, 2) => (usize::from(!is_adjoint), usize::from(is_adjoint)),
        _ => return None,
    };
    let bias = layer.input(2).filter(|_| shape(2).is_some());
    let input_axis = Some(input_axis);
    Some(Weights { filter: layer.input(1)?, bias, output_axis, input_axis, channels_first: false })
}
