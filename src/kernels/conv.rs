//! Convolutions: dense, grouped and depthwise. A fully connected layer is a pointwise one.

use super::job::{Element, Job, LANES};
use super::requantize::{Requantizer, Rescale};
use super::set::{Kernel, KernelSet};
use super::staging::{Layer, Stager};
use super::window::Window;
use crate::quant::{ByteKind, OutputRange};

/// The sizes of a convolution. Its weights are ordered
/// `[output channel][kernel row][kernel column][input channel of the group]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvShape {
    pub window: Window,
    pub input_channels: usize,
    pub output_channels: usize,
    /// Divides both channel counts. A depthwise layer has as many as input channels.
    pub groups: usize,
}

impl ConvShape {
    pub fn fully_connected(rows: usize, input_channels: usize, output_channels: usize) -> Self {
        Self { window: Window::pointwise(rows), input_channels, output_channels, groups: 1 }
    }

    /// Weights of one output channel.
    pub fn filter_length(&self) -> usize {
        self.window.taps() * (self.input_channels / self.groups)
    }

    pub fn multiply_accumulates(&self) -> u64 {
        let outputs = self.window.output_shape(self.output_channels).map(|size| size as u64);
        outputs.iter().product::<u64>() * self.filter_length() as u64
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.input_channels
    }

    /// A depth multiplier is applied while staging, so depthwise kernels know of none.
    pub fn staged_channels(&self) -> usize {
        if self.is_depthwise() { self.output_channels } else { self.input_channels }
    }

    /// Elements in a staged row.
    pub(super) fn staged_row(&self) -> usize {
        self.window.columns.span(self.window.columns.output) * self.staged_channels()
    }

    /// The same layer, with a pointwise window as one column so that a band can end at any pixel.
    fn flattened(self) -> Self {
        let pixels = self.window.output_shape(1).iter().product();
        if self.window.is_pointwise() {
            Self { window: Window::pointwise(pixels), ..self }
        } else {
            self
        }
    }
}

/// The parameters of an 8-bit convolution.
#[derive(Clone, Debug)]
pub struct IntegerFilter {
    pub input_kind: ByteKind,
    pub input_zero_point: i32,
    /// With their zero points subtracted, so from -255 to 255.
    pub weights: Vec<i16>,
    /// One per output channel.
    pub bias: Vec<i32>,
    pub rescale: Rescale,
    pub range: OutputRange,
}

/// An 8-bit convolution with its weights packed.
pub struct IntegerConv(Arithmetic);

enum Arithmetic {
    Wide(Layer<i16, Widen>),
    Dot(Layer<u8, Flip>),
}

impl IntegerConv {
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &IntegerFilter) -> Self {
        let shape = shape.flattened();
        let dot = set.dot.as_ref().filter(|_| !shape.is_depthwise());
        if let Some((staged_kind, kernel)) = dot
            && let Some(offset) = weight_offset(&shape, &filter.weights)
        {
            return Self::with_dot_products(shape, filter, *staged_kind, kernel, offset);
        }
        let kernel = if shape.is_depthwise() { &set.depthwise } else { &set.wide };
        let stager = Widen { set, kind: filter.input_kind, zero_point: filter.input_zero_point };
        Self(Arithmetic::Wide(integer_layer(shape, filter, &filter.bias, kernel, |w| w, stager)))
    }

    /// Multiplies bytes as they are: `sum((x - zero) * w)` is
    /// `sum(x * (w - offset)) + offset * sum(x) - zero * sum(w)`, and the last term joins the bias.
    fn with_dot_products(
        shape: ConvShape,
        filter: &IntegerFilter,
        staged_kind: ByteKind,
        kernel: &'static Kernel<u8>,
        offset: i16,
    ) -> Self {
        let zero = filter.input_zero_point - filter.input_kind.min() + staged_kind.min();
        let filters = filter.weights.chunks_exact(shape.filter_length());
        let bias: Vec<i32> = (filters.zip(&filter.bias))
            .map(|(weights, bias)| {
                let sum =
                    weights.iter().fold(0_i32, |sum, &weight| sum.wrapping_add(weight.into()));
                bias.wrapping_sub(zero.wrapping_mul(sum))
            })
            .collect();
        let stager = Flip {
            mask: filter.input_kind.sign_bit() ^ staged_kind.sign_bit(),
            staged_kind,
            zero: zero as u8,
            weight_offset: offset.into(),
            filter_length: shape.filter_length(),
        };
        let narrow = |weight: i16| (weight - offset) as u8;
        Self(Arithmetic::Dot(integer_layer(shape, filter, &bias, kernel, narrow, stager)))
    }

    pub fn run(&self, input: &[u8], output: &mut [u8]) {
        match &self.0 {
            Arithmetic::Wide(layer) => layer.run(input, output),
            Arithmetic::Dot(layer) => layer.run(input, output),
        }
    }
}

