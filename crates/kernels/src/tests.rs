//! Seeded property tests: the portable set against plain loops, and every other set against it.

use fastrand::Rng;
use itertools::iproduct;

use super::*;
use crate::quant::{ByteKind, Multiplier, OutputRange, round_ties_even};

const ROUNDS: u64 = 150;

pub fn seeds() -> impl Iterator<Item = Rng> {
    (0..ROUNDS).map(Rng::with_seed)
}

pub fn sets() -> Vec<&'static KernelSet> {
    #[cfg(target_arch = "x86_64")]
    return available().into_iter().chain(x86::stand_ins()).collect();
    #[cfg(not(target_arch = "x86_64"))]
    available()
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn kind(rng: &mut Rng) -> ByteKind {
    pick(rng, &[ByteKind::Unsigned, ByteKind::Signed])
}

/// A value of `kind`, often at an end of its range.
fn value(rng: &mut Rng, kind: ByteKind) -> i32 {
    let any = rng.i32(kind.min()..=kind.max());
    pick(rng, &[kind.min(), kind.max(), any, any])
}

fn bytes(rng: &mut Rng, kind: ByteKind, shape: &[usize]) -> Vec<u8> {
    (0..shape.iter().product()).map(|_| value(rng, kind) as u8).collect()
}

fn range(rng: &mut Rng) -> OutputRange {
    let kind = kind(rng);
    let full = OutputRange::full(kind, value(rng, kind));
    let max = rng.i32(full.zero_point..=full.max);
    pick(
        rng,
        &[full, full, OutputRange { min: full.zero_point, ..full }, OutputRange { max, ..full }],
    )
}

fn axis(rng: &mut Rng) -> Axis {
    let (kernel, stride) = (rng.usize(1..=5), pick(rng, &[1, 1, 2, 3]));
    let dilation = pick(rng, &[1, 1, 2]);
    let mut axis =
        Axis { input: 0, output: rng.usize(1..=8), kernel, stride, dilation, padding: 0 };
    axis.padding = rng.usize(..axis.span(1));
    axis.input = (axis.span(axis.output) + 1).saturating_sub(axis.padding + rng.usize(..3)).max(1);
    axis
}

fn window(rng: &mut Rng) -> Window {
    let sliding = Window { batch: rng.usize(1..=2), rows: axis(rng), columns: axis(rng) };
    let (rows, columns) = (Axis::pointwise(rng.usize(1..9)), Axis::pointwise(rng.usize(1..9)));
    let signal = Window { columns: Axis::pointwise(1), ..sliding };
    pick(rng, &[sliding, sliding, sliding, signal, Window { rows, columns, ..sliding }])
}

fn conv_shape(rng: &mut Rng) -> ConvShape {
    let (groups, inputs, outputs) = match rng.u8(..6) {
        0 | 1 => (rng.usize(2..40), 1, pick(rng, &[1, 1, 3])),
        2 => (rng.usize(2..4), rng.usize(2..7), rng.usize(1..36)),
        3 => (1, rng.usize(1..9), rng.usize(1..9)),
        _ => (1, rng.usize(1..22), rng.usize(1..54)),
    };
    ConvShape {
        window: window(rng),
        input_channels: groups * inputs,
        output_channels: groups * outputs,
        groups,
    }
}

/// For each output pixel, its window as (tap, input pixel) without the padding.
fn windows(window: &Window) -> Vec<Vec<(usize, usize)>> {
    let Window { batch, rows, columns } = *window;
    let place = |axis: Axis, output: usize, tap: usize| {
        (output * axis.stride + tap * axis.dilation)
            .checked_sub(axis.padding)
            .filter(|&at| at < axis.input)
    };
    (0..batch * rows.output * columns.output)
        .map(|pixel| {
            let (image, y) =
                (pixel / columns.output / rows.output, pixel / columns.output % rows.output);
            (0..window.taps())
                .filter_map(|tap| {
                    let y = place(rows, y, tap / columns.kernel)?;
                    let x = place(columns, pixel % columns.output, tap % columns.kernel)?;
                    Some((tap, (image * rows.input + y) * columns.input + x))
                })
                .collect()
        })
        .collect()
}

