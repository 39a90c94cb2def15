//! The input tensors that a benchmark feeds a model.

use anyhow::Result;
use itertools::Itertools;

use crate::dataset::DataOptions;
use crate::model::ModelInfo;
use crate::preprocess::PreprocessOptions;
use crate::record::Hash;
use crate::resolve::Feed;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// Distinct tensors are kept up to about this size, so that they add little to the peak memory.
const KEPT_BYTES: usize = 1 << 20;

/// The inputs of the inferences to cycle through for `rows` rows: the data's first ones, repeated
/// if there are too few.
pub fn from_data(
    data: &DataOptions,
    preprocess: &PreprocessOptions,
    info: &ModelInfo,
    rows: usize,
) -> Result<Vec<Vec<Tensor>>> {
    let feed = Feed::open(data, preprocess, info)?;
    let batch_bytes = feed.read(0)?.0.len() * info.batch;
    let rows = rows.min((KEPT_BYTES / batch_bytes.max(1)).max(1) * info.batch);
    let distinct: Vec<_> = (0..rows.min(feed.dataset.len()))
        .map(|id| feed.read(id).map(|case| case.0))
        .try_collect()?;
    let rows = distinct.into_iter().cycle().take(rows).collect_vec();
    rows.chunks(info.batch).map(|cases| feed.preprocessor.frames(cases)).flatten_ok().collect()
}

/// The same noise on every machine: any byte, or floats from 0 to 1.
pub fn noise(input: &TensorInfo) -> Tensor {
    let count = input.shape.iter().product::<usize>() as u64;
    let bytes = (0..count).map(|index| Hash::of(&index.to_le_bytes()).0 as u8);
    let values = match input.element_type {
        ElementType::Float32 => {
            Values::Float32(bytes.map(|byte| f32::from(byte) / 255.0).collect())
        }
        ElementType::Float64 => {
            Values::Float64(bytes.map(|byte| f64::from(byte) / 255.0).collect())
        }
        ElementType::Uint8 => Values::Uint8(bytes.collect()),
        ElementType::Int8 => Values::Int8(bytes.map(u8::cast_signed).collect()),
        ElementType::Int16 => {
            Values::Int16(bytes.map(|byte| i16::from(byte.cast_signed()) << 8).collect())
        }
        // Wide integers are usually indices, and any table has these two.
        ElementType::Int32 => Values::Int32(bytes.map(|byte| (byte % 2).into()).collect()),
        ElementType::Int64 => Values::Int64(bytes.map(|byte| (byte % 2).into()).collect()),
    };
    Tensor { shape: input.shape.clone(), values }
}
