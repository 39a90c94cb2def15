//! Reads the size, channels and layout of an image from the shape of a model's input.

use anyhow::{Result, bail};
use boardcheck_settings::LAYOUT;
use strum::VariantArray;

use super::Layout;

/// A flat input that is smaller than this square is taken for a table's features.
const SMALLEST_FLAT_SIDE: usize = 8;

/// The image that a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub layout: Layout,
}

/// Whether one case is a single run of values, which says nothing about an image's sides.
pub fn is_flat(case_shape: &[usize]) -> bool {
    case_shape.iter().filter(|&&axis| axis > 1).count() <= 1
}

/// Whether `case_shape` can hold an image with its channels first as well as last.
pub fn leaves_layout_open(case_shape: &[usize]) -> bool {
    is_flat(case_shape) || matches!(case_shape, [1 | 3, _, 1 | 3])
}

/// The image that `case_shape` alone describes, in `layout` if it can have that.
pub fn of_input(case_shape: &[usize], layout: Option<Layout>) -> Option<ImageShape> {
    let all = readings(case_shape, None);
    all.iter().find(|shape| Some(shape.layout) == layout).or(all.first()).copied()
}

/// Every way to read `case_shape` as an image, the most common first. A flat one may have the
/// width and the height of an `example`.
pub fn readings(case_shape: &[usize], example: Option<[usize; 2]>) -> Vec<ImageShape> {
    let reading = |height, width, channels, layout| ImageShape { width, height, channels, layout };
    let in_both_layouts = |(height, width, channels)| {
        Layout::VARIANTS.iter().map(|&layout| reading(height, width, channels, layout)).collect()
    };
    match *case_shape {
        _ if is_flat(case_shape) => {
            unflatten(case_shape.iter().product(), example).map(in_both_layouts).unwrap_or_default()
        }
        [height, width] => in_both_layouts((height, width, 1)),
        [a, b, c] => [reading(a, b, c, Layout::Nhwc), reading(b, c, a, Layout::Nchw)]
            .into_iter()
            .filter(|shape| matches!(shape.channels, 1 | 3))
            .collect(),
        _ => Vec::new(),
    }
}

/// The height, width and channels of an image of `count` values: a square, or the example's size.
fn unflatten(count: usize, example: Option<[usize; 2]>) -> Option<(usize, usize, usize)> {
    let squares = [1, 3].map(|channels| {
        let side = (count / channels).isqrt();
        (side >= SMALLEST_FLAT_SIDE).then_some((side, side, channels))
    });
    let as_it_is = [1, 3].map(|channels| example.map(|[width, height]| (height, width, channels)));
    let mut sizes = as_it_is.into_iter().chain(squares).flatten();
    sizes.find(|(height, width, channels)| height * width * channels == count)
}

/// The reading that `layout` picks, or the only one. `input` describes the input in messages.
pub fn choose(
    input: &str,
    case_shape: &[usize],
    layout: Option<Layout>,
    example: [usize; 2],
) -> Result<ImageShape> {
    match (readings(case_shape, Some(example)).as_slice(), layout) {
        ([], _) => bail!(
            "the data holds images, but {input} is not a grey or RGB image: that is [height, width], \
             with 1 or 3 channels before or after, or a flattened one. Give this model a CSV, .npy or \
             .npz file"
        ),
        ([only], Some(layout)) if only.layout != layout => bail!(
            "{LAYOUT} {layout} does not fit {input}, whose 1 or 3 channels make it {}: leave the flag out",
            only.layout
        ),
        ([first, second], None) if case_shape.len() == 3 && !is_flat(case_shape) => bail!(
            "{input} can be a {}x{} image with its channels last or a {}x{} one with its channels \
             first: choose with {LAYOUT} nhwc or {LAYOUT} nchw",
            first.width,
            first.height,
            second.width,
            second.height
        ),
        (all, _) => Ok(*all.iter().find(|shape| Some(shape.layout) == layout).unwrap_or(&all[0])),
    }
}
