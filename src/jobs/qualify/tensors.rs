//! The numbers of a layer's tensors, and their quantization. Only arithmetic is used, so that a seed
//! gives the same weights on every machine.

use itertools::Itertools;

use super::layer::{Layer, Operand, Range, Span};
use super::variants::Variant;
use crate::jobs::verify::Random;
use crate::model::Format;
use crate::model::build::{Element, Tensor};
use crate::quant::Quantization;
use crate::record::qualification::Precision;

/// An input spans about this much, which reaches past ReLU6 and well into a sigmoid's tails.
const INPUT_WIDTH: Span = (10.0, 14.0);
/// Channels differ in size, or one scale would serve for all.
const CHANNEL_GAIN: Span = (0.3, 1.5);
const BIAS: Span = (-2.0, 2.0);

/// Makes the tensors of one variant.
pub struct Maker<'a> {
    pub variant: &'a Variant,
    pub layer: &'a Layer,
    pub seed: u64,
}

impl Maker<'_> {
    /// The real numbers that the input at `place` among the operands can hold.
    pub fn input_span(&self, place: usize) -> Span {
        let random = &mut self.random(if self.layer.range == Range::Shared { 0 } else { place });
        let width =
            random.between(INPUT_WIDTH.0, INPUT_WIDTH.1) * self.layer.stretch.unwrap_or(1.0);
        let below_zero = match self.variant.get("zero point") {
            _ if self.is_symmetric() => 0.5,
            "lowest" => 0.0,
            _ => random.between(0.25, 0.4),
        };
        (-below_zero * width, (1.0 - below_zero) * width)
    }

    /// Whether zero lies in the middle of each tensor's range.
    pub fn is_symmetric(&self) -> bool {
        self.variant.precision == Precision::Int16 || self.variant.is("zero point", "central")
    }

    /// A tensor for each operand. The same real numbers lie behind those of every `precision`.
    pub fn operands(&self, precision: Precision) -> Vec<Option<Tensor>> {
        let mut tensors: Vec<Option<Tensor>> = Vec::new();
        for (place, operand) in self.layer.operands.iter().enumerate() {
            let drawn = |shape: &[usize], (low, high): Span| {
                let random = &mut self.random(place);
                (0..shape.iter().product()).map(|_| random.between(low, high)).collect_vec()
            };
            tensors.push(match operand.clone() {
                Operand::Input(shape) => {
                    Some(activation(precision, Some(shape), self.input_span(place)))
                }
                Operand::Constant(shape, span) => {
                    let is_shared = self.layer.range == Range::Shared;
                    let span = if is_shared { self.input_span(0) } else { span };
                    let stored = if self.is_symmetric() { centred(span) } else { span };
                    let real = drawn(&shape, span);
                    Some(filled(activation(precision, Some(shape), stored), real))
                }
                Operand::Weights(shape, axis) => Some(self.weights(place, shape, axis, precision)),
                Operand::Bias(length) => {
                    Some(filled(self.bias(length, &tensors), drawn(&[length], BIAS)))
                }
                Operand::Indices(shape, numbers) => {
                    let is_onnx = self.variant.format == Format::Onnx;
                    let element = if is_onnx { Element::Int64 } else { Element::Int32 };
                    Some(constant(element, shape, numbers.into_iter().map(|one| one as f64)))
                }
                Operand::Number(number) => Some(constant(Element::Float32, Vec::new(), [number])),
                Operand::Absent => None,
            });
        }
        tensors
    }

    fn random(&self, place: usize) -> Random {
        Random::new(self.seed, &format!("{} {place}", self.variant.op.kind))
    }

    fn weights(&self, at: usize, shape: Vec<usize>, axis: usize, precision: Precision) -> Tensor {
        let (random, length) = (&mut self.random(at), shape.iter().product::<usize>());
        // A sum of products then varies about as much as an input.
        let size = (3.0 * shape[axis] as f64 / length as f64).sqrt();
        let peaks = (0..shape[axis]).map(|_| size * random.between(CHANNEL_GAIN.0, CHANNEL_GAIN.1));
        let peaks = peaks.collect_vec();
        let mut tensor = Tensor { shape: Some(shape), axis, ..Tensor::default() };
        let weight = |index| random.between(-1.0, 1.0) * peaks[channel(&tensor, index)];
        let real = (0..length).map(weight).collect_vec();
        let peak = peaks.iter().copied().fold(0.0, f64::max);
        let signed = |&peak: &f64| Quantization { scale: (peak / 127.0) as f32, zero_point: 0 };
        (tensor.element, tensor.quantization) = match self.variant.get("weights") {
            _ if precision == Precision::Float32 => (Element::Float32, Vec::new()),
            "int8 per channel" => (Element::Int8, peaks.iter().map(signed).collect()),
            "uint8 per tensor" => {
                (Element::Uint8, vec![quantization(Element::Uint8, (-peak, 1.2 * peak))])
            }
            _ => (Element::Int8, vec![signed(&peak)]),
        };
        filled(tensor, real)
    }

    /// Its scales are those of the products that it is added to.
    fn bias(&self, length: usize, earlier: &[Option<Tensor>]) -> Tensor {
        let mut bias = Tensor { shape: Some(vec![length]), ..Tensor::default() };
        if let [Some(input), Some(weights)] = earlier
            && let [Quantization { scale, .. }] = input.quantization[..]
        {
            let product =
                |own: &Quantization| Quantization { scale: scale * own.scale, zero_point: 0 };
            bias.quantization = weights.quantization.iter().map(product).collect();
            bias.element =
                if input.element == Element::Int16 { Element::Int64 } else { Element::Int32 };
        }
        bias
    }
}

