//! Pooling and resizing, and the geometry that convolutions share with them.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::DatumType;
use tract_tflite::tflite::Padding;

use super::super::context::{OpContext, Value, sides};
use super::bounds::Bounds;
use crate::ops;
use boardcheck_kernels::reference::resize::{Alignment, Resize};
use boardcheck_kernels::reference::{ordered, steps};
use boardcheck_kernels::{Axis, Window};

/// A window as the file gives it. Each pair is for rows and columns.
pub struct Geometry {
    pub padding: Padding,
    pub kernel: [i32; 2],
    pub stride: [i32; 2],
    pub dilation: [i32; 2],
}

impl Geometry {
    /// The window's path over an NHWC tensor.
    pub fn over(&self, shape: &[usize]) -> Result<Window> {
        let [batch, height, width, _] = sides(shape)?;
        Ok(Window { batch, rows: self.axis(0, height)?, columns: self.axis(1, width)? })
    }

    fn axis(&self, index: usize, input: usize) -> Result<Axis> {
        let sizes = [self.kernel[index], self.stride[index], self.dilation[index]];
        ensure!(
            input > 0 && sizes.iter().all(|&size| size > 0),
            "a size, stride or dilation is not positive"
        );
        let [kernel, stride, dilation] = sizes.map(|size| size as usize);
        let mut axis = Axis { input, output: 0, kernel, stride, dilation, padding: 0 };
        if self.padding == Padding::SAME {
            axis.output = input.div_ceil(stride);
            axis.padding = axis.span(axis.output).saturating_sub(input) / 2;
        } else {
            ensure!(
                self.padding == Padding::VALID,
                "the padding {:?} is not supported",
                self.padding
            );
            let slack = input.checked_sub(axis.span(1));
            axis.output = slack.context("the window is larger than the input")? / stride + 1;
        }
        Ok(axis)
    }
}

pub fn max_pool(op: &mut OpContext) -> Result<Value> {
    let (x, window, bounds) = pool(op)?;
    if x.datum_type == DatumType::F32 {
        return op.add(|node| ops::float_max_pool(node, x.outlet, window, [bounds.0, bounds.1]));
    }
    let (_, range) = bounds.narrow(op)?;
    if x.datum_type == DatumType::I16 {
        let [min, max] = [range.min as i16, range.max as i16];
        return pool_in_order(op, &x, window, (min, i16::max), move |largest, _| largest.min(max));
    }
    op.add(|node| ops::max_pool(node, x.outlet, window, [range.min, range.max]))
}

/// The integer form averages the stored integers, with ties away from zero.
pub fn average_pool(op: &mut OpContext) -> Result<Value> {
    let (x, window, bounds) = pool(op)?;
    let Bounds(min, max) = bounds;
    match x.datum_type {
        DatumType::F32 if op.builder.exact_floats => {
            let average = move |sum: f32, count| (sum / count as f32).clamp(min, max);
            return pool_in_order(op, &x, window, (0.0, |sum, x: f32| sum + x), average);
        }
        DatumType::F32 => {
            return op.add(|node| ops::float_average_pool(node, x.outlet, window, [min, max]));
        }
        own => ensure!(own == op.output().datum_type()?, "its tensors differ in type"),
    }
    let (_, range) = bounds.narrow(op)?;
    let average =
        move |sum: i32, count: i32| steps::average(sum, count).max(range.min).min(range.max);
    let Some(kind) = op.output().byte_kind() else {
        let add = |sum: i32, x: i16| sum.wrapping_add(x.into());
        return pool_in_order(op, &x, window, (0, add), move |sum, count| {
            average(sum, count as i32) as i16
        });
    };
    op.add(|node| {
        ops::sum_pool(node, x.outlet, window, kind, move |sum, count| average(sum, count) as u8)
    })
}

/// Adds [`ordered::pool`].
pub fn pool_in_order<T: Pod, A: Copy + Send + Sync + 'static>(
    op: &mut OpContext,
    x: &Value,
    window: Window,
    (start, merge): (A, impl Fn(A, T) -> A + Send + Sync + 'static),
    finish: impl Fn(A, usize) -> T + Send + Sync + 'static,
) -> Result<Value> {
    op.add(|node| {
        let (datum_type, shape) = ops::pooled_fact(&node, x.outlet, &window)?;
        node.terms(window.taps()).wire(&[x.outlet], datum_type, &shape, move |inputs, output| {
            ordered::pool(
                &window,
                (start, &merge),
                &finish,
                cast_slice(inputs[0]),
                cast_slice_mut(output),
            )
        })
    })
}

fn pool(op: &mut OpContext) -> Result<(Value, Window, Bounds)> {
    let options = op.options().builtin_options_as_pool_2_doptions().context("it has no options")?;
    let x = op.input(0)?;
    let geometry = Geometry {
        padding: options.padding(),
        kernel: [options.filter_height(), options.filter_width()],
        stride: [options.stride_h(), options.stride_w()],
        dilation: [1, 1],
    };
    let window = geometry.over(&x.shape)?;
    Ok((x, window, Bounds::fused(options.fused_activation_function())?))
}

pub fn resize_bilinear(op: &mut OpContext) -> Result<Value> {
    let alignment = match op.options().builtin_options_as_resize_bilinear_options() {
        Some(options) if options.half_pixel_centers() && options.align_corners() => {
            bail!("half_pixel_centers and align_corners exclude each other")
        }
        Some(options) if options.half_pixel_centers() => Alignment::PixelCentres,
        Some(options) if options.align_corners() => Alignment::Corners,
        _ => Alignment::TopLeft,
    };
    let x = op.input(0)?;
    let ([batch, height, width, channels], output) = (sides(&x.shape)?, sides(&op.sizes(1)?)?);
    let resize = Resize { input: [height, width], output, channels, alignment };
    let datum_type = x.datum_type;
    op.compute(
        &x,
        &[batch, output[0], output[1], channels],
        move |input, output| match datum_type {
            DatumType::U8 => resize.real(input, output, |value| (value + 0.5) as u8),
            DatumType::I8 => {
                resize.fixed(cast_slice(input), cast_slice_mut(output), |value| value as i8)
            }
            DatumType::I16 => {
                resize.fixed(cast_slice(input), cast_slice_mut(output), |value| value as i16)
            }
            _ => resize.real::<f32>(cast_slice(input), cast_slice_mut(output), |value| value),
        },
    )
}
