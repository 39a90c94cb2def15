//! A Parquet file's footer. The parquet crate reserves memory for the counts in it and recurses
//! through its schema unchecked, so those are checked first.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::{DAMAGED, MAGIC, guarded};
use crate::dataset::records::start_of;
use crate::dataset::stored::StoredBytes;
use crate::limits::{COLUMNS, FOOTER_BYTES, NESTING};

/// Thrift's numbers for the footer's schema, and for how many children an element of it has.
const SCHEMA_FIELD: u64 = 2;
const CHILDREN_FIELD: u64 = 5;
const STRUCT: u8 = 12;

pub fn read(path: &Path) -> Result<ParquetMetaData> {
    let start = start_of(path)?;
    ensure!(!start.starts_with(b"PARE"), "it is encrypted: save it without");
    ensure!(start.starts_with(MAGIC), "it is no Parquet file");
    let file = StoredBytes::open(path)?;
    let end = file.len().saturating_sub(8);
    let tail = file.read(end, 8)?;
    ensure!(tail.ends_with(MAGIC), "it is cut off: fetch or write it again");
    let size = u32::from_le_bytes(tail[..4].try_into()?);
    let start = end.checked_sub(size.into()).context(DAMAGED)?;
    ensure!(
        size <= FOOTER_BYTES,
        "its footer is larger than the limit of {} MiB",
        FOOTER_BYTES >> 20
    );
    let bytes = file.read(start, size as usize)?;

    let mut walk = Walk { unread: &bytes, children: Vec::new() };
    walk.value(STRUCT, 0, false).context(DAMAGED)?;
    let depth = depth(&walk.children).context(DAMAGED)?;
    ensure!(depth <= NESTING, "its columns are nested deeper than the limit of {NESTING}");
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    guarded(|| ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)))
}

/// The depth of the tree whose nodes have so many `children`, in preorder, if it is whole.
fn depth(children: &[u64]) -> Option<usize> {
    let (mut open, mut deepest) = (Vec::<u64>::new(), 0);
    for &count in children {
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        open.push(count);
        deepest = deepest.max(open.len());
        while open.pop_if(|left| *left == 0).is_some() {}
    }
    open.is_empty().then_some(deepest)
}

pub fn varint(unread: &mut &[u8]) -> Option<u64> {
    let last = unread.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let bytes = unread.split_off(..=last)?;
    Some(bytes.iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}

/// Steps over values in Thrift's compact protocol, and so shows that each list is really there.
struct Walk<'a> {
    unread: &'a [u8],
    children: Vec<u64>,
}

impl Walk<'_> {
    fn skip(&mut self, bytes: u64) -> Option<()> {
        self.unread.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }

    fn value(&mut self, kind: u8, depth: usize, is_schema: bool) -> Option<()> {
        match kind {
            _ if depth > NESTING => None,
            1..=3 => self.skip(1),
            4..=6 => varint(&mut self.unread).map(drop),
            7 => self.skip(8),
            8 => varint(&mut self.unread).and_then(|length| self.skip(length)),
            9 | 10 => {
                let head = self.unread.split_off_first()?;
                let count =
                    if head >> 4 == 15 { varint(&mut self.unread)? } else { (head >> 4).into() };
                (count <= COLUMNS as u64).then_some(())?;
                (0..count).try_for_each(|_| self.value(head & 15, depth + 1, is_schema))
            }
            STRUCT => self.fields(depth, is_schema),
            _ => None,
        }
    }

    fn fields(&mut self, depth: usize, is_schema: bool) -> Option<()> {
        let (mut field, mut children) = (0_u64, 0);
        while let head @ 1.. = *self.unread.split_off_first()? {
            // Signed numbers keep their sign in the lowest bit.
            field = match head >> 4 {
                0 => varint(&mut self.unread)? >> 1,
                step => field.saturating_add(step.into()),
            };
            match head & 15 {
                _ if is_schema && field == CHILDREN_FIELD => {
                    children = varint(&mut self.unread)? >> 1
                }
                // The head holds a field's truth value.
                1 | 2 => {}
                kind => self.value(kind, depth + 1, depth == 0 && field == SCHEMA_FIELD)?,
            }
        }
        self.children.extend(is_schema.then_some(children));
        Some(())
    }
}
