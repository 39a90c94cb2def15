//! A kernel set: one architecture's entry points, behind safe functions that check sizes.
//!
//! An entry point is unsafe because it needs CPU features and, for convolutions, reads without bounds
//! checks. `kernels::available` hands a set out only where the CPU has its features.

use std::ops::Range;

use super::add::{Add, Multiply};
use super::floats::FloatLoops;
use super::floats::curves::Curve;
use super::job::{ConvJob, Element, LANES, Unscaled};
use super::moments::Epsilon;
use super::packing::{Packing, STACK};
use super::requantize::{Channels, Requantizer};
use crate::quant::{ByteKind, OutputRange};

/// A convolution kernel, with the layout of the weights that it reads.
pub struct Kernel<E: Element> {
    pub(super) packing: Packing,
    /// May rely on what [`Kernel::run`] asserts.
    pub(super) entry: unsafe fn(&ConvJob<E>, &mut [E::Stored]),
}

impl<E: Element> Kernel<E> {
    pub(super) fn run(&self, job: &ConvJob<E>, output: &mut [E::Stored]) {
        let last_pixel = job.pixels.last().expect("a job has pixels");
        let last_run = job.runs.iter().max().expect("a window has runs");
        assert!(last_pixel + last_run + job.run_length <= job.staged.len());
        assert!(job.channels > 0 && job.blocks.len() == job.channels.div_ceil(LANES));
        assert!((job.pixels.len() - 1) * job.output_stride + job.channels <= output.len());
        assert!(job.pixel_terms.is_empty() || job.pixel_terms.len() == job.pixels.len());
        let depth = match self.packing {
            Packing::Dense { step, .. } => {
                assert!(job.run_length > 0 && job.run_length.is_multiple_of(step));
                job.runs.len() * job.run_length
            }
            Packing::Depthwise { interleave } => {
                assert!(job.run_length == job.blocks.len() * LANES);
                assert!(job.runs.len().is_multiple_of(interleave));
                job.runs.len()
            }
            Packing::Stacked => {
                assert!(job.run_length == job.blocks.len() * LANES * STACK);
                job.runs.len() * STACK
            }
        };
        assert!(job.weights.len() == job.blocks.len() * depth * LANES);
        // SAFETY: the CPU has the set's features, and the assertions keep every run, weight and output
        // of the job inside its slice.
        unsafe { (self.entry)(job, output) }
    }
}

/// The kernels for one kind of CPU.
pub struct KernelSet {
    pub name: &'static str,
    /// Multiplies 16-bit values, which suits any 8-bit layer.
    pub(super) wide: Kernel<i16>,
    pub(super) depthwise: Kernel<i16>,
    pub(super) dot: Option<DotKernels>,
    pub(super) unscaled_dense: Kernel<Unscaled>,
    pub(super) unscaled_depthwise: Kernel<Unscaled>,
    pub(super) float_dense: Kernel<f32>,
    pub(super) float_depthwise: Kernel<f32>,
    pub(super) floats: FloatLoops,
    pub(super) loops: Loops,
}

/// Kernels for a CPU that has an instruction to multiply bytes of `input_kind` by signed bytes.
pub(super) struct DotKernels {
    pub input_kind: ByteKind,
    pub dense: Kernel<u8>,
    pub depthwise: Option<Kernel<u8>>,
    /// Whether it adds each product to the next but one in 16 bits. That is slower than `winograd`.
    pub is_pairwise: bool,
}

/// Element-wise kernels, as `portable` defines them. They stop at the end of their shortest slice.
pub(super) struct Loops {
    pub widen: unsafe fn(&[u8], ByteKind, i32, &mut [i16]),
    pub stack: unsafe fn(&Stack, &mut [[u8; STACK]]),
    pub add: unsafe fn(&Add, &[u8], &[u8], &mut [u8]),
    pub multiply: unsafe fn(&Multiply, &[u8], &[u8], &mut [u8]),
    pub look_up: unsafe fn(&[u8; 256], &[u8], &mut [u8]),
    /// Only for sets whose other loops the compiler vectorizes, as `winograd` needs.
    pub requantize: Option<Requantize>,
    pub max_into: unsafe fn(&mut [u8], &[u8], u8),
    pub sum_into: unsafe fn(&mut [i32], &[u8], ByteKind),
    pub quantize: unsafe fn(&[f32], f32, OutputRange, &mut [u8]),
}

