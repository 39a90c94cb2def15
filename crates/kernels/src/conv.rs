//! Convolutions: dense, grouped and depthwise. A fully connected layer is a pointwise one.

use std::num::Wrapping;

use super::bands::{Epilogue, PackedConv};
use super::floats::{self, depthwise};
use super::job::{LANES, Quantized, Unscaled};
use super::merging;
use super::requantize::{Requantizer, Rescale};
use super::set::{DotKernels, Kernel, KernelSet};
use super::shape::ConvShape;
use super::staging::{Flip, Stager, Unchanged, Widen};
use super::winograd::Winograd;
use crate::PORTABLE;
use crate::quant::{ByteKind, OutputRange};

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
    Wide(PackedConv<i16, Widen>),
    Dot(PackedConv<u8, Flip>),
    Winograd(Winograd),
}

impl IntegerConv {
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &IntegerFilter) -> Self {
        let merged = merging::merged(&shape, filter);
        let (shape, filter) = match &merged {
            Some((shape, filter)) => (*shape, filter),
            None => (shape.flattened(), filter),
        };
        let winograd = || Winograd::new(set, shape, filter).map(Arithmetic::Winograd).map(Self);
        let bytes = || Self::with_dot_products(set, shape, filter);
        let quickest = match set.dot {
            Some(DotKernels { is_pairwise: true, .. }) => winograd().or_else(bytes),
            _ => bytes().or_else(winograd),
        };
        quickest.unwrap_or_else(|| {
            let kernel = if shape.is_depthwise() { &set.depthwise } else { &set.wide };
            let stager =
                Widen { set, kind: filter.input_kind, zero_point: filter.input_zero_point };
            Self(Arithmetic::Wide(requantized(shape, filter, &filter.bias, kernel, |w| w, stager)))
        })
    }

    /// Multiplies bytes as they are: `sum((x - zero) * w)` is
    /// `sum(x * (w - offset)) + offset * sum(x) - zero * sum(w)`, and the last term joins the bias.
    fn with_dot_products(
        set: &'static KernelSet,
        shape: ConvShape,
        filter: &IntegerFilter,
    ) -> Option<Self> {
        let dot = set.dot.as_ref()?;
        let kernel = if shape.is_depthwise() {
            dot.depthwise.as_ref().filter(|_| shape.output_channels == shape.input_channels)?
        } else {
            &dot.dense
        };
        let offset = weight_offset(&shape, &filter.weights)?;
        let overflows = |three: &[i16]| three[0] - offset == -128 && three[2] - offset == -128;
        if dot.is_pairwise && filter.weights.windows(3).any(overflows) {
            return None;
        }
        let zero = filter.input_zero_point - filter.input_kind.min() + dot.input_kind.min();
        let filters = filter.weights.chunks_exact(shape.filter_length());
        let bias: Vec<i32> = (filters.zip(&filter.bias))
            .map(|(weights, bias)| {
                let sum =
                    weights.iter().fold(0_i32, |sum, &weight| sum.wrapping_add(weight.into()));
                bias.wrapping_sub(zero.wrapping_mul(sum))
            })
            .collect();
        let stager = Flip {
            set,
            mask: filter.input_kind.sign_bit() ^ dot.input_kind.sign_bit(),
            staged_kind: dot.input_kind,
            zero: zero as u8,
            weight_offset: offset.into(),
            filter_length: shape.filter_length(),
            stacks: shape.is_depthwise(),
        };
        let narrow = |weight: i16| (weight - offset) as u8;
        Some(Self(Arithmetic::Dot(requantized(shape, filter, &bias, kernel, narrow, stager))))
    }

    /// The layer that reads an image of shape `inner`, where this one reads that image with real
    /// zeros around it: `amounts` of them before and after its rows, and its columns.
    pub fn unpadded(&self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        Some(Self(match &self.0 {
            Arithmetic::Wide(layer) => Arithmetic::Wide(layer.unpadded(inner, amounts)?),
            Arithmetic::Dot(layer) => Arithmetic::Dot(layer.unpadded(inner, amounts)?),
            Arithmetic::Winograd(layer) => Arithmetic::Winograd(layer.unpadded(inner, amounts)?),
        }))
    }

    pub fn run(&self, input: &[u8], output: &mut [u8]) {
        self.run_then(input, output, None);
    }

    pub fn run_then(&self, input: &[u8], output: &mut [u8], then: Epilogue<u8>) {
        match &self.0 {
            Arithmetic::Wide(layer) => layer.run(input, output, then),
            Arithmetic::Dot(layer) => layer.run(input, output, then),
            Arithmetic::Winograd(layer) => layer.run(input, output, then),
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

fn requantized<E, S>(
    shape: ConvShape,
    filter: &IntegerFilter,
    bias: &[i32],
    kernel: &'static Kernel<E>,
    convert: impl Fn(i16) -> E,
    stager: S,
) -> PackedConv<E, S>
where
    E: Quantized,
    S: Stager<E>,
{
    let packed = kernel.packing.pack(&shape, &filter.weights, convert);
    let finish = Requantizer::new(&filter.rescale, filter.range);
    let block = |first, bias: &[i32]| finish.channels(&filter.rescale, first, bias);
    PackedConv::new(shape, kernel, packed, stager, finish, bias, block)
}

/// A convolution of 16-bit values whose outputs are the sums themselves, which wrap. Padding is zero.
pub struct SumConv(PackedConv<Unscaled, Unchanged>);

impl SumConv {
    pub fn new(set: &'static KernelSet, shape: ConvShape, weights: &[i16]) -> Self {
        let shape = shape.flattened();
        let kernel =
            if shape.is_depthwise() { &set.unscaled_depthwise } else { &set.unscaled_dense };
        let packed = kernel.packing.pack(&shape, weights, Wrapping);
        let bias = vec![(); shape.output_channels];
        Self(PackedConv::new(shape, kernel, packed, Unchanged, (), &bias, |_, _| [0; LANES]))
    }

    pub fn run(&self, input: &[i16], sums: &mut [i32]) {
        self.0.run(input, sums, None);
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
pub struct FloatConv(Method);

enum Method {
    Direct(PackedConv<f32, Unchanged>),
    Sliding(depthwise::Layer),
    Winograd(PackedConv<f32, Unchanged>, floats::winograd::Winograd),
}

impl FloatConv {
    /// Each output is its bias plus its products, added in the order of the weights.
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &FloatFilter) -> Self {
        let sliding = depthwise::Layer::new(set, shape, filter, false);
        Self(sliding.map_or_else(|| Method::Direct(direct(set, shape, filter)), Method::Sliding))
    }

    /// For results that nothing rounds to integers: it may take a faster way, with other last bits.
    pub fn regrouped(set: &'static KernelSet, shape: ConvShape, filter: &FloatFilter) -> Self {
        match floats::winograd::Winograd::new(set, shape, filter) {
            Some(winograd) => Self(Method::Winograd(direct(set, shape, filter), winograd)),
            None => Self::new(set, shape, filter),
        }
    }

    /// As [`Self::new`] with the portable set, which rounds each product. It has the same bits.
    pub fn rounding_products(
        set: &'static KernelSet,
        shape: ConvShape,
        filter: &FloatFilter,
    ) -> Self {
        let sliding = depthwise::Layer::new(set, shape, filter, true);
        sliding.map_or_else(
            || Self::new(&PORTABLE, shape, filter),
            |layer| Self(Method::Sliding(layer)),
        )
    }

    /// The layer that multiplies `rows` rows by a row-major matrix of `columns` columns. It is
    /// quick to make, for a matrix that each inference computes.
    pub fn of_matrix(set: &'static KernelSet, rows: usize, matrix: &[f32], columns: usize) -> Self {
        let shape = ConvShape::fully_connected(rows, matrix.len() / columns, columns);
        let (kernel, bounds) = (&set.float_dense, [f32::NEG_INFINITY, f32::INFINITY]);
        let (packed, bias) = (kernel.packing.pack_matrix(matrix, columns), vec![(); columns]);
        let layer =
            PackedConv::new(shape, kernel, packed, Unchanged, bounds, &bias, |_, _| [0.0; LANES]);
        Self(Method::Direct(layer))
    }

    /// As [`IntegerConv::unpadded`].
    pub fn unpadded(&self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        Some(Self(match &self.0 {
            Method::Direct(layer) => Method::Direct(layer.unpadded(inner, amounts)?),
            Method::Sliding(layer) => Method::Sliding(layer.unpadded(inner, amounts)?),
            Method::Winograd(layer, winograd) => {
                Method::Winograd(layer.unpadded(inner, amounts)?, winograd.share())
            }
        }))
    }

    pub fn run_then(&self, input: &[f32], output: &mut [f32], then: Epilogue<f32>) {
        match &self.0 {
            Method::Direct(layer) => layer.run(input, output, then),
            Method::Sliding(layer) => layer.run(input, output, then),
            Method::Winograd(layer, winograd) => winograd.run(layer, input, output, then),
        }
    }
}

fn direct(
    set: &'static KernelSet,
    shape: ConvShape,
    filter: &FloatFilter,
) -> PackedConv<f32, Unchanged> {
    let shape = shape.flattened();
    let kernel = if shape.is_depthwise() { &set.float_depthwise } else { &set.float_dense };
    let pixels = merging::depthwise_pixels(&shape);
    let packed = match pixels {
        1 => kernel.packing.pack(&shape, &filter.weights, |weight| weight),
        _ => kernel.packing.pack(&shape, &filter.weights.repeat(pixels), |weight| weight),
    };
    let block = |_, bias: &[f32]| std::array::from_fn(|lane| *bias.get(lane).unwrap_or(&0.0));
    let bias = filter.bias.repeat(pixels);
    PackedConv::new(shape, kernel, packed, Unchanged, filter.bounds, &bias, block)
}
