//! Tells which kind of data set a path holds, and opens it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::DATA_DIR;

use super::folder::Listing;
use super::records::{self, shards};
use super::{
    Cases, Request, arrays, cannot_read, cifar, csv_rows, extension, file_list, file_name,
    file_sets, idx, labels_in_order, onnx_tests,
};

pub fn cases(request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let path = &request.path;
    if !path.metadata().with_context(|| cannot_read(path))?.is_dir() {
        ensure_no_split(request)?;
        return file(path, request, notes);
    }
    if let folders @ [_, ..] = &onnx_tests::folders(path)[..] {
        ensure_no_split(request)?;
        return labelled(onnx_tests::open(folders, &request.model)?, request);
    }
    let listing = Listing::of(path)?;
    let lists_images = request.labels.is_some() && !listing.images.is_empty();
    if let found @ [_, ..] = &listing.shards()[..]
        && !lists_images
    {
        let (format, paths) = shards::choose(found, request, notes)?;
        let cases = records::open(format, &paths, request, notes)?;
        let other = listing.images.first().filter(|image| !cases.files.contains(&image.path));
        notes.extend(other.map(|image| {
            format!("the shards are read, and not the images beside them, such as {}", image.name)
        }));
        return labelled(cases, request);
    }
    ensure_no_split(request)?;
    match packed_file(path, &listing, notes) {
        Some(packed) if !lists_images => file(packed, request, notes),
        _ => file_sets::in_folder(listing, request, notes),
    }
}

fn ensure_no_split(request: &Request) -> Result<()> {
    ensure!(
        request.split.is_none(),
        "{} is no folder of Parquet or TFRecord shards: leave out {}",
        request.path.display(),
        shards::SPLIT
    );
    Ok(())
}

fn file(path: &Path, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    if let Some(format) = records::format_of(path) {
        notes.extend(shards::part_note(path));
        return labelled(records::open(format, &[path.into()], request, notes)?, request);
    }
    let opened = match extension(path).as_str() {
        _ if idx::holds_images(path) => idx::open(path, notes),
        "bin" if cifar::holds_records(path, request) => cifar::open(path, &request.model),
        "csv" | "tsv" | "txt" | "data" | "lst" | "list" => {
            let text = crate::text::read(path)?;
            if file_list::is_list(&text, request) {
                return file_list::parse(&text, request, notes).with_context(|| cannot_read(path));
            }
            csv_rows::open(&text, request, notes)
        }
        "npy" => arrays::open_npy(path, request),
        "npz" => arrays::open_npz(path, request, notes),
        "zip" | "tar" | "gz" | "tgz" => bail!("{} is an archive: unpack it first", path.display()),
        "xls" | "xlsx" | "ods" => bail!("save {} as CSV first", path.display()),
        "arrow" | "feather" => bail!("save {} as Parquet first", path.display()),
        _ => return file_sets::single(request, notes),
    };
    labelled(opened.with_context(|| cannot_read(path))?, request)
}

/// `cases` with the labels of `--labels`, if that is given.
fn labelled(mut cases: Cases, request: &Request) -> Result<Cases> {
    if let Some(labels) = &request.labels {
        cases.truth = Some(labels_in_order::read(labels, cases.len(), &cases.ids, request)?);
    }
    Ok(cases)
}

/// The MNIST or CIFAR file that a folder is about. A test set goes before a training set.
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
            "the folder holds more than one data set, and {} is used: {DATA_DIR} also takes a file",
            found[0].display()
        ));
    }
    found.first().copied()
}
