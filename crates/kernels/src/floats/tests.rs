//! Seeded property tests of each set's float kernels, against their definitions in float64.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use fastrand::Rng;

use super::curves::Curve;
use crate::moments::Epsilon;
use crate::tests::{convolve, pick, seeds, sets};
use crate::{Axis, ConvShape, FloatConv, FloatFilter, PORTABLE, Window};

const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
const EXTREMES: [f32; 9] =
    [0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, 1e10, -1e10, 1e-30];

fn floats(rng: &mut Rng, count: usize, reach: f32) -> Vec<f32> {
    (0..count).map(|_| (2.0 * rng.f32() - 1.0) * reach).collect()
}

fn is_near(ours: f32, real: f64, error: f64) -> bool {
    match real as f32 {
        rounded if rounded.is_finite() => (f64::from(ours) - real).abs() <= error,
        rounded => ours == rounded || (ours.is_nan() && rounded.is_nan()),
    }
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn curves_follow_their_definitions() {
    type Definition = fn(f64) -> f64;
    let definitions: [(Curve, Definition); 8] = [
        (Curve::Exponential, f64::exp),
        (Curve::Logistic, logistic),
        (Curve::Swish, |x| x * logistic(x)),
        (Curve::HardSwish, |x| x * ((x + 3.0) / 6.0).clamp(0.0, 1.0)),
        (Curve::Tanh, f64::tanh),
        (Curve::Erf, libm::erf),
        (Curve::Gelu, |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        (Curve::TanhGelu, |x| x * logistic(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x))),
    ];
    for mut rng in seeds() {
        let (length, reach) = (rng.usize(..150), pick(&mut rng, &[0.01, 1.0, 4.0, 16.0, 120.0]));
        let mut input = floats(&mut rng, length, reach);
        input.extend(EXTREMES.iter().filter(|_| rng.bool()));
        for (set, (curve, definition)) in itertools::iproduct!(sets(), definitions) {
            let mut output = vec![0.0; input.len()];
            set.curve(curve, &input, &mut output);
            for (&x, ours) in input.iter().zip(output) {
                let real = definition(x.into());
                // GELU's tail is held to a hundredth of itself, and to the last place of its input.
                let tail = match curve {
                    Curve::Gelu | Curve::TanhGelu if x > -4.5 => {
                        (0.01 * real.abs()).min(1.5e-7 * f64::from(x.abs()))
                    }
                    Curve::Gelu | Curve::TanhGelu if x > -13.0 => 1e-7 * f64::from(x.abs()),
                    _ => 0.0,
                };
                let error = 6e-7 * real.abs() + tail + 1e-35;
                assert!(
                    is_near(ours, real, error),
                    "{} {curve:?}({x}) = {ours}, not {real}",
                    set.name
                );
            }
        }
    }
}

/// A gate that is a little off 0 or 1 would let a share of a huge value through.
#[test]
fn gates_open_and_close_fully() {
    for set in sets() {
        for (curve, expected) in [
            (Curve::Logistic, [0.0, 1.0]),
            (Curve::Tanh, [-1.0, 1.0]),
            (Curve::Erf, [-1.0, 1.0]),
            (Curve::Swish, [0.0, 1e9]),
            (Curve::HardSwish, [0.0, 1e9]),
            (Curve::Gelu, [0.0, 1e9]),
            (Curve::TanhGelu, [0.0, 1e9]),
        ] {
            let mut output = [0.5; 2];
            set.curve(curve, &[-1e9, 1e9], &mut output);
            assert_eq!(output, expected, "{} {curve:?}", set.name);
        }
    }
}

#[test]
fn softmax_follows_its_definition() {
    for mut rng in seeds() {
        let (rows, length, beta) =
            (rng.usize(1..12), rng.usize(1..90), pick(&mut rng, &[1.0, 0.5]));
        let mut input = floats(&mut rng, rows * length, 60.0);
        input[rng.usize(..rows * length)] = pick(&mut rng, &EXTREMES);
        for set in sets() {
            let mut output = vec![0.0; input.len()];
            set.softmax(length, beta, &input, &mut output);
            for (row, ours) in input.chunks(length).zip(output.chunks(length)) {
                let most = row.iter().copied().fold(f32::MIN, f32::max);
                let terms = row.iter().map(|x| f64::from((x - most) * beta).exp());
                let sum: f64 = terms.clone().sum();
                for (real, &ours) in terms.map(|term| term / sum).zip(ours) {
                    assert!(
                        is_near(ours, real, 6e-7 * real + 3e-45),
                        "{}: {ours}, not {real}",
                        set.name
                    );
                }
            }
        }
    }
}

#[test]
fn moments_have_the_same_bits_in_every_set() {
    for mut rng in seeds() {
        let [tables, rows, columns] = [rng.usize(1..3), rng.usize(1..12), rng.usize(1..70)];
        let count = tables * rows * columns;
        let input: Vec<f32> =
            (0..count).map(|_| (rng.f32() - 0.5) * 2_f32.powi(rng.i32(-30..30))).collect();
        let results = |set: &crate::KernelSet| {
            let (mut sums, mut standard) = (vec![0.0; tables * columns], vec![0.0; count]);
            set.column_sums([rows, columns], 3.0, &input, &mut sums);
            set.standardize(columns, Epsilon::OnVariance(1e-5), &input, &mut standard);
            (set.sum(&input), sums, standard)
        };
        for set in sets() {
            assert!(results(set) == results(&PORTABLE), "{} differs", set.name);
        }
    }
}

fn axis(rng: &mut Rng, output: usize, kernel: usize, stride: usize, dilation: usize) -> Axis {
    let mut axis =
        Axis { input: 0, output, kernel, stride, dilation, padding: rng.usize(..=kernel) };
    axis.input = axis.span(output).saturating_sub(axis.padding + rng.usize(..=kernel)).max(1);
    axis
}

fn random_layer(rng: &mut Rng, shape: &ConvShape) -> (FloatFilter, Vec<f32>) {
    let filter = FloatFilter {
        weights: floats(rng, shape.output_channels * shape.filter_length(), 1.0),
        bias: floats(rng, shape.output_channels, 1.0),
        bounds: pick(rng, &[UNBOUNDED, [0.0, 6.0]]),
    };
    (filter, floats(rng, shape.window.input_shape(shape.input_channels).iter().product(), 1.0))
}

fn run(layer: FloatConv, input: &[f32], outputs: usize) -> Vec<f32> {
    let mut output = vec![f32::NAN; outputs];
    layer.run_then(input, &mut output, None);
    output
}

#[test]
fn sliding_depthwise_layers_add_in_the_order_of_the_weights() {
    for mut rng in seeds().take(60) {
        let (taps, stride) = pick(&mut rng, &[(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)]);
        let [height, width, channels] = [rng.usize(1..5), rng.usize(4..20), rng.usize(8..40)];
        let [tall, step, dilation] = [rng.usize(1..6), rng.usize(1..3), rng.usize(1..3)];
        let window = Window {
            batch: rng.usize(1..3),
            rows: axis(&mut rng, height, tall, step, dilation),
            columns: axis(&mut rng, width, taps, stride, 1),
        };
        let shape = ConvShape {
            window,
            input_channels: channels,
            output_channels: channels,
            groups: channels,
        };
        let (filter, input) = random_layer(&mut rng, &shape);
        let [rounded, fused] = [|x, w, sum| x * w + sum, libm::fmaf as fn(f32, f32, f32) -> f32]
            .map(|add| {
                convolve(&shape, |channel, pairs| {
                    let sum = pairs.iter().fold(filter.bias[channel], |sum, &(x, w)| {
                        add(input[x], filter.weights[w], sum)
                    });
                    sum.clamp(filter.bounds[0], filter.bounds[1])
                })
            });
        for set in sets() {
            let ours = run(FloatConv::rounding_products(set, shape, &filter), &input, fused.len());
            assert!(ours == rounded, "{} differs: {shape:?}", set.name);
            let ours = run(FloatConv::new(set, shape, &filter), &input, fused.len());
            assert!(ours == fused || ours == rounded, "{} differs: {shape:?}", set.name);
        }
    }
}

#[test]
fn winograds_layers_round_little_and_keep_infinities() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for (seed, mut rng) in seeds().take(8).enumerate() {
        let [height, width] = [rng.usize(7..14), rng.usize(7..11)];
        let (rows, columns) = (axis(&mut rng, height, 3, 1, 1), axis(&mut rng, width, 3, 1, 1));
        let [input_channels, output_channels] = [rng.usize(16..24), rng.usize(16..36)];
        let shape = ConvShape {
            window: Window { batch: 1, rows, columns },
            input_channels,
            output_channels,
            groups: 1,
        };
        let (filter, mut input) = random_layer(&mut rng, &shape);
        // A huge value must not spill over into the outputs beside its windows.
        let place = rng.usize(..input.len());
        input[place] = [0.0, 1e12, f32::INFINITY, f32::NAN][seed % 4];
        let expected = convolve(&shape, |channel, pairs| {
            let products =
                pairs.iter().map(|&(x, w)| f64::from(input[x]) * f64::from(filter.weights[w]));
            let sum = products.sum::<f64>() + f64::from(filter.bias[channel]);
            let size: f64 = pairs
                .iter()
                .map(|&(x, _)| f64::from(input[x].abs()))
                .filter(|x| x.is_finite())
                .sum();
            (sum.clamp(filter.bounds[0].into(), filter.bounds[1].into()), 5e-7 * size)
        });
        for set in sets() {
            let compute = || run(FloatConv::regrouped(set, shape, &filter), &input, expected.len());
            let output = if seed < 4 { compute() } else { pool.install(compute) };
            for (ours, &(real, error)) in output.into_iter().zip(&expected) {
                assert!(
                    is_near(ours, real, error),
                    "{}: {ours}, not {real}, at seed {seed}",
                    set.name
                );
            }
        }
    }
}

#[test]
fn a_matrix_multiplies_as_its_columns_would() {
    for mut rng in seeds().take(40) {
        let [rows, depth, columns] = [rng.usize(1..30), rng.usize(1..20), rng.usize(1..70)];
        let mut whole = |count| (0..count).map(|_| f32::from(rng.i8(..))).collect::<Vec<_>>();
        let (left, right) = (whole(rows * depth), whole(depth * columns));
        let dot = |at: usize| {
            (0..depth)
                .map(|k| left[at / columns * depth + k] * right[k * columns + at % columns])
                .sum()
        };
        let expected: Vec<f32> = (0..rows * columns).map(dot).collect();
        for set in sets() {
            let ours = run(FloatConv::of_matrix(set, rows, &right, columns), &left, expected.len());
            assert!(ours == expected, "{} differs", set.name);
        }
    }
}
