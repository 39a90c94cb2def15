//! Pooling and resizing, and the geometry that convolutions share with them.

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::DatumType;
use tract_tflite::tflite::Padding;

use super::super::context::{OpContext, Value, sides};
use super::activation::Bounds;
use crate::engine::ops;
use crate::kernels::reference::resize::{Alignment, Resize};
use crate::kernels::{Axis, Window};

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
    op.add(|node| ops::max_pool(node, x.outlet, window, [range.min, range.max]))
}

/// The integer form averages the stored integers, with ties away from zero.
pub fn average_pool(op: &mut OpContext) -> Result<Value> {
    let (x, window, bounds) = pool(op)?;
    let Some(kind) = op.output().byte_kind() else {
        return op
            .add(|node| ops::float_average_pool(node, x.outlet, window, [bounds.0, bounds.1]));
    };
    let (_, range) = bounds.narrow(op)?;
    let average = move |sum: i32, count: i32| {
        (sum.saturating_add(sum.signum() * (count / 2)) / count.max(1)).clamp(range.min, range.max)
            as u8
    };
    op.add(|node| ops::sum_pool(node, x.outlet, window, kind, average))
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
            DatumType::I8 => resize.fixed(cast_slice(input), cast_slice_mut(output)),
            _ => resize.real::<f32>(cast_slice(input), cast_slice_mut(output), |value| value),
        },
    )
}
