//! The operators that we run: the element types that each takes, and its importer.

mod activation;
mod binary;
mod convert;
mod gather;
mod layout;
mod product;
mod reduce;
mod slice;
mod weighted;
mod window;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::ops::nn::Reducer;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

use self::activation::{Bounds, curve, elementary, relu};
use super::context::{OpContext, Value};
use crate::model::tflite::graph::{Graph, Node};

/// Computes the output that the context stands for.
pub type Import = fn(&mut OpContext) -> Result<Value>;

const FLOAT: &[TensorType] = &[TensorType::FLOAT32];
const SIGNED: &[TensorType] = &[TensorType::FLOAT32, TensorType::INT8];
const REAL: &[TensorType] = &[TensorType::FLOAT32, TensorType::INT8, TensorType::UINT8];
const NUMBERS: &[TensorType] = &[
    TensorType::FLOAT32,
    TensorType::INT8,
    TensorType::UINT8,
    TensorType::INT32,
    TensorType::INT64,
];
const ALL: &[TensorType] = &[
    TensorType::FLOAT32,
    TensorType::INT8,
    TensorType::UINT8,
    TensorType::INT32,
    TensorType::INT64,
    TensorType::FLOAT16,
];
const UNQUANTIZED: &[TensorType] = &[TensorType::FLOAT32, TensorType::INT32, TensorType::INT64];

/// The types that an operator's first input may have, and its importer.
fn find(code: Code) -> Option<(&'static [TensorType], Import)> {
    Some(match code {
        Code::CONV_2D => (REAL, weighted::convolution),
        Code::DEPTHWISE_CONV_2D => (REAL, weighted::depthwise_convolution),
        Code::FULLY_CONNECTED => (REAL, weighted::fully_connected),
        Code::BATCH_MATMUL => (SIGNED, product::batch_matmul),

        Code::AVERAGE_POOL_2D => (REAL, window::average_pool),
        Code::MAX_POOL_2D => (REAL, window::max_pool),
        Code::RESIZE_BILINEAR => (REAL, window::resize_bilinear),

        Code::ADD => (NUMBERS, binary::add),
        Code::SUB => (NUMBERS, binary::subtract),
        Code::MUL => (NUMBERS, binary::multiply),
        Code::DIV => (FLOAT, binary::divide),
        Code::POW => (FLOAT, |op| binary::floats(op, f32::powf)),
        Code::MAXIMUM => (NUMBERS, |op| binary::extreme(op, true)),
        Code::MINIMUM => (NUMBERS, |op| binary::extreme(op, false)),
        Code::PRELU => (REAL, binary::prelu),
        Code::SQUARED_DIFFERENCE => (SIGNED, binary::squared_difference),

        Code::MEAN => (REAL, reduce::mean),
        Code::SUM => (NUMBERS, reduce::sum),
        Code::REDUCE_MAX => (NUMBERS, |op| reduce::plain(op, Reducer::Max)),
        Code::REDUCE_MIN => (NUMBERS, |op| reduce::plain(op, Reducer::Min)),
        Code::REDUCE_PROD => (UNQUANTIZED, |op| reduce::plain(op, Reducer::Prod)),
        Code::ARG_MAX => (NUMBERS, reduce::arg_max),
        Code::SOFTMAX => (REAL, reduce::softmax),
        Code::LOG_SOFTMAX => (REAL, reduce::log_softmax),
        Code::L2_NORMALIZATION => (REAL, reduce::l2_normalization),

        Code::RELU => (REAL, |op| relu(op, Bounds::RELU)),
        Code::RELU6 => (REAL, |op| relu(op, Bounds::RELU6)),
        Code::RELU_0_TO_1 => (REAL, |op| relu(op, Bounds::UNIT)),
        Code::RELU_N1_TO_1 => (REAL, |op| relu(op, Bounds::SIGNED_UNIT)),
        Code::LEAKY_RELU => (REAL, activation::leaky_relu),
        Code::HARD_SWISH => (REAL, activation::hard_swish),
        Code::LOGISTIC => (REAL, activation::logistic),
        Code::TANH => (REAL, activation::tanh),
        Code::GELU => (REAL, activation::gelu),
        Code::RSQRT => (SIGNED, activation::inverse_root),
        Code::ELU => (SIGNED, activation::elu),
        Code::ABS => (SIGNED, activation::absolute),
        Code::NEG => (FLOAT, |op| curve(op, |x| -x)),
        Code::SQUARE => (FLOAT, |op| curve(op, |x| x * x)),
        Code::SQRT => (FLOAT, |op| curve(op, f32::sqrt)),
        Code::EXP => (SIGNED, |op| elementary(op, f32::exp, libm::exp)),
        // The table gives its least output where there is no logarithm.
        Code::LOG => (SIGNED, |op| elementary(op, f32::ln, |x| libm::log(x.max(0.0)))),

        Code::QUANTIZE => (REAL, convert::quantize),
        Code::DEQUANTIZE => (ALL, convert::dequantize),
        Code::CAST => (ALL, convert::cast),

        Code::RESHAPE => (ALL, layout::reshape),
        Code::SQUEEZE => (ALL, layout::squeeze),
        Code::EXPAND_DIMS => (ALL, layout::expand_dims),
        Code::SHAPE => (ALL, layout::shape),
        Code::TRANSPOSE => (ALL, layout::transpose),
        Code::PAD | Code::PADV2 => (NUMBERS, layout::pad),
        Code::SPACE_TO_BATCH_ND => (NUMBERS, layout::space_to_batch),
        Code::BATCH_TO_SPACE_ND => (NUMBERS, layout::batch_to_space),
        Code::SPACE_TO_DEPTH => (NUMBERS, layout::space_to_depth),
        Code::CONCATENATION => (ALL, layout::concatenation),
        Code::PACK => (ALL, layout::pack),

        Code::SLICE => (ALL, slice::slice),
        Code::STRIDED_SLICE => (ALL, slice::strided_slice),
        Code::SPLIT => (ALL, slice::split),
        Code::SPLIT_V => (ALL, slice::split_v),
        Code::UNPACK => (ALL, slice::unpack),

        Code::GATHER => (ALL, gather::gather),
        Code::GATHER_ND => (ALL, gather::gather_nd),
        Code::MIRROR_PAD => (NUMBERS, gather::mirror_pad),
        Code::RESIZE_NEAREST_NEIGHBOR => (REAL, gather::resize_nearest),
        Code::TILE => (ALL, gather::tile),
        Code::BROADCAST_TO => (ALL, |op| gather::broadcast(op, 0, 1)),
        Code::FILL => (ALL, |op| gather::broadcast(op, 1, 0)),
        _ => return None,
    })
}

