//! A kernel set: one architecture's entry points, behind safe functions that check sizes.
//!
//! An entry point is unsafe because it needs CPU features and, for convolutions, reads without bounds
//! checks. `kernels::available` hands a set out only where the CPU has its features.

use super::add::Add;
use super::job::{Element, Job, LANES};
use super::packing::Packing;
use crate::quant::{ByteKind, OutputRange};

/// A convolution kernel, with the layout of the weights that it reads.
pub struct Kernel<E: Element> {
    pub(super) packing: Packing,
    /// May rely on what [`Kernel::run`] asserts.
    pub(super) entry: unsafe fn(&Job<E>, &mut [E::Stored]),
}

impl<E: Element> Kernel<E> {
    pub(super) fn run(&self, job: &Job<E>, output: &mut [E::Stored]) {
        let last_pixel = job.pixels.iter().max().expect("a job has pixels");
        let last_run = job.runs.iter().max().expect("a window has runs");
        assert!(last_pixel + last_run + job.run_length <= job.staged.len());
        assert!(job.channels > 0 && job.blocks.len() == job.channels.div_ceil(LANES));
        assert!((job.pixels.len() - 1) * job.output_stride + job.channels <= output.len());
        assert!(size_of::<E>() != 1 || job.pixel_terms.len() == job.pixels.len());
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
    /// Multiplies bytes of this kind by signed bytes, where the CPU has an instruction for it.
    pub(super) dot: Option<(ByteKind, Kernel<u8>)>,
    pub(super) depthwise: Kernel<i16>,
    pub(super) float_dense: Kernel<f32>,
    pub(super) float_depthwise: Kernel<f32>,
    pub(super) loops: Loops,
}

/// Element-wise kernels, as `portable` defines them. They stop at the end of their shortest slice.
pub(super) struct Loops {
    pub widen: unsafe fn(&[u8], ByteKind, i32, &mut [i16]),
    pub add: unsafe fn(&Add, &[u8], &[u8], &mut [u8]),
    pub max_into: unsafe fn(&mut [u8], &[u8], u8),
    pub sum_into: unsafe fn(&mut [i32], &[u8], ByteKind),
    pub quantize: unsafe fn(&[f32], f32, OutputRange, &mut [u8]),
}

impl KernelSet {
    pub(super) fn widen(&self, input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.widen)(input, kind, zero_point, output) }
    }

    /// Adds `a` and `b` element by element.
    pub fn add(&self, add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
        assert!(a.len() == output.len() && b.len() == output.len());
        // SAFETY: the CPU has the set's features.
        unsafe { (self.loops.add)(add, a, b, output) }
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
}
