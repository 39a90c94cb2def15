//! Tells whether a device's scores are quantized or real, and puts them in the output's type.

use anyhow::{Result, bail, ensure};

use super::files::{ScoreRows, values_a_case};
use crate::model::ModelInfo;
use crate::quant::Quantization;
use crate::tensor::{ElementType, Tensor, TensorInfo};

/// How far from a step a dequantized value may lie, in steps: that is float32's rounding, or that
/// of printing it with six digits.
const STEP_TOLERANCE: f32 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// The output's own integers.
    Raw,
    /// Those integers, dequantized.
    Dequantized(Quantization),
    /// Real values that the output's integers cannot hold, or those of a float output.
    Real,
}

impl Reading {
    pub fn of(rows: &ScoreRows, info: &ModelInfo) -> Result<Self> {
        use ElementType::{Float32, Float64, Int8, Uint8};
        let (first, output) = (rows.get(0)?, &info.output);
        let (given, own) = (first.element_type(), output.element_type);
        let (count, wanted) = (first.shape.iter().product::<usize>(), values_a_case(info));
        ensure!(
            count == wanted,
            "it has {count} values a case, and the model gives {wanted}: save an array of shape [cases, {wanted}]"
        );
        let is_float = matches!(given, Float32 | Float64);
        let mismatch = format!(
            "it holds {given} values, and the model gives {own}: save them as {own}, or dequantized as float32"
        );
        let Some((lowest, highest)) = range(own) else {
            ensure!(is_float || output.name == super::NAME, mismatch);
            return Ok(Self::Real);
        };
        // The bytes may have been read with the wrong sign, or shifted by 128.
        ensure!(!matches!((given, own), (Int8, Uint8) | (Uint8, Int8)), mismatch);

        let dequantized = output.quantization.filter(|_| is_float).map(Self::Dequantized);
        let mut candidates = Vec::from_iter(dequantized.into_iter().chain([Self::Raw]));
        for row in 0..rows.len() {
            let values = rows.get(row)?.dequantized(None);
            candidates.retain(|reading| {
                values.iter().map(|&value| reading.steps(value)).all(|steps| {
                    (steps - steps.round()).abs() <= STEP_TOLERANCE
                        && (lowest..=highest).contains(&steps.round())
                })
            });
        }
        match candidates.first() {
            Some(&reading) => Ok(reading),
            None if is_float => Ok(Self::Real),
            None => bail!(mismatch),
        }
    }

    fn steps(self, value: f32) -> f32 {
        match self {
            Self::Dequantized(Quantization { scale, zero_point }) => {
                value / scale + zero_point as f32
            }
            Self::Raw | Self::Real => value,
        }
    }

    /// `row` as the bytes of `output`, which is float32 for [`Self::Real`].
    pub fn encode(self, row: &Tensor, output: &TensorInfo) -> Vec<u8> {
        let values = row.dequantized(None);
        if self == Self::Real {
            return bytemuck::cast_slice(&values).to_vec();
        }
        let steps = values.into_iter().map(|value| self.steps(value).round() as i64);
        let size = output.element_type.size();
        steps.flat_map(|step| step.to_le_bytes().into_iter().take(size)).collect()
    }
}

/// Of an integer type.
fn range(element_type: ElementType) -> Option<(f32, f32)> {
    match element_type {
        ElementType::Float32 | ElementType::Float64 => None,
        ElementType::Bool => Some((0.0, 1.0)),
        ElementType::Uint8 => Some((0.0, 255.0)),
        ElementType::Uint16 => Some((0.0, 65535.0)),
        signed => {
            let half = 2_f32.powi(8 * signed.size() as i32 - 1);
            Some((-half, half - 1.0))
        }
    }
}
