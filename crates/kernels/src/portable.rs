//! The kernels that define every result, in plain Rust for any CPU.
//!
//! The element-wise loops are `inline(always)` so that a vector set can compile them again with its
//! own CPU features.

use super::add::{Add, Multiply};
use super::job::{ConvJob, Element, LANES, Unscaled};
use super::packing::{Packing, STACK};
use super::set::{Kernel, KernelSet, Loops, Stack, vectorized};
use crate::quant::{ByteKind, OutputRange, bounded, round_ties_even};

const DENSE: Packing = Packing::Dense { interleave: 1, step: 1 };
const DEPTHWISE: Packing = Packing::Depthwise { interleave: 1 };

pub const LOOPS: Loops =
    Loops { widen, stack, add, multiply, look_up, requantize: None, max_into, sum_into, quantize };

pub static SET: KernelSet = KERNELS;

pub const KERNELS: KernelSet = KernelSet {
    name: "portable",
    wide: Kernel { packing: DENSE, entry: dense },
    depthwise: Kernel { packing: DEPTHWISE, entry: depthwise },
    dot: None,
    unscaled_dense: Kernel { packing: DENSE, entry: dense },
    unscaled_depthwise: Kernel { packing: DEPTHWISE, entry: depthwise },
    float_dense: Kernel { packing: DENSE, entry: float_dense },
    float_depthwise: Kernel { packing: DEPTHWISE, entry: depthwise },
    floats: crate::floats::PORTABLE,
    loops: LOOPS,
};

/// The arithmetic of a convolution on one element type.
trait Scalar: Element {
    type Sum: Copy;

    fn bias(block: &Self::Block) -> [Self::Sum; LANES];
    fn accumulate(sum: Self::Sum, input: Self, weight: Self) -> Self::Sum;
    fn output(
        finish: &Self::Finish,
        block: &Self::Block,
        lane: usize,
        sum: Self::Sum,
    ) -> Self::Stored;
}

impl Scalar for i16 {
    type Sum = i32;

    fn bias(block: &Self::Block) -> [i32; LANES] {
        block.bias
    }

    fn accumulate(sum: i32, input: i16, weight: i16) -> i32 {
        sum.wrapping_add(i32::from(input) * i32::from(weight))
    }

    fn output(finish: &Self::Finish, block: &Self::Block, lane: usize, sum: i32) -> u8 {
        finish.byte(block, lane, sum)
    }
}

impl Scalar for Unscaled {
    type Sum = i32;

    fn bias(block: &Self::Block) -> [i32; LANES] {
        *block
    }

    fn accumulate(sum: i32, input: Self, weight: Self) -> i32 {
        i16::accumulate(sum, input.0, weight.0)
    }

    fn output((): &(), _: &Self::Block, _: usize, sum: i32) -> i32 {
        sum
    }
}

impl Scalar for f32 {
    type Sum = f32;

    fn bias(block: &Self::Block) -> [f32; LANES] {
        *block
    }

    #[inline(always)]
    fn accumulate(sum: f32, input: f32, weight: f32) -> f32 {
        sum + input * weight
    }

    #[inline(always)]
    fn output(bounds: &Self::Finish, _: &Self::Block, _: usize, sum: f32) -> f32 {
        bounded(sum, *bounds)
    }
}

/// Every output channel sees every input of the window.
fn dense<E: Scalar>(job: &ConvJob<E>, output: &mut [E::Stored]) {
    for_each_output(job, output, |sums, window, _, weights| {
        for (&run, weights) in job.runs.iter().zip(weights.chunks_exact(job.run_length)) {
            for (&input, weights) in window[run..].iter().zip(weights) {
                for lane in 0..LANES {
                    sums[lane] = E::accumulate(sums[lane], input, weights[lane]);
                }
            }
        }
    });
}

