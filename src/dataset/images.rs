//! Image files as test cases: class folders, a flat folder, one image, or what a labels file lists.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::finder::Finder;
use super::folder::{ImageFile, Listing};
use super::labels_file::{self, Entry};
use super::truth::{Label, Truth};
use super::{CaseReader, Cases, DataKind, DataOptions, cannot_read, extension, picture};
use crate::limits;
use crate::sample::Sample;

pub fn single(options: &DataOptions, notes: &mut Vec<String>) -> Result<Cases> {
    let root = options.path.parent().unwrap_or(Path::new(""));
    let image = ImageFile::new(root, options.path.clone());
    let Some(labels) = &options.labels else { return Ok(cases(vec![image], None, options)) };
    let images = [image];
    let finder = Finder::new(root, &images);
    let truth = match labels_file::by_file(labels, &|name| finder.knows(name), options)? {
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
        None => labels_file::in_order(labels, 1, options)?,
    };
    Ok(cases(images.into(), Some(truth), options))
}

pub fn named(folder: &Path, files: &[(&str, usize)]) -> Result<Cases> {
    ensure!(!files.is_empty(), "there are no test cases");
    let images: Vec<_> =
        files.iter().map(|(name, _)| ImageFile::new(folder, folder.join(name))).collect();
    for image in &images {
        image.path.metadata().with_context(|| cannot_read(&image.path))?;
    }
    let truth = Truth::of_items(folder, files.iter().map(|(_, class)| class));
    Ok(cases(images, Some(truth), &DataOptions::default()))
}

pub fn in_folder(
    listing: Listing,
    options: &DataOptions,
    notes: &mut Vec<String>,
) -> Result<Cases> {
    let root = &options.path;
    if let Some(labels) = &options.labels {
        let finder = Finder::new(root, &listing.images);
        if let Some(entries) = labels_file::by_file(labels, &|name| finder.knows(name), options)? {
            let images = finder.find_all(&entries, notes).with_context(|| cannot_read(labels))?;
            let used = images.iter().map(|image| image.path.as_path()).chain([labels.as_path()]);
            notes.extend(listing.notes(&used.collect()));
            let truth =
                Truth::of_lines(labels, entries.into_iter().map(|entry| entry.label).collect());
            return Ok(cases(images, Some(truth), options));
        }
    }
    if listing.images.is_empty() {
        let is_table = |path: &&PathBuf| matches!(&*extension(path), "csv" | "npy" | "npz");
        match listing.others.iter().find(is_table) {
            Some(table) => bail!(
                "{} holds no images: for a table, name the file, as in --data-dir {}",
                root.display(),
                table.display()
            ),
            None => bail!(
                "{} holds no test cases: no images, no MNIST IDX files and no CIFAR-10 test_batch.bin",
                root.display()
            ),
        }
    }
    notes.extend(listing.notes(&options.labels.as_deref().into_iter().collect()));
    let truth = match &options.labels {
        Some(labels) => {
            notes.extend(order_note(&listing.images));
            Some(labels_file::in_order(labels, listing.images.len(), options)?)
        }
        None => class_folders(root, &listing)?,
    };
    Ok(cases(listing.images, truth, options))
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
    let splits = ["train", "training", "test", "testing", "val", "valid", "validation"];
    ensure!(
        !listing.folders.iter().all(|folder| splits.contains(&&*folder.to_lowercase())),
        "the folders in {} ({}) are parts of a data set and not classes: pass one of them as --data-dir",
        root.display(),
        listing.folders.join(", ")
    );
    let folders = nested.iter().filter_map(|image| image.name.split('/').next());
    let labels = folders.map(|folder| Label { text: folder.into(), place: 0 }).collect();
    Ok(Some(Truth::of_folders(root, listing.folders.clone(), labels)))
}

/// Warns where sorted order is not the one that a file manager shows.
fn order_note(images: &[ImageFile]) -> Option<String> {
    fn numbered(image: &ImageFile) -> Option<(&str, u64)> {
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

fn cases(images: Vec<ImageFile>, truth: Option<Truth>, options: &DataOptions) -> Cases {
    Cases { source: Box::new(ImageFiles { images, ignore_exif: options.ignore_exif }), truth }
}

#[derive(Debug)]
struct ImageFiles {
    images: Vec<ImageFile>,
    ignore_exif: bool,
}

impl CaseReader for ImageFiles {
    fn kind(&self) -> DataKind {
        DataKind::Images
    }

    fn len(&self) -> usize {
        self.images.len()
    }

    fn name(&self, index: usize) -> String {
        self.images[index].name.clone()
    }

    fn size(&self, index: usize) -> u64 {
        self.images[index].size
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        let ImageFile { path, size, .. } = &self.images[index];
        ensure!(
            *size <= limits::IMAGE_FILE_BYTES,
            "{} is larger than the limit of {} MiB for an image file",
            path.display(),
            limits::IMAGE_FILE_BYTES >> 20
        );
        std::fs::read(path).with_context(|| cannot_read(path))
    }

    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample> {
        let picture = picture::decode(&bytes, self.ignore_exif);
        picture.map(Sample::Image).with_context(|| cannot_read(&self.images[index].path))
    }

    fn files(&self) -> Vec<PathBuf> {
        self.images.iter().map(|image| image.path.clone()).collect()
    }
}
