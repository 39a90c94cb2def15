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
#[cfg(test)]
mod tests;

use boardcheck_settings::named_choice;
use std::ops::Range;

use anyhow::{Result, ensure};
use boardcheck_settings::CROP;

use crate::Picture;

/// The longest side of a picture that is resized. It bounds the tables of weights.
const SOURCE_SIDE: usize = 1 << 22;
/// The longest side after resizing, as in the libraries.
const RESIZED_SIDE: usize = i32::MAX as usize;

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
    /// Black positions before the window, where the resized picture is smaller than the input.
    border: usize,
}

impl Axis {
    /// Centres `wanted` positions on the resized ones. A half goes to the even side, as in Python.
    fn centred(source: usize, resized: usize, wanted: usize) -> Self {
        let offset = (resized.abs_diff(wanted) as f64 / 2.0).round_ties_even() as usize;
        if resized >= wanted {
            Self { source, resized, window: offset..offset + wanted, border: 0 }
        } else {
            Self { source, resized, window: 0..resized, border: offset }
        }
    }

    /// Source positions for each resized one.
    fn scale(&self) -> f64 {
        self.source as f64 / self.resized as f64
    }

    fn tabulate<T>(&self, entry: impl FnMut(usize) -> T) -> Vec<T> {
        self.window.clone().map(entry).collect()
    }
}

/// What a picture's shorter side becomes before `width` x `height` are cropped from it.
pub fn shorter_side(width: usize, height: usize, crop: f64) -> usize {
    (width.min(height) as f64 / crop) as usize
}

/// Stretches the picture to `width` x `height`, or resizes its shorter side and cuts out the centre.
pub fn fit(
    picture: &Picture,
    width: usize,
    height: usize,
    crop: Option<f64>,
    resampler: Resampler,
) -> Result<Pixels> {
    let sides = [picture.width, picture.height];
    ensure!(
        sides.iter().all(|side| (1..=SOURCE_SIDE).contains(side)),
        "the image is {}x{}, and each side must have 1 to {SOURCE_SIDE} pixels",
        picture.width,
        picture.height
    );
    let resized = crop.map_or([width, height], |crop| {
        let short = shorter_side(width, height, crop) as f64;
        sides.map(|side| (short * side as f64 / picture.width.min(picture.height) as f64) as usize)
    });
    ensure!(
        resized.iter().all(|&side| side <= RESIZED_SIDE),
        "{CROP} would enlarge this {}x{} image past {RESIZED_SIDE} pixels a side: use a larger fraction",
        picture.width,
        picture.height
    );
    let x = &Axis::centred(picture.width, resized[0], width);
    let y = &Axis::centred(picture.height, resized[1], height);
    let pixels = match resampler {
        _ if sides == [width, height] && sides == resized => Pixels::Whole(picture.pixels.clone()),
        Resampler::PillowBilinear => Pixels::Whole(pillow::bilinear(picture, x, y)),
        Resampler::PillowBicubic => Pixels::Whole(pillow::bicubic(picture, x, y)),
        Resampler::Nearest => Pixels::Whole(pillow::nearest(picture, x, y)),
        Resampler::OpencvLinear => Pixels::Whole(opencv::linear(picture, x, y)),
        Resampler::OpencvArea => Pixels::Whole(opencv::area(picture, x, y)),
        Resampler::TfBilinear => Pixels::Fractional(float::tensorflow(picture, x, y)),
        Resampler::Armnn => Pixels::Fractional(float::armnn(picture, x, y)),
    };
    let frame = Frame { x, y, width, height, channels: picture.channels };
    Ok(match pixels {
        Pixels::Whole(window) => Pixels::Whole(frame.around(window)),
        Pixels::Fractional(window) => Pixels::Fractional(frame.around(window)),
    })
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
    fn around<T: Copy + Default>(&self, window: Vec<T>) -> Vec<T> {
        let stride = self.width * self.channels;
        if window.len() == stride * self.height {
            return window;
        }
        let mut framed = vec![T::default(); stride * self.height];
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
