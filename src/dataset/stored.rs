//! The bytes of a file of many cases: left on disk, or in memory where they had to be unpacked.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::cases::CaseReader;
use crate::limits;
use crate::sample::{Picture, Sample};

pub enum StoredBytes {
    /// A part of a file.
    File(File, Range<u64>),
    Memory(Vec<u8>),
}

impl StoredBytes {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self::File(file, 0..size))
    }

    /// Unpacks a stream that claims to hold `size` bytes.
    pub fn unpack(stream: impl Read, size: u64) -> Result<Self> {
        ensure_unpackable(size)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize + 1).context("there is no memory to unpack it")?;
        // Asking for one byte more reaches the checksum, and shows a stream that is too long.
        stream.take(size + 1).read_to_end(&mut bytes).context("it is damaged or cut off")?;
        Ok(Self::Memory(bytes))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File(_, part) => part.end - part.start,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn read(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        let end = offset.saturating_add(size as u64);
        ensure!(end <= self.len(), "it is cut off after {} bytes", self.len());
        match self {
            Self::File(file, part) => {
                let mut bytes = vec![0; size];
                file.read_exact_at(&mut bytes, part.start + offset)?;
                Ok(bytes)
            }
            Self::Memory(bytes) => Ok(bytes[offset as usize..end as usize].to_vec()),
        }
    }

    /// Checks the length against the one that the file's header implies.
    pub fn ensure_len(&self, expected: u64) -> Result<()> {
        let actual = self.len();
        ensure!(actual >= expected, "it is cut off after {actual} of {expected} bytes");
        ensure!(actual == expected, "it is longer than its header says: {expected} bytes");
        Ok(())
    }
}

/// A temporary file for what is unpacked, which may be more than memory holds.
pub struct Spool {
    file: File,
    size: u64,
}

impl Spool {
    const NO_ROOM: &str = "it cannot be unpacked to a temporary file: TMPDIR chooses the folder";

    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().context(Self::NO_ROOM)?;
        Ok(Self { file, size: 0 })
    }

    /// The spool in `place`, which is made when it is first needed.
    pub fn within(place: &mut Option<Self>) -> Result<&mut Self> {
        Ok(match place {
            Some(spool) => spool,
            None => place.insert(Self::new()?),
        })
    }

    pub fn len(&self) -> u64 {
        self.size
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let (end, most) = (self.size + bytes.len() as u64, limits::SPOOLED_BYTES);
        ensure!(end <= most, "it unpacks to more than the limit of {} MiB", most >> 20);
        self.file.write_all_at(bytes, self.size).context(Self::NO_ROOM)?;
        self.size = end;
        Ok(())
    }

    pub fn read(&self, part: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (part.end - part.start) as usize];
        self.file.read_exact_at(&mut bytes, part.start)?;
        Ok(bytes)
    }

    pub fn finish(self) -> StoredBytes {
        StoredBytes::File(self.file, 0..self.size)
    }
}

/// Images of one size, each with its colours as planes, as MNIST and CIFAR store them.
pub struct Planes {
    pub stored: StoredBytes,
    /// Where the first image starts, and how far it is to the next.
    pub start: u64,
    pub stride: u64,
    /// Channels, height and width.
    pub shape: [usize; 3],
}

impl CaseReader for Planes {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.stored.read(self.start + index as u64 * self.stride, self.shape.iter().product())
    }

    fn decode(&self, _: usize, planes: Vec<u8>) -> Result<Sample> {
        let [channels, height, width] = self.shape;
        let pixels = boardcheck_pixels::interleaved(planes, channels);
        Ok(Sample::Image(Picture { width, height, channels, pixels }))
    }
}

/// Refuses to hold more in memory than the limit allows.
pub fn ensure_unpackable(size: u64) -> Result<()> {
    let (size, most) = (size.div_ceil(1 << 20), limits::DECOMPRESSED_BYTES >> 20);
    ensure!(size <= most, "it unpacks to {size} MiB, and the limit is {most} MiB");
    Ok(())
}
