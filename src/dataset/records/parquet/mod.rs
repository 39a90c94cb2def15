//! Parquet files, of which only a page for each column is in memory at a time.

mod chunk;
mod footer;
mod pages;
mod rows;
mod schema;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;

use self::chunk::ColumnChunk;
use self::rows::RowFinder;
use super::cells::{Cells, Column, Kind};
use super::shards::Shards;
use super::{ColumnSource, Consumer, Records, Within};
use crate::dataset::file_name;
use crate::text::excerpt;

pub const MAGIC: &[u8] = b"PAR1";
const DAMAGED: &str = "it is damaged";

/// Calls the parquet crate, which panics on some damaged files.
fn guarded<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| anyhow!(DAMAGED))?.map_err(|error| match error
    {
        ParquetError::External(cause) => anyhow!(cause),
        other => anyhow!(other).context(DAMAGED),
    })
}

/// A row group that is not empty.
struct RowGroup {
    path: PathBuf,
    stated: RowGroupMetaData,
    /// Its rows among those of all shards.
    start: usize,
    end: usize,
}

struct Parquet {
    groups: Vec<RowGroup>,
    finder: Mutex<RowFinder>,
}

pub fn open(paths: &[PathBuf]) -> Result<Records> {
    let (mut shards, mut groups, mut columns) = (Shards::default(), Vec::new(), Vec::new());
    for (shard, path) in paths.iter().enumerate() {
        let mut add = || {
            let (footer, mut start) = (footer::read(path)?, shards.len());
            shards.push(path, footer.file_metadata().num_rows().try_into().context(DAMAGED)?)?;
            let own = schema::columns(footer.file_metadata());
            for stated in footer.into_builder().take_row_groups() {
                let end = start.saturating_add(stated.num_rows().try_into().context(DAMAGED)?);
                if end > start {
                    groups.push(RowGroup { path: path.clone(), stated, start, end });
                }
                start = end;
            }
            ensure!(start == shards.len(), "{DAMAGED}: its row groups do not add up");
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
            Ok(())
        };
        add().with_context(|| Within::file(path))?;
    }
    let source = Box::new(Parquet { groups, finder: Mutex::default() });
    Ok(Records { shards, columns, are_in_order: true, source, side_files: Vec::new() })
}

fn difference<'a>(first: &'a [Column], other: &'a [Column]) -> Option<&'a str> {
    let at = (0..first.len().max(other.len())).find(|&at| first.get(at) != other.get(at))?;
    Some(&other.get(at).or(first.get(at))?.name)
}

impl ColumnSource for Parquet {
    fn scan(&self, columns: &[usize], consume: Consumer) -> Result<()> {
        for group in &self.groups {
            for (place, &column) in columns.iter().enumerate() {
                let within = || Within::file(&group.path);
                let mut left = group.end - group.start;
                if schema::kind(group.stated.column(column).column_descr()) == Kind::Other {
                    consume(place, Cells::nulls(Kind::Other, left))?;
                    continue;
                }
                let mut chunk = ColumnChunk::open(group, column).with_context(within)?;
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
        self.row(&mut self.finder.lock().unwrap_or_else(PoisonError::into_inner), column, index)
    }
}
