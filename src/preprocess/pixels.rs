//! Finds the image in an array or a row of pixels.

use super::{Layout, shape};
use crate::sample::Picture;
use crate::tensor::{ElementType, Tensor, Values};

/// `row` as an image, if it holds whole numbers from 0 to 255 in the shape of one. A flat row is
/// read in the shape and the layout of the input, whose cases have `case_shape`.
pub fn of_row(row: &Tensor, case_shape: &[usize], layout: Option<Layout>) -> Option<Picture> {
    let (height, width, channels, layout) = match row.shape[..] {
        [count] => {
            let image = shape::of_input(case_shape, layout)?;
            (count == case_shape.iter().product::<usize>()).then_some(())?;
            (image.height, image.width, image.channels, image.layout)
        }
        [height @ (2..), width @ (2..)] => (height, width, 1, Layout::Nhwc),
        [height @ (2..), width @ (2..), channels @ (1 | 3)] => {
            (height, width, channels, Layout::Nhwc)
        }
        [channels @ (1 | 3), height @ (2..), width @ (2..)] => {
            (height, width, channels, Layout::Nchw)
        }
        _ => return None,
    };
    let byte = |value: f32| (f32::from(value as u8) == value).then_some(value as u8);
    let mut pixels = match &row.values {
        Values::Uint8(pixels) => pixels.clone(),
        _ if row.element_type() == ElementType::Int8 => return None,
        _ => row.dequantized(None).into_iter().map(byte).collect::<Option<_>>()?,
    };
    if layout == Layout::Nchw {
        pixels = boardcheck_pixels::interleaved(pixels, channels);
    }
    Some(Picture { width, height, channels, pixels })
}
