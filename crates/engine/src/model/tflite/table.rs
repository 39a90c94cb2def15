//! Reads flatbuffer fields that tract's bindings lack: the metadata, and newer parts of the schema.

use anyhow::{Context, Result};

/// A table whose fields go by their position in the schema. Every read is checked.
#[derive(Clone, Copy)]
pub struct CheckedTable<'a> {
    bytes: &'a [u8],
    start: usize,
}

const OUTSIDE: &str = "an offset points outside the data";

impl<'a> CheckedTable<'a> {
    pub fn root(bytes: &'a [u8]) -> Result<Self> {
        Self { bytes, start: 0 }.follow(0)
    }

    /// The bytes of a number, which are zero if the field is absent.
    pub fn number<const N: usize>(self, field: usize) -> Result<[u8; N]> {
        self.position(field)?.map_or(Ok([0; N]), |position| self.read(position))
    }

    pub fn table(self, field: usize) -> Result<Option<Self>> {
        self.position(field)?.map(|position| self.follow(position)).transpose()
    }

    pub fn tables(self, field: usize) -> Result<impl Iterator<Item = Result<Self>>> {
        let (start, elements) = self.vector(field, 4)?;
        Ok((start..start + elements.len()).step_by(4).map(move |position| self.follow(position)))
    }

    pub fn text(self, field: usize) -> Result<&'a str> {
        Ok(str::from_utf8(self.vector(field, 1)?.1)?)
    }

    pub fn floats(self, field: usize) -> Result<Vec<f32>> {
        Ok(self.vector(field, 4)?.1.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// Where a vector's elements start, and their bytes.
    pub fn vector(self, field: usize, element_size: usize) -> Result<(usize, &'a [u8])> {
        let Some(Self { start, .. }) = self.table(field)? else { return Ok((0, &[])) };
        let length = u32::from_le_bytes(self.read(start)?) as usize;
        let elements = self.bytes[start + 4..].get(..length.saturating_mul(element_size));
        Ok((start + 4, elements.context(OUTSIDE)?))
    }

    /// Where a field lies, if it is present.
    pub fn position(self, field: usize) -> Result<Option<usize>> {
        let distance = i64::from(i32::from_le_bytes(self.read(self.start)?));
        let directory = usize::try_from(self.start as i64 - distance).context(OUTSIDE)?;
        let entry = 4 + 2 * field;
        if entry >= u16::from_le_bytes(self.read(directory)?).into() {
            return Ok(None);
        }
        let offset = usize::from(u16::from_le_bytes(self.read(directory + entry)?));
        Ok((offset != 0).then_some(self.start + offset))
    }

    fn follow(self, position: usize) -> Result<Self> {
        let offset = u32::from_le_bytes(self.read(position)?) as usize;
        Ok(Self { start: position.saturating_add(offset), ..self })
    }

    fn read<const N: usize>(self, position: usize) -> Result<[u8; N]> {
        self.bytes.get(position..).and_then(<[u8]>::first_chunk).copied().context(OUTSIDE)
    }
}

impl<'a> From<flatbuffers::Table<'a>> for CheckedTable<'a> {
    fn from(table: flatbuffers::Table<'a>) -> Self {
        Self { bytes: table.buf(), start: table.loc() }
    }
}
