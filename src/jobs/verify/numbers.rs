//! Tensors of any type as plain numbers, and random numbers that are the same on every machine.

use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The stored values: integers are not dequantized.
pub fn of(tensor: &Tensor) -> Vec<f64> {
    fn widen<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
        values.iter().map(|&value| value.into()).collect()
    }
    match &tensor.values {
        Values::Float32(values) => widen(values),
        Values::Float64(values) => widen(values),
        Values::Uint8(values) | Values::Bool(values) => widen(values),
        Values::Uint16(values) => widen(values),
        Values::Int8(values) => widen(values),
        Values::Int16(values) => widen(values),
        Values::Int32(values) => widen(values),
        Values::Int64(values) => values.iter().map(|&value| value as f64).collect(),
    }
}

/// Integers are rounded, and saturate.
pub fn tensor(kind: ElementType, shape: &[usize], numbers: impl Iterator<Item = f64>) -> Tensor {
    let nearest = |number: f64| number + 0.5_f64.copysign(number);
    let values = match kind {
        ElementType::Float32 => Values::Float32(numbers.map(|one| one as f32).collect()),
        ElementType::Float64 => Values::Float64(numbers.collect()),
        ElementType::Uint8 => Values::Uint8(numbers.map(|one| nearest(one) as u8).collect()),
        ElementType::Uint16 => Values::Uint16(numbers.map(|one| nearest(one) as u16).collect()),
        ElementType::Bool => Values::Bool(numbers.map(|one| u8::from(one >= 0.5)).collect()),
        ElementType::Int8 => Values::Int8(numbers.map(|one| nearest(one) as i8).collect()),
        ElementType::Int16 => Values::Int16(numbers.map(|one| nearest(one) as i16).collect()),
        ElementType::Int32 => Values::Int32(numbers.map(|one| nearest(one) as i32).collect()),
        ElementType::Int64 => Values::Int64(numbers.map(|one| nearest(one) as i64).collect()),
    };
    Tensor { shape: shape.to_vec(), values }
}

/// The number of values, and at least one, so that it can divide.
pub fn length(info: &TensorInfo) -> usize {
    info.shape.iter().product::<usize>().max(1)
}

/// The least and the greatest value of the types that hold quantized numbers.
pub fn limits(kind: ElementType) -> Option<(f64, f64)> {
    match kind {
        ElementType::Uint8 => Some((0.0, 255.0)),
        ElementType::Int8 => Some((-128.0, 127.0)),
        ElementType::Int16 => Some((-32768.0, 32767.0)),
        ElementType::Uint16 => Some((0.0, 65535.0)),
        _ => None,
    }
}

/// The least and the greatest finite number, or zeros.
pub fn span(numbers: &[f64]) -> (f64, f64) {
    let finite = numbers.iter().filter(|number| number.is_finite());
    let spans = finite.map(|&number| (number, number));
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

/// The largest finite magnitude.
pub fn magnitude(numbers: &[f64]) -> f64 {
    let (low, high) = span(numbers);
    high.max(-low)
}

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(u64);

impl Random {
    /// Each `topic` has a sequence of its own, so one operator's inputs do not depend on another's.
    pub fn new(seed: u64, topic: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(topic.as_bytes(), seed))
    }

    /// From 0 up to 1.
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        f64::from((self.0 >> 32) as u32) / 4_294_967_296.0
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    pub fn sign(&mut self) -> f64 {
        if self.unit() < 0.5 { -1.0 } else { 1.0 }
    }
}
