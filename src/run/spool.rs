//! Collects a row for each case on disk, and writes them as one .npy array.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use anyhow::Result;
use bytemuck::Pod;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::tensor::ElementType;

/// The rows so far. Their number, which the array's header needs, is known only at the end.
#[derive(Debug)]
pub struct ArraySpool {
    rows: BufWriter<File>,
    count: usize,
    row_bytes: usize,
}

impl ArraySpool {
    pub fn new(scratch: File) -> Self {
        Self { rows: BufWriter::with_capacity(1 << 16, scratch), count: 0, row_bytes: 0 }
    }

    pub fn add(&mut self, row: &[u8]) -> Result<()> {
        (self.count, self.row_bytes) = (self.count + 1, row.len());
        Ok(self.rows.write_all(row)?)
    }

    /// Without a `row_shape`, a row has one axis.
    pub fn write_npy(
        self,
        element_type: ElementType,
        row_shape: Option<&[usize]>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut file = self.rows.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let flat = [self.row_bytes / element_type.size()];
        let shape = [&[self.count], row_shape.unwrap_or(&flat)].concat();
        let copy = match element_type {
            ElementType::Float32 => copy_rows::<f32>,
            ElementType::Float64 => copy_rows::<f64>,
            ElementType::Uint8 | ElementType::Bool => copy_rows::<u8>,
            ElementType::Uint16 => copy_rows::<u16>,
            ElementType::Int8 => copy_rows::<i8>,
            ElementType::Int16 => copy_rows::<i16>,
            ElementType::Int32 => copy_rows::<i32>,
            ElementType::Int64 => copy_rows::<i64>,
        };
        copy(file, &shape, out)
    }
}

fn copy_rows<T: Pod + AutoSerialize>(
    rows: File,
    shape: &[usize],
    out: &mut dyn Write,
) -> Result<()> {
    let axes = Vec::from_iter(shape.iter().map(|&axis| axis as u64));
    let mut array = WriteOptions::<T>::new().default_dtype().shape(&axes).writer(out).begin_nd()?;
    let mut rows = BufReader::with_capacity(1 << 16, rows);
    let mut row = vec![T::zeroed(); shape[1..].iter().product()];
    for _ in 0..shape[0] {
        rows.read_exact(bytemuck::cast_slice_mut(&mut row))?;
        array.extend(row.iter().copied())?;
    }
    Ok(array.finish()?)
}
