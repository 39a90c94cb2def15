//! Operators that map each element by itself. Their 8-bit forms are tables.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::{math, nn};
use tract_tflite::tflite::ActivationFunctionType as Fused;

use super::super::site::{Site, Value};
use crate::kernels::reference::steps;
use crate::quant::OutputRange;

/// The real numbers that an activation lets through.
#[derive(Clone, Copy, PartialEq)]
pub struct Bounds(pub f32, pub f32);

impl Bounds {
    pub const NONE: Self = Self(f32::NEG_INFINITY, f32::INFINITY);
    pub const RELU: Self = Self(0.0, f32::INFINITY);
    pub const RELU6: Self = Self(0.0, 6.0);
    pub const UNIT: Self = Self(0.0, 1.0);
    pub const SIGNED_UNIT: Self = Self(-1.0, 1.0);

    pub fn fused(activation: Fused) -> Result<Self> {
        Ok(match activation {
            Fused::NONE => Self::NONE,
            Fused::RELU => Self::RELU,
            Fused::RELU6 => Self::RELU6,
            Fused::RELU_N1_TO_1 => Self::SIGNED_UNIT,
            _ => bail!("the fused activation {activation:?} is not supported"),
        })
    }

    /// The scale of an integer operator's output, and its range within these bounds.
    pub fn narrow(self, site: &Site) -> Result<(f32, OutputRange)> {
        let (scale, full) = site.output().range()?;
        let stored = |real: f32| full.zero_point.saturating_add((real / scale).round() as i32);
        let (min, max) = (stored(self.0).max(full.min), stored(self.1).min(full.max));
        Ok((scale, OutputRange { min, max, ..full }))
    }

    /// Clamps a float tensor. NaN stays NaN.
    pub fn apply(self, site: &mut Site, x: Value) -> Result<Value> {
        if self == Self::NONE {
            return Ok(x);
        }
        ensure!(x.datum_type == DatumType::F32, "an activation of plain integers is not supported");
        site.map(&x, move |x| x.clamp(self.0, self.1))
    }
}

pub fn relu(site: &mut Site, bounds: Bounds) -> Result<Value> {
    if let Some(x) = site.float_input()? {
        return bounds.apply(site, x);
    }
    tabulate(site, bounds, |input, output| Ok(steps::rescale(input, output)))
}

pub fn leaky_relu(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_leaky_relu_options();
    let slope = options.map_or(0.0, |options| options.alpha());
    if let Some(x) = site.float_input()? {
        return site.map(&x, move |x| if x > 0.0 { x } else { x * slope });
    }
    tabulate(site, Bounds::NONE, |input, output| {
        let (above, below) = (steps::rescale(input, output), steps::product(input, slope, output));
        Ok(move |x| if x >= 0 { above(x) } else { below(x) })
    })
}

pub fn hard_swish(site: &mut Site) -> Result<Value> {
    if let Some(x) = site.float_input()? {
        return site.map(&x, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0);
    }
    tabulate(site, Bounds::NONE, |input, output| {
        steps::hard_swish(input, output).context("the output's scale is too fine for the input's")
    })
}

pub fn logistic(site: &mut Site) -> Result<Value> {
    match site.float_input()? {
        Some(x) => site.wire(nn::sigmoid(), &[&x]),
        None => curve(site, |x| 1.0 / (1.0 + portable(libm::exp, -x))),
    }
}

pub fn tanh(site: &mut Site) -> Result<Value> {
    match site.float_input()? {
        Some(x) => site.wire(math::tanh(), &[&x]),
        None => curve(site, |x| portable(libm::tanh, x)),
    }
}

pub fn inverse_root(site: &mut Site) -> Result<Value> {
    match site.float_input()? {
        Some(x) => site.map(&x, |x| x.sqrt().recip()),
        None => {
            tabulate(site, Bounds::NONE, |input, output| Ok(steps::inverse_root(input, output)))
        }
    }
}

pub fn gelu(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_gelu_options();
    if options.is_some_and(|options| options.approximate()) {
        const FACTOR: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        curve(site, |x| 0.5 * x * (1.0 + portable(libm::tanh, FACTOR * (x + 0.044715 * x * x * x))))
    } else {
        curve(site, |x| 0.5 * x * portable(libm::erfc, x * -FRAC_1_SQRT_2))
    }
}

pub fn elu(site: &mut Site) -> Result<Value> {
    elementary(
        site,
        |x| if x < 0.0 { x.exp_m1() } else { x },
        |x| if x < 0.0 { libm::expm1(x) } else { x },
    )
}

pub fn absolute(site: &mut Site) -> Result<Value> {
    if let Some(x) = site.float_input()? {
        return site.map(&x, f32::abs);
    }
    tabulate(site, Bounds::NONE, |input, output| {
        let rescale = steps::rescale(input, output);
        Ok(move |x: i32| rescale(x.abs()))
    })
}

/// One function in two forms: the system's for floats, and a [`portable`] one for a table.
pub fn elementary(
    site: &mut Site,
    for_floats: fn(f32) -> f32,
    for_table: fn(f64) -> f64,
) -> Result<Value> {
    match site.float_input()? {
        Some(x) => site.map(&x, for_floats),
        None => curve(site, move |x| portable(for_table, x)),
    }
}

/// A real function of a float tensor, or the table of it for a quantized one.
pub fn curve(
    site: &mut Site,
    function: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    match site.float_input()? {
        Some(x) => site.map(&x, function),
        None => {
            tabulate(site, Bounds::NONE, |input, output| Ok(steps::curve(input, output, function)))
        }
    }
}

/// The system's mathematics library differs between machines in the last bit. This does not.
fn portable(function: fn(f64) -> f64, x: f32) -> f32 {
    function(x.into()) as f32
}

/// Wires the map of steps that `make` derives from the input's and the output's scale.
pub fn tabulate<F: Fn(i32) -> i32>(
    site: &mut Site,
    bounds: Bounds,
    make: impl FnOnce(f32, f32) -> Result<F>,
) -> Result<Value> {
    let x = site.input(0)?;
    let (kind, input) = site.declared(0)?.bytes()?;
    let (scale, range) = bounds.narrow(site)?;
    let map = make(input.scale, scale)?;
    site.table(&x, |byte| range.byte(map(kind.value(byte) - input.zero_point)))
}
