//! MNIST's IDX files, plain or gzipped.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;

use super::packed::Packed;
use super::stored::Stored;
use super::truth::Truth;
use super::{Cases, DataKind, cannot_read, file_name, pixels};
use crate::limits;
use crate::sample::{Picture, Sample};

const IMAGES: &str = "images-idx3-ubyte";
const LABELS: &str = "labels-idx1-ubyte";

/// The file's name in one spelling, so that case names do not depend on the download.
fn plain_name(path: &Path) -> String {
    file_name(path).trim_end_matches(".gz").replace(".idx", "-idx")
}

pub fn holds_images(path: &Path) -> bool {
    plain_name(path).ends_with(IMAGES) && !file_name(path).starts_with('.')
}

pub fn holds_labels(path: &Path) -> bool {
    plain_name(path).ends_with(LABELS)
}

/// Opens an images file, with the labels file that lies beside it.
pub fn open(path: &Path, notes: &mut Vec<String>) -> Result<Cases> {
    let images = Idx::open(path)?;
    let [count, height, width] = images.shape;
    pixels::ensure_size(width, height)?;
    let name = plain_name(path).replace(IMAGES, LABELS);
    let spellings = [name.clone(), name.replace("-idx", ".idx")];
    let labels = (spellings.iter())
        .flat_map(|name| [path.with_file_name(name), path.with_file_name(format!("{name}.gz"))])
        .find(|labels| labels.is_file());
    let truth = labels.as_deref().map(|labels| {
        let truth = read_labels(labels).with_context(|| cannot_read(labels))?;
        truth.for_cases(count)
    });
    if truth.is_none() {
        notes.push(format!("there is no {name} beside {}", path.display()));
    }
    let (start, size) = (Idx::<3>::HEADER as u64, width * height);
    let source = Packed {
        kind: DataKind::Mnist,
        path: path.into(),
        name: plain_name(path),
        count,
        size,
        read: Box::new(move |index| images.stored.read(start + index as u64 * size as u64, size)),
        decode: Box::new(move |pixels| {
            Ok(Sample::Image(Picture { width, height, channels: 1, pixels }))
        }),
    };
    Ok(Cases { source: Box::new(source), truth: truth.transpose()? })
}

pub fn read_labels(path: &Path) -> Result<Truth> {
    let labels = Idx::<1>::open(path)?;
    ensure!(
        labels.shape[0] <= limits::CASES,
        "it holds more than the limit of {} labels",
        limits::CASES
    );
    Ok(Truth::of_numbers(path, labels.stored.read(Idx::<1>::HEADER as u64, labels.shape[0])?))
}

/// An array of bytes with `RANK` axes.
#[derive(Debug)]
pub struct Idx<const RANK: usize> {
    shape: [usize; RANK],
    stored: Stored,
}

impl<const RANK: usize> Idx<RANK> {
    const HEADER: usize = 4 + 4 * RANK;

    fn open(path: &Path) -> Result<Self> {
        let stored = Stored::open(path)?;
        // Browsers unpack downloads and leave the name, so the content decides.
        if stored.read(0, 2)? != [0x1f, 0x8b] {
            return Self::new(stored);
        }
        let mut stream = MultiGzDecoder::new(File::open(path)?);
        let mut header = vec![0; Self::HEADER];
        stream.read_exact(&mut header).context("it is damaged or cut off")?;
        let (_, size) = Self::parse_header(&header)?;
        Self::new(Stored::unpack(header.chain(stream), size)?)
    }

    pub fn new(stored: Stored) -> Result<Self> {
        let (shape, size) = Self::parse_header(&stored.read(0, Self::HEADER)?)?;
        stored.ensure_len(size)?;
        Ok(Self { shape, stored })
    }

    /// The shape, and the size of the whole file.
    fn parse_header(header: &[u8]) -> Result<([usize; RANK], u64)> {
        let (words, _) = header.as_chunks::<4>();
        let magic = [0, 0, 8, RANK as u8];
        ensure!(
            words[0] == magic,
            "it starts with {:02x?}, and an IDX file of this name with {magic:02x?}",
            words[0]
        );
        let shape = std::array::from_fn(|axis| u32::from_be_bytes(words[axis + 1]) as usize);
        let bytes = shape.iter().fold(1_u64, |bytes, &axis| bytes.saturating_mul(axis as u64));
        Ok((shape, bytes.saturating_add(Self::HEADER as u64)))
    }
}
