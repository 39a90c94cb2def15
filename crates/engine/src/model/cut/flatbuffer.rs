//! Copies the tables of a TFLite file into a new one.
//!
//! Only the fields that point to other data are listed here. Every other field is copied as it
//! lies in the file, so the copy keeps options that are newer than any schema that we know.

use anyhow::{Context, Result};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use itertools::Itertools;

use self::Pointer::{List, Nested, Tables, Text, Union};
use crate::model::tflite::table::CheckedTable;

pub type Offset = WIPOffset<UnionWIPOffset>;

/// The fields of a table that point to other data, by their position in the schema.
pub type Layout = &'static [(usize, Pointer)];

pub enum Pointer {
    /// Numbers of this size.
    List(usize),
    Text,
    Nested(Layout),
    Tables(Layout),
    /// A table whose kind stands in the field before.
    Union(fn(u8) -> Option<Layout>),
}

/// What a field of a new table holds.
pub enum Field {
    Points(Offset),
    Number(u32),
    Absent,
}

/// No table of the schema has as many.
const MAX_FIELDS: usize = 64;
/// Kernels may load weights with instructions that need this.
const DATA_ALIGNMENT: usize = 16;

pub const BUFFER: Layout = &[(0, List(1))];
pub const OPERATOR_CODE: Layout = &[(1, Text)];
pub const SUBGRAPH: Layout =
    &[(0, Tables(TENSOR)), (1, List(4)), (2, List(4)), (3, Tables(OPERATOR)), (4, Text)];
pub const TENSOR: Layout = &[
    (0, List(4)),
    (3, Text),
    (4, Nested(QUANTIZATION)),
    (6, Nested(&[(0, List(4)), (1, List(4)), (2, Tables(SPARSE_AXIS))])),
    (7, List(4)),
    (9, Tables(&[(0, List(4))])),
];
pub const OPERATOR: Layout = &[
    (1, List(4)),
    (2, List(4)),
    (4, Union(options)),
    (5, List(1)),
    (7, List(1)),
    (8, List(4)),
    (12, Union(stablehlo_options)),
];
const QUANTIZATION: Layout =
    &[(0, List(4)), (1, List(4)), (2, List(4)), (3, List(8)), (5, Union(|_| None))];
const SPARSE_AXIS: Layout = &[(3, Union(sparse_indices)), (5, Union(sparse_indices))];

fn options(kind: u8) -> Option<Layout> {
    Some(match kind {
        // CONCAT_EMBEDDINGS
        3 => &[(1, List(4)), (2, List(4))],
        // FULLY_CONNECTED
        8 => &[(5, List(1))],
        // RESHAPE, SQUEEZE and BUCKETIZE
        17 | 30 | 115 => &[(0, List(4))],
        // VAR_HANDLE
        111 => &[(0, Text), (1, Text)],
        _ => &[],
    })
}

/// Most of them hold lists, and the engine runs only STABLEHLO_COMPOSITE.
fn stablehlo_options(kind: u8) -> Option<Layout> {
    (kind == 21).then_some(&[(0, Text), (2, List(1))])
}

fn sparse_indices(kind: u8) -> Option<Layout> {
    match kind {
        1 => Some(&[(0, List(4))]),
        2 => Some(&[(0, List(2))]),
        3 => Some(&[(0, List(1))]),
        _ => None,
    }
}

