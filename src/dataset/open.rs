//! Tells which kind of data set a path holds, and opens it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::folder::Listing;
use super::{
    Cases, DataOptions, arrays, cannot_read, cifar, csv_rows, extension, file_name, idx, images,
    labels_file,
};

pub fn cases(options: &DataOptions, notes: &mut Vec<String>) -> Result<Cases> {
    let path = &options.path;
    if !path.metadata().with_context(|| cannot_read(path))?.is_dir() {
        return file(path, options, notes);
    }
    let listing = Listing::of(path)?;
    let lists_images = options.labels.is_some() && !listing.images.is_empty();
    match packed_file(path, &listing, notes) {
        Some(packed) if !lists_images => file(packed, options, notes),
        _ => images::in_folder(listing, options, notes),
    }
}

fn file(path: &Path, options: &DataOptions, notes: &mut Vec<String>) -> Result<Cases> {
    let opened = match extension(path).as_str() {
        _ if idx::holds_images(path) => idx::open(path, notes),
        "bin" => cifar::open(path),
        "csv" | "tsv" | "txt" | "data" => {
            let text = crate::text::read(path)?;
            csv_rows::parse(&text, options, notes)
        }
        "npy" => arrays::open_npy(path, options),
        "npz" => arrays::open_npz(path, options, notes),
        "zip" | "tar" | "gz" | "tgz" => bail!("{} is an archive: unpack it first", path.display()),
        "xls" | "xlsx" | "ods" | "parquet" => bail!("save {} as CSV first", path.display()),
        _ => return images::single(options, notes),
    };
    let mut cases = opened.with_context(|| cannot_read(path))?;
    if let Some(labels) = &options.labels {
        cases.truth = Some(labels_file::in_order(labels, cases.source.len(), options)?);
    }
    Ok(cases)
}

/// The MNIST or CIFAR-10 file that a folder is about. A test set goes before a training set.
fn packed_file<'a>(
    root: &Path,
    listing: &'a Listing,
    notes: &mut Vec<String>,
) -> Option<&'a PathBuf> {
    let is_test_set =
        |path: &Path| ["t10k", "test"].iter().any(|word| file_name(path).contains(word));
    let mut found: Vec<_> = (listing.others.iter())
        .filter(|path| idx::holds_images(path) || cifar::is_batch(path))
        .filter(|path| listing.images.is_empty() || path.parent() == Some(root))
        .collect();
    found.sort_by_key(|path| (!is_test_set(path), cifar::is_batch(path)));
    if found.len() > 1 || !(found.is_empty() || listing.images.is_empty()) {
        notes.push(format!(
            "the folder holds more than one data set, and {} is used: --data-dir also takes a file",
            found[0].display()
        ));
    }
    found.first().copied()
}
