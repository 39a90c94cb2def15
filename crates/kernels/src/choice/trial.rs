//! A few layers that stand for a classifier, to time kernel sets with.

use std::hint::black_box;
use std::time::Instant;

use crate::quant::{ByteKind, Multiplier, OutputRange};
use crate::{
    Axis, ConvShape, FloatConv, FloatFilter, IntegerConv, IntegerFilter, KernelSet, Rescale, Window,
};

/// The sets take turns, and each one's best round counts. So neither a clock that is still speeding
/// up nor another process decides.
const ROUNDS: usize = 6;
const SIDE: usize = 6;
const MAX_CHANNELS: usize = 96;

/// Each set's time for about half a million multiplications.
pub fn microseconds(sets: &[&'static KernelSet]) -> Vec<u32> {
    let mut trials: Vec<_> = sets.iter().map(|set| trial(set)).collect();
    let mut best = vec![u32::MAX; sets.len()];
    for _ in 0..ROUNDS {
        for (trial, best) in trials.iter_mut().zip(&mut best) {
            let start = Instant::now();
            trial();
            *best = (start.elapsed().as_micros().try_into().unwrap_or(u32::MAX)).min(*best);
        }
    }
    best
}

/// Mostly 8-bit pointwise layers, as on most boards, with a depthwise, a 3 by 3 and a float one.
fn trial(set: &'static KernelSet) -> impl FnMut() {
    let shape = |kernel: usize, input_channels, output_channels, groups| {
        let axis = Axis { kernel, padding: kernel / 2, ..Axis::pointwise(SIDE) };
        let window = Window { batch: 1, rows: axis, columns: axis };
        ConvShape { window, input_channels, output_channels, groups }
    };
    let weights = |shape: ConvShape| {
        (0..shape.output_channels * shape.filter_length()).map(|index| (index % 255) as i16 - 127)
    };
    let wide = MAX_CHANNELS;
    let shapes = [
        shape(1, 32, wide, 1),
        shape(3, wide, wide, wide),
        shape(1, wide, 64, 1),
        shape(3, 16, 16, 1),
    ];
    let layers = shapes.map(|shape| {
        let filter = IntegerFilter {
            input_kind: ByteKind::Signed,
            input_zero_point: -128,
            weights: weights(shape).collect(),
            bias: vec![0; shape.output_channels],
            rescale: Rescale::RoundTwice(vec![Multiplier::new(1e-3)]),
            range: OutputRange::full(ByteKind::Signed, -128),
        };
        (shape, IntegerConv::new(set, shape, &filter))
    });
    let float_shape = shape(1, 64, 16, 1);
    let weights = weights(float_shape).map(f32::from).collect();
    let filter = FloatFilter { weights, bias: vec![0.0; 16], bounds: [0.0, 6.0] };
    let float_layer = FloatConv::new(set, float_shape, &filter);

    const PIXELS: usize = SIDE * SIDE;
    let (bytes, mut byte_output) = (vec![3; PIXELS * wide], vec![0; PIXELS * wide]);
    let (floats, mut float_output) = (vec![0.5; PIXELS * 64], vec![0.0; PIXELS * 16]);
    move || {
        for (shape, layer) in &layers {
            let output = &mut byte_output[..PIXELS * shape.output_channels];
            layer.run(&bytes[..PIXELS * shape.input_channels], black_box(output));
        }
        float_layer.run_then(&floats, black_box(&mut float_output), None);
    }
}
