//! A packed convolution, and the element-wise steps that were fused into it.

use std::cell::RefCell;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::TVec;

use super::operator::Compute;
use super::rearrange::Padding;
use boardcheck_kernels::{FloatConv, IntegerConv};

/// Its inputs are the image, and then the other inputs of each step.
#[derive(Clone)]
pub struct Convolution {
    packed: Arc<Packed>,
    steps: Vec<Step>,
}

pub enum Packed {
    /// With the byte of the input's zero point.
    Integer(IntegerConv, u8),
    Float(FloatConv),
}

/// An element-wise operator, all of whose tensors have elements of one size.
#[derive(Clone)]
pub struct Step {
    pub compute: Compute,
    pub inputs: usize,
    /// Which input is the result so far.
    pub position: usize,
}

thread_local! {
    /// A copy of the band that a step is about to overwrite. Words keep it aligned for floats.
    static BAND: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

impl Convolution {
    pub fn new(packed: Packed) -> Self {
        Self { packed: Arc::new(packed), steps: Vec::new() }
    }

    pub fn followed_by(&self, step: Step) -> Self {
        let mut longer = self.clone();
        longer.steps.push(step);
        longer
    }

    /// The convolution that also does `padding`, of a tensor of shape `inner`, if there is one.
    pub fn preceded_by(&self, padding: &Padding, inner: &[usize]) -> Option<Self> {
        let [[0, 0], rows, columns, [0, 0]] = padding.amounts[..] else { return None };
        let (inner, amounts) = (inner.try_into().ok()?, [rows, columns]);
        let packed = match &*self.packed {
            Packed::Integer(layer, zero) if padding.filler == [*zero] => {
                Packed::Integer(layer.unpadded(inner, amounts)?, *zero)
            }
            Packed::Float(layer) if padding.filler == 0_f32.to_ne_bytes() => {
                Packed::Float(layer.unpadded(inner, amounts)?)
            }
            _ => return None,
        };
        Some(Self { packed: Arc::new(packed), steps: self.steps.clone() })
    }

    pub fn run(&self, inputs: &[&[u8]], output: &mut [u8]) {
        let finish = |start, band: &mut [u8]| self.finish(&inputs[1..], start, band);
        match &*self.packed {
            Packed::Integer(layer, _) => layer.run_then(inputs[0], output, &finish),
            Packed::Float(layer) => {
                layer.run_then(cast_slice(inputs[0]), cast_slice_mut(output), &|start, band| {
                    finish(start * size_of::<f32>(), cast_slice_mut(band));
                });
            }
        }
    }

    /// Takes the output's bytes from `start` on through the steps.
    fn finish(&self, others: &[&[u8]], start: usize, band: &mut [u8]) {
        let length = band.len();
        let mut others = others.iter().map(|other| &other[start..][..length]);
        for step in &self.steps {
            let others: TVec<&[u8]> = others.by_ref().take(step.inputs - 1).collect();
            BAND.with_borrow_mut(|words| {
                words.resize(words.len().max(length.div_ceil(size_of::<u32>())), 0);
                let copy = &mut cast_slice_mut(words)[..length];
                copy.copy_from_slice(band);
                let mut inputs: TVec<&[u8]> = TVec::from_slice(&others);
                inputs.insert(step.position, copy);
                (step.compute)(&inputs, band);
            });
        }
    }
}