/// What to subtract from all weights so that they fit `i8`, if that is possible and pays.
fn weight_offset(shape: &ConvShape, weights: &[i16]) -> Option<i16> {
    let (least, greatest) = weights.iter().fold((0, 0), |(a, b), &w| (w.min(a), w.max(b)));
    let offset = (greatest - 127).max(0) + (least + 128).min(0);
    // An offset needs each window's sum, which costs about as much as a block of channels.
    let pays = offset == 0 || shape.output_channels / shape.groups >= 2 * LANES;
    (greatest - least <= 255 && pays).then_some(offset)
}

fn integer_layer<E, S>(
    shape: ConvShape,
    filter: &IntegerFilter,
    bias: &[i32],
    kernel: &'static Kernel<E>,
    convert: impl Fn(i16) -> E,
    stager: S,
) -> Layer<E, S>
where
    E: Element<Block = super::requantize::Channels, Finish = Requantizer>,
{
    let packed = kernel.packing.pack(&shape, &filter.weights, convert);
    let finish = Requantizer::new(&filter.rescale, filter.range);
    let blocks =
        blocks(bias, packed.groups, |first, bias| finish.channels(&filter.rescale, first, bias));
    Layer { shape, kernel, packed, blocks, finish, stager }
}

/// Each block's constants, made from its first channel's number and its biases.
fn blocks<T, B>(bias: &[T], groups: usize, make: impl Fn(usize, &[T]) -> B) -> Vec<B> {
    let mut first = 0;
    (bias.chunks(bias.len() / groups).flat_map(|group| group.chunks(LANES)))
        .map(|bias| {
            first += bias.len();
            make(first - bias.len(), bias)
        })
        .collect()
}

/// Stages bytes as 16-bit distances from the zero point.
struct Widen {
    set: &'static KernelSet,
    kind: ByteKind,
    zero_point: i32,
}

impl Stager<i16> for Widen {
    fn padding(&self) -> i16 {
        0
    }

    fn convert(&self, input: &[u8], staged: &mut [i16]) {
        self.set.widen(input, self.kind, self.zero_point, staged);
    }
}

/// Stages bytes in the signedness that the dot-product instruction wants.
struct Flip {
    mask: u8,
    staged_kind: ByteKind,
    zero: u8,
    weight_offset: i32,
    filter_length: usize,
}

impl Stager<u8> for Flip {
    fn padding(&self) -> u8 {
        self.zero
    }

    fn convert(&self, input: &[u8], staged: &mut [u8]) {
        let mask = self.mask;
        staged.iter_mut().zip(input).for_each(|(staged, byte)| *staged = byte ^ mask);
    }

    fn pixel_terms(&self, job: &Job<u8>, terms: &mut Vec<i32>) {
        if self.weight_offset == 0 {
            return terms.resize(job.pixels.len(), 0);
        }
        let real_run = self.filter_length / job.runs.len();
        let sign_bit = self.staged_kind.sign_bit();
        let floor = self.staged_kind.min().wrapping_mul(self.filter_length as i32);
        terms.extend(job.pixels.iter().map(|pixel| {
            let runs = job.runs.iter().map(|run| &job.staged[pixel + run..][..real_run]);
            // 256 bytes cannot overflow 16 bits, and narrow sums vectorize better.
            let pieces = runs.flat_map(|run| run.chunks(256));
            let sums = pieces
                .map(|piece| piece.iter().map(|byte| u16::from(byte ^ sign_bit)).sum::<u16>());
            sums.fold(floor, |total, sum| total.wrapping_add(sum.into()))
                .wrapping_mul(self.weight_offset)
        }));
    }
}

/// The parameters of a float convolution.
#[derive(Clone, Debug)]
pub struct FloatFilter {
    pub weights: Vec<f32>,
    /// One per output channel.
    pub bias: Vec<f32>,
    /// The least and the greatest output, for a fused activation. NaN passes through.
    pub bounds: [f32; 2],
}

/// A float convolution with its weights packed.
pub struct FloatConv(Layer<f32, Unchanged>);

impl FloatConv {
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &FloatFilter) -> Self {
        let shape = shape.flattened();
        let kernel = if shape.is_depthwise() { &set.float_depthwise } else { &set.float_dense };
        let packed = kernel.packing.pack(&shape, &filter.weights, |weight| weight);
        let blocks = blocks(&filter.bias, packed.groups, |_, bias| {
            std::array::from_fn(|lane| bias.get(lane).copied().unwrap_or(0.0))
        });
        Self(Layer { shape, kernel, packed, blocks, finish: filter.bounds, stager: Unchanged })
    }

    pub fn run(&self, input: &[f32], output: &mut [f32]) {
        self.0.run(input, output);
    }
}

struct Unchanged;

impl Stager<f32> for Unchanged {
    fn padding(&self) -> f32 {
        0.0
    }

    fn convert(&self, input: &[f32], staged: &mut [f32]) {
        staged.copy_from_slice(input);
    }
}
