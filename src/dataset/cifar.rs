//! CIFAR's binary files: records of a label, or CIFAR-100's two, and three colour planes.

use std::path::Path;

use anyhow::{Context, Result};

use super::cases::Names;
use super::stored::{Planes, StoredBytes};
use super::truth::Truth;
use super::{Cases, DataKind, ModelNeeds, Request, ensure_few, file_name};

const SHAPE: [usize; 3] = [3, 32, 32];
const PIXELS: u64 = 3 * 32 * 32;
/// CIFAR-100's first label is one of so many groups of classes.
const COARSE_CLASSES: usize = 20;

fn has_cifar_10_name(path: &Path) -> bool {
    let name = file_name(path);
    name == "test_batch.bin" || name.starts_with("data_batch") && name.ends_with(".bin")
}

/// The label bytes of each record in a file of `size` bytes, if it holds whole records.
fn label_bytes(path: &Path, size: u64) -> Option<u64> {
    let choices: &[u64] = if has_cifar_10_name(path) { &[1] } else { &[1, 2] };
    choices.iter().copied().find(|labels| size.is_multiple_of(labels + PIXELS))
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// Whether a file in a folder is one of those that the data sets are published as.
pub fn is_batch(path: &Path) -> bool {
    has_cifar_10_name(path)
        || ["test.bin", "train.bin"].contains(&&*file_name(path))
            && label_bytes(path, size(path)).is_some()
}

/// Whether a `.bin` file holds records, and not one input tensor.
pub fn holds_records(path: &Path, request: &Request) -> bool {
    let size = size(path);
    let is_tensor = request.raw_type.is_some()
        || request
            .features()
            .is_some_and(|count| [1, 2, 4, 8].map(|each| each * count as u64).contains(&size));
    has_cifar_10_name(path) || !is_tensor && label_bytes(path, size).is_some()
}

pub fn open(path: &Path, needs: &ModelNeeds) -> Result<Cases> {
    let stored = StoredBytes::open(path)?;
    let labels = label_bytes(path, stored.len()).with_context(|| {
        format!(
            "it is cut off or no CIFAR-10 binary file: its {} bytes are not whole records of {}",
            stored.len(),
            1 + PIXELS
        )
    })?;
    let record = labels + PIXELS;
    let count = stored.len() / record;
    ensure_few(count as usize, "records")?;
    let at = if needs.outputs == Some(COARSE_CLASSES) { 0 } else { labels - 1 };
    let numbers = (0..count).map(|index| Ok(stored.read(index * record + at, 1)?[0]));
    let truth = Truth::of_numbers(path, numbers.collect::<Result<Vec<u8>>>()?);
    let kind = if labels == 1 { DataKind::Cifar10 } else { DataKind::Cifar100 };
    let names = Names::numbered(path, count as usize, PIXELS as usize);
    let reader = Planes { stored, start: labels, stride: record, shape: SHAPE };
    Ok(Cases { truth: Some(truth), ..Cases::new(kind, names, vec![path.into()], reader) })
}