/// Each output from its channel and its (input index, weight index) pairs.
pub fn convolve<T>(shape: &ConvShape, output: impl Fn(usize, &[(usize, usize)]) -> T) -> Vec<T> {
    let depth = shape.input_channels / shape.groups;
    let mut outputs = Vec::new();
    for window in windows(&shape.window) {
        for channel in 0..shape.output_channels {
            let first = channel / (shape.output_channels / shape.groups) * depth;
            let mut pairs = Vec::new();
            for (tap, pixel) in &window {
                let (input, weight) =
                    (pixel * shape.input_channels + first, channel * shape.filter_length());
                pairs.extend((0..depth).map(|level| (input + level, weight + tap * depth + level)));
            }
            outputs.push(output(channel, &pairs));
        }
    }
    outputs
}

/// A factor near `typical`, often a power of two so that ties are common.
fn factor(rng: &mut Rng, typical: f64) -> f64 {
    let near = typical * (0.5 + rng.f64());
    pick(rng, &[near, near, near.log2().round().exp2()])
}

fn rescale(rng: &mut Rng, factors: Vec<f64>) -> Rescale {
    match rng.u8(..4) {
        0 => Rescale::TiesAway(factors),
        1 => Rescale::TiesToEven(factors.iter().map(|&factor| factor as f32).collect()),
        _ => Rescale::RoundTwice(factors.into_iter().map(Multiplier::new).collect()),
    }
}

fn integer_filter(rng: &mut Rng, shape: &ConvShape) -> IntegerFilter {
    let input_kind = kind(rng);
    // Small weights with large factors reach the left shifts; huge biases reach the long right shifts.
    let (spread, bias_limit, typical) = pick(
        rng,
        &[
            (255, 30_000, 1e-3),
            (255, 30_000, 1e-3),
            (2, 60, 0.1),
            (1, 60, 0.8),
            (255, 2_100_000_000, 3e-8),
        ],
    );
    let shared_zero = pick(rng, &[spread - spread / 2, spread - spread / 2, 0, spread, spread / 3]);
    let own_zeros = rng.u8(..6) == 0;
    let mut weights = Vec::new();
    for _ in 0..shape.output_channels {
        let zero = if own_zeros { rng.i16(0..=spread) } else { shared_zero };
        weights.extend((0..shape.filter_length()).map(|_| rng.i16(0..=spread) - zero));
    }
    let count = pick(rng, &[1, shape.output_channels]);
    let mut factors: Vec<f64> = (0..count).map(|_| factor(rng, typical)).collect();
    factors[count / 2] *= pick(rng, &[1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 2e-2]);
    IntegerFilter {
        input_kind,
        input_zero_point: value(rng, input_kind),
        weights,
        bias: (0..shape.output_channels).map(|_| rng.i32(-bias_limit..=bias_limit)).collect(),
        rescale: rescale(rng, factors),
        range: range(rng),
    }
}

/// Holds every set to the definition. Sums wrap, as those of LiteRT do.
fn check_integer(shape: ConvShape, filter: &IntegerFilter, input: &[u8]) {
    let expected = convolve(&shape, |channel, pairs| {
        let steps = |index: usize| filter.input_kind.value(input[index]) - filter.input_zero_point;
        let products = pairs.iter().map(|&(x, w)| steps(x) * i32::from(filter.weights[w]));
        let sum = products.fold(filter.bias[channel], i32::wrapping_add);
        let index = channel % filter.rescale.factors();
        filter.range.byte(match &filter.rescale {
            Rescale::RoundTwice(multipliers) => multipliers[index].round_twice(sum),
            Rescale::TiesAway(factors) => (f64::from(sum) * factors[index]).round() as i32,
            Rescale::TiesToEven(scales) => (sum as f32 * scales[index]).round_ties_even() as i32,
        })
    });
    for set in sets() {
        let mut output = vec![0; expected.len()];
        IntegerConv::new(set, shape, filter).run(input, &mut output);
        assert!(output == expected, "{} differs: {shape:?}, {:?}", set.name, filter.rescale);
    }
}

