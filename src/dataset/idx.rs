//! MNIST's IDX files, plain or gzipped.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;

use super::cases::Names;
use super::stored::{Planes, StoredBytes};
use super::truth::Truth;
use super::{Cases, DataKind, cannot_read, ensure_few, file_name, pixels};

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
    let ([count, height, width], stored, start) = array(path)?;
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
    let size = width * height;
    let names = Names::Numbered { stem: plain_name(path), count, size };
    let reader = Planes { stored, start, stride: size as u64, shape: [1, height, width] };
    let cases = Cases::new(DataKind::Mnist, names, vec![path.into()], reader);
    Ok(Cases { truth: truth.transpose()?, ..cases })
}

pub fn read_labels(path: &Path) -> Result<Truth> {
    let ([count], stored, start) = array(path)?;
    ensure_few(count, "labels")?;
    Ok(Truth::of_numbers(path, stored.read(start, count)?))
}

/// The shape of an array of bytes, the unpacked file, and where the bytes start in that.
fn array<const RANK: usize>(path: &Path) -> Result<([usize; RANK], StoredBytes, u64)> {
    let mut stored = StoredBytes::open(path)?;
    // Browsers unpack downloads and leave the name, so the content decides.
    let is_packed = stored.read(0, 2)? == [0x1f, 0x8b];
    let file = File::open(path)?;
    let mut stream: Box<dyn Read> =
        if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut header = vec![0; 4 + 4 * RANK];
    stream.read_exact(&mut header).context("it is damaged or cut off")?;
    let (words, start) = (header.as_chunks::<4>().0, header.len() as u64);
    let (found, magic) = (words[0], [0, 0, 8, RANK as u8]);
    ensure!(
        found == magic,
        "it starts with {found:02x?}, and an IDX file of this name with {magic:02x?}"
    );
    let shape = std::array::from_fn(|axis| u32::from_be_bytes(words[axis + 1]) as usize);
    let bytes = shape.iter().fold(1_u64, |bytes, &axis| bytes.saturating_mul(axis as u64));
    let size = bytes.saturating_add(start);
    if is_packed {
        stored = StoredBytes::unpack(header.chain(stream), size)?;
    }
    stored.ensure_len(size)?;
    Ok((shape, stored, start))
}
