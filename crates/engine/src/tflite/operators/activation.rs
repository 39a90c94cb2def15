//! Operators that map each element by itself. Their quantized forms are tables.

use std::f32::consts::FRAC_1_SQRT_2;

use anyhow::{Context, Result, ensure};
use tract_onnx::tract_core::internal::DatumType;

use super::super::context::{OpContext, Value};
use super::bounds::Bounds;
use crate::ops;
use boardcheck_kernels::Curve;
use boardcheck_kernels::reference::int16::{self, Interpolated};
use boardcheck_kernels::reference::{exponential, gelu, steps};

pub fn relu(op: &mut OpContext, bounds: Bounds) -> Result<Value> {
    if let Some(x) = op.float_input()? {
        return bounds.apply(op, x);
    }
    tabulate(op, bounds, |input, output| Ok(steps::rescale(input, output)))
}

pub fn leaky_relu(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_leaky_relu_options();
    let slope = options.map_or(0.0, |options| options.alpha());
    if let Some(x) = op.float_input()? {
        return op.map(&x, move |x| if x > 0.0 { x } else { x * slope });
    }
    tabulate(op, Bounds::NONE, |input, output| {
        let (above, below) = (steps::rescale(input, output), steps::product(input, slope, output));
        Ok(move |x| if x >= 0 { above(x) } else { below(x) })
    })
}

pub fn hard_swish(op: &mut OpContext) -> Result<Value> {
    if let Some(x) = op.float_input()? {
        return float_curve(op, &x, Curve::HardSwish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0);
    }
    tabulate(op, Bounds::NONE, |input, output| {
        steps::hard_swish(input, output).context("the output's scale is too fine for the input's")
    })
}

pub fn logistic(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => float_curve(op, &x, Curve::Logistic, exponential::logistic),
        None if is_int16(op)? => fixed_scale(op, int16::logistic),
        None => curve(op, |x| 1.0 / (1.0 + portable(libm::exp, -x))),
    }
}

pub fn tanh(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => float_curve(op, &x, Curve::Tanh, f32::tanh),
        None if is_int16(op)? => fixed_scale(op, int16::tanh),
        None => curve(op, |x| portable(libm::tanh, x)),
    }
}

/// An int16 curve whose output always has steps of 2^-15.
fn fixed_scale<F: Fn(i32) -> i32>(op: &mut OpContext, make: fn(f32) -> F) -> Result<Value> {
    let (input, output) = (op.declared(0)?.symmetric_scale()?, op.output().symmetric_scale()?);
    ensure!(int16::power_of_two(output) == Some(-15), "its output's scale is not 2^-15");
    tabulate(op, Bounds::NONE, |_, _| Ok(make(input)))
}

pub fn inverse_root(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => op.map(&x, |x| x.sqrt().recip()),
        None if is_int16(op)? => {
            let greatest = 32767.0 * op.output().symmetric_scale()?;
            curve(op, move |x| if x > 0.0 { x.sqrt().recip() } else { greatest })
        }
        None => tabulate(op, Bounds::NONE, |input, output| Ok(steps::inverse_root(input, output))),
    }
}

/// The quantized form drops the result's fraction.
pub fn root(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => op.map(&x, f32::sqrt),
        None => tabulate(op, Bounds::NONE, |input, output| {
            Ok(move |x| ((input * x as f32).sqrt() / output) as i32)
        }),
    }
}

pub fn exponential(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => float_curve(op, &x, Curve::Exponential, f32::exp),
        None => curve(op, |x| portable(libm::exp, x)),
    }
}

/// A table gives its least output where there is no logarithm.
pub fn logarithm(op: &mut OpContext) -> Result<Value> {
    if let Some(x) = op.float_input()? {
        return op.map(&x, f32::ln);
    }
    let (scale, range) = op.output().range()?;
    let least = (range.min - range.zero_point) as f32 * scale;
    curve(op, move |x| if x > 0.0 { portable(libm::log, x) } else { least })
}

pub fn negate(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    match x.datum_type {
        DatumType::I32 => op.convert(&x, i32::wrapping_neg),
        DatumType::I64 => op.convert(&x, i64::wrapping_neg),
        _ => op.map(&x, |x| -x),
    }
}

