//! Fits a picture to a model's input with the arithmetic of a chosen library.
//!
//! A crop is never cut from a whole resized picture. Each resampler computes the window alone, so
//! that a long, thin picture takes no more memory than another.

#[cfg(test)]
#[path = "../../../../tests/fixtures/resize/read.rs"]
mod fixtures;
mod float;
mod opencv;
mod pillow;
mod placement;
#[cfg(test)]
mod tests;

use boardcheck_settings::named_choice;
use std::ops::Range;

use anyhow::{Result, ensure};

pub use self::placement::{Placement, shorter_side};
use crate::Picture;

/// The longest side of a picture that is resized. It bounds the tables of weights.
const SOURCE_SIDE: usize = 1 << 22;

named_choice! {
    /// How an image is resized.
    #[derive(Default)]
    pub enum Resampler {
        #[default]
        PillowBilinear,
        PillowBicubic,
        OpencvLinear,
        OpencvArea,
        TfBilinear,
        Nearest,
        Armnn,
    }
}

impl Resampler {
    /// Whether every pixel of a picture that shrinks counts, and not just those near a few points.
    pub fn antialiases(self) -> bool {
        matches!(self, Self::PillowBilinear | Self::PillowBicubic | Self::OpencvArea)
    }
}

/// A resampler, or one that is only for recognizing an application's. Those may be a level or two
/// from their library's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Exact(Resampler),
    PillowLanczos,
    OpencvCubic,
    OpencvNearest,
    /// Bilinear, with the centres of the corner pixels lined up.
    AlignedCorners,
}

/// Resized pixels, with the channels of their picture.
#[derive(Debug, PartialEq)]
pub enum Pixels {
    Whole(Vec<u8>),
    Fractional(Vec<f32>),
}

impl Pixels {
    pub fn into_f32(self) -> Vec<f32> {
        match self {
            Self::Whole(pixels) => pixels.into_iter().map(f32::from).collect(),
            Self::Fractional(pixels) => pixels,
        }
    }
}

/// One direction of a resize.
#[derive(Clone, Debug)]
struct Axis {
    source: usize,
    resized: usize,
    /// The resized positions that the model sees.
    window: Range<usize>,
    /// Filled positions before the window, where the resized picture is smaller than the input.
    border: usize,
}

impl Axis {
    /// For `wanted` positions from `offset` on.
    fn new(source: usize, resized: usize, offset: isize, wanted: usize) -> Self {
        let window = offset.max(0) as usize..wanted.saturating_add_signed(offset).min(resized);
        Self { source, resized, window, border: offset.min(0).unsigned_abs() }
    }

    /// Source positions for each resized one.
    fn scale(&self) -> f64 {
        self.source as f64 / self.resized as f64
    }

    fn tabulate<T>(&self, entry: impl FnMut(usize) -> T) -> Vec<T> {
        self.window.clone().map(entry).collect()
    }
}

/// Resizes the picture, and gives the part that `placement` puts in an input of `width` x `height`.
pub fn fit(
    picture: &Picture,
    [width, height]: [usize; 2],
    Placement { resized, offset, fill }: Placement,
    method: Method,
) -> Result<Pixels> {
    let sides = [picture.width, picture.height];
    ensure!(
        sides.iter().all(|side| (1..=SOURCE_SIDE).contains(side)),
        "the image is {}x{}, and each side must have 1 to {SOURCE_SIDE} pixels",
        picture.width,
        picture.height
    );
    let x = &Axis::new(picture.width, resized[0], offset[0], width);
    let y = &Axis::new(picture.height, resized[1], offset[1], height);
    let pixels = match method {
        _ if sides == resized => Pixels::Whole(window(picture, x, y)),
        Method::Exact(resampler) => match resampler {
            Resampler::PillowBilinear => Pixels::Whole(pillow::bilinear(picture, x, y)),
            Resampler::PillowBicubic => Pixels::Whole(pillow::bicubic(picture, x, y)),
            Resampler::Nearest => Pixels::Whole(pillow::nearest(picture, x, y)),
            Resampler::OpencvLinear => Pixels::Whole(opencv::linear(picture, x, y)),
            Resampler::OpencvArea => Pixels::Whole(opencv::area(picture, x, y)),
            Resampler::TfBilinear => Pixels::Fractional(float::tensorflow(picture, x, y)),
            Resampler::Armnn => Pixels::Fractional(float::armnn(picture, x, y)),
        },
        Method::PillowLanczos => Pixels::Whole(pillow::lanczos(picture, x, y)),
        Method::OpencvCubic => Pixels::Whole(opencv::cubic(picture, x, y)),
        Method::OpencvNearest => Pixels::Whole(opencv::nearest(picture, x, y)),
        Method::AlignedCorners => Pixels::Fractional(float::aligned_corners(picture, x, y)),
    };
    let frame = Frame { x, y, width, height, channels: picture.channels };
    Ok(match pixels {
        Pixels::Whole(window) => Pixels::Whole(frame.around(window, fill)),
        Pixels::Fractional(window) => Pixels::Fractional(frame.around(window, fill.into())),
    })
}

/// The picture stretched to `size`, with antialiasing.
pub fn thumbnail(picture: &Picture, size @ [width, height]: [usize; 2]) -> Result<Picture> {
    let method = Method::Exact(Resampler::PillowBilinear);
    let Pixels::Whole(pixels) = fit(picture, size, Placement::stretched(size), method)? else {
        unreachable!("Pillow gives bytes")
    };
    Ok(Picture { width, height, channels: picture.channels, pixels })
}

/// The window of a picture that keeps its size.
fn window(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    let columns = x.window.start * picture.channels..x.window.end * picture.channels;
    let stride = picture.width * picture.channels;
    y.tabulate(|row| &picture.pixels[row * stride..][columns.clone()]).concat()
}

/// The model's input, which the window may not fill.
struct Frame<'a> {
    x: &'a Axis,
    y: &'a Axis,
    width: usize,
    height: usize,
    channels: usize,
}

impl Frame<'_> {
    fn around<T: Copy>(&self, window: Vec<T>, fill: T) -> Vec<T> {
        let stride = self.width * self.channels;
        if window.len() == stride * self.height {
            return window;
        }
        let mut framed = vec![fill; stride * self.height];
        let rows = window.chunks_exact(self.x.window.len() * self.channels);
        for (row, target) in rows.zip(framed.chunks_exact_mut(stride).skip(self.y.border)) {
            target[self.x.border * self.channels..][..row.len()].copy_from_slice(row);
        }
        framed
    }
}

/// Computes each value from its column's entry, its row's entry and the picture's channel.
fn sample<Column, Row, Value>(
    picture: &Picture,
    columns: &[Column],
    rows: &[Row],
    value: impl Fn(&Column, &Row, Channel) -> Value,
) -> Vec<Value> {
    let mut values = Vec::with_capacity(rows.len() * columns.len() * picture.channels);
    for row in rows {
        for column in columns {
            values.extend(
                (0..picture.channels).map(|index| value(column, row, Channel { picture, index })),
            );
        }
    }
    values
}

/// One channel of a picture.
#[derive(Clone, Copy)]
struct Channel<'a> {
    picture: &'a Picture,
    index: usize,
}

impl Channel<'_> {
    #[inline]
    fn at(self, x: usize, y: usize) -> u8 {
        self.picture.pixels[(y * self.picture.width + x) * self.picture.channels + self.index]
    }
}
