//! A packed convolution, and the element-wise steps that were fused into it.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::chain::Chain;
use super::rearrange::Padding;
use boardcheck_kernels::{FloatConv, IntegerConv};

/// Its inputs are the image, and then those of the steps.
#[derive(Clone)]
pub struct Convolution {
    packed: Arc<Packed>,
    steps: Option<Chain>,
}

pub enum Packed {
    /// With the byte of the input's zero point.
    Integer(IntegerConv, u8),
    Float(FloatConv),
}

impl Convolution {
    pub fn new(packed: Packed) -> Self {
        Self { packed: Arc::new(packed), steps: None }
    }

    /// The result of `steps` has elements as large as the convolution's own.
    pub fn followed_by(&self, steps: Chain) -> Self {
        Self { packed: Arc::clone(&self.packed), steps: Some(steps) }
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
        let bytes = self.steps.as_ref().map(|steps| {
            move |start, band: &[u8], output: &mut [u8]| steps.run(inputs, start, band, output)
        });
        match &*self.packed {
            Packed::Integer(layer, _) => {
                layer.run_then(inputs[0], output, bytes.as_ref().map(|then| then as _))
            }
            Packed::Float(layer) => {
                let floats = bytes.map(|then| {
                    move |start, band: &[f32], output: &mut [f32]| {
                        then(start, cast_slice(band), cast_slice_mut(output))
                    }
                });
                layer.run_then(
                    cast_slice(inputs[0]),
                    cast_slice_mut(output),
                    floats.as_ref().map(|then| then as _),
                );
            }
        }
    }
}
