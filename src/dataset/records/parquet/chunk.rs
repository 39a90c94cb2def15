//! The values of one column in one row group.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use half::f16;
use itertools::Itertools;
use parquet::basic::{ConvertedType, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int32Type, Int64Type,
};
use parquet::schema::types::ColumnDescPtr;

use super::pages::Pages;
use super::{DAMAGED, RowGroup, guarded, schema};
use crate::dataset::records::cells::{Cells, Items, Kind};

/// About so many values are decoded at a time.
const BATCH_VALUES: u64 = 1 << 14;

/// Floats are encoded as the integers of their size are, and each reader adds to the program's size.
enum Decoder {
    Bits(ColumnReaderImpl<BoolType>),
    Four(ColumnReaderImpl<Int32Type>),
    Eight(ColumnReaderImpl<Int64Type>),
    Fixed(ColumnReaderImpl<FixedLenByteArrayType>),
    Bytes(ColumnReaderImpl<ByteArrayType>),
}

pub struct ColumnChunk {
    reader: Decoder,
    leaf: ColumnDescPtr,
    asked: Arc<AtomicU64>,
    /// What the pages asked for before that.
    spent: u64,
    /// How many rows are best read at a time.
    pub batch: usize,
}

/// For each value or gap: how much of its path is there, and which of its lists it continues.
#[derive(Default)]
struct NestingLevels {
    definition: Vec<i16>,
    repetition: Vec<i16>,
}

impl NestingLevels {
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> Result<std::vec::IntoIter<T::T>> {
        let (Self { definition, repetition }, mut values) = (self, Vec::new());
        guarded(|| reader.read_records(rows, Some(definition), Some(repetition), &mut values))?;
        Ok(values.into_iter())
    }
}

impl ColumnChunk {
    pub fn open(group: &RowGroup, column: usize) -> Result<Self> {
        let (stated, rows) = (group.stated.column(column), group.end - group.start);
        let (leaf, asked) = (stated.column_descr_ptr(), Arc::new(AtomicU64::new(0)));
        let pages = Box::new(Pages::open(&group.path, stated, rows, Arc::clone(&asked))?);
        let own = Arc::clone(&leaf);
        let reader = match leaf.physical_type() {
            Type::BOOLEAN => Decoder::Bits(ColumnReaderImpl::new(own, pages)),
            Type::INT32 | Type::FLOAT => Decoder::Four(ColumnReaderImpl::new(own, pages)),
            Type::INT64 | Type::DOUBLE => Decoder::Eight(ColumnReaderImpl::new(own, pages)),
            Type::BYTE_ARRAY => Decoder::Bytes(ColumnReaderImpl::new(own, pages)),
            _ => Decoder::Fixed(ColumnReaderImpl::new(own, pages)),
        };
        let values_a_row = stated.num_values().unsigned_abs() / rows as u64;
        let batch = BATCH_VALUES.div_ceil(values_a_row.max(1)) as usize;
        Ok(Self { reader, leaf, asked, spent: 0, batch })
    }

    /// About the bytes that were unpacked since the last call.
    pub fn take_spent(&mut self) -> u64 {
        std::mem::take(&mut self.spent) + self.asked.swap(0, Ordering::Relaxed)
    }

    pub fn skip(&mut self, rows: usize) -> Result<()> {
        self.spent += self.asked.swap(0, Ordering::Relaxed);
        let skipped = guarded(|| match &mut self.reader {
            Decoder::Bits(reader) => reader.skip_records(rows),
            Decoder::Four(reader) => reader.skip_records(rows),
            Decoder::Eight(reader) => reader.skip_records(rows),
            Decoder::Fixed(reader) => reader.skip_records(rows),
            Decoder::Bytes(reader) => reader.skip_records(rows),
        })?;
        ensure!(skipped == rows, "{DAMAGED}: a column has too few rows");
        Ok(())
    }

