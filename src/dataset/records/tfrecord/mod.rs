//! TFRecord files of `tf.train.Example`s. A record is its length, its bytes and a checksum of each.

mod example;
mod tfds;

use std::fs::File;
use std::io::ErrorKind::UnexpectedEof;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use itertools::Itertools;

use self::example::Example;
use super::cells::{Cells, Column};
use super::shards::Shards;
use super::{ColumnSource, Consumer, Records, Within, start_of};
use crate::dataset::ensure_few;
use crate::dataset::stored::{Spool, StoredBytes};
use crate::limits::IMAGE_FILE_BYTES;
use crate::sample::spot_checks;

const HEADER_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length of the record that starts with these bytes, if one does.
pub fn length_in(header: &[u8]) -> Option<u64> {
    let (length, rest) = header.split_first_chunk()?;
    rest.starts_with(&checksum(length)).then_some(u64::from_le_bytes(*length))
}

/// Where a record's bytes are.
#[derive(Clone, Copy, Debug)]
struct Extent {
    start: u64,
    length: u32,
    /// Whether that is in the unpacked copy, and not in the shard.
    is_unpacked: bool,
}

struct Tfrecord {
    shards: Shards,
    extents: Vec<Extent>,
    /// The records of all compressed shards.
    unpacked: Option<StoredBytes>,
    columns: Vec<Column>,
}

pub fn open(paths: &[PathBuf]) -> Result<Records> {
    let (mut shards, mut extents, mut spool) = (Shards::default(), Vec::new(), None);
    for path in paths {
        list(path, &mut extents, &mut spool).with_context(|| Within::file(path))?;
        shards.push(path, extents.len() - shards.len())?;
    }
    ensure!(!extents.is_empty(), "it holds no records");
    let unpacked = spool.map(Spool::finish);
    let mut source = Tfrecord { shards: shards.clone(), extents, unpacked, columns: Vec::new() };
    let first = source.example(0).and_then(|first| first.columns());
    source.columns = first.with_context(|| Within::case(&shards, 0))?;
    // A key that most records have is a column, even if the first one lacks it.
    let others = spot_checks(shards.len()).flat_map(|index| source.example(index)?.columns());
    let others = others.collect_vec();
    let by_name = others.iter().flatten().into_group_map_by(|column| &column.name);
    for (name, all) in by_name.into_iter().sorted_by_key(|it| it.0) {
        if 2 * all.len() > others.len() && source.columns.iter().all(|it| it.name != *name) {
            source.columns.push(all[0].clone());
        }
    }
    let mut columns = source.columns.clone();
    let side_files = tfds::describe(&mut columns, paths[0].parent().unwrap_or(Path::new("")))?;
    Ok(Records { shards, columns, are_in_order: false, source: Box::new(source), side_files })
}

/// Adds the extents of a shard's records. A compressed shard's are copied to the `spool`.
fn list(path: &Path, extents: &mut Vec<Extent>, spool: &mut Option<Spool>) -> Result<()> {
    let start = start_of(path)?;
    let mut file = BufReader::new(File::open(path)?);
    let stream: Box<dyn Read> = match start[..] {
        _ if start.is_empty() || length_in(&start).is_some() => {
            let (size, mut at) = (file.get_ref().metadata()?.len(), 0);
            return each_record(&mut file, extents, |file, length| {
                let start = at + HEADER_BYTES as u64;
                at = start + length;
                ensure!(at <= size, io::Error::from(UnexpectedEof));
                file.seek_relative(length as i64)?;
                Ok((start, false))
            });
        }
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0x78, ..] => Box::new(ZlibDecoder::new(file)),
        _ => bail!("it is no TFRecord file, plain or compressed with gzip or zlib"),
    };
    let spool = Spool::within(spool)?;
    each_record(&mut BufReader::new(stream), extents, |stream, length| {
        let (start, mut bytes) = (spool.len(), Vec::new());
        stream.take(length).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == length, io::Error::from(UnexpectedEof));
        spool.add(&bytes)?;
        Ok((start, true))
    })
}

/// Reads each record's header. `pass` gets past so many bytes, and tells where they are kept.
fn each_record<R: BufRead>(
    stream: &mut R,
    extents: &mut Vec<Extent>,
    mut pass: impl FnMut(&mut R, u64) -> Result<(u64, bool)>,
) -> Result<()> {
    let mut next = || {
        if stream.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES];
        stream.read_exact(&mut header)?;
        let length = length_in(&header)
            .context("it is damaged or no TFRecord: its length fails its checksum")?;
        ensure!(
            length <= IMAGE_FILE_BYTES,
            "it is larger than the limit of {} MiB",
            IMAGE_FILE_BYTES >> 20
        );
        let (start, is_unpacked) = pass(stream, length + CHECKSUM_BYTES as u64)?;
        Ok(Some(Extent { start, length: length as u32, is_unpacked }))
    };
    let io_kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
    for item in 0.. {
        match next() {
            Ok(None) => break,
            Ok(Some(extent)) => extents.push(extent),
            Err(error) if io_kind(&error) == Some(UnexpectedEof) => {
                bail!("it is cut off in item {item}: fetch or write it again")
            }
            Err(error) => return Err(error.context(format!("item {item}"))),
        }
        ensure_few(extents.len(), "records")?;
    }
    Ok(())
}

impl Tfrecord {
    fn example(&self, index: usize) -> Result<Example> {
        let Extent { start, length, is_unpacked } = self.extents[index];
        let size = length as usize + CHECKSUM_BYTES;
        // A split may have more shards than a process may hold open.
        let mut bytes = Bytes::from(match self.unpacked.as_ref().filter(|_| is_unpacked) {
            Some(unpacked) => unpacked.read(start, size)?,
            None => StoredBytes::open(self.shards.locate(index).0)?.read(start, size)?,
        });
        let stated = bytes.split_off(length as usize);
        ensure!(stated == checksum(&bytes)[..], "it is damaged: its bytes fail their checksum");
        Example::parse(bytes)
    }
}

impl ColumnSource for Tfrecord {
    fn scan(&self, columns: &[usize], consume: Consumer) -> Result<()> {
        for index in (0..self.extents.len()).take_while(|_| !columns.is_empty()) {
            let within = || Within::case(&self.shards, index);
            let example = self.example(index).with_context(within)?;
            for (place, &column) in columns.iter().enumerate() {
                consume(place, example.cell(&self.columns[column]).with_context(within)?)?;
            }
        }
        Ok(())
    }

    fn cell(&self, column: usize, index: usize) -> Result<Cells> {
        self.example(index)?.cell(&self.columns[column])
    }
}
