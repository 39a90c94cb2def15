//! Finds the cases' files and their labels: in class folders, a flat folder, one file, or what a
//! labels file lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::case_files::cases;
use super::finder::Finder;
use super::folder::{CaseFile, Listing, is_split};
use super::label::Label;
use super::labels_file::{self, Entry};
use super::truth::Truth;
use super::{Cases, Request, cannot_read, extension, labels_in_order, labels_json};

pub fn single(request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let root = request.path.parent().unwrap_or(Path::new(""));
    let image = CaseFile::new(root, request.path.clone());
    let Some(labels) = &request.labels else { return Ok(cases(vec![image], None, None, request)) };
    let images = [image];
    let finder = Finder::new(root, &images);
    let truth = match labels_file::by_file(labels, &|name| finder.knows(name), request)? {
        Some(entries) => {
            let is_ours = |entry: &&Entry| {
                finder.find(&entry.file).is_ok_and(|found| found.name == images[0].name)
            };
            let entry = entries.iter().filter(is_ours).exactly_one().ok().with_context(|| {
                format!("{} must list {} once", labels.display(), images[0].name)
            })?;
            notes.push(format!(
                "the label is on line {} of {}",
                entry.label.place,
                labels.display()
            ));
            Truth::of_lines(labels, vec![entry.label.clone()])
        }
        None => labels_in_order::read(labels, 1, &[], request)?,
    };
    Ok(cases(images.into(), Some(truth), None, request))
}

pub fn named(folder: &Path, files: &[(&str, usize)]) -> Result<Cases> {
    ensure!(!files.is_empty(), "there are no test cases");
    let images: Vec<_> =
        files.iter().map(|(name, _)| CaseFile::new(folder, folder.join(name))).collect();
    for image in &images {
        image.path.metadata().with_context(|| cannot_read(&image.path))?;
    }
    let truth = Truth::of_numbers(folder, files.iter().map(|(_, class)| class));
    Ok(cases(images, Some(truth), None, &Request::default()))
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
    let (files, truth) = match &labels {
        Some(labels) => {
            let (files, truth) = labelled(root, listing.images.clone(), labels, request, notes)?;
            (files, Some(truth))
        }
        None => {
            ensure_cases(root, &listing)?;
            (listing.images.clone(), class_folders(root, &listing)?)
        }
    };
    let used = files.iter().map(|file| &*file.path).chain(labels.as_deref());
    notes.extend(listing.notes(&used.collect()));
    Ok(cases(files, truth, None, request))
}

/// Those of the `files` in `root` that `labels` lists, or all if it labels them in order.
pub fn labelled(
    root: &Path,
    files: Vec<CaseFile>,
    labels: &Path,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<(Vec<CaseFile>, Truth)> {
    let finder = Finder::new(root, &files);
    if let Some(entries) = labels_file::by_file(labels, &|name| finder.knows(name), request)? {
        let listed = finder.find_all(&entries).with_context(|| cannot_read(labels))?;
        let training = labels_json::training_files(labels);
        let training = training.iter().flat_map(|file| finder.find(file)).collect_vec();
        let known: HashSet<_> = listed.iter().chain(&training).map(CaseFile::location).collect();
        let unlisted = files.iter().filter(|file| !known.contains(&file.location())).collect_vec();
        if let Some(CaseFile { name, .. }) = unlisted.first() {
            let (path, count, all) = (labels.display(), unlisted.len(), files.len());
            let gap = format!("{path} leaves out {count} of the {all} files, such as {name}");
            ensure!(
                request.labels.is_some(),
                "{gap}: to test only those that it lists, pass --labels {path}. To test all, \
                 complete it, or move it out of the folder"
            );
            notes.push(gap);
        }
        if !training.is_empty() {
            notes.push(format!("{} files are not for testing, and are left out", training.len()));
        }
        let given = entries.into_iter().map(|entry| entry.label).collect();
        return Ok((listed, Truth::of_lines(labels, given)));
    }
    if request.path.is_dir() {
        if files.is_empty() {
            ensure_cases(root, &Listing::of(root)?)?;
        }
        notes.extend(order_note(&files));
    }
    let truth = labels_in_order::read(labels, files.len(), &[], request)?;
    Ok((files, truth))
}

fn ensure_cases(root: &Path, listing: &Listing) -> Result<()> {
    let is_table = |path: &&PathBuf| matches!(&*extension(path), "csv" | "npy" | "npz");
    match listing.others.iter().find(is_table) {
        _ if !listing.images.is_empty() => Ok(()),
        Some(table) => bail!(
            "{} holds no images: for a table, name the file, as in --data-dir {}",
            root.display(),
            table.display()
        ),
        None => bail!(
            "{} holds no test cases: no images, WAV clips, .bin or .raw tensors, MNIST or CIFAR \
             files, or test_data_set_N folders",
            root.display()
        ),
    }
}

fn class_folders(root: &Path, listing: &Listing) -> Result<Option<Truth>> {
    let (nested, loose): (Vec<_>, Vec<_>) =
        listing.images.iter().partition(|image| image.name.contains('/'));
    let Some(example) = nested.first() else { return Ok(None) };
    if let Some(loose) = loose.first() {
        bail!(
            "{} holds images in class folders ({}) and outside them ({}): move one kind away, or \
             list the cases with --labels",
            root.display(),
            example.name,
            loose.name
        );
    }
    ensure!(
        !listing.folders.iter().all(|folder| is_split(folder)),
        "the folders in {} ({}) are parts of a data set and not classes: pass one of them as --data-dir",
        root.display(),
        listing.folders.join(", ")
    );
    let folders = nested.iter().filter_map(|image| image.name.split('/').next());
    let labels = folders.map(|folder| Label::of_text(folder, 0)).collect();
    Ok(Some(Truth::of_folders(root, listing.folders.clone(), labels)))
}

/// Warns where sorted order is not the one that a file manager shows.
fn order_note(images: &[CaseFile]) -> Option<String> {
    fn numbered(image: &CaseFile) -> Option<(&str, u64)> {
        let (stem, _) = image.name.rsplit_once('.')?;
        let prefix = stem.trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some((prefix, stem[prefix.len()..].parse().ok()?))
    }
    let (first, second) = images.iter().tuple_windows().find(|(first, second)| {
        numbered(first).zip(numbered(second)).is_some_and(|(a, b)| a.0 == b.0 && a.1 > b.1)
    })?;
    Some(format!(
        "labels are paired with the images in text order, where {} comes before {}: for another \
         order write `file label` lines",
        first.name, second.name
    ))
}
