//! The input tensors that a benchmark feeds a model.

use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::SpooledTempFile;

use crate::model::ModelInfo;
use crate::record::Hash;
use crate::resolve::Feed;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// Kinds of noise, or places in the data. With one input, an old answer would look like a new one.
pub const KINDS: usize = 4;
/// Each kind's lowest byte and number of bytes: full contrast, bright, dark, and full again.
const LEVELS: [(u64, u64); KINDS] = [(0, 256), (192, 64), (0, 64), (0, 256)];
/// The float for each kind's byte 255. A table's columns seldom end at 1, and some models want pixels
/// as they are, but their full range could overflow a runtime's half floats in the others.
const TABLE_SCALES: [f32; KINDS] = [1.0, 8.0, 16.0, 4.0];
const IMAGE_SCALES: [f32; KINDS] = [1.0, 1.0, 1.0, 64.0];
/// A batch repeats its rows past this size, so that few are decoded.
const DISTINCT_BYTES: usize = 1 << 20;
/// A spool holds this much in memory, and more in a file, which adds nothing to the peak memory.
const RESIDENT_BYTES: usize = 64 << 10;

/// Pieces of one length, by their numbers.
pub struct IndexedSpool(SpooledTempFile);

impl IndexedSpool {
    pub fn new() -> Self {
        Self(SpooledTempFile::new(RESIDENT_BYTES))
    }

    pub fn write(&mut self, number: usize, piece: &[u8]) -> Result<()> {
        self.0.seek(SeekFrom::Start(number as u64 * piece.len() as u64))?;
        self.0.write_all(piece).context("cannot write a temporary file: check TMPDIR")
    }

    pub fn read(&mut self, number: usize, tensor: &mut Tensor) -> Result<()> {
        let piece: &mut [u8] = match &mut tensor.values {
            Values::Float32(values) => bytemuck::cast_slice_mut(values),
            Values::Float64(values) => bytemuck::cast_slice_mut(values),
            Values::Uint8(values) | Values::Bool(values) => values,
            Values::Uint16(values) => bytemuck::cast_slice_mut(values),
            Values::Int8(values) => bytemuck::cast_slice_mut(values),
            Values::Int16(values) => bytemuck::cast_slice_mut(values),
            Values::Int32(values) => bytemuck::cast_slice_mut(values),
            Values::Int64(values) => bytemuck::cast_slice_mut(values),
        };
        self.0.seek(SeekFrom::Start(number as u64 * piece.len() as u64))?;
        Ok(self.0.read_exact(piece)?)
    }
}

/// The inputs of several inferences. They share one set of tensors, as an application's frames do.
pub struct BenchInputs {
    pub count: usize,
    spools: Vec<IndexedSpool>,
    tensors: Vec<Tensor>,
}

impl BenchInputs {
    /// `rows` rows from each of a few places in the data, or else noise.
    pub fn new(info: &ModelInfo, feed: Option<Feed>, rows: usize) -> Result<Self> {
        let spools = info.inputs.iter().map(|_| IndexedSpool::new()).collect();
        let mut inputs = Self { count: 0, spools, tensors: Vec::new() };
        if let Some(feed) = feed {
            let (cases, row_bytes) = (feed.dataset.len(), feed.read(0)?.0.len().max(1));
            let distinct = rows.min(cases).min((DISTINCT_BYTES / row_bytes).max(1));
            let rows = rows.min(distinct.next_multiple_of(info.batch));
            for start in starts(cases) {
                let read = (start..start + distinct).map(|id| Ok(feed.read(id % cases)?.0));
                let read = match read.collect::<Result<Vec<_>>>() {
                    // Only the first rows have to be readable.
                    Err(_) if start > 0 => continue,
                    read => read?,
                };
                for batch in &read.iter().cycle().take(rows).cloned().chunks(info.batch) {
                    let frames = feed.preprocessor.frames(&batch.collect_vec())?;
                    frames.into_iter().try_for_each(|frame| inputs.add(frame))?;
                }
            }
        } else {
            for kind in 0..KINDS {
                inputs.add(info.inputs.iter().map(|input| noise(input, kind)).collect())?;
            }
        }
        inputs.tensors = info.zeros()?;
        Ok(inputs)
    }

    fn add(&mut self, tensors: Vec<Tensor>) -> Result<()> {
        for (spool, tensor) in self.spools.iter_mut().zip(tensors) {
            spool.write(self.count, tensor.bytes())?;
        }
        self.count += 1;
        Ok(())
    }

    pub fn get(&mut self, number: usize) -> Result<&mut [Tensor]> {
        for (spool, tensor) in self.spools.iter_mut().zip(&mut self.tensors) {
            spool.read(number, tensor)?;
        }
        Ok(&mut self.tensors)
    }
}

/// The cases at which the batches start, in data of this length.
pub fn starts(cases: usize) -> impl Iterator<Item = usize> {
    (0..KINDS).map(move |kind| kind * cases / KINDS).dedup()
}

/// The same noise on every machine. Each kind is coarser than the last, and has its own level or
/// scale, since a classifier gives all fine noise much the same answer.
fn noise(input: &TensorInfo, kind: usize) -> Tensor {
    let count = input.shape.iter().product::<usize>().max(1);
    let grain = 1 << (count.ilog2() as usize * kind / KINDS);
    let byte = |index: usize| Hash::of(&((index / grain + kind * count) as u64).to_le_bytes()).0;
    let (lowest, span) = LEVELS[kind];
    let bytes = (0..input.shape.iter().product()).map(|index| (lowest + byte(index) % span) as u8);
    let scale = if input.shape.len() <= 2 { TABLE_SCALES[kind] } else { IMAGE_SCALES[kind] };
    let floats = bytes.clone().map(|byte| f32::from(byte) / 255.0 * scale);
    let signed = |byte: u8| (byte ^ 0x80).cast_signed();
    let values = match input.element_type {
        ElementType::Float32 => Values::Float32(floats.collect()),
        ElementType::Float64 => Values::Float64(floats.map(f64::from).collect()),
        ElementType::Uint8 => Values::Uint8(bytes.collect()),
        ElementType::Int8 => Values::Int8(bytes.map(signed).collect()),
        ElementType::Int16 => {
            Values::Int16(bytes.map(|byte| i16::from(signed(byte)) << 8).collect())
        }
        ElementType::Uint16 => Values::Uint16(bytes.map(|byte| u16::from(byte) << 8).collect()),
        ElementType::Bool => Values::Bool(bytes.map(|byte| byte % 2).collect()),
        // Wide integers are usually indices, and any table has these two.
        ElementType::Int32 => Values::Int32(bytes.map(|byte| (byte % 2).into()).collect()),
        ElementType::Int64 => Values::Int64(bytes.map(|byte| (byte % 2).into()).collect()),
    };
    Tensor { shape: input.shape.clone(), values }
}
