//! Arithmetic on two tensors, element by element and with broadcasting.

use anyhow::{Result, ensure};
use tract_onnx::tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_core::ops::math;
use tract_tflite::tflite::ActivationFunctionType as Fused;

use super::super::context::{OpContext, Value};
use super::bounds::Bounds;
use super::elementwise::{as_lookup, bytes, common_shape, operands, zip};
use crate::ops::{self, Arithmetic};
use crate::tensor::byte_size;
use boardcheck_kernels::quant::{Multiplier, bounded, rounding_shift_right};
use boardcheck_kernels::reference::int16::power_of_two;
use boardcheck_kernels::reference::steps;
use boardcheck_kernels::{Add, AddRescale, Addend, Multiply};

pub fn add(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_add_options();
    let bounds = bounds(options.map(|options| options.fused_activation_function()))?;
    match op.output().is_quantized_type() {
        true => sum(op, bounds, false, options.is_some_and(|options| options.pot_scale_int16())),
        false => plain(op, math::add(), Arithmetic::Add, bounds),
    }
}

pub fn subtract(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_sub_options();
    let bounds = bounds(options.map(|options| options.fused_activation_function()))?;
    match op.output().is_quantized_type() {
        true => sum(op, bounds, true, options.is_some_and(|options| options.pot_scale_int16())),
        false => plain(op, math::sub(), Arithmetic::Subtract, bounds),
    }
}

/// `may_shift` lets int16 scales that are all powers of two be matched by shifts.
fn sum(op: &mut OpContext, bounds: Bounds, subtract: bool, may_shift: bool) -> Result<Value> {
    let inputs = [op.declared(0)?.per_tensor()?, op.declared(1)?.per_tensor()?];
    let (scale, range) = bounds.narrow(op)?;
    let (common, factors) = steps::to_common_scale(inputs.map(|input| input.scale));
    let to_output =
        |headroom: i32| Multiplier::new(common / (f64::from(scale) * f64::from(1 << headroom)));
    let Some(kind) = op.output().byte_kind() else {
        let sign = if subtract { -1 } else { 1 };
        let powers = [inputs[0].scale, inputs[1].scale, scale].map(power_of_two);
        if let (true, [Some(a), Some(b), Some(output)]) = (may_shift, powers) {
            let shifts = [output - a, output - b];
            ensure!(
                shifts.iter().all(|shift| (0..32).contains(shift)),
                "with pot_scale_int16, no input may have a larger scale than the output"
            );
            return words(op, bounds, move |a, b| {
                rounding_shift_right(a, shifts[0]) + sign * rounding_shift_right(b, shifts[1])
            });
        }
        let output = to_output(15);
        return words(op, bounds, move |a, b| {
            output.round_twice(
                factors[0].round_twice(a << 15) + sign * factors[1].round_twice(b << 15),
            )
        });
    };
    let rescale =
        AddRescale::FixedPoint { inputs: factors, output: to_output(Add::HEADROOM), subtract };
    let addends = inputs.map(|input| Addend { kind, zero_point: input.zero_point });
    let add = Add { addends, rescale, range };
    if let Some(lookup) = as_lookup(op, |a, b| add.byte(a, b))? {
        return op.look_up(lookup);
    }
    let inputs = operands(op)?.map(|x| x.outlet);
    op.add(|node| ops::add(node, inputs, add, kind))
}

pub fn add_all(op: &mut OpContext) -> Result<Value> {
    let mut total = op.input(0)?;
    for index in 1..op.node.inputs.len() {
        let term = op.input(index)?;
        ensure!(
            (term.datum_type, &term.shape) == (total.datum_type, &total.shape),
            "its inputs differ"
        );
        total = op.wire(math::add(), &[&total, &term])?;
    }
    Ok(total)
}

pub fn multiply(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_mul_options();
    let bounds = bounds(options.map(|options| options.fused_activation_function()))?;
    if !op.output().is_quantized_type() {
        return plain(op, math::mul(), Arithmetic::Multiply, bounds);
    }
    let inputs = [op.declared(0)?.per_tensor()?, op.declared(1)?.per_tensor()?];
    let (scale, range) = bounds.narrow(op)?;
    let multiplier = Multiplier::new(steps::factor(inputs[0].scale, inputs[1].scale, scale));
    let Some(kind) = op.output().byte_kind() else {
        return words(op, bounds, move |a, b| multiplier.round_twice(a * b));
    };
    let factors = inputs.map(|input| Addend { kind, zero_point: input.zero_point });
    let multiply = Multiply { factors, multiplier, range };
    if let Some(lookup) = as_lookup(op, |a, b| multiply.byte(a, b))? {
        return op.look_up(lookup);
    }
    let inputs = operands(op)?.map(|x| x.outlet);
    op.add(|node| ops::multiply(node, inputs, multiply, kind))
}

