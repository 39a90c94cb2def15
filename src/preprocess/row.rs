//! Passes table rows and ready-made tensors to a model, once their shape and type are checked.

use std::fmt::Display;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;

use super::levels::is_float;
use super::{Normalize, PreprocessOptions, describe};
use crate::sample::Picture;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// `row` as an image, if it holds bytes as [height, width] or [height, width, 1 or 3].
pub fn as_picture(row: &Tensor) -> Option<Picture> {
    let Values::Uint8(pixels) = &row.values else { return None };
    let (height, width, channels) = match row.shape[..] {
        [height @ (2..), width @ (2..)] => (height, width, 1),
        [height @ (2..), width @ (2..), channels @ (1 | 3)] => (height, width, channels),
        _ => return None,
    };
    Some(Picture { width, height, channels, pixels: pixels.clone() })
}

/// Refuses image flags, which would have no effect.
pub fn check_options(options: &PreprocessOptions) -> Result<()> {
    let normalize = options.normalize.filter(|&name| name != Normalize::None);
    let flags = PreprocessOptions { normalize, ..options.clone() }.flags();
    if flags.is_empty() {
        return Ok(());
    }
    bail!(
        "'{}' is for images, but the data holds table rows or ready-made tensors, which reach the \
         model as they are: leave it out, or give image files or uint8 arrays of pixels",
        flags.join(" ")
    )
}

/// What the user should know about the conversion of rows like `example`.
pub fn note(example: &Tensor, input: &TensorInfo) -> Option<String> {
    let (from, to) = (example.element_type(), input.element_type);
    let consequence = match input.quantization {
        _ if from == to => return None,
        _ if is_float(to) && !is_float(from) => ", with no scaling",
        Some(_) if !is_float(to) => ", and taken as already quantized",
        _ => "",
    };
    Some(format!("the {from} data is converted to {to} for input '{}'{consequence}", input.name))
}

/// The row as elements of the input's type.
pub fn prepare(row: &Tensor, input: &TensorInfo, case_shape: &[usize]) -> Result<Vec<u8>> {
    check_shape(&row.shape, input, case_shape)?;
    match (&row.values, input.element_type) {
        (_, wanted) if wanted == row.element_type() => Ok(row.bytes().to_vec()),
        // Values from 0 to 127 would fit, but are not what the other type means by them.
        (Values::Uint8(_), ElementType::Int8) | (Values::Int8(_), ElementType::Uint8) => {
            Err(lossy(row, input, "their ranges are 128 apart"))
        }
        (Values::Float32(values), _) => {
            convert(values, |value| Number::Real(value.into()), row, input)
        }
        (Values::Float64(values), _) => convert(values, Number::Real, row, input),
        (Values::Uint8(values), _) => convert(values, Number::whole, row, input),
        (Values::Int8(values), _) => convert(values, Number::whole, row, input),
        (Values::Int16(values), _) => convert(values, Number::whole, row, input),
        (Values::Int32(values), _) => convert(values, Number::whole, row, input),
        (Values::Int64(values), _) => convert(values, Number::whole, row, input),
    }
}

/// Accepts the input's shape, with or without its axes of length 1.
fn check_shape(shape: &[usize], input: &TensorInfo, wanted: &[usize]) -> Result<()> {
    let long_axes = |shape: &[usize]| shape.iter().copied().filter(|&axis| axis != 1).collect_vec();
    if shape.len() <= wanted.len().max(1) && long_axes(shape) == long_axes(wanted) {
        return Ok(());
    }
    let name = describe(input);
    let cases =
        std::iter::once("cases".to_owned()).chain(wanted.iter().map(usize::to_string)).join(", ");
    match (shape, wanted) {
        ([got], [features]) => bail!(
            "{name} takes {features} features for each case, but the data has {got}. Give it the \
             columns that it was trained on, in that order{}",
            match got.abs_diff(*features) {
                1 if got > features => ": is one of them an index or a label?",
                1 => ": was one of them taken for the label? See --label-column",
                _ => "",
            }
        ),
        _ if shape.len() != wanted.len() => bail!(
            "{name} takes cases of rank {} and shape {wanted:?}, but the data's have rank {} and \
             shape {shape:?}. Save the data as a .npy array of shape [{cases}]",
            wanted.len(),
            shape.len()
        ),
        _ if shape.iter().sorted().eq(wanted.iter().sorted()) => bail!(
            "{name} takes cases of shape {wanted:?}, but the data's have shape {shape:?}: the axes \
             are in another order. Transpose the array to [{cases}]"
        ),
        _ => bail!(
            "{name} takes cases of shape {wanted:?}, but the data's have shape {shape:?}. Save the \
             data as an array of shape [{cases}]"
        ),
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

fn convert<T: Copy + Display>(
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
        pushed.ok_or_else(|| lossy(row, input, &format!("{value} does not fit")))?;
    }
    Ok(bytes)
}

fn lossy(row: &Tensor, input: &TensorInfo, reason: &str) -> anyhow::Error {
    let wanted = input.element_type;
    let recipe = match input.quantization {
        Some(known) if !is_float(wanted) => {
            format!(", quantized as round(value / {}) + {}", known.scale, known.zero_point)
        }
        _ => String::new(),
    };
    anyhow!(
        "the data is {}, which can't be converted without loss for {}: {reason}. Save the data as \
         {wanted}{recipe}",
        row.element_type(),
        describe(input)
    )
}
