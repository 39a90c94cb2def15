//! Rearranges pixels: out of an array, to grey, and into another orientation.

use super::{Layout, Orientation, shape};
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
        let plane = width * height;
        pixels =
            (0..pixels.len()).map(|at| pixels[at % channels * plane + at / channels]).collect();
    }
    Some(Picture { width, height, channels, pixels })
}

/// ITU-R 601 luma in 16-bit fixed point, as Pillow's mode "L" has it.
pub fn to_grey(picture: &Picture) -> Picture {
    let luma = |colour: &[u8; 3]| {
        let [red, green, blue] = colour.map(u32::from);
        ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16) as u8
    };
    let pixels = picture.pixels.as_chunks().0.iter().map(luma).collect();
    Picture { channels: 1, pixels, ..*picture }
}

pub fn oriented(picture: &Picture, orientation: Orientation) -> Picture {
    // Whether rows and columns change places, and whether the source is read from the right and
    // from the bottom.
    let (swaps, from_right, from_bottom) = match orientation {
        Orientation::FlipLeftRight => (false, true, false),
        Orientation::FlipTopBottom => (false, false, true),
        Orientation::Rotate180 => (false, true, true),
        Orientation::Transpose => (true, false, false),
        Orientation::Rotate90 => (true, true, false),
        Orientation::Rotate270 => (true, false, true),
        Orientation::Transverse => (true, true, true),
    };
    let Picture { width, height, channels, .. } = *picture;
    let (new_width, new_height) = if swaps { (height, width) } else { (width, height) };
    let mut pixels = Vec::with_capacity(picture.pixels.len());
    for (row, column) in itertools::iproduct!(0..new_height, 0..new_width) {
        let (y, x) = if swaps { (column, row) } else { (row, column) };
        let x = if from_right { width - 1 - x } else { x };
        let y = if from_bottom { height - 1 - y } else { y };
        pixels.extend_from_slice(&picture.pixels[(y * width + x) * channels..][..channels]);
    }
    Picture { width: new_width, height: new_height, channels, pixels }
}