pub fn gelu(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_gelu_options();
    match (op.float_input()?, options.is_some_and(|options| options.approximate())) {
        (Some(x), true) => float_curve(op, &x, Curve::TanhGelu, gelu::approximate),
        (Some(x), false) => float_curve(op, &x, Curve::Gelu, gelu::exact),
        (None, true) => curve(op, |x| {
            let inner = gelu::TANH_FACTOR * (x + gelu::CUBIC_TERM * x * x * x);
            0.5 * x * (1.0 + portable(libm::tanh, inner))
        }),
        (None, false) => curve(op, |x| 0.5 * x * portable(libm::erfc, x * -FRAC_1_SQRT_2)),
    }
}

pub fn elu(op: &mut OpContext) -> Result<Value> {
    match op.float_input()? {
        Some(x) => op.map(&x, |x| if x < 0.0 { x.exp_m1() } else { x }),
        None => curve(op, |x| if x < 0.0 { portable(libm::expm1, x) } else { x }),
    }
}

pub fn absolute(op: &mut OpContext) -> Result<Value> {
    if let Some(x) = op.float_input()? {
        return op.map(&x, f32::abs);
    }
    tabulate(op, Bounds::NONE, |input, output| {
        let rescale = steps::rescale(input, output);
        Ok(move |x: i32| rescale(x.abs()))
    })
}

/// One function in two forms: a fast one, and one with LiteRT's last bits for where those count.
fn float_curve(
    op: &mut OpContext,
    x: &Value,
    fast: Curve,
    exact: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    if op.builder.exact_floats {
        op.map(x, exact)
    } else {
        op.add(|node| ops::curve(node, x.outlet, fast))
    }
}

/// A real function of a float tensor, or the table of it for a quantized one.
pub fn curve(
    op: &mut OpContext,
    function: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    match op.float_input()? {
        Some(x) => op.map(&x, function),
        None if is_int16(op)? => {
            let (input, output) =
                (op.declared(0)?.symmetric_scale()?, op.output().symmetric_scale()?);
            let table = Interpolated::new(input, output, function);
            tabulate(op, Bounds::NONE, |_, _| Ok(move |x| table.at(x)))
        }
        None => {
            tabulate(op, Bounds::NONE, |input, output| Ok(steps::curve(input, output, function)))
        }
    }
}

fn is_int16(op: &mut OpContext) -> Result<bool> {
    Ok(op.input(0)?.datum_type == DatumType::I16)
}

/// The system's mathematics library differs between machines in the last bit. This does not.
fn portable(function: fn(f64) -> f64, x: f32) -> f32 {
    function(x.into()) as f32
}

/// Wires the map of steps that `make` derives from the input's and the output's scale.
pub fn tabulate<F: Fn(i32) -> i32>(
    op: &mut OpContext,
    bounds: Bounds,
    make: impl FnOnce(f32, f32) -> Result<F>,
) -> Result<Value> {
    let (x, input) = (op.input(0)?, op.declared(0)?.per_tensor()?);
    ensure!(
        op.output().is_quantized_type(),
        "an output of {} is not supported",
        op.output().type_name()
    );
    let (scale, range) = bounds.narrow(op)?;
    let map = make(input.scale, scale)?;
    let entry = |stored: i32| range.value(map(stored - input.zero_point));
    let datum_type = op.output().datum_type()?;
    if let Some(kind) = op.declared(0)?.byte_kind() {
        if datum_type != DatumType::I16 {
            return op.table(&x, |byte| entry(kind.value(byte)) as u8);
        }
        let table: [i16; 256] = std::array::from_fn(|byte| entry(kind.value(byte as u8)) as i16);
        return op.convert(&x, move |byte: u8| table[usize::from(byte)]);
    }
    let table: Vec<i16> =
        (0..=u16::MAX).map(|word| entry(word.cast_signed().into()) as i16).collect();
    op.builder.hold(size_of_val(&table[..]) as u64)?;
    let at = move |word: u16| table[usize::from(word)];
    match datum_type {
        DatumType::I16 => op.convert(&x, at),
        DatumType::I8 => op.convert(&x, move |word| at(word) as i8),
        _ => op.convert(&x, move |word| at(word) as u8),
    }
}
