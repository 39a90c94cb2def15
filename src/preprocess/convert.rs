//! Changes the type of a row's elements, and none of their values.

use std::fmt::Display;

use anyhow::{Result, anyhow};

use super::describe;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The row's numbers as elements of the input's type.
pub fn without_loss(row: &Tensor, input: &TensorInfo) -> Result<Vec<u8>> {
    let (from, to) = (row.element_type(), input.element_type);
    let converted = match &row.values {
        _ if from == to => Ok(row.bytes().to_vec()),
        Values::Float32(values) => convert(values, |value| Number::Real(value.into()), to),
        Values::Float64(values) => convert(values, Number::Real, to),
        Values::Uint8(values) | Values::Bool(values) => {
            convert(values, |value| Number::Whole(value.into()), to)
        }
        Values::Uint16(values) => convert(values, |value| Number::Whole(value.into()), to),
        Values::Int8(values) => convert(values, |value| Number::Whole(value.into()), to),
        Values::Int16(values) => convert(values, |value| Number::Whole(value.into()), to),
        Values::Int32(values) => convert(values, |value| Number::Whole(value.into()), to),
        Values::Int64(values) => convert(values, |value| Number::Whole(value.into()), to),
    };
    converted.map_err(|misfit| {
        anyhow!(
            "the data is {from}, which can't be converted without loss for {}: {misfit} does not \
             fit. Save the data as {to}",
            describe(input)
        )
    })
}

/// The error is the first value that does not fit.
fn convert<T: Copy + Display>(
    values: &[T],
    widen: impl Fn(T) -> Number,
    to: ElementType,
) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(values.len() * to.size());
    for &value in values {
        widen(value).append(to, &mut bytes).ok_or_else(|| value.to_string())?;
    }
    Ok(bytes)
}

/// Any element, without loss.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn append(self, to: ElementType, bytes: &mut Vec<u8>) -> Option<()> {
        match to {
            ElementType::Float32 => {
                bytes.extend((self.float(|real| (real as f32).into())? as f32).to_ne_bytes())
            }
            ElementType::Float64 => bytes.extend(self.float(|real| real)?.to_ne_bytes()),
            ElementType::Uint8 => bytes.extend(self.integer::<u8>()?.to_ne_bytes()),
            ElementType::Uint16 => bytes.extend(self.integer::<u16>()?.to_ne_bytes()),
            ElementType::Bool => bytes.push(self.integer::<u8>()?.min(1)),
            ElementType::Int8 => bytes.extend(self.integer::<i8>()?.to_ne_bytes()),
            ElementType::Int16 => bytes.extend(self.integer::<i16>()?.to_ne_bytes()),
            ElementType::Int32 => bytes.extend(self.integer::<i32>()?.to_ne_bytes()),
            ElementType::Int64 => bytes.extend(self.integer::<i64>()?.to_ne_bytes()),
        }
        Some(())
    }

    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Self::Whole(value) => value.try_into().ok(),
            Self::Real(value) => (value.fract() == 0.0).then(|| (value as i128).try_into().ok())?,
        }
    }

    /// A real may be rounded, but may not overflow.
    fn float(self, round: impl Fn(f64) -> f64) -> Option<f64> {
        match self {
            Self::Whole(value) => Some(round(value as f64)).filter(|&float| float as i128 == value),
            Self::Real(value) => {
                Some(round(value)).filter(|it| it.is_finite() == value.is_finite())
            }
        }
    }
}
