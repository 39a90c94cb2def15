//! Operators that change the elements' type.

use anyhow::{Context, Result, ensure};
use tract_onnx::tract_core::internal::DatumType;
use tract_tflite::tflite::TensorType;

use super::super::context::{OpContext, Value};
use super::activation::tabulate;
use super::bounds::Bounds;
use crate::ops;
use boardcheck_kernels::quant::Quantization;
use boardcheck_kernels::reference::steps;

pub fn quantize(op: &mut OpContext) -> Result<Value> {
    if op.output().kind == TensorType::INT32 {
        return widen_to_int32(op);
    }
    let Some(x) = op.float_input()? else {
        return tabulate(op, Bounds::NONE, |input, output| Ok(steps::rescale(input, output)));
    };
    let (scale, range) = op.output().range()?;
    match op.output().byte_kind() {
        Some(kind) => op.add(|node| ops::quantize_ties_away(node, x.outlet, kind, scale, range)),
        None => op
            .convert(&x, move |real: f32| range.value(steps::round_ties_away(real / scale)) as i16),
    }
}

/// The last step of some keyword spotters.
fn widen_to_int32(op: &mut OpContext) -> Result<Value> {
    let (x, input, output) =
        (op.input(0)?, op.declared(0)?.per_tensor()?, op.output().per_tensor()?);
    let (x, rescale) = (op.cast(&x, DatumType::I32)?, steps::rescale(input.scale, output.scale));
    op.convert(&x, move |stored: i32| {
        rescale(stored - input.zero_point).wrapping_add(output.zero_point)
    })
}

/// Rounds floats as if they were quantized and dequantized. Quantization-aware training leaves this.
pub fn fake_quantize(op: &mut OpContext) -> Result<Value> {
    let options =
        op.options().builtin_options_as_fake_quant_options().context("it has no options")?;
    let (x, bits) = (op.input(0)?, options.num_bits());
    ensure!(!options.narrow_range(), "narrow_range is not supported");
    ensure!((2..=16).contains(&bits), "it has {bits} bits");
    let levels = ((1 << bits) - 1) as f32;
    let scale = (options.max() - options.min()) / levels;
    ensure!(scale.is_normal() && scale > 0.0, "its range is empty");
    // The range moves so that zero is one of the levels.
    let zero = (-options.min() / scale).clamp(0.0, levels).round();
    let (min, max) = (-zero * scale, (levels - zero) * scale);
    op.map(&x, move |x| ((x.clamp(min, max) - min) * scale.recip()).round() * scale + min)
}

pub fn dequantize(op: &mut OpContext) -> Result<Value> {
    let (x, declared) = (op.input(0)?, op.declared(0)?);
    match (&x.constant, x.datum_type) {
        (Some(stored), _) => op.literal(declared.widen(stored)?),
        (None, DatumType::F16) => op.cast(&x, DatumType::F32),
        (None, DatumType::I16) => {
            let Quantization { scale, zero_point } = declared.per_tensor()?;
            op.convert(&x, move |stored: i16| (i32::from(stored) - zero_point) as f32 * scale)
        }
        (None, _) => op.add(|node| ops::dequantize(node, x.outlet, declared.bytes()?.1)),
    }
}

/// Converts the stored numbers, and ignores their quantization.
pub fn cast(op: &mut OpContext) -> Result<Value> {
    let (x, output) = (op.input(0)?, op.output());
    ensure!(
        output.is_plain() || output.kind == TensorType::FLOAT16,
        "a cast to {} is not supported",
        output.type_name()
    );
    if output.kind != TensorType::BOOL {
        return op.cast(&x, output.datum_type()?);
    }
    let real = op.cast(&x, DatumType::F32)?;
    op.convert(&real, |real: f32| u8::from(real != 0.0))
}
