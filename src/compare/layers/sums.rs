//! The running sums for one pair of tensors. Their size does not depend on the number of cases.

use itertools::izip;

use super::graph::Node;
use crate::kernels;
use crate::metrics::ErrorSums;
use crate::quant::{ByteKind, Quantization};
use crate::record::comparison::RangeUse;
use crate::tensor::{ElementType, Tensor};

#[derive(Clone, Debug)]
pub struct PairSums {
    /// For each order in which the two may line up.
    pub errors: Vec<ErrorSums>,
    /// For A and B, if quantized.
    pub ranges: [Option<RangeSums>; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct RangeSums {
    quantization: Quantization,
    count: u64,
    saturated: u64,
    /// In steps above the type's minimum.
    lowest: u8,
    highest: u8,
    /// The power of what the other side has beyond this range.
    pub clipped_power: f64,
}

impl PairSums {
    /// Measures the first case in each side's tensor.
    pub fn of(nodes: [&Node; 2], tensors: [&Tensor; 2], orders: &[usize]) -> Self {
        let [a, b] = [0, 1].map(|side| {
            let mut values = tensors[side].dequantized(nodes[side].quantization);
            values.truncate(nodes[side].size());
            values
        });
        let errors = orders.iter().map(|&rows| {
            if rows == 1 {
                return ErrorSums::of(a.iter().copied().zip(b.iter().copied()));
            }
            let mut lined_up = vec![0.0; b.len()];
            kernels::transpose(&[rows, b.len() / rows], &[1, 0], &b, &mut lined_up);
            ErrorSums::of(a.iter().copied().zip(lined_up))
        });
        let ranges = [(0, &b), (1, &a)]
            .map(|(side, other)| RangeSums::of(tensors[side], nodes[side].quantization?, other));
        Self { errors: errors.collect(), ranges }
    }

    pub fn add(&mut self, other: &Self) {
        izip!(&mut self.errors, &other.errors).for_each(|(total, part)| total.add(part));
        for (total, part) in self.ranges.iter_mut().flatten().zip(other.ranges.iter().flatten()) {
            total.count += part.count;
            total.saturated += part.saturated;
            total.lowest = total.lowest.min(part.lowest);
            total.highest = total.highest.max(part.highest);
            total.clipped_power += part.clipped_power;
        }
    }
}

impl RangeSums {
    fn of(tensor: &Tensor, quantization: Quantization, other_side: &[f32]) -> Option<Self> {
        let kind = match tensor.element_type() {
            ElementType::Uint8 => ByteKind::Unsigned,
            ElementType::Int8 => ByteKind::Signed,
            _ => return None,
        };
        let bytes = tensor.bytes().get(..other_side.len())?;
        let steps = || bytes.iter().map(|byte| byte ^ kind.sign_bit());
        let Quantization { scale, zero_point } = quantization;
        let [low, high] =
            [kind.min(), kind.max()].map(|end| (end as f32 - zero_point as f32) * scale);
        // The zeros after a ReLU lie at the low end, and are no saturation.
        let is_saturated =
            |&step: &u8| (step == 0 && low != 0.0) || (step == u8::MAX && high != 0.0);
        let excesses = other_side.iter().map(|value| (value - high).max(low - value));
        Some(Self {
            quantization,
            count: bytes.len() as u64,
            saturated: steps().filter(is_saturated).count() as u64,
            lowest: steps().min()?,
            highest: steps().max()?,
            clipped_power: (excesses.filter(|&excess| excess > 0.0))
                .map(|excess| f64::from(excess).powi(2))
                .sum(),
        })
    }

    pub fn range_use(&self) -> RangeUse {
        RangeUse {
            quantization: self.quantization,
            saturated: self.saturated as f64 / self.count as f64,
            used: f64::from(self.highest - self.lowest) / f64::from(u8::MAX),
        }
    }
}
