//! The activations that are fused into other operators.

use anyhow::{Result, bail, ensure};
use tract_onnx::tract_core::internal::DatumType;
use tract_tflite::tflite::ActivationFunctionType as Fused;

use super::super::context::{OpContext, Value};
use boardcheck_kernels::quant::{OutputRange, bounded};
use boardcheck_kernels::reference::lstm::float::Activation;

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
    pub fn narrow(self, op: &OpContext) -> Result<(f32, OutputRange)> {
        let (scale, full) = op.output().range()?;
        let stored = |real: f32| full.zero_point.saturating_add((real / scale).round() as i32);
        let (min, max) = (stored(self.0).max(full.min), stored(self.1).min(full.max));
        Ok((scale, OutputRange { min, max, ..full }))
    }

    /// Clamps a float tensor. NaN stays NaN.
    pub fn apply(self, op: &mut OpContext, x: Value) -> Result<Value> {
        if self == Self::NONE {
            return Ok(x);
        }
        ensure!(x.datum_type == DatumType::F32, "an activation of plain integers is not supported");
        op.map(&x, move |x| bounded(x, [self.0, self.1]))
    }
}

/// The activation of an LSTM or an SVDF.
pub fn recurrent_activation(activation: Fused) -> Result<Activation> {
    match activation {
        Fused::TANH => Ok(Activation::Tanh),
        _ => Bounds::fused(activation).map(|Bounds(min, max)| Activation::Clamp([min, max])),
    }
}
