//! Divisions. That of integers by zero is an error.

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::DatumType;

use super::super::context::{OpContext, Value};
use super::binary::floats;
use super::bounds::Bounds;
use super::elementwise::broadcast_operands;
use boardcheck_kernels::reference::steps;

pub fn divide(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_div_options();
    let bounds = options
        .map_or(Ok(Bounds::NONE), |options| Bounds::fused(options.fused_activation_function()))?;
    if op.output().is_quantized_type() {
        let [left, right] = [op.declared(0)?.per_tensor()?, op.declared(1)?.per_tensor()?];
        let (scale, range) = bounds.narrow(op)?;
        let quotient = steps::quotient(left.scale, right.scale, scale);
        return on_integers(op, move |a, b| {
            let steps = quotient(a as i32 - left.zero_point, b as i32 - right.zero_point)?;
            Some(range.value(steps).into())
        });
    }
    let quotient = division(op, |a, b| a / b, i64::checked_div)?;
    bounds.apply(op, quotient)
}

pub fn floor_divide(op: &mut OpContext) -> Result<Value> {
    let real = |a: f32, b: f32| (f64::from(a) / f64::from(b)).floor() as f32;
    division(op, real, |a, b| a.checked_sub(floor_remainder(a, b)?)?.checked_div(b))
}

pub fn floor_modulo(op: &mut OpContext) -> Result<Value> {
    let real = |a: f32, b: f32| match a % b {
        rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    };
    division(op, real, floor_remainder)
}

/// The remainder that has the divisor's sign.
fn floor_remainder(a: i64, b: i64) -> Option<i64> {
    a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

/// `whole` is for integers, and gives `None` for a division by zero.
fn division(
    op: &mut OpContext,
    real: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
    whole: fn(i64, i64) -> Option<i64>,
) -> Result<Value> {
    if op.float_input()?.is_some() { floats(op, real) } else { on_integers(op, whole) }
}

fn on_integers(
    op: &mut OpContext,
    whole: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Result<Value> {
    let [a, b] = broadcast_operands(op)?;
    let inputs = [op.cast(&a, DatumType::I64)?.outlet, op.cast(&b, DatumType::I64)?.outlet];
    let result = op.add(|node| {
        node.try_wire(&inputs, DatumType::I64, &a.shape, move |inputs, output| {
            let pairs = cast_slice(inputs[0]).iter().zip(cast_slice(inputs[1]));
            for (output, (&a, &b)) in cast_slice_mut(output).iter_mut().zip(pairs) {
                *output = whole(a, b).context("the model divides an integer by zero")?;
            }
            Ok(())
        })
    })?;
    op.cast(&result, a.datum_type)
}
