//! Collects every case's scores on disk, and writes them as one .npy array.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Result, bail};
use bytemuck::Pod;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::record::Record;
use crate::tensor::ElementType;

/// The rows so far. Their number, which the array's header needs, is known only at the end.
#[derive(Debug)]
pub struct ScoreSpool {
    rows: BufWriter<File>,
    row_bytes: usize,
}

impl ScoreSpool {
    pub fn new(scratch: File) -> Self {
        Self { rows: BufWriter::with_capacity(1 << 16, scratch), row_bytes: 0 }
    }

    pub fn add(&mut self, scores: &[u8]) -> Result<()> {
        self.row_bytes = scores.len();
        Ok(self.rows.write_all(scores)?)
    }

    /// Writes a row for each of `record`'s cases.
    pub fn write_npy(self, record: &Record, out: &mut dyn Write) -> Result<()> {
        let mut file = self.rows.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let element_type = record.header.model.output.element_type;
        let shape = [record.cases.len(), self.row_bytes / element_type.size()];
        match element_type {
            ElementType::Float32 => copy_rows::<f32>(file, shape, out),
            ElementType::Uint8 => copy_rows::<u8>(file, shape, out),
            ElementType::Int8 => copy_rows::<i8>(file, shape, out),
            ElementType::Int16 => copy_rows::<i16>(file, shape, out),
            ElementType::Int32 => copy_rows::<i32>(file, shape, out),
            ElementType::Int64 => copy_rows::<i64>(file, shape, out),
            other => bail!("{other} is no type for scores"),
        }
    }
}

fn copy_rows<T: Pod + AutoSerialize>(
    rows: File,
    shape @ [cases, scores]: [usize; 2],
    out: &mut dyn Write,
) -> Result<()> {
    let shape = shape.map(|axis| axis as u64);
    let mut array =
        WriteOptions::<T>::new().default_dtype().shape(&shape).writer(out).begin_nd()?;
    let mut rows = BufReader::with_capacity(1 << 16, rows);
    let mut row = vec![T::zeroed(); scores];
    for _ in 0..cases {
        rows.read_exact(bytemuck::cast_slice_mut(&mut row))?;
        array.extend(row.iter().copied())?;
    }
    Ok(array.finish()?)
}