pub fn squared_difference(op: &mut OpContext) -> Result<Value> {
    if !op.output().is_quantized_type() {
        return floats(op, |a, b| (a - b) * (a - b));
    }
    quantized(op, steps::squared_difference)
}

pub fn prelu(op: &mut OpContext) -> Result<Value> {
    if !op.output().is_quantized_type() {
        return floats(op, |x, slope| if x >= 0.0 { x } else { x * slope });
    }
    quantized(op, |[input, slope], output| {
        let (above, below) = (steps::rescale(input, output), steps::product(input, slope, output));
        move |x, slope| if x >= 0 { above(x) } else { below(x * slope) }
    })
}

/// MAXIMUM or MINIMUM. They compare stored integers, whatever their scales.
pub fn extreme(op: &mut OpContext, greatest: bool) -> Result<Value> {
    let Some(kind) = op.output().byte_kind() else {
        return by_tract(op, if greatest { math::max() } else { math::min() });
    };
    bytes(op, move |a, b| if (kind.value(a) > kind.value(b)) == greatest { a } else { b })
}

fn bounds(activation: Option<Fused>) -> Result<Bounds> {
    Bounds::fused(activation.unwrap_or(Fused::NONE))
}

/// `operation` on floats, or `operator` on the integers that shapes are computed with. tract would
/// regroup a chain of its own float operators, which changes their last bits.
fn plain(
    op: &mut OpContext,
    operator: TypedBinOp,
    operation: Arithmetic,
    bounds: Bounds,
) -> Result<Value> {
    let result = match (op.float_input()?, operation) {
        // The end of a residual block, in one pass.
        (Some(_), Arithmetic::Add) if bounds != Bounds::NONE => {
            return floats(op, move |a, b| bounded(a + b, [bounds.0, bounds.1]));
        }
        (Some(_), _) => {
            let inputs = operands(op)?.map(|x| x.outlet);
            op.add(|node| ops::arithmetic(node, inputs, operation))?
        }
        (None, _) => by_tract(op, operator)?,
    };
    bounds.apply(op, result)
}

fn by_tract(op: &mut OpContext, operator: TypedBinOp) -> Result<Value> {
    let operands = operands(op)?;
    let shape = common_shape(&operands)?;
    byte_size(&shape, operands[0].datum_type.size_of())?;
    let [a, b] = operands
        .map(|x| op.reshape(&x, &[vec![1; shape.len() - x.shape.len()], x.shape.clone()].concat()));
    op.wire(operator, &[&a?, &b?])
}

pub fn floats(
    op: &mut OpContext,
    function: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    ensure!(op.float_input()?.is_some(), "its input is neither float nor quantized");
    let operands = operands(op)?;
    zip(op, operands, function)
}

/// Wires the map of 8-bit steps that `make` derives from the inputs' and the output's scales.
fn quantized<F: Fn(i32, i32) -> i32 + Send + Sync + 'static>(
    op: &mut OpContext,
    make: impl FnOnce([f32; 2], f32) -> F,
) -> Result<Value> {
    let [(kind, left), (_, right)] = [op.declared(0)?.bytes()?, op.declared(1)?.bytes()?];
    let (scale, range) = op.output().range()?;
    let map = make([left.scale, right.scale], scale);
    let byte = move |a, b| {
        range.byte(map(kind.value(a) - left.zero_point, kind.value(b) - right.zero_point))
    };
    let operands = operands(op)?;
    // On a large tensor, a table of all pairs repays its making within a few inferences.
    const PAIRS: usize = 1 << 16;
    if operands[0].length() < PAIRS / 4 || as_lookup(op, &byte)?.is_some() {
        return bytes(op, byte);
    }
    op.builder.hold(PAIRS as u64)?;
    op.add(|node| ops::pair_table(node, operands.map(|x| x.outlet), kind, byte))
}

/// Wires a map of the steps of int16 inputs.
fn words(
    op: &mut OpContext,
    bounds: Bounds,
    map: impl Fn(i32, i32) -> i32 + Send + Sync + 'static,
) -> Result<Value> {
    let (operands, (_, range)) = (operands(op)?, bounds.narrow(op)?);
    op.declared(0)?.symmetric_scale()?;
    op.declared(1)?.symmetric_scale()?;
    zip(op, operands, move |a: i16, b: i16| range.value(map(a.into(), b.into())) as i16)
}
