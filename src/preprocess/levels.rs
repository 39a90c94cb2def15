//! Maps pixel values to the elements of an input tensor: normalization, then quantization.

use anyhow::{Result, ensure};

use super::{ImageSteps, Normalize};
use crate::quant::{Quantization, round_ties_even};
use crate::tensor::{ElementType, TensorInfo};

/// The mapping for one channel of the input.
#[derive(Debug)]
pub struct Levels {
    mean: f32,
    deviation: f32,
    element_type: ElementType,
    /// Absent for float inputs, and for integer inputs that take the pixels themselves.
    quantization: Option<Quantization>,
    /// The elements for pixels 0 to 255.
    table: Vec<u8>,
}

impl Levels {
    pub fn new(steps: &ImageSteps, channel: usize, input: &TensorInfo) -> Result<Self> {
        let element_type = input.element_type;
        let quantizes = !is_float(element_type) && steps.normalize != Some(Normalize::None);
        let quantization = input.quantization.filter(|known| quantizes && known.scale > 0.0);
        ensure!(
            quantization.is_some() || !quantizes,
            "{} gives fractions, but input '{}' is {element_type} with no scale to quantize them \
             with: use --normalize none",
            steps.normalization(),
            input.name
        );
        let of_channel = |values: &[f32]| values[channel % values.len()];
        let mut levels = Self {
            mean: of_channel(&steps.mean),
            deviation: of_channel(&steps.std),
            element_type,
            quantization,
            table: Vec::new(),
        };
        ensure!(
            levels.real(0.0).is_finite() && levels.real(255.0).is_finite(),
            "{} takes pixels past the range of float32: check --mean and --std",
            steps.normalization()
        );
        let mut table = vec![0; 256 * element_type.size()];
        for (pixel, element) in (0..=u8::MAX).zip(table.chunks_exact_mut(element_type.size())) {
            levels.encode(pixel.into(), element);
        }
        levels.table = table;
        Ok(levels)
    }

    /// The element for each 8-bit pixel. `SIZE` is the size of the input's elements.
    pub fn table<const SIZE: usize>(&self) -> &[[u8; SIZE]; 256] {
        self.table.as_chunks().0.first_chunk().expect("the table has 256 elements")
    }

    /// Writes the element for a pixel, which some resamplers leave fractional.
    #[inline]
    pub fn encode(&self, pixel: f32, element: &mut [u8]) {
        match self.element_type {
            ElementType::Float32 => element.copy_from_slice(&self.real(pixel).to_ne_bytes()),
            ElementType::Float64 => {
                element.copy_from_slice(&f64::from(self.real(pixel)).to_ne_bytes());
            }
            ElementType::Uint8 | ElementType::Int8 => element[0] = self.stored(pixel) as u8,
            ElementType::Int16 => {
                element.copy_from_slice(&(self.stored(pixel) as i16).to_ne_bytes())
            }
            ElementType::Int32 => element.copy_from_slice(&self.stored(pixel).to_ne_bytes()),
            ElementType::Int64 => {
                element.copy_from_slice(&i64::from(self.stored(pixel)).to_ne_bytes());
            }
        }
    }

    /// Whether quantization clips this pixel. One step does not count, because a range such as
    /// -1 to 1 is usually stored with its top step missing.
    pub fn saturates(&self, pixel: f32) -> bool {
        self.quantization.is_some() && self.unclipped(pixel).abs_diff(self.stored(pixel)) > 1
    }

    fn real(&self, pixel: f32) -> f32 {
        (pixel - self.mean) / self.deviation
    }

    fn unclipped(&self, pixel: f32) -> i32 {
        match self.quantization {
            Some(Quantization { scale, zero_point }) => {
                round_ties_even(self.real(pixel) / scale).saturating_add(zero_point)
            }
            // A fractional pixel is truncated, as by Arm NN's programs and by `tf.cast`.
            None if self.element_type == ElementType::Int8 => pixel as i32 - 128,
            None => pixel as i32,
        }
    }

    fn stored(&self, pixel: f32) -> i32 {
        let value = self.unclipped(pixel);
        match self.element_type {
            ElementType::Uint8 => value.clamp(0, 255),
            ElementType::Int8 => value.clamp(-128, 127),
            ElementType::Int16 => value.clamp(i16::MIN.into(), i16::MAX.into()),
            _ => value,
        }
    }
}

pub fn is_float(element_type: ElementType) -> bool {
    matches!(element_type, ElementType::Float32 | ElementType::Float64)
}
