//! Changes the type of a row's elements, and none of their values.

use std::fmt::Display;

use anyhow::{Context, Result};

use super::describe;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The row's numbers as elements of the input's type.
pub fn without_loss(row: &Tensor, input: &TensorInfo) -> Result<Vec<u8>> {
    match &row.values {
        _ if row.element_type() == input.element_type => Ok(row.bytes().to_vec()),
        Values::Float32(values) => {
            convert_all(values, |value| Number::Real(value.into()), row, input)
        }
        Values::Float64(values) => convert_all(values, Number::Real, row, input),
        Values::Uint8(values) => convert_all(values, Number::whole, row, input),
        Values::Int8(values) => convert_all(values, Number::whole, row, input),
        Values::Int16(values) => convert_all(values, Number::whole, row, input),
        Values::Int32(values) => convert_all(values, Number::whole, row, input),
        Values::Int64(values) => convert_all(values, Number::whole, row, input),
    }
}

/// Any element, without loss.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn whole(value: impl Into<i128>) -> Self {
        Self::Whole(value.into())
    }

    fn to_integer<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Self::Whole(value) => value.try_into().ok(),
            Self::Real(value) => (value.fract() == 0.0).then(|| (value as i128).try_into().ok())?,
        }
    }

    /// A real may be rounded, but may not overflow.
    fn to_f32(self) -> Option<f32> {
        match self {
            Self::Whole(value) => Some(value as f32).filter(|&float| float as i128 == value),
            Self::Real(value) => {
                Some(value as f32).filter(|float| float.is_finite() == value.is_finite())
            }
        }
    }

    fn to_f64(self) -> Option<f64> {
        match self {
            Self::Whole(value) => Some(value as f64).filter(|&float| float as i128 == value),
            Self::Real(value) => Some(value),
        }
    }
}

fn convert_all<T: Copy + Display>(
    values: &[T],
    widen: impl Fn(T) -> Number,
    row: &Tensor,
    input: &TensorInfo,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(values.len() * input.element_type.size());
    for &value in values {
        let number = widen(value);
        let mut push = |element: &[u8]| bytes.extend_from_slice(element);
        let pushed = match input.element_type {
            ElementType::Float32 => number.to_f32().map(|element| push(&element.to_ne_bytes())),
            ElementType::Float64 => number.to_f64().map(|element| push(&element.to_ne_bytes())),
            ElementType::Uint8 => {
                number.to_integer().map(|element| push(&u8::to_ne_bytes(element)))
            }
            ElementType::Int8 => number.to_integer().map(|element| push(&i8::to_ne_bytes(element))),
            ElementType::Int16 => {
                number.to_integer().map(|element| push(&i16::to_ne_bytes(element)))
            }
            ElementType::Int32 => {
                number.to_integer().map(|element| push(&i32::to_ne_bytes(element)))
            }
            ElementType::Int64 => {
                number.to_integer().map(|element| push(&i64::to_ne_bytes(element)))
            }
        };
        pushed.with_context(|| {
            format!(
                "the data is {}, which can't be converted without loss for {}: {value} does not \
                 fit. Save the data as {}",
                row.element_type(),
                describe(input),
                input.element_type
            )
        })?;
    }
    Ok(bytes)
}
