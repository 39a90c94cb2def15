//! Fills the lanes that a layer with few channels would leave empty, by taking several neighbouring
//! output pixels for one.

use super::conv::IntegerFilter;
use super::job::LANES;
use super::shape::ConvShape;
use super::window::{Axis, Window};

/// How often to repeat a depthwise layer's filters so that they fill more of their blocks. With a
/// stride of one, the inputs of neighbouring pixels follow each other as the outputs do.
pub fn depthwise_pixels(shape: &ConvShape) -> usize {
    let columns = shape.window.columns;
    if !shape.is_depthwise() || columns.stride != 1 {
        return 1;
    }
    let blocks_for_eight =
        |&pixels: &usize| (pixels * shape.output_channels).div_ceil(LANES) * 8 / pixels;
    let fitting = [1, 2, 4, 8].into_iter().filter(|&pixels| columns.output.is_multiple_of(pixels));
    fitting.min_by_key(blocks_for_eight).unwrap_or(1)
}

/// The same integer layer with fuller blocks, if there is one.
pub fn merged(shape: &ConvShape, filter: &IntegerFilter) -> Option<(ConvShape, IntegerFilter)> {
    let repeated = |pixels: usize, weights| IntegerFilter {
        weights,
        bias: filter.bias.repeat(pixels),
        rescale: filter.rescale.repeated(pixels),
        ..*filter
    };
    if let pixels @ 2.. = depthwise_pixels(shape) {
        return Some((*shape, repeated(pixels, filter.weights.repeat(pixels))));
    }

    // A dense layer gets one wide window, in which each pixel's filters are zero outside its own.
    let columns = shape.window.columns;
    let is_plain = shape.groups == 1 && columns.dilation == 1 && columns.stride <= columns.kernel;
    let pixels = [8, 4, 2].into_iter().find(|&pixels| {
        is_plain && shape.output_channels <= LANES / pixels && columns.output.is_multiple_of(pixels)
    })?;
    let wide = Axis {
        output: columns.output / pixels,
        kernel: columns.span(pixels),
        stride: columns.stride * pixels,
        ..columns
    };
    let [row, wide_row, step] =
        [columns.kernel, wide.kernel, columns.stride].map(|taps| taps * shape.input_channels);
    let mut weights = Vec::new();
    for pixel in 0..pixels {
        for taps in filter.weights.chunks_exact(row) {
            let start = weights.len();
            weights.resize(start + wide_row, 0);
            weights[start + pixel * step..][..row].copy_from_slice(taps);
        }
    }
    let window = Window { columns: wide, ..shape.window };
    let shape = ConvShape { window, output_channels: pixels * shape.output_channels, ..*shape };
    Some((shape, repeated(pixels, weights)))
}
