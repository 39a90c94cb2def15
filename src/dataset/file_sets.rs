//! Finds the cases' files and their labels: in class folders, a flat folder, one file, or what a
//! labels file lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{DATA_DIR, LABELS};
use itertools::Itertools;

use super::case_files::cases;
use super::finder::Finder;
use super::folder::{CaseFile, Listing, is_split};
use super::label::Label;
use super::truth::{LabelOrigin, Truth};
use super::{Cases, Request, cannot_read, extension, labels_file, labels_in_order};

pub fn single(request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let root = request.path.parent().unwrap_or(Path::new(""));
    let files = vec![CaseFile::new(root, request.path.clone())];
    let Some(labels) = &request.labels else { return Ok(cases(files, None, request)) };
    let (finder, name, path) = (Finder::new(root, &files), &files[0].name, labels.display());
    let truth = match labels_file::by_file(labels, &finder, request)? {
        Some(mut entries) => {
            entries.retain(|entry| finder.find(&entry.file).is_ok_and(|found| found.name == *name));
            ensure!(entries.len() == 1, "{path} must list {name} once");
            notes.push(format!("the label is on line {} of {path}", entries[0].label.place));
            labels_file::truth(labels, entries)
        }
        None => labels_in_order::read(labels, 1, &[], request)?,
    };
    Ok(cases(files, Some(truth), request))
}

pub fn named(folder: &Path, files: &[(&str, usize)]) -> Result<Cases> {
    ensure!(!files.is_empty(), "there are no test cases");
    let images: Vec<_> =
        files.iter().map(|(name, _)| CaseFile::new(folder, folder.join(name))).collect();
    for image in &images {
        image.path.metadata().with_context(|| cannot_read(&image.path))?;
    }
    let truth = Truth::of_numbers(folder, files.iter().map(|(_, class)| class));
    Ok(cases(images, Some(truth), &Request::default()))
}

pub fn in_folder(listing: Listing, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let root = &request.path;
    let listing = listing.with_other_cases();
    let labels = match &request.labels {
        Some(labels) => Some(labels.clone()),
        None => labels_file::in_folder(root, request)?.inspect(|found| {
            notes.push(format!("the labels are taken from {}", found.display()));
        }),
    };
    // A list may name files of any extension.
    let cases = match &labels {
        Some(labels) => labelled(root, listing.images.clone(), labels, request, notes)?,
        None => cases(listing.images.clone(), class_folders(root, &listing)?, request),
    };
    ensure!(cases.len() + listing.images.len() > 0, no_cases(root, &listing));
    notes.extend(listing.notes(&cases.files.iter().chain(&labels).collect()));
    Ok(cases)
}

/// Those of the `files` in `root` that `labels` lists, or all if it labels them in order.
pub fn labelled(
    root: &Path,
    files: Vec<CaseFile>,
    labels: &Path,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Cases> {
    let finder = Finder::new(root, &files);
    if let Some(entries) = labels_file::by_file(labels, &finder, request)? {
        let (training, entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it.is_training);
        let listed = finder.find_all(&entries).with_context(|| cannot_read(labels))?;
        let training = training.iter().flat_map(|it| finder.find(&it.file)).collect_vec();
        let known: HashSet<_> = listed.iter().chain(&training).map(CaseFile::location).collect();
        let unlisted = files.iter().filter(|file| !known.contains(&file.location())).collect_vec();
        if let Some(CaseFile { name, .. }) = unlisted.first() {
            let (path, count, all) = (labels.display(), unlisted.len(), files.len());
            let gap = format!("{path} leaves out {count} of the {all} files, such as {name}");
            ensure!(
                request.labels.is_some(),
                "{gap}: to test only those that it lists, pass {LABELS} {path}. To test all, \
                 complete it, or move it out of the folder"
            );
            notes.push(gap);
        }
        if !training.is_empty() {
            notes.push(format!("{} files are not for testing, and are left out", training.len()));
        }
        return Ok(cases(listed, Some(labels_file::truth(labels, entries)), request));
    }
    if files.is_empty() {
        return Ok(cases(files, None, request));
    }
    let truth = labels_in_order::read(labels, files.len(), &[], request)?;
    if request.path.is_dir() {
        ensure_one_order(&files, &truth)?;
    }
    Ok(cases(files, Some(truth), request))
}

fn no_cases(root: &Path, listing: &Listing) -> String {
    let root = root.display();
    let is_table = |path: &&PathBuf| matches!(&*extension(path), "csv" | "npy" | "npz");
    match listing.others.iter().find(is_table).map(|path| path.display()) {
        Some(table) => {
            format!("{root} holds no images: for a table, name the file, as in {DATA_DIR} {table}")
        }
        None => format!(
            "{root} holds no test cases: no images, WAV clips, .bin or .raw tensors, Parquet, \
             TFRecord, MNIST or CIFAR files, or test_data_set_N folders"
        ),
    }
}

fn class_folders(root: &Path, listing: &Listing) -> Result<Option<Truth>> {
    let names = listing.images.iter().map(|image| image.name.as_str());
    let (nested, loose): (Vec<_>, Vec<_>) = names.partition(|name| name.contains('/'));
    let (Some(example), path) = (nested.first(), root.display()) else { return Ok(None) };
    if let Some(loose) = loose.first() {
        bail!(
            "{path} holds images in class folders ({example}) and outside them ({loose}): move one \
             kind away, or list the cases with {LABELS}"
        );
    }
    ensure!(
        !listing.folders.iter().all(|folder| is_split(folder)),
        "the folders in {path} ({}) are parts of a data set and not classes: pass one of them as {DATA_DIR}",
        listing.folders.join(", ")
    );
    let folders = nested.iter().filter_map(|name| name.split('/').next());
    let labels = folders.map(|folder| Label::of_text(folder, 0)).collect();
    let origin = LabelOrigin::Folders(listing.folders.clone());
    Ok(Some(Truth { origin, ..Truth::of_lines(root, labels) }))
}

/// Refuses labels that the `files` would get otherwise in the order that a file manager shows.
fn ensure_one_order(files: &[CaseFile], truth: &Truth) -> Result<()> {
    let padded = |part: &str| {
        let runs = part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let zeros = |run: &[u8]| {
            if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 }
        };
        runs.map(|run| [&vec![b'0'; zeros(run)], run].concat()).concat()
    };
    let natural = (0..files.len())
        .sorted_by_cached_key(|&at| files[at].name.split('/').map(padded).collect_vec());
    let differ = |&(a, b): &(usize, usize)| truth.labels[a].given != truth.labels[b].given;
    let Some((place, other)) = natural.enumerate().find(differ) else {
        return Ok(());
    };
    bail!(
        "{} names no files, and its label number {} belongs to {} in text order, but to {} in the \
         order of the numbers: write `file label` lines, or list the files in the labels' order in \
         a text file and pass that as {DATA_DIR}",
        truth.path.display(),
        place + 1,
        files[place].name,
        files[other].name
    )
}
