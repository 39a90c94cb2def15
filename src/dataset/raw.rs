//! Files that each hold one input tensor: raw little-endian elements, an image, or a NumPy array.

mod frames;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::RAW_TYPE;

use self::frames::FRAME_SIZE;
use super::npy::{Array, of_halves};
use super::stored::StoredBytes;
use super::{RawType, Request};
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor, TensorInfo};

impl RawType {
    /// The bytes of an element. An image has none.
    fn size(self) -> Option<usize> {
        match self {
            Self::Uint8 | Self::Int8 => Some(1),
            Self::Uint16 | Self::Int16 | Self::Float16 => Some(2),
            Self::Int32 | Self::Float32 => Some(4),
            Self::Int64 | Self::Float64 => Some(8),
            _ => None,
        }
    }
}

pub fn decode(bytes: Vec<u8>, request: &Request) -> Result<Sample> {
    let needs = &request.model;
    let [input] = &needs.inputs[..] else {
        bail!("a raw file holds one input: give a model with several the arrays of an .npz file")
    };
    ensure!(
        request.frame_size.is_none() || request.raw_type.is_some_and(|it| it.size().is_none()),
        "{FRAME_SIZE} is for images, and it has {} bytes: {}",
        bytes.len(),
        frames::advice(bytes.len(), request)
            .unwrap_or(format!("give {RAW_TYPE} pixels, or a camera's format"))
    );
    let raw_type =
        request.raw_type.map_or_else(|| type_by_size(bytes.len(), input, request), Ok)?;
    let Some(element_size) = raw_type.size() else {
        return frames::decode(bytes, raw_type, request).map(Sample::Image);
    };
    let count = needs.features();
    let size = count * element_size;
    let is_sequence = needs.streams && bytes.len() > size && bytes.len().is_multiple_of(size);
    ensure!(
        bytes.len() == size || is_sequence,
        "it has {} bytes, and the {count} values of input '{}' take {size} as {raw_type}{}",
        bytes.len(),
        input.name,
        frames::advice(bytes.len(), request).map_or(String::new(), |advice| format!(": {advice}"))
    );
    let shape = if is_sequence { vec![bytes.len() / element_size] } else { input.shape.clone() };
    Ok(Sample::Row(match raw_type {
        RawType::Float16 => Tensor { shape, values: of_halves(&bytes) },
        // Every supported machine is little-endian.
        _ => Tensor::from_bytes(raw_type.to_string().parse()?, &shape, &bytes)?,
    }))
}

/// The type of the elements, where a file's size leaves no doubt.
fn type_by_size(bytes: usize, input: &TensorInfo, request: &Request) -> Result<RawType> {
    let (needs, as_frame) = (&request.model, frames::advice(bytes, request));
    let (count, own) = (needs.features(), input.element_type);
    let is_sequence = needs.streams && bytes > count * own.size();
    let size = if is_sequence { own.size() } else { bytes / count.max(1) };
    ensure!(
        [1, 2, 4, 8].contains(&size) && (is_sequence || bytes == size * count),
        "its {bytes} bytes are neither the {count} values of input '{}', at 1, 2, 4 or 8 bytes \
         each, nor whole CIFAR records: {}",
        input.name,
        as_frame.unwrap_or("is it cut off, or for another model?".into())
    );
    Ok(match (size, own) {
        (1, ElementType::Uint8 | ElementType::Bool) if !is_sequence => RawType::Uint8,
        (1, _) => bail!(
            "its bytes may be pixels from 0 to 255, or quantized values: choose with {RAW_TYPE} \
             pixels, {RAW_TYPE} int8 or {RAW_TYPE} uint8"
        ),
        _ if size == own.size() => own.to_string().parse()?,
        (4, _) => RawType::Float32,
        _ => bail!(
            "its values take {size} bytes each: give their type with {RAW_TYPE}{}",
            as_frame.map_or(String::new(), |advice| format!(". Or {advice}"))
        ),
    })
}

/// A whole array as one case, with or without an axis for the batch.
pub fn decode_npy(bytes: Vec<u8>) -> Result<Sample> {
    let mut array = Array::new(StoredBytes::Memory(bytes))?;
    if array.shape[0] != 1 {
        array.shape.insert(0, 1);
    }
    array.decode_row(&array.read_row(0)?).map(Sample::Row)
}