fn check_random_integer(rng: &mut Rng, shape: ConvShape) {
    let filter = integer_filter(rng, &shape);
    let input = bytes(rng, filter.input_kind, &shape.window.input_shape(shape.input_channels));
    check_integer(shape, &filter, &input);
}

#[test]
fn integer_convolutions_follow_the_definition() {
    for mut rng in seeds() {
        let shape = conv_shape(&mut rng);
        check_random_integer(&mut rng, shape);
    }
}

#[test]
fn bands_and_threads_change_nothing() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let axis = Axis { input: 37, output: 37, kernel: 3, stride: 1, dilation: 1, padding: 1 };
    let sliding = Window { batch: 1, rows: axis, columns: axis };
    let layers = [(sliding, 2, 1), (sliding, 24, 24), (Window::pointwise(1001), 9, 1)];
    for (mut rng, (window, input_channels, groups)) in seeds().zip(layers) {
        let shape = ConvShape { window, input_channels, output_channels: 24, groups };
        pool.install(|| check_random_integer(&mut rng, shape));
    }
}

/// Such layers take Winograd's path on sets without byte products.
#[test]
fn layers_of_three_by_three_follow_the_definition() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let shape = |[rows, columns]: [usize; 2], padding, input_channels, output_channels| {
        let axis = |output| Axis {
            input: output + 2 - 2 * padding,
            output,
            kernel: 3,
            stride: 1,
            dilation: 1,
            padding,
        };
        let window = Window { batch: 1, rows: axis(rows), columns: axis(columns) };
        ConvShape { window, input_channels, output_channels, groups: 1 }
    };
    for mut rng in seeds().take(10) {
        let sides = [rng.usize(4..14), rng.usize(4..9)];
        let shape = shape(sides, rng.usize(..2), rng.usize(16..36), rng.usize(9..36));
        check_random_integer(&mut rng, shape);
        pool.install(|| check_random_integer(&mut rng, shape));
    }
    // Four times the sum just fits 32 bits, and then just does not.
    for depth in [917, 918] {
        let filter = IntegerFilter {
            input_kind: ByteKind::Unsigned,
            input_zero_point: 0,
            weights: vec![255; 9 * 9 * depth],
            bias: vec![0; 9],
            rescale: Rescale::RoundTwice(vec![Multiplier::new(1e-7)]),
            range: OutputRange::full(ByteKind::Signed, 0),
        };
        check_integer(shape([4, 4], 0, depth, 9), &filter, &vec![255; 36 * depth]);
    }
}

/// Inputs and weights sit at the ends of their ranges, where a narrow intermediate would saturate.
#[test]
fn the_largest_products_add_up_without_saturating() {
    let cases = iproduct!([-255, -128, -127, 127, 255], [(-128, 127), (127, -128), (-128, 0)]);
    // The sums of the last shape leave 32 bits.
    let shapes = [(5, 300, 2 * job::LANES), (1, 40_000, 1)];
    for ((weight, (input, zero)), (rows, depth, units)) in iproduct!(cases, shapes) {
        let typical = 0.4 / f64::from(i16::abs(weight)) / depth as f64;
        let filter = IntegerFilter {
            input_kind: ByteKind::Signed,
            input_zero_point: zero,
            weights: vec![weight; units * depth],
            bias: vec![0; units],
            rescale: Rescale::RoundTwice(vec![Multiplier::new(typical)]),
            range: OutputRange::full(ByteKind::Signed, 0),
        };
        let input = vec![i8::cast_unsigned(input); rows * depth];
        check_integer(ConvShape::fully_connected(rows, depth, units), &filter, &input);
    }
}

