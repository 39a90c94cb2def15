//! Plain tensors: the data that crosses a runtime's boundary.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::limits;
use boardcheck_kernels::quant::Quantization;

/// The type of a tensor's elements.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    Float32,
    Float64,
    Uint8,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint16,
    Bool,
}

impl ElementType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::Uint8 | Self::Int8 | Self::Bool => 1,
            Self::Int16 | Self::Uint16 => 2,
            Self::Float32 | Self::Int32 => 4,
            Self::Float64 | Self::Int64 => 8,
        }
    }
}

/// A tensor's elements in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Uint8(Vec<u8>),
    Int8(Vec<i8>),
    Int16(Vec<i16>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Uint16(Vec<u16>),
    /// 0 or 1.
    Bool(Vec<u8>),
}

/// Evaluates `$body` on the vector inside `$values`, whatever its element type.
macro_rules! with_elements {
    ($values:expr, $elements:ident => $body:expr) => {
        match $values {
            Values::Float32($elements) => $body,
            Values::Float64($elements) => $body,
            Values::Uint8($elements) | Values::Bool($elements) => $body,
            Values::Uint16($elements) => $body,
            Values::Int8($elements) => $body,
            Values::Int16($elements) => $body,
            Values::Int32($elements) => $body,
            Values::Int64($elements) => $body,
        }
    };
}

/// Values with a shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Values,
}

impl Tensor {
    /// Copies native-endian elements out of `bytes`.
    pub fn from_bytes(element_type: ElementType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let expected = byte_size(shape, element_type.size())?;
        ensure!(
            bytes.len() == expected,
            "a {element_type} tensor of shape {shape:?} takes {expected} bytes, not {}",
            bytes.len()
        );
        let values = match element_type {
            ElementType::Float32 => Values::Float32(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Float64 => Values::Float64(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Uint8 => Values::Uint8(bytes.to_vec()),
            ElementType::Int8 => Values::Int8(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Int16 => Values::Int16(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Int32 => Values::Int32(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Int64 => Values::Int64(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Uint16 => Values::Uint16(bytemuck::pod_collect_to_vec(bytes)),
            ElementType::Bool => Values::Bool(bytes.iter().map(|&byte| byte.min(1)).collect()),
        };
        Ok(Self { shape: shape.to_vec(), values })
    }

    pub fn zeros(element_type: ElementType, shape: &[usize]) -> Result<Self> {
        Self::from_bytes(element_type, shape, &vec![0; byte_size(shape, element_type.size())?])
    }

    pub fn element_type(&self) -> ElementType {
        match self.values {
            Values::Float32(_) => ElementType::Float32,
            Values::Float64(_) => ElementType::Float64,
            Values::Uint8(_) => ElementType::Uint8,
            Values::Int8(_) => ElementType::Int8,
            Values::Int16(_) => ElementType::Int16,
            Values::Int32(_) => ElementType::Int32,
            Values::Int64(_) => ElementType::Int64,
            Values::Uint16(_) => ElementType::Uint16,
            Values::Bool(_) => ElementType::Bool,
        }
    }

    /// The elements as they lie in memory.
    pub fn bytes(&self) -> &[u8] {
        with_elements!(&self.values, elements => bytemuck::cast_slice(elements))
    }

    /// Whether an element is not a number.
    pub fn holds_nan(&self) -> bool {
        // A search that stops at the first would not vectorize.
        match &self.values {
            Values::Float32(values) => values.iter().fold(false, |any, value| any | value.is_nan()),
            Values::Float64(values) => values.iter().fold(false, |any, value| any | value.is_nan()),
            _ => false,
        }
    }

    /// The real numbers that the elements stand for.
    #[allow(clippy::unnecessary_cast, reason = "one arm of the macro has floats already")]
    pub fn dequantized(&self, quantization: Option<Quantization>) -> Vec<f32> {
        let Quantization { scale, zero_point } = quantization.unwrap_or(Quantization::IDENTITY);
        let zero_point = zero_point as f32;
        with_elements!(&self.values, elements => {
            elements.iter().map(|&element| (element as f32 - zero_point) * scale).collect()
        })
    }
}

/// A model's input or output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorInfo {
    pub name: String,
    pub element_type: ElementType,
    pub shape: Vec<usize>,
    pub quantization: Option<Quantization>,
}

/// `bytes`, fit to be cast to their elements. An empty tensor's have no aligned address.
pub fn aligned(bytes: &[u8]) -> &[u8] {
    if bytes.is_empty() { bytemuck::cast_slice::<u64, u8>(&[]) } else { bytes }
}

/// The bytes that a tensor of this shape takes, or an error if that is past the limits.
pub fn byte_size(shape: &[usize], element_size: usize) -> Result<usize> {
    ensure!(
        shape.len() <= limits::TENSOR_RANK,
        "a tensor has {} axes, and the limit is {}",
        shape.len(),
        limits::TENSOR_RANK
    );
    // An empty axis must not hide huge ones, whose product later code would overflow on.
    match shape.iter().try_fold(element_size, |size, &axis| size.checked_mul(axis.max(1))) {
        Some(size) if size <= limits::TENSOR_BYTES => Ok(if shape.contains(&0) { 0 } else { size }),
        _ => bail!(
            "a tensor of shape {shape:?} is larger than the limit of {} MiB",
            limits::TENSOR_BYTES >> 20
        ),
    }
}
