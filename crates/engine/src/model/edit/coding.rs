//! Real numbers as integers with scales.

use itertools::Itertools;

use boardcheck_kernels::quant::{Quantization, round_ties_even};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integers {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Int64,
}

impl Integers {
    pub fn size(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 => 2,
            Self::Int32 => 4,
            Self::Int64 => 8,
        }
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Self::Uint8 | Self::Uint16)
    }

    pub fn bounds(self) -> [i64; 2] {
        let highest = (u64::MAX >> (64 - 8 * self.size() + usize::from(self.is_signed()))) as i64;
        [if self.is_signed() { -highest - 1 } else { 0 }, highest]
    }

    /// The zero point of a range that is symmetric.
    pub fn middle(self) -> i32 {
        if self.is_signed() { 0 } else { 1 << (8 * self.size() - 1) }
    }

    fn value(self, bytes: &[u8]) -> i64 {
        let mut whole = [0; 8];
        whole[..bytes.len()].copy_from_slice(bytes);
        let (value, unused) = (i64::from_le_bytes(whole), 64 - 8 * bytes.len());
        if self.is_signed() { value << unused >> unused } else { value }
    }
}

/// How a computed tensor is quantized.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coding {
    pub integers: Integers,
    pub quantization: Quantization,
}

impl Coding {
    /// The finest one that holds `range`, and zero.
    pub fn holding([low, high]: [f32; 2], integers: Integers, is_symmetric: bool) -> Self {
        let ([min, max], low, high) = (integers.bounds(), low.min(0.0), high.max(0.0));
        let usable = |scale: f32| if scale.is_normal() { scale } else { 1.0 };
        let quantization = if is_symmetric {
            let zero_point = integers.middle();
            let steps = (max - i64::from(zero_point)) as f32;
            Quantization { scale: usable(high.max(-low) / steps), zero_point }
        } else {
            let scale = usable((high - low) / (max - min) as f32);
            Quantization {
                scale,
                zero_point: (min + (-low / scale).round() as i64).min(max) as i32,
            }
        };
        Self { integers, quantization }
    }

    pub fn range(self) -> [f32; 2] {
        let Quantization { scale, zero_point } = self.quantization;
        self.integers.bounds().map(|end| (end - i64::from(zero_point)) as f32 * scale)
    }

    /// Replaces each value with the one that its integer stands for.
    pub fn round(self, values: &mut [f32]) {
        let ([low, high], scale) = (self.range(), self.quantization.scale);
        for value in values {
            *value = round_ties_even(value.max(low).min(high) / scale) as f32 * scale;
        }
    }
}

/// How a constant is quantized.
#[derive(Clone, Debug, PartialEq)]
pub struct Scales {
    pub integers: Integers,
    /// One for all values, or one for each position along `axis`.
    pub each: Vec<Quantization>,
    pub axis: usize,
}

impl From<Coding> for Scales {
    fn from(Coding { integers, quantization }: Coding) -> Self {
        Self { integers, each: vec![quantization], axis: 0 }
    }
}

/// Real numbers that the model holds.
#[derive(Debug)]
pub struct Constant {
    pub shape: Vec<usize>,
    pub(super) bytes: Vec<u8>,
    /// Without them, the bytes are of float32.
    pub scales: Option<Scales>,
}

/// How many values in a row share a position along `axis`.
pub(super) fn run_length(shape: &[usize], axis: usize) -> usize {
    shape.iter().skip(axis + 1).product::<usize>().max(1)
}

impl Constant {
    /// `None` if the parts do not fit each other.
    pub(super) fn stored(
        shape: Vec<usize>,
        bytes: Vec<u8>,
        scales: Option<Scales>,
    ) -> Option<Self> {
        let size = scales.as_ref().map_or(4, |scales| scales.integers.size());
        let fits = |Scales { each, axis, .. }: &Scales| {
            each.len() == 1 || shape.get(*axis) == Some(&each.len())
        };
        let expected = shape.iter().try_fold(size, |size, &side| size.checked_mul(side));
        (expected == Some(bytes.len()) && !bytes.is_empty() && scales.iter().all(fits))
            .then_some(Self { shape, bytes, scales })
    }

    pub(super) fn of_floats(shape: &[usize], values: &[f32]) -> Self {
        Self { shape: shape.to_vec(), bytes: bytemuck::cast_slice(values).to_vec(), scales: None }
    }

