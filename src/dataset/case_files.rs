//! Data sets with a file for each case: images, WAV clips or tensors.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::cases::{CaseReader, Names};
use super::folder::{CaseFile, FileKind};
use super::truth::Truth;
use super::{Cases, DataKind, Request, pixels, raw, wav};
use crate::limits;
use crate::sample::{Picture, Sample, spot_checks};

/// The cases' files, on disk or within records.
pub trait FileStore: Send + Sync {
    fn kind(&self, index: usize) -> FileKind;
    fn read(&self, index: usize) -> Result<Vec<u8>>;
}

impl From<FileKind> for DataKind {
    fn from(kind: FileKind) -> Self {
        match kind {
            FileKind::Image => Self::Images,
            FileKind::Clip => Self::Audio,
            FileKind::Raw | FileKind::Array => Self::Tensors,
        }
    }
}

pub fn cases(files: Vec<CaseFile>, truth: Option<Truth>, request: &Request) -> Cases {
    let names = Names::Each(files.iter().map(|file| (file.name.clone(), file.size)).collect());
    let (paths, count) = (files.iter().map(|file| file.path.clone()).collect(), files.len());
    let other = if request.raw_type.is_some() { FileKind::Raw } else { FileKind::Image };
    let files = OnDisk { files, other };
    let kind = if count > 0 { files.kind(0).into() } else { DataKind::Images };
    Cases { truth, ..Cases::new(kind, names, paths, reader(Box::new(files), count, request)) }
}

pub fn reader(
    files: Box<dyn FileStore>,
    count: usize,
    request: &Request,
) -> impl CaseReader + use<> {
    let clips = (0..count).filter(|&index| files.kind(index) == FileKind::Clip);
    let rate = wav::rate(clips.map(|index| files.read(index)), request);
    CaseFiles { files, count, rate, request: request.clone(), uses_high_bits: OnceLock::new() }
}

pub fn ensure_small(size: u64, kind: FileKind) -> Result<()> {
    let what = if kind == FileKind::Image { "an image file" } else { "one case's file" };
    let most = limits::IMAGE_FILE_BYTES;
    ensure!(size <= most, "it is larger than the limit of {} MiB for {what}", most >> 20);
    Ok(())
}

struct OnDisk {
    files: Vec<CaseFile>,
    /// What a file with an unknown extension is. An image is told by its content.
    other: FileKind,
}

impl FileStore for OnDisk {
    fn kind(&self, index: usize) -> FileKind {
        FileKind::of(&self.files[index].path).unwrap_or(self.other)
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        ensure_small(self.files[index].size, self.kind(index))?;
        Ok(std::fs::read(&self.files[index].path)?)
    }
}

struct CaseFiles {
    files: Box<dyn FileStore>,
    count: usize,
    /// The model's sample rate, if anything tells it.
    rate: Option<u32>,
    request: Request,
    /// Whether some image shows that all 16 bits of a sample are meant.
    uses_high_bits: OnceLock<bool>,
}

impl CaseFiles {
    /// An image that uses only its low bits is just dark, if others use them all.
    fn picture(&self, bytes: &[u8]) -> Result<Picture> {
        let is_deep = |index| {
            self.read(index)
                .is_ok_and(|bytes| pixels::uses_high_bits(&bytes, self.request.decoding()))
        };
        pixels::decode(bytes, self.request.decoding()).or_else(|error| {
            let has_all_bits = self.request.bit_depth.is_none()
                && *self.uses_high_bits.get_or_init(|| spot_checks(self.count).any(is_deep));
            let whole = pixels::Decoding { bit_depth: Some(16), ..self.request.decoding() };
            if has_all_bits { pixels::decode(bytes, whole) } else { Err(error) }
        })
    }
}

impl CaseReader for CaseFiles {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.files.read(index)
    }

    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample> {
        match self.files.kind(index) {
            FileKind::Image => self.picture(&bytes).map(Sample::Image),
            FileKind::Clip => wav::decode(&bytes, self.rate, &self.request),
            FileKind::Raw => raw::decode(bytes, &self.request),
            FileKind::Array => raw::decode_npy(bytes),
        }
    }
}
