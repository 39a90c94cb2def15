//! Data sets with a file for each case: images, WAV clips or tensors.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::cases::{CaseReader, Names};
use super::folder::{CaseFile, FileKind};
use super::truth::Truth;
use super::{Cases, DataKind, Request, pixels, raw, wav};
use crate::limits;
use crate::sample::{Picture, Sample, spot_checks};

pub fn cases(files: Vec<CaseFile>, truth: Option<Truth>, request: &Request) -> Cases {
    let kind = match files.first().map(|file| kind_of(file, request)) {
        Some(FileKind::Clip) => DataKind::Audio,
        Some(FileKind::Raw | FileKind::Array) => DataKind::Tensors,
        _ => DataKind::Images,
    };
    let names = Names::Each(files.iter().map(|file| (file.name.clone(), file.size)).collect());
    let paths = files.iter().map(|file| file.path.clone()).collect();
    let rate =
        wav::rate(files.iter().filter(|file| kind_of(file, request) == FileKind::Clip), request);
    let reader =
        CaseFiles { files, rate, request: request.clone(), uses_high_bits: OnceLock::new() };
    Cases { truth, ..Cases::new(kind, names, paths, reader) }
}

/// An image is told by its content, so it may have any name.
fn kind_of(file: &CaseFile, request: &Request) -> FileKind {
    let other = if request.raw_type.is_some() { FileKind::Raw } else { FileKind::Image };
    FileKind::of(&file.path).unwrap_or(other)
}

#[derive(Debug)]
struct CaseFiles {
    files: Vec<CaseFile>,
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
                && *self.uses_high_bits.get_or_init(|| spot_checks(self.files.len()).any(is_deep));
            let whole = pixels::Decoding { bit_depth: Some(16), ..self.request.decoding() };
            if has_all_bits { pixels::decode(bytes, whole) } else { Err(error) }
        })
    }
}

impl CaseReader for CaseFiles {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        let (file, most) = (&self.files[index], limits::IMAGE_FILE_BYTES);
        let is_image = kind_of(file, &self.request) == FileKind::Image;
        let what = if is_image { "an image file" } else { "one case's file" };
        ensure!(file.size <= most, "it is larger than the limit of {} MiB for {what}", most >> 20);
        Ok(std::fs::read(&file.path)?)
    }

    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample> {
        match kind_of(&self.files[index], &self.request) {
            FileKind::Image => self.picture(&bytes).map(Sample::Image),
            FileKind::Clip => wav::decode(&bytes, self.rate, &self.request),
            FileKind::Raw => raw::decode(bytes, &self.request),
            FileKind::Array => raw::decode_npy(bytes),
        }
    }
}
