//! Single rows of a Parquet file, in any order. A row costs its whole page, which may be huge.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, ensure};

use super::chunk::ColumnChunk;
use super::{Parquet, RowGroup};
use crate::dataset::records::cells::{Cells, Items};
use crate::dataset::stored::Spool;
use crate::limits::DECOMPRESSED_BYTES;

/// Threads ask for their cases slightly out of turn. So rows up to this far ahead are read and
/// not skipped, and some of the last are kept.
const NEAR_ROWS: usize = 64;
const KEPT_ROWS: usize = 256;
const KEPT_BYTES: u64 = 32 << 20;

/// What is known from the rows that were read before.
#[derive(Default)]
pub struct RowFinder {
    cursor: Option<Cursor>,
    /// The bytes unpacked in jumps within a column of the row group that starts at a row.
    spent: HashMap<(usize, usize), u64>,
    /// For those that jumps cost more than a copy: where each row starts in the spool, and the end.
    copies: HashMap<(usize, usize), Vec<u64>>,
    spool: Option<Spool>,
}

/// Where the last row was read.
struct Cursor {
    column: usize,
    chunk: ColumnChunk,
    /// The chunk's next row and its end, among the rows of all shards.
    next: usize,
    end: usize,
    /// The rows just before the next.
    kept: VecDeque<Cells>,
    kept_bytes: u64,
}

impl Parquet {
    pub(super) fn row(&self, finder: &mut RowFinder, column: usize, index: usize) -> Result<Cells> {
        let group = self.group_of(index);
        let key = (column, group.start);
        if let (Some(starts), Some(spool)) = (finder.copies.get(&key), &finder.spool) {
            let row = index - group.start;
            let bytes = spool.read(starts[row]..starts[row + 1])?;
            return Ok(Cells::one_row(Items::Bytes(vec![bytes.into()])));
        }
        // A cursor that failed is not put back.
        let mut old = finder.cursor.take().filter(|old| old.column == column);
        let is_near =
            |old: &mut Cursor| (old.next - old.kept.len()..old.next + NEAR_ROWS).contains(&index);
        // Damage in a row on the way is not this row's.
        if let Some(mut cursor) = old.take_if(is_near)
            && let Ok(cell) = self.read_up_to(&mut cursor, index)
        {
            finder.cursor = Some(cursor);
            return Ok(cell);
        }
        let mut cursor = self.seek(old, column, index)?;
        let cell = self.read_up_to(&mut cursor, index)?;
        let size = group.stated.column(column).uncompressed_size().unsigned_abs();
        let spent = finder.spent.entry(key).or_default();
        *spent += cursor.chunk.take_spent();
        if *spent / 3 <= size {
            finder.cursor = Some(cursor);
            return Ok(cell);
        }
        *spent = 0;
        drop(cursor);
        // Without a copy, jumps are only slower.
        let starts = copy(&mut finder.spool, group, column, size);
        finder.copies.extend(starts.map(|starts| (key, starts)));
        Ok(cell)
    }

    fn group_of(&self, index: usize) -> &RowGroup {
        &self.groups[self.groups.partition_point(|group| group.end <= index)]
    }

    /// A cursor whose next row is `index`, which is `old` if that is on the way there.
    fn seek(&self, old: Option<Cursor>, column: usize, index: usize) -> Result<Cursor> {
        let group = self.group_of(index);
        let (mut chunk, from) = match old.filter(|old| old.end == group.end && old.next <= index) {
            Some(old) => (old.chunk, old.next),
            None => (ColumnChunk::open(group, column)?, group.start),
        };
        chunk.skip(index - from)?;
        let kept = VecDeque::new();
        Ok(Cursor { column, chunk, next: index, end: group.end, kept, kept_bytes: 0 })
    }

    fn read_up_to(&self, cursor: &mut Cursor, index: usize) -> Result<Cells> {
        while cursor.next <= index {
            if cursor.next == cursor.end {
                let group = self.group_of(cursor.next);
                (cursor.chunk, cursor.end) = (ColumnChunk::open(group, cursor.column)?, group.end);
            }
            while (cursor.kept.len() >= KEPT_ROWS || cursor.kept_bytes > KEPT_BYTES)
                && let Some(oldest) = cursor.kept.pop_front()
            {
                cursor.kept_bytes -= oldest.size();
            }
            let row = cursor.chunk.read(1)?;
            cursor.kept_bytes += row.size();
            cursor.kept.push_back(row);
            cursor.next += 1;
        }
        Ok(cursor.kept[cursor.kept.len() - (cursor.next - index)].clone())
    }
}

/// Adds the files in a `group` to the `spool`. They take about `size` bytes.
fn copy(spool: &mut Option<Spool>, group: &RowGroup, column: usize, size: u64) -> Result<Vec<u64>> {
    let spool = Spool::within(spool)?;
    let (mut chunk, mut starts) = (ColumnChunk::open(group, column)?, vec![spool.len()]);
    for _ in group.start..group.end {
        ensure!(
            spool.len().max(starts[0] + size) <= DECOMPRESSED_BYTES,
            "the copies are too large"
        );
        spool.add(chunk.read(1)?.bytes(0).context("a row holds no file")?)?;
        starts.push(spool.len());
    }
    Ok(starts)
}
