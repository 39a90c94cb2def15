//! Maps pixel values to the elements of an input tensor: normalization, then quantization.

use anyhow::{Result, ensure};
use boardcheck_settings::{MEAN, NORMALIZE, STD};

use super::{ImageSteps, Normalize};
use crate::model::Quantizer;
use crate::tensor::{ElementType, TensorInfo};

/// The mapping for one channel of the input.
#[derive(Clone, Debug)]
pub struct Levels {
    mean: f32,
    deviation: f32,
    element_type: ElementType,
    /// Absent for float inputs, and for integer inputs that take the pixels themselves.
    quantizer: Option<Quantizer>,
    table: Vec<u8>,
}

impl Levels {
    pub fn new(steps: &ImageSteps, channel: usize, input: &TensorInfo) -> Result<Self> {
        let element_type = input.element_type;
        let quantizes = !is_float(element_type) && steps.normalize != Some(Normalize::None);
        let quantizer = Quantizer::of(input).filter(|_| quantizes);
        ensure!(
            quantizer.is_some() || !quantizes,
            "{} gives fractions, but input '{}' is {element_type} with no scale to quantize them \
             with: use {NORMALIZE} none",
            steps.normalization().in_words(),
            input.name
        );
        let of_channel = |values: &[f32]| values[channel % values.len()];
        let levels = Self {
            mean: of_channel(&steps.mean),
            deviation: of_channel(&steps.std),
            element_type,
            quantizer,
            table: Vec::new(),
        };
        ensure!(
            levels.real(0.0).is_finite() && levels.real(255.0).is_finite(),
            "{} takes pixels past the range of float32: check {MEAN} and {STD}",
            steps.normalization().in_words()
        );
        Ok(levels.scaled_by(levels.mean, levels.deviation))
    }

    /// The same encoding under another normalization.
    pub fn scaled_by(&self, mean: f32, deviation: f32) -> Self {
        let levels = Self { mean, deviation, table: Vec::new(), ..*self };
        let size = self.element_type.size();
        let mut table = vec![0; 256 * size];
        for (pixel, element) in (0..=u8::MAX).zip(table.chunks_exact_mut(size)) {
            levels.encode(pixel.into(), element);
        }
        Self { table, ..levels }
    }

    /// The elements for pixels 0 to 255.
    pub fn table(&self) -> &[u8] {
        &self.table
    }

    /// Writes the element for a pixel, which some resamplers leave fractional.
    #[inline]
    pub fn encode(&self, pixel: f32, element: &mut [u8]) {
        let mut put = |bytes: &[u8]| element.copy_from_slice(bytes);
        match self.element_type {
            ElementType::Float32 => put(&self.real(pixel).to_ne_bytes()),
            ElementType::Float64 => put(&f64::from(self.real(pixel)).to_ne_bytes()),
            ElementType::Uint8 | ElementType::Int8 => put(&[self.stored(pixel) as u8]),
            ElementType::Int16 | ElementType::Uint16 => {
                put(&(self.stored(pixel) as u16).to_ne_bytes())
            }
            ElementType::Bool => put(&[u8::from(self.stored(pixel) != 0)]),
            ElementType::Int32 => put(&self.stored(pixel).to_ne_bytes()),
            ElementType::Int64 => put(&i64::from(self.stored(pixel)).to_ne_bytes()),
        }
    }

    /// Whether quantization clips this pixel.
    pub fn saturates(&self, pixel: f32) -> bool {
        self.quantizer.is_some_and(|quantizer| quantizer.saturates(self.real(pixel)))
    }

    fn real(&self, pixel: f32) -> f32 {
        (pixel - self.mean) / self.deviation
    }

    fn stored(&self, pixel: f32) -> i32 {
        match (self.quantizer, self.element_type) {
            (Some(quantizer), _) => quantizer.stored(self.real(pixel)),
            // A fractional pixel is truncated, as by Arm NN's programs and by `tf.cast`.
            (None, ElementType::Int8) => i32::from(pixel as u8) - 128,
            (None, _) => i32::from(pixel as u8),
        }
    }
}

pub fn is_float(element_type: ElementType) -> bool {
    matches!(element_type, ElementType::Float32 | ElementType::Float64)
}