#[test]
fn factors_of_every_size_follow_the_definition() {
    let shape = ConvShape::fully_connected(5, 1, 70);
    for mut rng in seeds().take(24) {
        // A channel for each power of two, with a bias that brings it near the output's range or
        // to an end of 32 bits. Half the layers only shift right, which has its own code.
        let most = pick(&mut rng, &[0.49, f64::INFINITY]);
        let factors = (-35..35).map(|power| factor(&mut rng, 2_f64.powi(power)).min(most));
        let factors: Vec<f64> = factors.collect();
        let bias = factors.iter().map(|factor| {
            let near = (f64::from(rng.i32(-200..200)) / 2.0 / factor) as i32;
            pick(&mut rng, &[near, near, i32::MIN, i32::MAX])
        });
        let filter = IntegerFilter {
            bias: bias.collect(),
            weights: vec![1; 70],
            input_kind: ByteKind::Signed,
            input_zero_point: 0,
            rescale: rescale(&mut rng, factors),
            range: range(&mut rng),
        };
        check_integer(shape, &filter, &[0, 1, -1, 2, -3].map(i8::cast_unsigned));
    }
}

#[test]
fn unscaled_sums_follow_the_definition() {
    let one_row = ConvShape::fully_connected(1, 12, 90);
    for (seed, mut rng) in seeds().take(40).enumerate() {
        let shape = if seed == 0 { one_row } else { conv_shape(&mut rng) };
        let inputs = shape.window.input_shape(shape.input_channels).iter().product();
        let mut values = |count: usize, least: i16, most: i16| -> Vec<i16> {
            (0..count).map(|_| [least, most, rng.i16(least..=most)][rng.usize(..3)]).collect()
        };
        let input = values(inputs, i16::MIN, i16::MAX);
        let weights = values(shape.output_channels * shape.filter_length(), -255, 255);
        let expected = convolve(&shape, |_, pairs| {
            let products = pairs.iter().map(|&(x, w)| i32::from(input[x]) * i32::from(weights[w]));
            products.fold(0, i32::wrapping_add)
        });
        for set in sets() {
            let mut sums = vec![0; expected.len()];
            SumConv::new(set, shape, &weights).run(&input, &mut sums);
            assert!(sums == expected, "{} differs: {shape:?}", set.name);
        }
    }
}

#[test]
fn float_convolutions_follow_the_definition() {
    for (seed, mut rng) in seeds().take(50).enumerate() {
        let shape = conv_shape(&mut rng);
        // Small integers add up exactly in any order, fused or not.
        let mut floats =
            |count: usize| (0..count).map(|_| f32::from(rng.i8(-9..=9))).collect::<Vec<_>>();
        let mut input = floats(shape.window.input_shape(shape.input_channels).iter().product());
        input[0] = if seed % 5 == 0 { f32::NAN } else { input[0] };
        let filter = FloatFilter {
            weights: floats(shape.output_channels * shape.filter_length()),
            bias: floats(shape.output_channels),
            bounds: [[f32::NEG_INFINITY, f32::INFINITY], [0.0, 60.0]][seed % 2],
        };
        let expected = convolve(&shape, |channel, pairs| {
            let sum: f32 = pairs.iter().map(|&(x, w)| input[x] * filter.weights[w]).sum();
            (sum + filter.bias[channel]).clamp(filter.bounds[0], filter.bounds[1])
        });
        for set in sets() {
            let mut output = vec![0.0; expected.len()];
            FloatConv::new(set, shape, &filter).run_then(&input, &mut output, None);
            let same = |(a, b): (&f32, &f32)| a == b || (a.is_nan() && b.is_nan());
            assert!(output.iter().zip(&expected).all(same), "{} differs at seed {seed}", set.name);
        }
    }
}