pub fn constant(
    element: Element,
    shape: Vec<usize>,
    values: impl IntoIterator<Item = f64>,
) -> Tensor {
    Tensor { element, shape: Some(shape), values: Vec::from_iter(values), ..Tensor::default() }
}

/// An input or an output that can hold `span`.
pub fn activation(precision: Precision, shape: Option<Vec<usize>>, span: Span) -> Tensor {
    let element = match precision {
        Precision::Float32 | Precision::Dynamic => return Tensor { shape, ..Tensor::default() },
        Precision::Int8 => Element::Int8,
        Precision::Uint8 => Element::Uint8,
        Precision::Int16 => Element::Int16,
        Precision::Uint16 => Element::Uint16,
    };
    Tensor { element, shape, quantization: vec![quantization(element, span)], ..Tensor::default() }
}

/// The least span around `span` that has zero in its middle.
pub fn centred((low, high): Span) -> Span {
    (low.min(-high), high.max(-low))
}

pub fn limits(element: Element) -> Span {
    match element {
        Element::Int8 => (-128.0, 127.0),
        Element::Uint8 => (0.0, 255.0),
        Element::Int16 => (-32768.0, 32767.0),
        Element::Uint16 => (0.0, 65535.0),
        Element::Float32 | Element::Int32 | Element::Int64 => (i32::MIN.into(), i32::MAX.into()),
    }
}

/// The upper end of `span` lies one step past the type's limit, as in TFLite's fixed ranges.
fn quantization(element: Element, span: Span) -> Quantization {
    let (low, high) = if element == Element::Int16 { centred(span) } else { span };
    let (low, high, (least, most)) = (low.min(0.0), high.max(0.0), limits(element));
    let scale = (high - low) / (most - least + 1.0);
    Quantization { scale: scale as f32, zero_point: (least - low / scale).round().min(most) as i32 }
}

fn channel(tensor: &Tensor, index: usize) -> usize {
    let sizes = &tensor.shape.as_deref().unwrap_or_default()[tensor.axis..];
    index / sizes.iter().skip(1).product::<usize>() % sizes.first().unwrap_or(&1)
}

/// `tensor` as a constant that stands for the `real` numbers.
fn filled(tensor: Tensor, real: Vec<f64>) -> Tensor {
    let (least, most) = limits(tensor.element);
    let stored = |(index, value): (usize, f64)| {
        let all = &tensor.quantization;
        all.get(channel(&tensor, index)).or(all.first()).map_or(value, |own| {
            ((value / f64::from(own.scale)).round() + f64::from(own.zero_point)).clamp(least, most)
        })
    };
    Tensor { values: real.into_iter().enumerate().map(stored).collect(), ..tensor }
}
