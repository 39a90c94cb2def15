//! Data sets with a file for each case: images, WAV clips or tensors.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::folder::{CaseFile, FileKind};
use super::truth::Truth;

use super::{CaseReader, Cases, DataKind, Request, cannot_read, pixels, raw, wav};
use crate::limits;
use crate::sample::{Picture, Sample, spot_checks};

/// The cases in `files`, which `list` may have named.
pub fn cases(
    files: Vec<CaseFile>,
    truth: Option<Truth>,
    list: Option<&Path>,
    request: &Request,
) -> Cases {
    let is_clip = |file: &&CaseFile| FileKind::of(&file.path) == Some(FileKind::Clip);
    let rate = wav::rate(files.iter().filter(is_clip), request);
    let source = CaseFiles {
        files,
        list: list.map(Into::into),
        rate,

        request: request.clone(),
        uses_high_bits: OnceLock::new(),
    };
    Cases { source: Box::new(source), truth }
}

#[derive(Debug)]
struct CaseFiles {
    files: Vec<CaseFile>,
    list: Option<PathBuf>,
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
                && *self.uses_high_bits.get_or_init(|| spot_checks(self.len()).any(is_deep));
            let whole = pixels::Decoding { bit_depth: Some(16), ..self.request.decoding() };
            if has_all_bits { pixels::decode(bytes, whole) } else { Err(error) }
        })
    }

    /// An image is told by its content, so it may have any name.
    fn kind_of(&self, file: &CaseFile) -> FileKind {
        let other = if self.request.raw_type.is_some() { FileKind::Raw } else { FileKind::Image };
        FileKind::of(&file.path).unwrap_or(other)
    }
}

impl CaseReader for CaseFiles {
    fn kind(&self) -> DataKind {
        match self.files.first().map(|file| self.kind_of(file)) {
            Some(FileKind::Clip) => DataKind::Audio,
            Some(FileKind::Raw | FileKind::Array) => DataKind::Tensors,
            _ => DataKind::Images,
        }
    }

    fn len(&self) -> usize {
        self.files.len()
    }

    fn name(&self, index: usize) -> String {
        self.files[index].name.clone()
    }

    fn size(&self, index: usize) -> u64 {
        self.files[index].size
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        let file @ CaseFile { path, size, .. } = &self.files[index];
        ensure!(
            *size <= limits::IMAGE_FILE_BYTES,
            "{} is larger than the limit of {} MiB for {}",
            path.display(),
            limits::IMAGE_FILE_BYTES >> 20,
            if self.kind_of(file) == FileKind::Image { "an image file" } else { "one case's file" }
        );
        std::fs::read(path).with_context(|| cannot_read(path))
    }

    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample> {
        let file = &self.files[index];
        let sample = match self.kind_of(file) {
            FileKind::Image => self.picture(&bytes).map(Sample::Image),
            FileKind::Clip => wav::decode(&bytes, self.rate, &self.request),
            FileKind::Raw => raw::decode(bytes, self.request.raw_type, &self.request.model),
            FileKind::Array => raw::decode_npy(bytes),
        };
        sample.with_context(|| cannot_read(&file.path))
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.path.clone()).chain(self.list.clone()).collect()
    }
}
