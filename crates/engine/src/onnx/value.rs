//! What the importer knows about each tensor of the file.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::prelude::{DatumType, OutletId, Tensor};

use crate::convert::{byte_kind, byte_type};
pub use crate::model::onnx::weights::elements;
use boardcheck_kernels::quant::{ByteKind, OutputRange, Quantization, round_ties_even};

#[derive(Clone)]
pub enum Value {
    Constant(Arc<Tensor>),
    Weights(Weights),
    Computed(Wire),
    /// A list of tensors. Only the operators on sequences get to see one.
    Sequence(Vec<Value>),
}

impl Value {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Constant(tensor) | Self::Weights(Weights { integers: tensor, .. }) => {
                tensor.shape()
            }
            Self::Computed(wire) => &wire.shape,
            Self::Sequence(_) => &[],
        }
    }

    pub fn wire(&self) -> Option<&Wire> {
        match self {
            Self::Computed(wire) => Some(wire),
            _ => None,
        }
    }

    /// The type that the file means.
    pub fn datum_type(&self) -> DatumType {
        match self {
            Self::Constant(tensor) => tensor.datum_type(),
            Self::Computed(wire) if !wire.dequantized => wire.datum_type,
            _ => DatumType::F32,
        }
    }

    /// The coding of real numbers that are at hand as bytes.
    pub fn coding(&self) -> Option<Coding> {
        match self {
            Self::Constant(_) | Self::Sequence(_) => None,
            Self::Weights(weights) => weights.coding(),
            Self::Computed(wire) => wire.coding(),
        }
    }

    /// The values, if they do not depend on the model's input.
    pub fn constant(&self) -> Result<Option<Arc<Tensor>>> {
        Ok(match self {
            Self::Constant(tensor) => Some(tensor.clone()),
            Self::Weights(weights) => Some(Arc::new(weights.dequantized()?)),
            Self::Computed(_) | Self::Sequence(_) => None,
        })
    }
}

/// A tensor that the running model computes.
///
/// Transposing, reshaping and dequantizing change only this description. The work is done when an
/// operator needs it, and often none does: so chains of operators stay in NHWC and in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Wire {
    /// Holds the elements in the order of `layout`, under any shape.
    pub outlet: OutletId,
    /// The type of the outlet's elements.
    pub datum_type: DatumType,
    /// The shape that the file means.
    pub shape: Vec<usize>,
    /// The axes of `shape` as they lie in memory, outermost first.
    pub layout: Vec<usize>,
    /// What the outlet's bytes stand for, where that is known.
    pub quantization: Option<Quantization>,
    /// Whether the file means those real numbers, and not the bytes.
    pub dequantized: bool,
}

impl Wire {
    pub fn plain(outlet: OutletId, datum_type: DatumType, shape: &[usize]) -> Self {
        let (shape, layout) = (shape.to_vec(), (0..shape.len()).collect());
        Self { outlet, datum_type, shape, layout, quantization: None, dequantized: false }
    }

    pub fn stored_shape(&self) -> Vec<usize> {
        permuted(&self.shape, &self.layout)
    }

    /// The coding of a dequantized tensor whose bytes are still at hand.
    pub fn coding(&self) -> Option<Coding> {
        let quantization = self.quantization.filter(|_| self.dequantized)?;
        Some(Coding { kind: byte_kind(self.datum_type).ok()?, quantization })
    }

    /// The same tensor's shape and layout, for bytes at `outlet` that stand for real numbers.
    pub fn coded(&self, outlet: OutletId, coding: Coding) -> Self {
        let (datum_type, quantization) = (coding.datum_type(), Some(coding.quantization));
        Self { outlet, datum_type, quantization, dequantized: true, ..self.clone() }
    }

    /// The same tensor's shape and layout, for plain elements at `outlet`.
    pub fn holding(&self, outlet: OutletId, datum_type: DatumType) -> Self {
        Self { outlet, datum_type, quantization: None, dequantized: false, ..self.clone() }
    }

    /// Whether the file means a tensor of float32.
    pub fn is_float32(&self) -> bool {
        self.dequantized || self.datum_type == DatumType::F32
    }
}

/// How real numbers are stored in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coding {
    pub kind: ByteKind,
    pub quantization: Quantization,
}

impl Coding {
    pub fn datum_type(self) -> DatumType {
        byte_type(self.kind)
    }

    #[inline]
    pub fn decode(self, byte: u8) -> f32 {
        (self.kind.value(byte) - self.quantization.zero_point) as f32 * self.quantization.scale
    }

    /// The whole number of steps that is nearest to `real`, with ties to even.
    #[inline]
    pub fn steps(self, real: f32) -> i32 {
        round_ties_even(real / self.quantization.scale)
    }

    /// QuantizeLinear.
    pub fn encode(self, real: f32) -> u8 {
        OutputRange::full(self.kind, self.quantization.zero_point).byte(self.steps(real))
    }

    /// The stored integers from `low` to `high`.
    pub fn range(self, [low, high]: [f32; 2]) -> OutputRange {
        let [min, max] = [low, high].map(|bound| self.kind.value(self.encode(bound)));
        OutputRange { zero_point: self.quantization.zero_point, min, max }
    }
}

/// A dequantized constant whose integers are still at hand.
#[derive(Clone)]
pub struct Weights {
    pub integers: Arc<Tensor>,
    /// One for the whole tensor, or one for each position along `axis`.
    pub quantization: Vec<Quantization>,
    pub axis: usize,
}

impl Weights {
    pub fn coding(&self) -> Option<Coding> {
        let &[quantization] = self.quantization.as_slice() else { return None };
        Some(Coding { kind: byte_kind(self.integers.datum_type()).ok()?, quantization })
    }

    /// The quantization of each element in turn, without end.
    pub fn of_each_element(&self) -> impl Iterator<Item = Quantization> {
        let run = self.integers.shape().iter().skip(self.axis + 1).product::<usize>().max(1);
        self.quantization.iter().cycle().flat_map(move |&each| std::iter::repeat_n(each, run))
    }

    /// The quantization of each position along `axis`, unless it varies along another axis.
    pub fn along(&self, axis: usize) -> Option<Vec<Quantization>> {
        match self.quantization.as_slice() {
            &[only] => Some(vec![only; *self.integers.shape().get(axis)?]),
            several => (self.axis == axis).then(|| several.to_vec()),
        }
    }

    fn dequantized(&self) -> Result<Tensor> {
        let pairs = elements::<i64>(&self.integers)?.into_iter().zip(self.of_each_element());
        let reals = pairs.map(|(q, each)| (q - i64::from(each.zero_point)) as f32 * each.scale);
        Tensor::from_shape(self.integers.shape(), &reals.collect_vec())
    }
}

/// The layout that puts the channels, axis 1, innermost.
pub fn channels_last(rank: usize) -> Vec<usize> {
    (0..rank).filter(|&axis| axis != 1).chain((rank > 1).then_some(1)).collect()
}

pub fn permuted<T: Copy>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&position| items[position]).collect()
}

/// The position of each axis in `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    (0..order.len()).sorted_by_key(|&position| order[position]).collect()
}

/// The shape that NumPy's broadcasting gives.
pub fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    let mut result = Vec::new();
    for shape in shapes {
        result = extended(&result, shape.len());
        for (size, &other) in result.iter_mut().rev().zip(shape.iter().rev()) {
            ensure!(*size == other || *size == 1 || other == 1, "its inputs' shapes do not match");
            *size = if other == 1 { *size } else { other };
        }
    }
    Ok(result)
}

/// `shape` behind as many axes of size 1 as make it at least of this rank.
pub fn extended(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}
