//! Operators that combine two tensors element by element, with broadcasting.

use anyhow::{Result, ensure};
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::OutletId;
use tract_onnx::tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_core::ops::math;
use tract_tflite::tflite::ActivationFunctionType as Fused;

use super::super::builder::Lookup;
use super::super::context::{OpContext, Value};
use super::activation::Bounds;
use crate::engine::ops;
use crate::kernels::reference::steps;
use crate::kernels::{Add, AddRescale, Addend};
use crate::quant::Multiplier;

pub fn add(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_add_options();
    sum(op, bounds(options.map(|options| options.fused_activation_function()))?, false)
}

pub fn subtract(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_sub_options();
    sum(op, bounds(options.map(|options| options.fused_activation_function()))?, true)
}

fn sum(op: &mut OpContext, bounds: Bounds, subtract: bool) -> Result<Value> {
    let Some(kind) = op.output().byte_kind() else {
        return plain(op, if subtract { math::sub() } else { math::add() }, bounds);
    };
    let inputs = [op.declared(0)?.bytes()?.1, op.declared(1)?.bytes()?.1];
    let (scale, range) = bounds.narrow(op)?;
    let common = 2.0 * f64::from(inputs[0].scale.max(inputs[1].scale));
    let rescale = AddRescale::FixedPoint {
        inputs: inputs.map(|input| Multiplier::new(f64::from(input.scale) / common)),
        output: Multiplier::new(common / (f64::from(scale) * f64::from(1 << Add::HEADROOM))),
        subtract,
    };
    let addends = inputs.map(|input| Addend { kind, zero_point: input.zero_point });
    let add = Add { addends, rescale, range };
    if let Some(lookup) = as_lookup(op, |a, b| add.byte(a, b))? {
        return op.look_up(lookup);
    }
    let (inputs, _) = broadcast(op)?;
    op.add(|node| ops::add(node, inputs, add, kind))
}

pub fn multiply(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_mul_options();
    let bounds = bounds(options.map(|options| options.fused_activation_function()))?;
    if op.output().byte_kind().is_none() {
        return plain(op, math::mul(), bounds);
    }
    quantized(op, bounds, |left, right, output| {
        let rescale = steps::product(left, right, output);
        move |a, b| rescale(a * b)
    })
}

pub fn divide(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_div_options();
    plain(op, math::div(), bounds(options.map(|options| options.fused_activation_function()))?)
}

pub fn squared_difference(op: &mut OpContext) -> Result<Value> {
    if op.output().byte_kind().is_some() {
        return quantized(op, Bounds::NONE, steps::squared_difference);
    }
    floats(op, |a, b| (a - b) * (a - b))
}

pub fn prelu(op: &mut OpContext) -> Result<Value> {
    if op.output().byte_kind().is_none() {
        return floats(op, |x, slope| if x >= 0.0 { x } else { x * slope });
    }
    quantized(op, Bounds::NONE, |input, slope, output| {
        let (above, below) = (steps::rescale(input, output), steps::product(input, slope, output));
        move |x, slope| if x >= 0 { above(x) } else { below(x * slope) }
    })
}

/// MAXIMUM or MINIMUM. They compare stored integers, whatever their scales.
pub fn extreme(op: &mut OpContext, greatest: bool) -> Result<Value> {
    let Some(kind) = op.output().byte_kind() else {
        return plain(op, if greatest { math::max() } else { math::min() }, Bounds::NONE);
    };
    bytes(op, move |a, b| if (kind.value(a) > kind.value(b)) == greatest { a } else { b })
}

fn bounds(activation: Option<Fused>) -> Result<Bounds> {
    Bounds::fused(activation.unwrap_or(Fused::NONE))
}

/// Both inputs, and the shape that they broadcast to.
fn operands(op: &mut OpContext) -> Result<([Value; 2], Vec<usize>)> {
    let [a, b] = [op.input(0)?, op.input(1)?];
    let datum_type = op.output().datum_type()?;
    ensure!([a.datum_type, b.datum_type] == [datum_type; 2], "its tensors differ in type");
    let shape = multi_broadcast(&[&a.shape, &b.shape])?.to_vec();
    Ok(([a, b], shape))
}

/// One of tract's operators, on floats or on the integers that shapes are computed with.
fn plain(op: &mut OpContext, operator: TypedBinOp, bounds: Bounds) -> Result<Value> {
    let (operands, shape) = operands(op)?;
    let [a, b] = operands
        .map(|x| op.reshape(&x, &[vec![1; shape.len() - x.shape.len()], x.shape.clone()].concat()));

    let result = op.wire(operator, &[&a?, &b?])?;
    bounds.apply(op, result)
}

pub fn floats(
    op: &mut OpContext,
    function: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    ensure!(op.float_input()?.is_some(), "its input is neither float nor quantized");
    zip(op, function)
}

/// Wires the map of steps that `make` derives from the inputs' and the output's scales.
fn quantized<F: Fn(i32, i32) -> i32 + Send + Sync + 'static>(
    op: &mut OpContext,
    bounds: Bounds,
    make: impl FnOnce(f32, f32, f32) -> F,
) -> Result<Value> {
    let [(kind, left), (_, right)] = [op.declared(0)?.bytes()?, op.declared(1)?.bytes()?];
    let (scale, range) = bounds.narrow(op)?;
    let map = make(left.scale, right.scale, scale);
    bytes(op, move |a, b| {
        range.byte(map(kind.value(a) - left.zero_point, kind.value(b) - right.zero_point))
    })
}

fn bytes(
    op: &mut OpContext,
    function: impl Fn(u8, u8) -> u8 + Send + Sync + 'static,
) -> Result<Value> {
    match as_lookup(op, &function)? {
        Some(lookup) => op.look_up(lookup),
        None => zip(op, function),
    }
}

fn zip<T: bytemuck::Pod>(
    op: &mut OpContext,
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Result<Value> {
    let ((inputs, shape), datum_type) = (broadcast(op)?, op.output().datum_type()?);
    op.add(|node| {
        node.wire(&inputs, datum_type, &shape, move |inputs, output| {
            let [a, b] = [inputs[0], inputs[1]].map(bytemuck::cast_slice::<u8, T>);
            for (output, (&a, &b)) in
                bytemuck::cast_slice_mut(output).iter_mut().zip(a.iter().zip(b))
            {
                *output = function(a, b);
            }
        })
    })
}

fn broadcast(op: &mut OpContext) -> Result<([OutletId; 2], Vec<usize>)> {
    let (operands, shape) = operands(op)?;
    let [a, b] = operands.map(|x| op.add(|node| ops::broadcast(node, x.outlet, &shape)));
    Ok(([a?.outlet, b?.outlet], shape))
}

/// The operator as a table, if both inputs are functions of one tensor, as in `x * logistic(x)`,
/// or if one is a single constant.
fn as_lookup(op: &mut OpContext, function: impl Fn(u8, u8) -> u8) -> Result<Option<Lookup>> {
    let ([a, b], shape) = operands(op)?;
    let whole = if a.constant.is_none() { &a } else { &b };
    let source = op.builder.lookup(whole).source;
    let column = |x: &Value| match &x.constant {
        Some(constant) if constant.len() == 1 => Some([constant.as_bytes()[0]; 256]),
        _ => Some(op.builder.lookup(x))
            .filter(|lookup| lookup.source == source)
            .map(|lookup| lookup.bytes),
    };
    let columns = column(&a).zip(column(&b)).filter(|_| whole.shape == shape);
    Ok(columns.map(|(a, b)| Lookup {
        source,
        bytes: std::array::from_fn(|byte| function(a[byte], b[byte])),
    }))
}