#[derive(Default)]
pub struct Writer(FlatBufferBuilder<'static>);

impl Writer {
    /// A copy of `table` with some fields `replaced`.
    pub fn copy(
        &mut self,
        table: CheckedTable,
        layout: Layout,
        replaced: Vec<(usize, Field)>,
    ) -> Result<Offset> {
        let mut fields = replaced;
        let mut present = Vec::new();
        for field in 0..MAX_FIELDS {
            present.extend(table.position(field)?.map(|position| (position, field)));
        }
        present.sort_unstable();
        let mut numbers = Vec::new();
        for (place, &(position, field)) in present.iter().enumerate() {
            if fields.iter().any(|(other, _)| *other == field) {
                continue;
            }
            match layout.iter().find(|(other, _)| *other == field) {
                Some((_, pointer)) => {
                    fields.push((field, Field::Points(self.copy_target(table, field, pointer)?)));
                }
                // A number is aligned to its size and ends before the next field. A copy that is
                // too wide does no harm, since the low bytes come first.
                None => {
                    let room = present.get(place + 1).map_or(8, |(next, _)| next - position);
                    let fits = |size| size <= room && position % size == 0;
                    let sizes = [8, 4, 2, 1].into_iter().filter(|&size| fits(size));
                    let mut read =
                        sizes.filter_map(|size| Some((size, number(table, field, size)?)));
                    numbers.push((field, read.next().context("two fields overlap")?));
                }
            }
        }
        let start = self.0.start_table();
        for (field, (size, value)) in numbers {
            match size {
                8 => self.0.push_slot_always(slot(field), value),
                4 => self.0.push_slot_always(slot(field), value as u32),
                2 => self.0.push_slot_always(slot(field), value as u16),
                _ => self.0.push_slot_always(slot(field), value as u8),
            }
        }
        self.push_fields(fields);
        Ok(self.0.end_table(start).as_union_value())
    }

    pub fn table(&mut self, fields: Vec<(usize, Field)>) -> Offset {
        let start = self.0.start_table();
        self.push_fields(fields);
        self.0.end_table(start).as_union_value()
    }

    pub fn copy_all(
        &mut self,
        parent: CheckedTable,
        field: usize,
        layout: Layout,
    ) -> Result<Vec<Offset>> {
        parent.tables(field)?.map(|table| self.copy(table?, layout, Vec::new())).collect()
    }

    pub fn tables(&mut self, tables: &[Offset]) -> Field {
        Field::Points(self.0.create_vector(tables).as_union_value())
    }

    pub fn integers(&mut self, integers: impl IntoIterator<Item = i32>) -> Field {
        Field::Points(self.0.create_vector(&integers.into_iter().collect_vec()).as_union_value())
    }

    pub fn text(&mut self, text: &str) -> Field {
        Field::Points(self.0.create_string(text).as_union_value())
    }

    pub fn data(&mut self, data: &[u8]) -> Offset {
        // It is written as a string is, with a zero behind it, which takes one copy.
        self.align_start_of(data.len() + 1);
        self.0.create_byte_string(data).as_union_value()
    }

    pub fn finish(mut self, model: Offset) -> Vec<u8> {
        // The root's offset and the signature.
        self.align_start_of(8);
        self.0.finish(model, Some("TFL3"));
        self.0.finished_data().to_vec()
    }

    /// The file is written from its end.
    fn align_start_of(&mut self, next_bytes: usize) {
        while !(self.0.unfinished_data().len() + next_bytes).is_multiple_of(DATA_ALIGNMENT) {
            self.0.push(0_u8);
        }
    }

    fn push_fields(&mut self, fields: Vec<(usize, Field)>) {
        for (field, value) in fields {
            match value {
                Field::Points(offset) => self.0.push_slot_always(slot(field), offset),
                Field::Number(number) => self.0.push_slot_always(slot(field), number),
                Field::Absent => {}
            }
        }
    }

    fn copy_target(
        &mut self,
        table: CheckedTable,
        field: usize,
        pointer: &Pointer,
    ) -> Result<Offset> {
        let nested = || table.table(field)?.context("a table is missing");
        Ok(match *pointer {
            List(size) => {
                let bytes = table.vector(field, size)?.1;
                match size {
                    1 => self.data(bytes),
                    2 => self.list(bytes, u16::from_le_bytes),
                    4 => self.list(bytes, u32::from_le_bytes),
                    _ => self.list(bytes, u64::from_le_bytes),
                }
            }
            Text => self.0.create_byte_string(table.vector(field, 1)?.1).as_union_value(),
            Nested(layout) => self.copy(nested()?, layout, Vec::new())?,
            Tables(layout) => {
                let tables = self.copy_all(table, field, layout)?;
                self.0.create_vector(&tables).as_union_value()
            }
            Union(layout_of) => {
                let layout = layout_of(table.number::<1>(field - 1)?[0])
                    .context("it has options or a quantization that cannot be copied")?;
                self.copy(nested()?, layout, Vec::new())?
            }
        })
    }

    pub fn list<const N: usize, T: flatbuffers::Push + 'static>(
        &mut self,
        bytes: &[u8],
        element: fn([u8; N]) -> T,
    ) -> Offset {
        let elements = bytes.as_chunks().0.iter().copied().map(element);
        self.0.create_vector_from_iter(elements).as_union_value()
    }
}

fn slot(field: usize) -> u16 {
    4 + 2 * field as u16
}

/// The first `size` bytes of a field, unless they reach past the file's end.
fn number(table: CheckedTable, field: usize, size: usize) -> Option<u64> {
    match size {
        8 => table.number(field).map(u64::from_le_bytes),
        4 => table.number(field).map(|bytes| u32::from_le_bytes(bytes).into()),
        2 => table.number(field).map(|bytes| u16::from_le_bytes(bytes).into()),
        _ => table.number(field).map(|bytes| u8::from_le_bytes(bytes).into()),
    }
    .ok()
}
