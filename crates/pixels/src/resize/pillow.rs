//! Pillow's `Image.resize`: a filter that widens as the picture shrinks, one direction at a time.

use std::f64::consts::PI;

use super::{Axis, sample};
use crate::Picture;
use boardcheck_kernels::resize::{Filter, Rows, WEIGHT_BITS, active};

pub fn bilinear(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    convolve(picture, x, y, 1.0, |distance| 1.0 - distance)
}

pub fn bicubic(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    // Keys' cubic with a = -0.5.
    convolve(picture, x, y, 2.0, |distance| {
        if distance < 1.0 {
            (1.5 * distance - 2.5) * distance * distance + 1.0
        } else {
            (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.5
        }
    })
}

pub fn lanczos(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    let sinc = |at: f64| if at == 0.0 { 1.0 } else { (at * PI).sin() / (at * PI) };
    convolve(picture, x, y, 3.0, |distance| sinc(distance) * sinc(distance / 3.0))
}

pub fn nearest(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    // Pillow adds the steps up, and the sum's rounding decides between two equally near pixels.
    let sources = |axis: &Axis| -> Vec<usize> {
        let step = axis.scale();
        let centres = std::iter::successors(Some(step * 0.5), |centre| Some(centre + step));
        let window = centres.skip(axis.window.start).take(axis.window.len());
        window.map(|centre| (centre as usize).min(axis.source - 1)).collect()
    };
    sample(picture, &sources(x), &sources(y), |&x, &y, channel| channel.at(x, y))
}

/// `curve` gives the weight at each distance below `radius`.
fn convolve(
    picture: &Picture,
    x: &Axis,
    y: &Axis,
    radius: f64,
    curve: impl Fn(f64) -> f64 + Copy,
) -> Vec<u8> {
    let (across, down) = (filter(x, radius, curve), filter(y, radius, curve));
    let (columns, rows) = (across.reach(), down.reach());
    let channels = picture.channels;
    let stride = picture.width * channels;
    let source = Rows {
        bytes: &picture.pixels[rows.start * stride + columns.start * channels..],
        stride,
        length: columns.len() * channels,
        count: rows.len(),
    };
    // Each pass rounds to bytes, so their order shows in the result. This is Pillow 13's rule.
    let shrinkage = |axis: &Axis| axis.source as i64 - axis.resized as i64;
    let kernels = active();
    if shrinkage(y) > 0 && shrinkage(y) > 2 * shrinkage(x) {
        let between = (kernels.vertical)(source, &down);
        (kernels.horizontal)(Rows::packed(&between, source.length), channels, &across)
    } else {
        let between = (kernels.horizontal)(source, channels, &across);
        (kernels.vertical)(Rows::packed(&between, x.window.len() * channels), &down)
    }
}

fn filter(axis: &Axis, radius: f64, curve: impl Fn(f64) -> f64) -> Filter {
    let widening = axis.scale().max(1.0);
    let (reach, narrowing) = (radius * widening, 1.0 / widening);
    let mut filter = Filter::default();
    let mut weights = Vec::new();
    for position in axis.window.clone() {
        let centre = (position as f64 + 0.5) * axis.scale();
        let first = (centre - reach + 0.5) as usize;
        let end = ((centre + reach + 0.5) as usize).min(axis.source);
        weights.clear();
        weights.extend((first..end).map(|index| {
            let distance = ((index as f64 - centre + 0.5) * narrowing).abs();
            if distance < radius { curve(distance) } else { 0.0 }
        }));
        let total: f64 = weights.iter().sum();
        let fixed = |weight: &f64| {
            let scaled = weight / total * f64::from(1 << WEIGHT_BITS);
            (scaled + 0.5_f64.copysign(scaled)) as i32
        };
        filter.push(first, weights.iter().map(fixed));
    }
    filter
}
