//! OpenCV's `resize` of 8-bit images.

use super::{Axis, Channel, sample};
use crate::Picture;
use boardcheck_kernels::quant::round_ties_even;

/// The fixed-point weight that stands for 1.
const UNIT_WEIGHT: f32 = 2048.0;
/// A pixel that is covered less than this does not count towards an area.
const SLIVER: f64 = 1e-3;

pub fn linear(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    if whole_factors(x, y) == Some((2, 2)) {
        return area(picture, x, y);
    }
    interpolate(picture, x, y, |axis, position| {
        let at = ((position + 0.5) * scale(axis) - 0.5) as f32;
        (at.floor() as isize, at - at.floor())
    })
}

pub fn area(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    if let Some(factors) = whole_factors(x, y) {
        average_blocks(picture, x, y, factors)
    } else if scale(x) >= 1.0 && scale(y) >= 1.0 {
        let (columns, rows) = (coverage(x), coverage(y));
        sample(picture, &columns, &rows, |columns, rows, channel| weighted(columns, rows, channel))
    } else {
        // When either side grows, only a pixel that straddles two source pixels is a blend.
        interpolate(picture, x, y, |axis, position| {
            let first = (position * scale(axis)).floor();
            let overhang = (position + 1.0 - (first + 1.0) * zoom(axis)) as f32;
            (first as isize, overhang.max(0.0).fract())
        })
    }
}

pub fn nearest(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    let sources = |axis: &Axis| {
        axis.tabulate(|position| ((position as f64 * scale(axis)) as usize).min(axis.source - 1))
    };
    sample(picture, &sources(x), &sources(y), |&x, &y, channel| channel.at(x, y))
}

/// Keys' cubic with a = -0.75, over 4x4 pixels.
pub fn cubic(picture: &Picture, x: &Axis, y: &Axis) -> Vec<u8> {
    let weight = |distance: f32| match distance {
        ..1.0 => (1.25 * distance - 2.25) * distance * distance + 1.0,
        _ => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.75,
    };
    let taps = |axis: &Axis| {
        axis.tabulate(|position| {
            let at = (position as f64 + 0.5) * scale(axis) - 0.5;
            let tap = |index: f64| {
                ((index as usize).min(axis.source - 1), weight((index - at).abs() as f32))
            };
            [-1.0, 0.0, 1.0, 2.0].map(|step| tap(at.floor() + step))
        })
    };
    sample(picture, &taps(x), &taps(y), |columns, rows, channel| weighted(columns, rows, channel))
}

#[inline]
fn weighted(columns: &[(usize, f32)], rows: &[(usize, f32)], channel: Channel) -> u8 {
    let row = |y| -> f32 {
        columns.iter().map(|&(x, weight)| f32::from(channel.at(x, y)) * weight).sum()
    };
    to_byte(rows.iter().map(|&(y, weight)| row(y) * weight).sum())
}

fn zoom(axis: &Axis) -> f64 {
    axis.resized as f64 / axis.source as f64
}

/// This can differ from `Axis::scale` in the last bit, which is enough to move a pixel.
fn scale(axis: &Axis) -> f64 {
    1.0 / zoom(axis)
}

fn whole_factors(x: &Axis, y: &Axis) -> Option<(usize, usize)> {
    let whole = |scale: f64| {
        ((scale - scale.round()).abs() < f64::EPSILON).then_some(scale.round() as usize)
    };
    whole(scale(x)).zip(whole(scale(y)))
}

fn to_byte(value: f32) -> u8 {
    round_ties_even(value).clamp(0, 255) as u8
}

/// Blends 2x2 pixels. `locate` gives the first of two neighbours and the weight of the second.
fn interpolate(
    picture: &Picture,
    x: &Axis,
    y: &Axis,
    locate: impl Fn(&Axis, f64) -> (isize, f32),
) -> Vec<u8> {
    let neighbours = |axis: &Axis, merge_at_edges: bool| {
        axis.tabulate(|position| {
            let (first, weight) = locate(axis, position as f64);
            let [a, b] =
                [first, first + 1].map(|index| (index.max(0) as usize).min(axis.source - 1));
            let weight = if merge_at_edges && a == b { 0.0 } else { weight };
            let fixed = |weight: f32| round_ties_even(weight * UNIT_WEIGHT);
            [(a, fixed(1.0 - weight)), (b, fixed(weight))]
        })
    };
    let (columns, rows) = (neighbours(x, true), neighbours(y, false));
    sample(picture, &columns, &rows, |columns, rows, channel| {
        let row = |y| -> i32 {
            columns.iter().map(|&(x, weight)| i32::from(channel.at(x, y)) * weight).sum()
        };
        // The library keeps each product within 16 bits, and loses the same low bits.
        let quarters: i32 = rows.iter().map(|&(y, weight)| ((row(y) >> 4) * weight) >> 16).sum();
        ((quarters + 2) >> 2) as u8
    })
}

fn average_blocks(
    picture: &Picture,
    x: &Axis,
    y: &Axis,
    (across, down): (usize, usize),
) -> Vec<u8> {
    let blocks =
        |axis: &Axis, size| axis.tabulate(|position| position * size..(position + 1) * size);
    let share = 1.0 / (across * down) as f32;
    sample(picture, &blocks(x, across), &blocks(y, down), |columns, rows, channel| {
        let row = |y| columns.clone().map(|x| u64::from(channel.at(x, y))).sum::<u64>();
        let sum: u64 = rows.clone().map(row).sum();
        // Halving alone rounds ties upward.
        if (across, down) == (2, 2) { ((sum + 2) / 4) as u8 } else { to_byte(sum as f32 * share) }
    })
}

/// For each resized position, the source positions under it and their shares of its area.
fn coverage(axis: &Axis) -> Vec<Vec<(usize, f32)>> {
    let scale = scale(axis);
    axis.tabulate(|position| {
        let start = position as f64 * scale;
        let end = start + scale;
        let extent = scale.min(axis.source as f64 - start);
        let last = (end as usize).min(axis.source - 1);
        let first = (start.ceil() as usize).min(last);
        let (before, after) = (first as f64 - start, end - last as f64);
        let head = (before > SLIVER).then(|| (first - 1, before));
        let tail = (after > SLIVER).then(|| (last, after.min(1.0).min(extent)));
        let covered = head.into_iter().chain((first..last).map(|index| (index, 1.0))).chain(tail);
        covered.map(|(index, length)| (index, (length / extent) as f32)).collect()
    })
}