/// The importer of each node, or an error that lists everything that we cannot run.
pub fn importers(graph: &Graph, nodes: &[&Node]) -> Result<Vec<Import>> {
    for node in nodes {
        let (chip, compiler) = match node.operator.as_str() {
            "edgetpu-custom-op" => ("the Edge TPU", "edgetpu_compiler"),
            "ethos-u" => ("an Ethos-U", "Vela"),
            _ => continue,
        };
        bail!(
            "the model is compiled for {chip}, and only that chip can run it: \
             test the model from before that compilation, the one that {compiler} was given"
        );
    }
    let (importers, refused): (Vec<_>, Vec<_>) =
        nodes.iter().map(|node| importer(graph, node)).partition_result();
    ensure!(
        refused.is_empty(),
        "the model has unsupported operators: {}. Convert it without them, with float32, int8 or uint8 tensors \
         (docs/tflite.md lists what runs)",
        refused.iter().sorted().dedup().join(", ")
    );
    Ok(importers)
}

/// The error names the operator, with the element type if that is the obstacle.
fn importer(graph: &Graph, node: &Node) -> Result<Import, String> {
    let (types, import) = find(node.code).ok_or_else(|| node.operator.clone())?;
    let tensors =
        node.inputs.iter().flatten().chain(&node.outputs).map(|&index| &graph.tensors[index]);
    let first = tensors.clone().next().filter(|first| !types.contains(&first.kind));
    match first.or_else(|| tensors.clone().find(|tensor| tensor.datum_type().is_err())) {
        Some(obstacle) => Err(format!("{} ({})", node.operator, obstacle.type_name())),
        None => Ok(import),
    }
}
