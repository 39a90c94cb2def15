//! The front ends of audio models. A complex64 element is kept as eight opaque bytes, and the
//! transforms run in f64, as in LiteRT.

use std::f64::consts::TAU;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::{Itertools, iproduct};
use tract_onnx::tract_core::internal::{Datum, DatumType};
use tract_onnx::tract_core::ops::fft::Fft;

use super::super::context::{OpContext, Value, sides};
use super::layout::surround;
use crate::model::tflite::custom_options::number;
use crate::tensor::byte_size;
use boardcheck_kernels::reference::mfcc::{Bands, Mfcc};

/// Transforms the last two axes, once they are cut or padded to the given lengths.
pub fn real_transform(op: &mut OpContext) -> Result<Value> {
    let (mut x, lengths) = (op.input(0)?, sides::<2>(&op.sizes(1)?)?);
    let first = x.shape.len().checked_sub(2).context("its input has fewer than two axes")?;
    ensure!(
        lengths.iter().all(|length| length.is_power_of_two()),
        "its lengths are no powers of two"
    );
    let mut pads = vec![(0, 0); first];
    for (axis, length) in (first..).zip(lengths) {
        let kept = x.shape[axis].min(length);
        x = op.slice(x, axis, 0, kept)?;
        pads.push((0, length - kept));
    }
    let x = surround(op, x, pads, None)?;
    let mut x = op.add(|node| {
        node.wire(&[x.outlet], DatumType::F64, &[&x.shape[..], &[2]].concat(), |inputs, output| {
            let pairs = cast_slice_mut::<u8, [f64; 2]>(output)
                .iter_mut()
                .zip(cast_slice::<u8, f32>(inputs[0]));
            pairs.for_each(|(complex, &real)| *complex = [real.into(), 0.0]);
        })
    })?;
    x = transform(op, &x, first + 1)?;
    if lengths[0] > 1 {
        x = op.wire(Fft { axis: first, inverse: false }, &[&x])?;
    }
    from_complex(op, &x, |parts| bytemuck::cast::<_, i64>(parts.map(|part| part as f32)))
}

/// The half of the spectrum along `axis` that real values determine.
fn transform(op: &mut OpContext, x: &Value, axis: usize) -> Result<Value> {
    let whole = op.wire(Fft { axis, inverse: false }, &[x])?;
    op.slice(whole, axis, 0, x.shape[axis] / 2 + 1)
}

/// Maps each pair along the last axis to one element.
fn from_complex<T: Pod + Datum>(
    op: &mut OpContext,
    x: &Value,
    function: impl Fn([f64; 2]) -> T + Send + Sync + 'static,
) -> Result<Value> {
    op.add(|node| {
        node.wire(
            &[x.outlet],
            T::datum_type(),
            &x.shape[..x.shape.len() - 1],
            move |inputs, output| {
                let pairs = cast_slice_mut(output).iter_mut().zip(cast_slice(inputs[0]));
                pairs.for_each(|(output, &parts): (&mut T, _)| *output = function(parts));
            },
        )
    })
}

pub fn to_real(op: &mut OpContext, function: fn(f32, f32) -> f32) -> Result<Value> {
    let x = op.input(0)?;
    op.convert(&x, move |[real, imaginary]: [f32; 2]| function(real, imaginary))
}

/// From samples by channel, to each channel's frames under a Hann window.
pub fn spectrogram(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let [samples, channels] = sides(&x.shape)?;
    let [width, stride] = [size(op, "window_size")?, size(op, "stride")?];
    let is_squared = number(op.options(), "magnitude_squared")? != 0.0;
    ensure!(
        (2..=samples).contains(&width) && stride > 0,
        "its window does not fit {samples} samples"
    );
    let (frames, length) = ((samples - width) / stride + 1, width.next_power_of_two());
    let shape = [channels, frames, length, 2];
    byte_size(&shape, size_of::<f64>())?;
    let window =
        (0..width).map(|at| 0.5 - 0.5 * libm::cos(TAU * at as f64 / width as f64)).collect_vec();
    let framed = op.add(|node| {
        node.wire(&[x.outlet], DatumType::F64, &shape, move |inputs, output| {
            output.fill(0);
            let output = cast_slice_mut::<u8, [f64; 2]>(output).chunks_mut(length);
            for (output, (channel, frame)) in output.zip(iproduct!(0..channels, 0..frames)) {
                let samples =
                    &cast_slice::<u8, f32>(inputs[0])[frame * stride * channels + channel..];
                let terms = samples.iter().step_by(channels).zip(&window);
                output
                    .iter_mut()
                    .zip(terms)
                    .for_each(|(complex, (&x, weight))| complex[0] = f64::from(x) * weight);
            }
        })
    })?;
    let spectrum = transform(op, &framed, 2)?;
    from_complex(op, &spectrum, move |[real, imaginary]| {
        let power = (real * real + imaginary * imaginary) as f32;
        if is_squared { power } else { power.sqrt() }
    })
}

pub fn mfcc(op: &mut OpContext) -> Result<Value> {
    let (x, rate) = (op.input(0)?, op.integer(1)?);
    let [channels, frames, bins] = sides(&x.shape)?;
    let limits = [size(op, "lower_frequency_limit")?, size(op, "upper_frequency_limit")?];
    let bands = Bands {
        count: size(op, "filterbank_channel_count")?,
        limits: limits.map(|hertz| hertz as f64),
    };
    let coefficients = size(op, "dct_coefficient_count")?;
    op.builder.hold(byte_size(&[bands.count, coefficients], size_of::<f64>())? as u64)?;
    let mfcc = Mfcc::new(bins, rate as f64, &bands, coefficients)
        .context("its bands do not fit its spectrogram")?;
    let shape = [channels, frames, coefficients];
    op.add(|node| {
        node.terms(bands.count).wire(&[x.outlet], x.datum_type, &shape, move |inputs, output| {
            let frames = cast_slice(inputs[0])
                .chunks(bins)
                .zip(cast_slice_mut(output).chunks_mut(coefficients));
            frames.for_each(|(spectrum, output)| mfcc.frame(spectrum, output));
        })
    })
}

/// A custom option, of which LiteRT drops any fraction.
fn size(op: &OpContext, name: &str) -> Result<usize> {
    let value = number(op.options(), name)?;
    ensure!(value >= 0.0, "its {name} is {value}");
    Ok(value as usize)
}
