//! The bilinear resizes of TensorFlow and Arm NN. Both blend 2x2 pixels in f32 and do not round.

use super::{Axis, sample};
use crate::Picture;

/// `tf.image.resize` with its defaults: pixel centres at halves, and no antialiasing.
pub fn tensorflow(picture: &Picture, x: &Axis, y: &Axis) -> Vec<f32> {
    let locate = |position, source, resized| (position + 0.5) * (source / resized) - 0.5;
    bilinear(picture, x, y, locate, |a, b, weight| a + (b - a) * weight)
}

/// The resize of Arm NN's test programs, which lines up the pixels' top left corners.
pub fn armnn(picture: &Picture, x: &Axis, y: &Axis) -> Vec<f32> {
    let locate = |position, source, resized| position * (source / resized);
    bilinear(picture, x, y, locate, |a, b, weight| weight * b + (1.0 - weight) * a)
}

/// `align_corners` of TensorFlow 1 and PyTorch.
pub fn aligned_corners(picture: &Picture, x: &Axis, y: &Axis) -> Vec<f32> {
    let locate =
        |position, source, resized| position * (source - 1.0) / f32::max(resized - 1.0, 1.0);
    bilinear(picture, x, y, locate, |a, b, weight| a + (b - a) * weight)
}

fn bilinear(
    picture: &Picture,
    x: &Axis,
    y: &Axis,
    locate: impl Fn(f32, f32, f32) -> f32,
    blend: impl Fn(f32, f32, f32) -> f32,
) -> Vec<f32> {
    let neighbours = |axis: &Axis| {
        axis.tabulate(|position| {
            let at = locate(position as f32, axis.source as f32, axis.resized as f32);
            let inside = |index: f32| (index as usize).min(axis.source - 1);
            (inside(at.floor()), inside(at.ceil()), at - at.floor())
        })
    };
    let (columns, rows) = (neighbours(x), neighbours(y));
    sample(picture, &columns, &rows, |&(left, right, across), &(top, bottom, down), channel| {
        let row = |y| blend(channel.at(left, y).into(), channel.at(right, y).into(), across);
        blend(row(top), row(bottom), down)
    })
}
