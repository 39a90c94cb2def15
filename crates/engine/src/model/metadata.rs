//! What a model file says about its own use.

use serde::{Deserialize, Serialize};

use crate::tensor::{ElementType, TensorInfo};
use boardcheck_kernels::quant::{Quantization, round_ties_even};
use boardcheck_kernels::vectorized;

/// What a model file says about its own use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// One name per score.
    pub class_names: Option<Vec<String>>,
    /// The label that each score stands for, where the model has labels of its own (scikit-learn's
    /// `classes_`). A label in the data is then one of these, and not an index.
    pub class_values: Option<Vec<String>>,
    /// Mean and deviation in pixel units: one value each, or one per channel.
    pub normalization: Option<(Vec<f32>, Vec<f32>)>,
    /// How the model quantizes its first input before it computes with it.
    pub input_quantizer: Option<Quantizer>,
    /// One name for each value of the input.
    pub feature_names: Option<Vec<String>>,
    /// The inputs that take text, for which their tensors hold numbers.
    pub text_inputs: Vec<String>,
    /// Of the waveform that the model takes, in hertz.
    pub sample_rate: Option<u32>,
    pub score_calibration: Option<ScoreCalibration>,
}

/// Turns real values into integers of 8 or 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantizer {
    pub element_type: ElementType,
    pub quantization: Quantization,
}

impl Quantizer {
    /// That of a quantized tensor.
    pub fn of(tensor: &TensorInfo) -> Option<Self> {
        let quantization = tensor.quantization.filter(|known| known.scale > 0.0)?;
        let element_type = tensor.element_type;
        (element_type.size() <= 2).then_some(Self { element_type, quantization })
    }

    /// The lowest and the highest integer.
    #[inline]
    pub fn bounds(self) -> (i32, i32) {
        match self.element_type {
            ElementType::Uint8 => (0, 255),
            ElementType::Int8 => (-128, 127),
            ElementType::Int16 => (i16::MIN.into(), i16::MAX.into()),
            _ => (0, u16::MAX.into()),
        }
    }

    /// The lowest and the highest real value.
    pub fn range(self) -> (f32, f32) {
        let Quantization { scale, zero_point } = self.quantization;
        let real = |stored: i32| (stored as f32 - zero_point as f32) * scale;
        (real(self.bounds().0), real(self.bounds().1))
    }

    #[inline]
    pub fn unclipped(self, real: f32) -> i32 {
        round_ties_even(real / self.quantization.scale).saturating_add(self.quantization.zero_point)
    }

    #[inline]
    pub fn stored(self, real: f32) -> i32 {
        self.unclipped(real).clamp(self.bounds().0, self.bounds().1)
    }

    /// The native-endian elements for `values`.
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        let mut bytes = vec![0; values.len() * self.element_type.size()];
        vectorized(
            #[inline(always)]
            || match self.element_type.size() {
                1 => self.encode_into(values, bytes.as_chunks_mut().0, |value| [value as u8]),
                _ => self.encode_into(values, bytes.as_chunks_mut().0, u16::to_ne_bytes),
            },
        );
        bytes
    }

    #[inline(always)]
    fn encode_into<T>(self, values: &[f32], elements: &mut [T], element: impl Fn(u16) -> T) {
        for (to, &value) in elements.iter_mut().zip(values) {
            *to = element(self.stored(value) as u16);
        }
    }

    /// Whether `real` is clipped. One step does not count, because a range such as -1 to 1 is
    /// usually stored with its top step missing.
    pub fn saturates(self, real: f32) -> bool {
        self.unclipped(real).abs_diff(self.stored(real)) > 1
    }

    /// Whether the two give each integer the same meaning, to within a step.
    pub fn is_like(self, other: Self) -> bool {
        let ((low, high), (from, to)) = (self.range(), other.range());
        (low - from).abs().max((high - to).abs()) <= 1.01 * self.quantization.scale
    }
}

/// A sigmoid for each class, which turns its score into a probability.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoreCalibration {
    /// What is done to a score before the sigmoid.
    pub transformation: ScoreTransformation,
    /// For a class without a sigmoid, and for a score below its sigmoid's minimum.
    pub default_score: f32,
    pub sigmoids: Vec<Option<Sigmoid>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScoreTransformation {
    Identity,
    Log,
    InverseLogistic,
}

/// `scale / (1 + exp(-(slope * x + offset)))`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sigmoid {
    pub scale: f32,
    pub slope: f32,
    pub offset: f32,
    pub min_score: Option<f32>,
}

impl ScoreCalibration {
    /// Calibrates the dequantized scores of one case.
    pub fn apply(&self, scores: &mut [f32]) {
        // A quantized probability is often exactly 0.
        let log = |value: f64| libm::log(value.max(1e-16));
        for (score, sigmoid) in
            scores.iter_mut().zip(self.sigmoids.iter().chain(std::iter::repeat(&None)))
        {
            let raw = f64::from(*score);
            *score = match sigmoid {
                _ if !score.is_finite() => continue,
                Some(sigmoid) if sigmoid.min_score.is_none_or(|min| *score >= min) => {
                    let x = match self.transformation {
                        ScoreTransformation::Identity => raw,
                        ScoreTransformation::Log => log(raw),
                        ScoreTransformation::InverseLogistic => log(raw) - log(1.0 - raw),
                    };
                    let logit = f64::from(sigmoid.slope) * x + f64::from(sigmoid.offset);
                    (f64::from(sigmoid.scale) / (1.0 + libm::exp(-logit))) as f32
                }
                _ => self.default_score,
            };
        }
    }
}

/// The only score of a classifier with two classes. It is the second class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SingleScore {
    /// The result of a sigmoid.
    Probability,
    /// A linear classifier's distance from its boundary.
    Margin,
}