/// Turns one block's sums for some pixels into bytes, whose place has room for them.
type Requantize = unsafe fn(&[[i32; LANES]], Requantizer, &Channels, Destination<u8>);

/// Where one block's outputs for neighbouring pixels go.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "some architectures have no use for it")]
pub struct Destination<T> {
    pub start: *mut T,
    pub stride: usize,
    /// Real channels.
    pub count: usize,
}

/// Rows of bytes to lay side by side, each byte as `byte & keep ^ flip`.
pub struct Stack<'a> {
    pub rows: [&'a [u8]; STACK],
    pub keep: [u8; STACK],
    pub flip: [u8; STACK],
}

impl KernelSet {
    pub(super) fn widen(&self, input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.widen)(input, kind, zero_point, output) }
    }

    pub(super) fn stack(&self, stack: &Stack, output: &mut [[u8; STACK]]) {
        assert!(stack.rows.iter().all(|row| row.len() == output.len()));
        // SAFETY: the CPU has the set's features, and the rows are as long as the output.
        unsafe { (self.loops.stack)(stack, output) }
    }

    /// Writes the block that `remaining` starts with, at each pixel. It ends with a pixel's channels.
    pub(super) fn requantize(
        &self,
        sums: &[[i32; LANES]],
        finish: Requantizer,
        channels: &Channels,
        remaining: Range<usize>,
        output: &mut [u8],
    ) {
        assert!(output.len() == sums.len() * remaining.end);
        let start = output[remaining.start..].as_mut_ptr();
        let place = Destination { start, stride: remaining.end, count: remaining.len().min(LANES) };
        let requantize = self.loops.requantize.expect("the caller has checked");
        // SAFETY: the CPU has the set's features, and each pixel's block ends within its channels.
        unsafe { requantize(sums, finish, channels, place) }
    }

    /// Adds `a` and `b` element by element.
    pub fn add(&self, add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
        assert!(a.len() == output.len() && b.len() == output.len());
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.add)(add, a, b, output) }
    }

    /// Multiplies `a` and `b` element by element.
    pub fn multiply(&self, multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
        assert!(a.len() == output.len() && b.len() == output.len());
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.multiply)(multiply, a, b, output) }
    }

    /// Replaces each byte by its entry in `table`.
    pub fn look_up(&self, table: &[u8; 256], input: &[u8], output: &mut [u8]) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.look_up)(table, input, output) }
    }

    pub(super) fn max_into(&self, maxima: &mut [u8], input: &[u8], sign_bit: u8) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.max_into)(maxima, input, sign_bit) }
    }

    pub(super) fn sum_into(&self, sums: &mut [i32], input: &[u8], kind: ByteKind) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.sum_into)(sums, input, kind) }
    }

    /// ONNX's quantization: `input / scale`, rounded with ties to even.
    pub fn quantize(&self, input: &[f32], scale: f32, range: OutputRange, output: &mut [u8]) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.quantize)(input, scale, range, output) }
    }

    /// Applies `curve` to each element.
    pub fn curve(&self, curve: Curve, input: &[f32], output: &mut [f32]) {
        assert!(input.len() == output.len());
        // SAFETY: the CPU has the set's features, and the slices are equally long.
        unsafe { (self.floats.curve)(curve, input, output) }
    }

    /// The softmax of `beta` times each row of `length` values. Its terms are added in float64.
    pub fn softmax(&self, length: usize, beta: f32, input: &[f32], output: &mut [f32]) {
        assert!(input.len() == output.len());
        // SAFETY: the CPU has the set's features, and the slices are equally long.
        unsafe { (self.floats.softmax)(length, beta, input, output) }
    }

    pub(super) fn sum(&self, values: &[f32]) -> f64 {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.floats.sum)(values) }
    }

    pub(super) fn column_sums(
        &self,
        table: [usize; 2],
        divisor: f64,
        input: &[f32],
        output: &mut [f32],
    ) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.floats.column_sums)(table, divisor, input, output) }
    }

    pub(super) fn standardize(
        &self,
        length: usize,
        epsilon: Epsilon,
        input: &[f32],
        output: &mut [f32],
    ) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.floats.standardize)(length, epsilon, input, output) }
    }
}

/// Calls `work`, compiled for wider vectors than the target's baseline where the CPU has them. That
/// changes no result. It reaches only what is inlined, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}
