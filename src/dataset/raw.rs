//! Files that each hold one input tensor: raw little-endian elements, or a NumPy array.

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::RAW_TYPE;

use super::npy::{Array, of_halves};
use super::stored::Stored;
use super::{ModelNeeds, RawType};
use crate::preprocess::image_shape;
use crate::sample::{Picture, Sample};
use crate::tensor::{ElementType, Tensor, TensorInfo};

impl RawType {
    fn size(self) -> usize {
        match self {
            Self::Pixels | Self::Uint8 | Self::Int8 => 1,
            Self::Uint16 | Self::Int16 | Self::Float16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }
}

pub fn decode(bytes: Vec<u8>, given: Option<RawType>, needs: &ModelNeeds) -> Result<Sample> {
    let [input] = &needs.inputs[..] else {
        bail!("a raw file holds one input: give a model with several the arrays of an .npz file")
    };
    let count = needs.features();
    let raw_type = given.map_or_else(|| type_by_size(bytes.len(), input, needs), Ok)?;
    let size = count * raw_type.size();
    let is_sequence = needs.streams && bytes.len() > size && bytes.len().is_multiple_of(size);
    ensure!(
        bytes.len() == size || is_sequence,
        "it has {} bytes, and the {count} values of input '{}' take {size} as {raw_type}",
        bytes.len(),
        input.name
    );
    let shape = if is_sequence { vec![bytes.len() / raw_type.size()] } else { input.shape.clone() };
    Ok(match raw_type {
        RawType::Pixels => {
            let image = image_shape(&shape, None).with_context(|| {
                format!("{RAW_TYPE} pixels needs an image, and input '{}' is none", input.name)
            })?;
            let (width, height, channels) = (image.width, image.height, image.channels);
            Sample::Image(Picture { width, height, channels, pixels: bytes })
        }
        RawType::Float16 => Sample::Row(Tensor { shape, values: of_halves(&bytes) }),
        // Every supported machine is little-endian.
        _ => Sample::Row(Tensor::from_bytes(raw_type.to_string().parse()?, &shape, &bytes)?),
    })
}

/// The type of the elements, where a file's size leaves no doubt.
fn type_by_size(bytes: usize, input: &TensorInfo, needs: &ModelNeeds) -> Result<RawType> {
    let (count, own) = (needs.features(), input.element_type);
    let is_sequence = needs.streams && bytes > count * own.size();
    let size = if is_sequence { own.size() } else { bytes / count.max(1) };
    ensure!(
        [1, 2, 4, 8].contains(&size) && (is_sequence || bytes == size * count),
        "its {bytes} bytes are neither the {count} values of input '{}', at 1, 2, 4 or 8 bytes \
         each, nor whole CIFAR records: is it cut off, or for another model?",
        input.name
    );
    Ok(match (size, own) {
        (1, ElementType::Uint8 | ElementType::Bool) if !is_sequence => RawType::Uint8,
        (1, _) => bail!(
            "its bytes may be pixels from 0 to 255, or quantized values: choose with {RAW_TYPE} \
             pixels, {RAW_TYPE} int8 or {RAW_TYPE} uint8"
        ),
        _ if size == own.size() => own.to_string().parse()?,
        (4, _) => RawType::Float32,
        _ => bail!("its values take {size} bytes each: give their type with {RAW_TYPE}"),
    })
}

/// A whole array as one case, with or without an axis for the batch.
pub fn decode_npy(bytes: Vec<u8>) -> Result<Sample> {
    let mut array = Array::new(Stored::Memory(bytes))?;
    if array.shape[0] != 1 {
        array.shape.insert(0, 1);
    }
    array.decode_row(&array.read_row(0)?).map(Sample::Row)
}
