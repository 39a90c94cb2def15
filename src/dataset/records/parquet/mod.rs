//! Parquet files, of which only a page for each column is in memory at a time.

mod chunk;
mod footer;
mod pages;
mod schema;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use self::chunk::Chunk;
use super::cells::{Cells, Column, Kind};
use super::shards::Shards;
use super::{Consumer, Records, Source, Within};
use crate::dataset::file_name;
use crate::text::excerpt;

pub const MAGIC: &[u8] = b"PAR1";
const DAMAGED: &str = "it is damaged";
/// Threads ask for their cases slightly out of turn. So rows up to this far ahead are read and
/// not skipped, and some of the last are kept.
const NEAR_ROWS: usize = 64;
const KEPT_ROWS: usize = 256;
const KEPT_BYTES: u64 = 32 << 20;

/// Calls the parquet crate, which panics on some damaged files.
fn guarded<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| anyhow!(DAMAGED))?.map_err(|error| match error
    {
        ParquetError::External(cause) => anyhow!(cause),
        other => anyhow!(other).context(DAMAGED),
    })
}

/// A row group that is not empty.
#[derive(Debug)]
struct Group {
    shard: usize,
    /// Its place in the shard.
    place: usize,
    /// Its rows among those of all shards.
    start: usize,
    end: usize,
}

#[derive(Debug)]
struct Parquet {
    shards: Shards,
    footers: Vec<ParquetMetaData>,
    kinds: Vec<Kind>,
    groups: Vec<Group>,
    cursor: Mutex<Option<Cursor>>,
}

pub fn open(paths: &[PathBuf]) -> Result<Records> {
    let (mut shards, mut footers, mut groups) = (Shards::default(), Vec::new(), Vec::new());
    let mut columns = Vec::new();
    for (shard, path) in paths.iter().enumerate() {
        let mut add = || {
            let (footer, mut start) = (footer::read(path)?, shards.len());
            shards.push(path, footer.file_metadata().num_rows().try_into().context(DAMAGED)?)?;
            for (place, group) in footer.row_groups().iter().enumerate() {
                let end = start.saturating_add(group.num_rows().try_into().context(DAMAGED)?);
                groups.extend((end > start).then_some(Group { shard, place, start, end }));
                start = end;
            }
            ensure!(start == shards.len(), "{DAMAGED}: its row groups do not add up");
            let own = schema::columns(footer.file_metadata());
            if shard == 0 {
                columns = own;
            } else if let Some(name) = difference(&columns, &own) {
                bail!(
                    "it differs from {} in column {}, by its place, type or class names: are they \
                     shards of one data set?",
                    file_name(&paths[0]),
                    excerpt(name)
                );
            }
            footers.push(footer);
            Ok(())
        };
        add().with_context(|| Within::file(path))?;
    }
    let kinds = columns.iter().map(|column| column.kind).collect();
    let source =
        Parquet { shards: shards.clone(), footers, kinds, groups, cursor: Mutex::new(None) };
    Ok(Records { shards, columns, source: Box::new(source), side_files: Vec::new() })
}

fn difference<'a>(first: &'a [Column], other: &'a [Column]) -> Option<&'a str> {
    let at = (0..first.len().max(other.len())).find(|&at| first.get(at) != other.get(at))?;
    Some(&other.get(at).or(first.get(at))?.name)
}

impl Parquet {
    fn chunk(&self, group: &Group, column: usize) -> Result<Chunk> {
        let stated = self.footers[group.shard].row_group(group.place).column(column);
        Chunk::open(&self.shards.paths()[group.shard], stated, group.end - group.start)
    }

    fn group_of(&self, index: usize) -> &Group {
        &self.groups[self.groups.partition_point(|group| group.end <= index)]
    }

    /// A cursor whose next row is `index`, which is `old` if that is on the way there.
    fn seek(&self, old: Option<Cursor>, column: usize, index: usize) -> Result<Cursor> {
        let group = self.group_of(index);
        let (mut chunk, from) = match old.filter(|old| old.end == group.end && old.next <= index) {
            Some(old) => (old.chunk, old.next),
            None => (self.chunk(group, column)?, group.start),
        };
        chunk.skip(index - from)?;
        Ok(Cursor {
            column,
            chunk,
            next: index,
            end: group.end,
            kept: VecDeque::new(),
            kept_bytes: 0,
        })
    }

    fn read_up_to(&self, cursor: &mut Cursor, index: usize) -> Result<Cells> {
        while cursor.next <= index {
            if cursor.next == cursor.end {
                let group = self.group_of(cursor.next);
                (cursor.chunk, cursor.end) = (self.chunk(group, cursor.column)?, group.end);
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

/// Where the last row was read.
#[derive(Debug)]
struct Cursor {
    column: usize,
    chunk: Chunk,
    /// The chunk's next row and its end, among the rows of all shards.
    next: usize,
    end: usize,
    /// The rows just before the next.
    kept: VecDeque<Cells>,
    kept_bytes: u64,
}

impl Source for Parquet {
    fn scan(&self, columns: &[usize], consume: Consumer) -> Result<()> {
        for group in &self.groups {
            for (place, &column) in columns.iter().enumerate() {
                let within = || Within::file(&self.shards.paths()[group.shard]);
                let mut left = group.end - group.start;
                if self.kinds[column] == Kind::Other {
                    consume(place, Cells::nulls(Kind::Other, left))?;
                    continue;
                }
                let mut chunk = self.chunk(group, column).with_context(within)?;
                while left > 0 {
                    let cells = chunk.read(left.min(chunk.batch)).with_context(within)?;
                    left -= cells.len();
                    consume(place, cells)?;
                }
            }
        }
        Ok(())
    }

    fn cell(&self, column: usize, index: usize) -> Result<Cells> {
        let mut last = self.cursor.lock().unwrap_or_else(PoisonError::into_inner);
        // A cursor that failed is not put back.
        let mut old = last.take().filter(|old| old.column == column);
        let is_near =
            |old: &mut Cursor| (old.next - old.kept.len()..old.next + NEAR_ROWS).contains(&index);
        // Damage in a row on the way is not this row's.
        if let Some(mut cursor) = old.take_if(is_near)
            && let Ok(cell) = self.read_up_to(&mut cursor, index)
        {
            *last = Some(cursor);
            return Ok(cell);
        }
        let mut cursor = self.seek(old, column, index)?;
        let cell = self.read_up_to(&mut cursor, index)?;
        *last = Some(cursor);
        Ok(cell)
    }
}