    pub fn read(&mut self, rows: usize) -> Result<Cells> {
        self.spent += self.asked.swap(0, Ordering::Relaxed);
        let mut levels = NestingLevels::default();
        let items = self.items(&mut levels, rows)?;
        let (present, depth) = (self.leaf.max_def_level(), self.leaf.max_rep_level());
        let mut ends = Vec::with_capacity(rows);
        if present == 0 {
            ends.extend(1..=items.len());
        }
        let mut count = 0;
        for (at, &definition) in levels.definition.iter().enumerate() {
            count += usize::from(definition == present);
            if levels.repetition.get(at + 1).is_none_or(|&next| next == 0) {
                ends.push(count);
            }
        }
        ensure!(
            ends.len() == rows && ends.last() == Some(&items.len()),
            "{DAMAGED}: a column has too few rows"
        );
        let has_gaps = levels.definition.len() > items.len();
        let inner_shape = inner_shape(&levels.repetition, depth).filter(|_| !has_gaps);
        Ok(Cells { items, ends, inner_shape })
    }

    fn items(&mut self, levels: &mut NestingLevels, rows: usize) -> Result<Items> {
        let leaf = &self.leaf;
        let is_float = matches!(leaf.physical_type(), Type::FLOAT | Type::DOUBLE);
        let scaled = |digits: i128| decimal(digits, leaf.type_scale());
        let whole = |all: Vec<i64>| match schema::is_decimal(leaf) {
            true => Items::Real(all.into_iter().map(i128::from).map(scaled).collect()),
            false => Items::Whole(all),
        };
        let shared = |bytes: ByteArray| Bytes::from_owner(bytes);
        Ok(match &mut self.reader {
            Decoder::Bits(reader) => whole(levels.read(reader, rows)?.map(i64::from).collect()),
            Decoder::Four(reader) if is_float => {
                let bits = levels.read(reader, rows)?;
                Items::Real(bits.map(|it| f32::from_bits(it as u32).into()).collect())
            }
            Decoder::Four(reader) if leaf.converted_type() == ConvertedType::UINT_32 => {
                whole(levels.read(reader, rows)?.map(|it| (it as u32).into()).collect())
            }
            Decoder::Four(reader) => whole(levels.read(reader, rows)?.map(i64::from).collect()),
            Decoder::Eight(reader) if is_float => {
                Items::Real(bytemuck::pod_collect_to_vec(levels.read(reader, rows)?.as_slice()))
            }
            Decoder::Eight(reader) => {
                let all = levels.read(reader, rows)?.collect_vec();
                let is_signed = leaf.converted_type() != ConvertedType::UINT_64;
                ensure!(is_signed || all.iter().all(|&it| it >= 0), "a uint64 value is too large");
                whole(all)
            }
            Decoder::Bytes(reader) => {
                Items::Bytes(levels.read(reader, rows)?.map(shared).collect())
            }
            Decoder::Fixed(reader) if schema::kind(leaf) == Kind::Binary => {
                Items::Bytes(levels.read(reader, rows)?.map(|it| shared(it.into())).collect())
            }
            Decoder::Fixed(reader) => {
                let number = |bytes: &[u8]| match schema::is_decimal(leaf) {
                    true => big_endian(bytes).map(scaled),
                    false => Some(f16::from_le_bytes(bytes.try_into().ok()?).to_f64()),
                };
                let all = levels.read(reader, rows)?.map(|it| number(it.data()));
                Items::Real(all.collect::<Option<_>>().context("a decimal is too long")?)
            }
        })
    }
}

fn big_endian(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(first as i8), |high, &byte| {
        Some(high.checked_mul(256)? + i128::from(byte))
    })
}

/// Rounded once, as the same digits in a CSV file would be.
fn decimal(digits: i128, scale: i32) -> f64 {
    format!("{digits}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN)
}

/// The lengths of the inner lists of a column with `depth` levels of them, if each level has one.
fn inner_shape(repetition: &[i16], depth: i16) -> Option<Vec<usize>> {
    let mut strides = Vec::new();
    for level in 1..depth {
        let lists = repetition.chunk_by(|_, &next| next > level);
        strides.push(lists.map(<[i16]>::len).all_equal_value().ok()?);
    }
    strides.push(1);
    Some(strides.windows(2).map(|pair| pair[0] / pair[1]).collect())
}