    pub(super) fn quantized(shape: &[usize], values: &[f32], scales: Scales) -> Self {
        let (size, [min, max]) = (scales.integers.size(), scales.integers.bounds());
        let mut bytes = Vec::with_capacity(values.len() * size);
        let runs = values.chunks(run_length(shape, scales.axis));
        for (run, &Quantization { scale, zero_point }) in runs.zip(scales.each.iter().cycle()) {
            if size == 1 {
                let stored = |value| round_ties_even(value / scale) + zero_point;
                bytes.extend(run.iter().map(|x| stored(x).clamp(min as i32, max as i32) as u8));
                continue;
            }
            for &value in run {
                let steps = (f64::from(value) / f64::from(scale)).round() as i64;
                let stored = steps.saturating_add(zero_point.into()).clamp(min, max);
                bytes.extend(&stored.to_le_bytes()[..size]);
            }
        }
        Self { shape: shape.to_vec(), bytes, scales: Some(scales) }
    }

    pub fn length(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn values(&self) -> Vec<f32> {
        let Some(Scales { integers, each, axis }) = &self.scales else {
            return bytemuck::pod_collect_to_vec(&self.bytes);
        };
        let mut values = match integers {
            Integers::Int8 => self.bytes.iter().map(|&byte| f32::from(byte as i8)).collect_vec(),
            _ => self.integers().map(|stored| stored as f32).collect(),
        };
        let runs = values.chunks_mut(run_length(&self.shape, *axis));
        for (run, &Quantization { scale, zero_point }) in runs.zip(each.iter().cycle()) {
            run.iter_mut().for_each(|value| *value = (*value - zero_point as f32) * scale);
        }
        values
    }

    /// The value at `place`, and the step between the values that could stand there.
    pub(super) fn at(&self, place: usize) -> (f32, f32) {
        let Some(Scales { integers, each, axis }) = &self.scales else {
            return (bytemuck::pod_read_unaligned(&self.bytes[4 * place..][..4]), 0.0);
        };
        let Quantization { scale, zero_point } =
            each[place / run_length(&self.shape, *axis) % each.len()];
        let stored = integers.value(&self.bytes[place * integers.size()..][..integers.size()]);
        (stored.saturating_sub(zero_point.into()) as f32 * scale, scale)
    }

    /// The stored integers, of which a constant of floats has none.
    pub(super) fn integers(&self) -> impl Iterator<Item = i64> {
        self.scales.iter().flat_map(|Scales { integers, .. }| {
            self.bytes.chunks(integers.size()).map(|bytes| integers.value(bytes))
        })
    }

    pub fn is_per_channel(&self) -> bool {
        self.scales.as_ref().is_some_and(|scales| scales.each.len() > 1)
    }
}

/// The lowest and the highest value at each of the `count` positions along an axis.
pub(super) fn spans(values: &[f32], run_length: usize, count: usize) -> Vec<[f32; 2]> {
    let mut spans = vec![[0.0_f32; 2]; count];
    for (run, position) in values.chunks(run_length).zip((0..count).cycle()) {
        let widen = |[low, high]: [f32; 2], &value: &f32| [low.min(value), high.max(value)];
        spans[position] = run.iter().fold(spans[position], widen);
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_range_comes_back_within_half_a_step() {
        use Integers::{Int8, Int16, Int32, Int64, Uint8, Uint16};
        let mut random = fastrand::Rng::with_seed(5);
        for (integers, round) in
            itertools::iproduct!([Int8, Uint8, Int16, Uint16, Int32, Int64], 0..20)
        {
            let (shape, axis) = ([3, 4, 5], round % 3);
            let values = (0..60).map(|_| (random.f32() - 0.3) * 50.0).collect_vec();
            let narrow = if integers.size() > 2 { Int16 } else { integers };
            let spans = spans(&values, run_length(&shape, axis), shape[axis]);
            let each = spans.iter().map(|&span| Coding::holding(span, narrow, round % 2 == 0));
            let each = each.map(|coding| coding.quantization).collect();
            let constant = Constant::quantized(&shape, &values, Scales { integers, each, axis });
            for (place, (back, value)) in constant.values().into_iter().zip(&values).enumerate() {
                let (single, step) = constant.at(place);
                assert!(single == back && (back - value).abs() <= 0.51 * step, "{integers:?}");
            }
        }
    }
}