#[test]
fn additions_equal_the_portable_ones() {
    for (seed, mut rng) in seeds().enumerate() {
        let addends = [kind(&mut rng), kind(&mut rng)]
            .map(|kind| Addend { kind, zero_point: value(&mut rng, kind) });
        let mut inputs = [0.5, factor(&mut rng, 0.2)];
        rng.shuffle(&mut inputs);
        let rescale = match rng.u8(..3) {
            0 => AddRescale::TiesToEven(inputs.map(|factor| factor as f32)),
            _ => AddRescale::FixedPoint {
                inputs: inputs.map(Multiplier::new),
                output: Multiplier::new(factor(&mut rng, 2e-6)),
                subtract: rng.bool(),
            },
        };
        let add = Add { addends, rescale, range: range(&mut rng) };
        let length = rng.usize(1..600);
        let [a, b] = addends.map(|addend| bytes(&mut rng, addend.kind, &[length]));
        let expected: Vec<u8> = a.iter().zip(&b).map(|(&a, &b)| add.byte(a, b)).collect();
        for set in sets() {
            let mut output = vec![0; length];
            set.add(&add, &a, &b, &mut output);
            assert!(output == expected, "{} differs at seed {seed}: {add:?}", set.name);
        }
    }
}

/// The few pairs of bytes for which an estimate is wrong must all be computed the long way.
#[test]
fn additions_are_exact_for_every_pair_of_bytes() {
    let (a, b): (Vec<u8>, Vec<u8>) = iproduct!(0..=255, 0..=255).unzip();
    for mut rng in seeds().take(12) {
        let addends =
            [kind(&mut rng); 2].map(|kind| Addend { kind, zero_point: value(&mut rng, kind) });
        let rescale = AddRescale::FixedPoint {
            inputs: [0.5, 0.1 + 0.4 * rng.f64()].map(Multiplier::new),
            output: Multiplier::new((0.5 + rng.f64()) * 1e-6),
            subtract: rng.bool(),
        };
        let add = Add { addends, rescale, range: OutputRange::full(ByteKind::Signed, 0) };
        let expected: Vec<u8> = a.iter().zip(&b).map(|(&a, &b)| add.byte(a, b)).collect();
        for set in sets() {
            let mut output = vec![0; expected.len()];
            set.add(&add, &a, &b, &mut output);
            assert!(output == expected, "{} differs: {add:?}", set.name);
        }
    }
}

#[test]
fn products_and_tables_equal_the_portable_ones() {
    for mut rng in seeds() {
        let factors =
            [kind(&mut rng); 2].map(|kind| Addend { kind, zero_point: value(&mut rng, kind) });
        let typical = pick(&mut rng, &[4e-3, 4e-3, 0.1, 1.0]);
        let multiplier = Multiplier::new(factor(&mut rng, typical));
        let multiply = Multiply { factors, multiplier, range: range(&mut rng) };
        let length = rng.usize(1..400);
        let [a, b] = factors.map(|factor| bytes(&mut rng, factor.kind, &[length]));
        let table: [u8; 256] = std::array::from_fn(|_| rng.u8(..));
        let products: Vec<u8> = a.iter().zip(&b).map(|(&a, &b)| multiply.byte(a, b)).collect();
        let entries: Vec<u8> = a.iter().map(|&byte| table[usize::from(byte)]).collect();
        for set in sets() {
            let mut output = vec![0; length];
            set.multiply(&multiply, &a, &b, &mut output);
            assert!(output == products, "{} differs: {multiply:?}", set.name);
            set.look_up(&table, &a, &mut output);
            assert!(output == entries, "{} has other entries", set.name);
        }
    }
}

