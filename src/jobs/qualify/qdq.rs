//! Adds a node to an ONNX model, with the nodes around it that state its quantization.

use super::layer::Layer;
use super::tensors::constant;
use crate::model::build::{Attribute, Draft, Element, Node, Tensor};
use crate::record::qualification::Precision;

/// Old enough for most runtimes, and new enough for nearly all of the catalogue.
const OPERATOR_SET: i32 = 17;
pub const OPERATOR_SET_FOR_16_BITS: i32 = 21;
/// ONNX's number for the type.
const FLOAT32: i64 = 1;

pub fn add(draft: &mut Draft, mut node: Node, layer: &Layer, precision: Precision) {
    node.version = node.version.max(OPERATOR_SET);
    let (input, output) = (node.inputs[0].unwrap_or_default(), node.outputs[0]);
    let is_quantized = |draft: &Draft, place: usize| !draft.tensors[place].quantization.is_empty();
    match layer.converts {
        Some([Precision::Float32, _]) => return quantize(draft, input, output),
        Some(_) => return dequantize(draft, input, output),
        None if precision == Precision::Dynamic => return add_dynamic(draft, node),
        None => {}
    }
    for operand in node.inputs.iter_mut().flatten() {
        if is_quantized(draft, *operand) {
            let real = floats_like(draft, *operand);
            dequantize(draft, std::mem::replace(operand, real), real);
        }
    }
    let is_last = !is_quantized(draft, output) && layer.then_clips.is_none();
    let real = if is_last { output } else { floats_like(draft, output) };
    draft.nodes.push(Node { outputs: vec![real], ..node });
    match layer.then_clips {
        _ if is_quantized(draft, output) => quantize(draft, real, output),
        Some((0.0, f64::INFINITY)) => draft.nodes.push(plain("Relu", &[real], &[output])),
        Some((low, high)) => {
            let number = |limit| draft.add(constant(Element::Float32, Vec::new(), [limit]));
            let [low, high] = [low, high].map(number);
            draft.nodes.push(plain("Clip", &[real, low, high], &[output]));
        }
        None => {}
    }
}

/// As ONNX Runtime's `quantize_dynamic` writes a product without a bias.
fn add_dynamic(draft: &mut Draft, node: Node) {
    let [input, weights] = [0, 1].map(|place| node.inputs[place].unwrap_or_default());
    let [weight_scale, weight_zero] = parameters(draft, weights);
    let mut unshaped = |element| draft.add(Tensor { element, ..Tensor::default() });
    let [bytes, zero] = [Element::Uint8; 2].map(&mut unshaped);
    let [scale, factor, real] = [Element::Float32; 3].map(&mut unshaped);
    let (sums, Node { kind, version, outputs, options, .. }) = (unshaped(Element::Int32), node);
    let product = plain(&(kind + "Integer"), &[bytes, weights, zero, weight_zero], &[sums]);
    draft.nodes.extend([
        plain("DynamicQuantizeLinear", &[input], &[bytes, scale, zero]),
        plain("Mul", &[scale, weight_scale], &[factor]),
        Node { version, options, ..product },
        Node { options: vec![("to", Attribute::Int(FLOAT32))], ..plain("Cast", &[sums], &[real]) },
        plain("Mul", &[real, factor], &outputs),
    ]);
}

/// Few runtimes take 16 bits at a model's edge, so such a model has float inputs and outputs.
fn needs_float_port(tensor: &Tensor) -> bool {
    tensor.element == Element::Uint16 && tensor.values.is_empty()
}

fn quantize(draft: &mut Draft, real: usize, stored: usize) {
    convert(draft, "QuantizeLinear", real, stored, stored);
    if needs_float_port(&draft.tensors[stored]) {
        let port = floats_like(draft, stored);
        convert(draft, "DequantizeLinear", stored, port, stored);
    }
}

fn dequantize(draft: &mut Draft, stored: usize, real: usize) {
    if needs_float_port(&draft.tensors[stored]) {
        let port = floats_like(draft, stored);
        convert(draft, "QuantizeLinear", port, stored, stored);
    }
    convert(draft, "DequantizeLinear", stored, real, stored);
}

/// `stored` is the one of the two that has the quantization.
fn convert(draft: &mut Draft, kind: &str, input: usize, output: usize, stored: usize) {
    let [scale, zero] = parameters(draft, stored);
    let Tensor { element, quantization, axis, .. } = &draft.tensors[stored];
    let axis = (quantization.len() > 1).then_some(("axis", Attribute::Int(*axis as i64)));
    let version = if *element == Element::Uint16 { OPERATOR_SET_FOR_16_BITS } else { OPERATOR_SET };
    let options = Vec::from_iter(axis);
    draft.nodes.push(Node { version, options, ..plain(kind, &[input, scale, zero], &[output]) });
}

/// A tensor's scales and its zero points, as constants.
fn parameters(draft: &mut Draft, stored: usize) -> [usize; 2] {
    let Tensor { element, quantization: all, .. } = &draft.tensors[stored];
    let shape = Vec::from_iter((all.len() > 1).then_some(all.len()));
    let scales = constant(Element::Float32, shape.clone(), all.iter().map(|one| one.scale.into()));
    let zeros = constant(*element, shape, all.iter().map(|one| one.zero_point.into()));
    [scales, zeros].map(|tensor| draft.add(tensor))
}

fn floats_like(draft: &mut Draft, other: usize) -> usize {
    draft.add(Tensor { shape: draft.tensors[other].shape.clone(), ..Tensor::default() })
}

fn plain(kind: &str, inputs: &[usize], outputs: &[usize]) -> Node {
    let inputs = inputs.iter().copied().map(Some).collect();
    Node { kind: kind.into(), inputs, outputs: outputs.into(), ..Node::default() }
}
