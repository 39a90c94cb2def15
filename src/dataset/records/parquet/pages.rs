//! A column's pages, unpacked within the limits. The parquet crate would believe the sizes that a
//! page states, and needs a C library for Zstandard.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use ruzstd::decoding::StreamingDecoder;

use super::footer::varint;
use super::{DAMAGED, guarded};
use crate::limits::DECOMPRESSED_BYTES;

/// About what a value takes while it is decoded, with its levels.
const VALUE_BYTES: u64 = 16;
/// Snappy's best is 64 bytes from 3.
const SNAPPY_RATIO: usize = 22;

pub struct Pages {
    packed: SerializedPageReader<File>,
    codec: Compression,
    /// How many runs of levels, each with its length, stand before the values in a page of version 1.
    level_runs: usize,
    /// The memory that the pages have asked for since the reader last set this to 0.
    asked: Arc<AtomicU64>,
}

impl Pages {
    pub fn open(
        path: &Path,
        stated: &ColumnChunkMetaData,
        rows: usize,
        asked: Arc<AtomicU64>,
    ) -> Result<Self> {
        let (file, codec) = (File::open(path)?, stated.compression());
        ensure!(
            matches!(
                codec,
                Compression::UNCOMPRESSED
                    | Compression::SNAPPY
                    | Compression::GZIP(_)
                    | Compression::ZSTD(_)
            ),
            "it is compressed with {:?}: save it with compression='snappy', 'zstd' or 'gzip'",
            stated.compression_codec()
        );
        let (start, size) = guarded(|| Ok(stated.byte_range()))?;
        ensure!(start.saturating_add(size) <= file.metadata()?.len(), DAMAGED);
        let packed = guarded(|| {
            let as_stored =
                stated.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
            SerializedPageReader::new(Arc::new(file), &as_stored, rows, None)
        })?;
        let leaf = stated.column_descr();
        let level_runs =
            usize::from(leaf.max_rep_level() > 0) + usize::from(leaf.max_def_level() > 0);
        Ok(Self { packed, codec, level_runs, asked })
    }

    fn unpack(&self, page: &mut Page) -> Result<()> {
        let (count, encoding) = (u64::from(page.num_values()), page.encoding());
        let mut values = match page {
            Page::DictionaryPage { buf, .. } => {
                *buf = self.unpacked(buf, 0)?;
                ensure!(count <= buf.len() as u64 * 8, DAMAGED);
                &buf[..]
            }
            Page::DataPage { buf, .. } => {
                *buf = self.unpacked(buf, 0)?;
                let after_levels = (0..self.level_runs).try_fold(&buf[..], |unread, _| {
                    let (length, rest) = unread.split_first_chunk()?;
                    rest.get(u32::from_le_bytes(*length) as usize..)
                });
                after_levels.unwrap_or_default()
            }
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                let levels = def_levels_byte_len.saturating_add(*rep_levels_byte_len) as usize;
                ensure!(levels <= buf.len(), DAMAGED);
                if *is_compressed {
                    *buf = self.unpacked(buf, levels)?;
                }
                &buf[levels..]
            }
        };
        match encoding {
            Encoding::DELTA_BYTE_ARRAY => {
                bail!(
                    "its encoding DELTA_BYTE_ARRAY is not read: load it with pyarrow, and save it again"
                )
            }
            // The third number counts the lengths, for which memory is reserved.
            Encoding::DELTA_LENGTH_BYTE_ARRAY => {
                let [_, _, lengths] = [(); 3].map(|()| varint(&mut values));
                ensure!(lengths.is_some_and(|lengths| lengths <= count), DAMAGED);
            }
            _ => {}
        }
        let size = page.buffer().len() as u64 + count * VALUE_BYTES;
        ensure_held(self.asked.fetch_add(size, Ordering::Relaxed) + size)
    }

    /// `page` with all but its first `plain` bytes unpacked.
    fn unpacked(&self, page: &Bytes, plain: usize) -> Result<Bytes> {
        let (mut bytes, mut packed) = (page[..plain].to_vec(), &page[plain..]);
        let mut add = |stream: &mut dyn Read| {
            let room = DECOMPRESSED_BYTES + 1 - bytes.len() as u64;
            stream.take(room).read_to_end(&mut bytes).context(DAMAGED)?;
            ensure_held(bytes.len() as u64)
        };
        match self.codec {
            _ if packed.is_empty() => {}
            Compression::GZIP(_) => add(&mut MultiGzDecoder::new(packed))?,
            Compression::ZSTD(_) => {
                while !packed.is_empty() {
                    add(&mut StreamingDecoder::new(&mut packed).ok().context(DAMAGED)?)?;
                }
            }
            Compression::SNAPPY => {
                let size = snap::raw::decompress_len(packed).context(DAMAGED)?;
                ensure!(size / SNAPPY_RATIO <= packed.len(), DAMAGED);
                ensure_held(size as u64)?;
                bytes = vec![0; plain + size];
                bytes[..plain].copy_from_slice(&page[..plain]);
                snap::raw::Decoder::new()
                    .decompress(packed, &mut bytes[plain..])
                    .context(DAMAGED)?;
            }
            _ => return Ok(page.clone()),
        }
        Ok(bytes.into())
    }
}

fn ensure_held(size: u64) -> Result<()> {
    ensure!(
        size <= DECOMPRESSED_BYTES,
        "a page of it unpacks to more than the limit of {} MiB: save it with a smaller row_group_size",
        DECOMPRESSED_BYTES >> 20
    );
    Ok(())
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        while let Some(mut page) = self.packed.get_next_page()? {
            // The crate would take an empty page for the column's end.
            if page.num_values() > 0 || page.is_dictionary_page() {
                self.unpack(&mut page).map_err(|error| ParquetError::External(error.into()))?;
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.packed.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.packed.skip_next_page()
    }
}