#[test]
fn pooling_follows_the_definition() {
    for (seed, mut rng) in seeds().enumerate() {
        let (mut window, kind, channels) = (window(&mut rng), kind(&mut rng), rng.usize(1..40));
        if seed % 5 == 0 {
            let count = rng.usize(1..100);
            window.rows = Axis { output: 1, kernel: count, ..Axis::pointwise(count) };
            window.columns = Axis::pointwise(1);
        }
        let input = bytes(&mut rng, kind, &window.input_shape(channels));
        let bounds = [kind.min() + rng.i32(0..100), kind.max() - rng.i32(0..100)];
        let finish = |sum: i32, count: i32| (sum / count.max(1) + sum + 7 * count) as u8;
        let (mut maxima, mut sums) = (Vec::new(), Vec::new());
        for taps in windows(&window) {
            for channel in 0..channels {
                let values =
                    taps.iter().map(|(_, pixel)| kind.value(input[pixel * channels + channel]));
                maxima.push(values.clone().fold(bounds[0], i32::max).min(bounds[1]) as u8);
                sums.push(finish(values.sum(), taps.len() as i32));
            }
        }
        for set in sets() {
            let mut output = vec![0; maxima.len()];
            pool::max_bytes(set, &window, kind, bounds, &input, &mut output);
            assert!(output == maxima, "{} has other maxima at seed {seed}", set.name);
            pool::sum_bytes(set, &window, kind, finish, &input, &mut output);
            assert!(output == sums, "{} has other sums at seed {seed}", set.name);
        }
    }
}

#[test]
fn averages_round_ties_away_from_zero() {
    for mut rng in seeds() {
        let most = pick(&mut rng, &[4, 50, 60_000]);
        let count = rng.i32(1..=most);
        let near_tie = rng.i32(-32_768..32_767) * count + count / 2;
        for sum in (near_tie - 2..=near_tie + 2).chain(-count..=count.min(9)) {
            let expected = (sum + sum.signum() * (count / 2)) / count;
            assert_eq!(reference::steps::average(sum, count), expected, "{sum} / {count}");
        }
    }
    assert_eq!(reference::steps::average(0, 0), 0);
}

#[test]
fn quantization_rounds_ties_to_even_and_saturates() {
    for mut rng in seeds() {
        let (range, scale) = (range(&mut rng), factor(&mut rng, 0.5) as f32);
        let mut input: Vec<f32> =
            (0..rng.usize(..90)).map(|_| f32::from(rng.i16(-600..600)) / 4.0).collect();
        input.extend([f32::INFINITY, f32::NEG_INFINITY, 3e9, -3e9]);
        rng.shuffle(&mut input);
        let expected: Vec<u8> =
            input.iter().map(|x| range.byte((x / scale).round_ties_even() as i32)).collect();
        for set in sets() {
            let mut output = vec![0; input.len()];
            set.quantize(&input, scale, range, &mut output);
            assert_eq!(output, expected, "{}", set.name);
        }
    }
    assert_eq!([0.5, 1.5, -2.5].map(round_ties_even), [0, 2, -2]);
}

#[test]
fn transposition_equals_ndarrays() {
    for mut rng in seeds() {
        let shape: Vec<usize> = (0..rng.usize(..6)).map(|_| rng.usize(1..5)).collect();
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut axes);
        let input: Vec<usize> = (0..shape.iter().product()).collect();
        let view = ndarray::ArrayViewD::from_shape(&shape[..], &input).unwrap();
        let expected: Vec<usize> = view.permuted_axes(&axes[..]).iter().copied().collect();
        let mut output = vec![0; input.len()];
        transpose(&shape, &axes, &input, &mut output);
        assert_eq!(output, expected, "{shape:?} by {axes:?}");
    }
}

#[test]
fn large_matrices_of_bytes_and_words_are_transposed() {
    for mut rng in seeds() {
        let [count, rows, columns] = [rng.usize(1..3), rng.usize(1..50), rng.usize(1..50)];
        let words: Vec<u32> = (0..count * rows * columns).map(|_| rng.u32(..)).collect();
        let bytes: Vec<u8> = words.iter().map(|&word| word as u8).collect();
        let (mut turned_words, mut turned_bytes) = (words.clone(), bytes.clone());
        transpose(&[rows, count, columns], &[1, 2, 0], &words, &mut turned_words);
        transpose(&[count, rows, columns], &[0, 2, 1], &bytes, &mut turned_bytes);
        for (at, (matrix, column, row)) in iproduct!(0..count, 0..columns, 0..rows).enumerate() {
            assert_eq!(turned_words[at], words[(row * count + matrix) * columns + column]);
            assert_eq!(turned_bytes[at], bytes[(matrix * rows + row) * columns + column]);
        }
    }
}
