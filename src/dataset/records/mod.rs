//! Parquet and TFRecord files: records with named columns, in one file or in several shards.

mod cells;
mod content;
mod files;
mod labels;
mod parquet;
pub mod shards;
mod table;
mod tensors;
mod tfrecord;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use self::cells::{Cells, Column, Kind};
use self::shards::{ShardFormat, Shards};
use super::cases::Names;
use super::ids::{Ids, may_be_id};
use super::{Cases, Request, cannot_read, file_name};
use crate::limits;
use crate::text::excerpt;

/// Takes the next rows of the column at this place among those that were asked for.
type Consumer<'a> = &'a mut dyn FnMut(usize, Cells) -> Result<()>;

/// Reads the columns of a format.
trait ColumnSource: Send + Sync {
    /// Hands over all rows of the `columns`, some at a time.
    fn scan(&self, columns: &[usize], consume: Consumer) -> Result<()>;
    /// One row of a column. Reading in order is quickest.
    fn cell(&self, column: usize, index: usize) -> Result<Cells>;
}

struct Records {
    shards: Shards,
    columns: Vec<Column>,
    /// Whether the format keeps the order that the columns were written in.
    are_in_order: bool,
    source: Box<dyn ColumnSource>,
    /// Files beside the shards that describe them.
    side_files: Vec<PathBuf>,
}

/// The context of an error that names its shard already.
#[derive(Debug)]
struct Within(String);

impl Within {
    fn file(path: &Path) -> Self {
        Self(cannot_read(path))
    }

    fn case(shards: &Shards, index: usize) -> Self {
        Self(format!("cannot read {}", shards.place(index)))
    }
}

impl fmt::Display for Within {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The format of one file, by its name or else by how it starts.
pub fn format_of(path: &Path) -> Option<ShardFormat> {
    // Reading a pipe would use it up.
    let start = path.is_file().then(|| start_of(path).ok()).flatten().unwrap_or_default();
    match start.starts_with(parquet::MAGIC) {
        true => Some(ShardFormat::Parquet),
        false if tfrecord::length_in(&start).is_some() => Some(ShardFormat::Tfrecord),
        false => ShardFormat::named(&file_name(path)),
    }
}

/// The first bytes of a shard.
fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "it is only a Git LFS pointer: fetch the data with `git lfs pull`"
    );
    Ok(start)
}

/// The cases in the shards at `paths`, of which there is at least one.
pub fn open(
    format: ShardFormat,
    paths: &[PathBuf],
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Cases> {
    let records = match format {
        ShardFormat::Parquet => parquet::open(paths),
        ShardFormat::Tfrecord => tfrecord::open(paths),
    };
    records.and_then(|records| records.cases(request, notes)).map_err(|error| {
        if error.is::<Within>() { error } else { error.context(cannot_read(&request.path)) }
    })
}

impl Records {
    fn cases(mut self, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
        ensure!(self.shards.len() > 0, "it holds no records");
        self.look_at_first_row()?;
        let mut files = [&self.side_files[..], self.shards.paths()].concat();
        let inputs = content::choose(&self.columns, request)?;
        let Some(&first) = inputs.first() else {
            return Ok(Cases { files, ..table::cases(&self, request, notes)? });
        };
        let (chosen, cells) = labels::choose(&self, &inputs, request, notes)?;
        let listed =
            |all: &[usize]| all.iter().map(|&at| excerpt(&self.columns[at].name)).join(", ");
        let mut note = format!("the inputs are in column {}", listed(&inputs));
        if !chosen.is_empty() {
            note += &format!(", and the labels in {}", listed(&chosen));
        }
        notes.push(note);
        let truth = labels::truth(&self, &chosen, &cells, request, notes)?;
        let ids = if request.labels.is_some() { self.ids()? } else { Vec::new() };
        let mut cases = match self.columns[first].kind {
            Kind::Number(_) => tensors::cases(&self, &inputs)?,
            Kind::Text => files::named_in(&self, first, request)?,
            _ => files::held_in(self, first, request)?,
        };
        cases.files.append(&mut files);
        Ok(Cases { truth, ids, ..cases })
    }

    /// Only its values tell whether a column holds text, files or tensors.
    fn look_at_first_row(&mut self) -> Result<()> {
        for (at, column) in self.columns.iter_mut().enumerate() {
            if column.kind != Kind::Other && !column.is_one_number() {
                let first = self.source.cell(at, 0);
                column.learn_from(&first.with_context(|| Within::case(&self.shards, 0))?);
            }
        }
        Ok(())
    }

    fn names(&self) -> Names {
        Names::Sharded(self.shards.clone())
    }

    /// The whole of each of the `columns`, in memory.
    fn read(&self, columns: &[usize]) -> Result<Vec<Cells>> {
        let mut all = columns.iter().map(|&at| Cells::empty(self.columns[at].kind)).collect_vec();
        let mut size = 0;
        self.source.scan(columns, &mut |place, cells| {
            size += cells.size();
            ensure!(
                size <= limits::TENSOR_BYTES as u64,
                "its labels and features are past the limit of {} MiB, at 8 bytes a number: keep \
                 each case's features in one list",
                limits::TENSOR_BYTES >> 20
            );
            all[place].append(cells);
            Ok(())
        })?;
        Ok(all)
    }

    /// The columns by which a labels file may be joined with the records.
    fn ids(&self) -> Result<Vec<Ids>> {
        let columns = self.columns.iter().positions(|it| may_be_id(&it.name)).collect_vec();
        let ids = columns.iter().zip(self.read(&columns)?).map(|(&at, cells)| {
            Ids::new(Some(&self.columns[at].name), (0..cells.len()).map(|row| cells.text(row)))
        });
        Ok(ids.collect())
    }
}