/// [`dense`] on floats, several pixels at a time. Every set uses it for layers that round each product.
fn float_dense(job: &ConvJob<f32>, output: &mut [f32]) {
    const PIXELS: usize = 2;
    let weights = job.weights.chunks_exact(job.block_weights());
    vectorized(
        #[inline(always)]
        || {
            for (index, (bias, weights)) in job.blocks.iter().zip(weights).enumerate() {
                let weights = weights.as_chunks::<LANES>().0;
                for (tile, starts) in job.pixels.chunks(PIXELS).enumerate() {
                    let [mut first, mut second] = [*bias; PIXELS];
                    for (run, weights) in job.runs.iter().zip(weights.chunks_exact(job.run_length))
                    {
                        let inputs = |pixel: usize| &job.staged[starts[pixel] + run..];
                        for ((a, b), weights) in
                            inputs(0).iter().zip(inputs(starts.len() - 1)).zip(weights)
                        {
                            for lane in 0..LANES {
                                first[lane] += a * weights[lane];
                                second[lane] += b * weights[lane];
                            }
                        }
                    }
                    for (pixel, sums) in (tile * PIXELS..).zip([first, second]).take(starts.len()) {
                        let output = &mut output[pixel * job.output_stride + index * LANES..];
                        let results = sums.map(|sum| bounded(sum, job.finish));
                        match job.block_channels(index) {
                            LANES => output[..LANES].copy_from_slice(&results),
                            count => output[..count].copy_from_slice(&results[..count]),
                        }
                    }
                }
            }
        },
    );
}

/// Every output channel sees its own channel of the window.
fn depthwise<E: Scalar>(job: &ConvJob<E>, output: &mut [E::Stored]) {
    for_each_output(job, output, |sums, window, first_channel, weights| {
        for (&tap, weights) in job.runs.iter().zip(weights) {
            let inputs = &window[tap + first_channel..][..LANES];
            for lane in 0..LANES {
                sums[lane] = E::accumulate(sums[lane], inputs[lane], weights[lane]);
            }
        }
    });
}

/// For each block and pixel: starts from the bias, lets `multiply` add the window, and stores.
fn for_each_output<E: Scalar>(
    job: &ConvJob<E>,
    output: &mut [E::Stored],
    multiply: impl Fn(&mut [E::Sum; LANES], &[E], usize, &[[E; LANES]]),
) {
    let weights = job.weights.chunks_exact(job.block_weights());
    for (index, (block, weights)) in job.blocks.iter().zip(weights).enumerate() {
        let first_channel = index * LANES;
        for (pixel, &start) in job.pixels.iter().enumerate() {
            let mut sums = E::bias(block);
            multiply(&mut sums, &job.staged[start..], first_channel, weights.as_chunks().0);
            let output = &mut output[pixel * job.output_stride + first_channel..];
            for (lane, output) in output[..job.block_channels(index)].iter_mut().enumerate() {
                *output = E::output(&job.finish, block, lane, sums[lane]);
            }
        }
    }
}

/// Each byte's distance from the zero point.
#[inline(always)]
pub fn widen(input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
    let (sign_bit, zero) = (kind.sign_bit(), (zero_point - kind.min()) as i16);
    for (output, byte) in output.iter_mut().zip(input) {
        *output = i16::from(byte ^ sign_bit) - zero;
    }
}

#[inline(always)]
pub fn stack(&Stack { rows, keep, flip }: &Stack, output: &mut [[u8; STACK]]) {
    let [a, b, c, d] = rows;
    for ((((output, &a), &b), &c), &d) in output.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        let bytes = [a, b, c, d];
        *output = std::array::from_fn(|level| bytes[level] & keep[level] ^ flip[level]);
    }
}

#[inline(always)]
pub fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
        *output = add.byte(a, b);
    }
}

#[inline(always)]
pub fn multiply(multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
    for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
        *output = multiply.byte(a, b);
    }
}

pub fn look_up(table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    for (output, &byte) in output.iter_mut().zip(input) {
        *output = table[usize::from(byte)];
    }
}

/// Raises each maximum to its input byte, taken with `sign_bit` flipped.
#[inline(always)]
pub fn max_into(maxima: &mut [u8], input: &[u8], sign_bit: u8) {
    for (max, byte) in maxima.iter_mut().zip(input) {
        *max = (byte ^ sign_bit).max(*max);
    }
}

#[inline(always)]
pub fn sum_into(sums: &mut [i32], input: &[u8], kind: ByteKind) {
    for (sum, &byte) in sums.iter_mut().zip(input) {
        *sum = sum.wrapping_add(kind.value(byte));
    }
}

#[inline(always)]
pub fn quantize(input: &[f32], scale: f32, range: OutputRange, output: &mut [u8]) {
    for (output, value) in output.iter_mut().zip(input) {
        *output = range.byte(round_ties_even(value / scale));
    }
}
