//! The operators that are tried, and what their two formats have in common.

mod onnx;
mod tflite;

use super::layer::{Layer, Operand, Range};
use super::variants::{OpTemplate, Trait, Variant};
use crate::model::Format;

/// For each operator and type, its variants.
pub fn all() -> Vec<Vec<Variant>> {
    let formats = [(Format::Tflite, tflite::TEMPLATES), (Format::Onnx, onnx::TEMPLATES)];
    let of_format = |(format, templates): (Format, &'static [OpTemplate])| {
        templates.iter().flat_map(move |op| op.variants(format))
    };
    formats.into_iter().flat_map(of_format).collect()
}

const KERNEL: Trait = ("kernel", "3x3|1x1|5x5|4x1");
const WINDOW: Trait = ("window", "2x2|3x3");
const STRIDE: Trait = ("stride", "1|2|2x1");
const PADDING: Trait = ("padding", "same|valid");
const DILATION: Trait = ("dilation", "1|2|3x1");
const ACTIVATION: Trait = ("activation", "none|relu|relu6");
/// Even and odd sizes are padded in different ways.
const SIZE: Trait = ("size", "12x12|9x13");
const BATCH: Trait = ("batch", "1|2");
/// Vector kernels treat whole blocks of channels and the rest apart.
const CHANNELS: Trait = ("channels", "8 to 16|3 to 8|19 to 5");
const FEATURES: Trait = ("features", "64 to 96|259 to 35");
const SECOND: Trait = ("second input", "alike|per channel|constant|one constant");
const SCORES: Trait = ("shape", "32x10|12x67|1x4x8x8");
const PROBABILITY: Range = Range::Fixed((0.0, 1.0));
const SCALING: Trait = ("size", "8x8 to 16x16|9x7 to 13x16|16x16 to 8x8");

const fn op(
    kind: &'static str,
    types: &'static str,
    single: &'static [Trait],
    layer: fn(&Variant) -> Layer,
) -> OpTemplate {
    OpTemplate { kind, types, crossed: &[], single, layer }
}

impl Variant {
    /// An image's shape, with the axes in the format's order.
    fn image(&self, [height, width]: [usize; 2], channels: usize) -> Vec<usize> {
        let [batch, _] = self.pair("batch");
        match self.format {
            Format::Tflite => vec![batch, height, width, channels],
            _ => vec![batch, channels, height, width],
        }
    }

    fn input(&self) -> Operand {
        Operand::Input(self.image([10, 12], 12))
    }

    fn bias(&self, length: usize) -> Operand {
        if self.is("bias", "none") { Operand::Absent } else { Operand::Bias(length) }
    }

    /// The input of a [`SCALING`], and its new size.
    fn scaling(&self) -> (Operand, [usize; 2]) {
        let sizes = self.sizes("size");
        (Operand::Input(self.image([sizes[0], sizes[1]], 8)), [sizes[2], sizes[3]])
    }
}

fn unary(variant: &Variant) -> Layer {
    Layer::of([variant.input()])
}

fn binary(variant: &Variant) -> Layer {
    let (per_channel, span) = (variant.image([1, 1], 12), (-2.0, 3.0));
    let second = match variant.get("second input") {
        "per channel" => Operand::Input(per_channel),
        "constant" => Operand::Constant(per_channel, span),
        "one constant" => Operand::Constant(vec![1], (1.0, 2.0)),
        _ => variant.input(),
    };
    Layer::of([variant.input(), second])
}

/// The slopes are for the negative inputs.
fn prelu(variant: &Variant) -> Layer {
    let slopes = variant.image([1, 1], 12)[1..].to_vec();
    Layer::of([variant.input(), Operand::Constant(slopes, (-0.3, 0.6))])
}

/// Positive inputs of the usual size would nearly all give 1.
fn tanh(variant: &Variant) -> Layer {
    Layer { stretch: variant.is("zero point", "lowest").then_some(0.3), ..unary(variant) }
}

/// Among many classes, one stands out only if the inputs lie far apart.
fn softmax(variant: &Variant) -> Layer {
    let layer = Layer::of([Operand::Input(variant.sizes("shape"))]).ranging(PROBABILITY);
    Layer { stretch: variant.is("shape", "12x67").then_some(3.0), ..layer }
}

fn reshape(variant: &Variant) -> Layer {
    Layer::of([variant.input(), Operand::list(variant.sizes("shape"))]).shared()
}

fn concatenation(variant: &Variant) -> Layer {
    let ([axis, _], mut other) = (variant.pair("axis"), variant.image([10, 12], 12));
    other[axis] = 5;
    Layer::of([variant.input(), Operand::Input(other)]).int("axis", axis)
}
