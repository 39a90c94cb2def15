//! Finds the files that a labels file means, however it spells their paths.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::folder::CaseFile;
use super::labels_file::Entry;
use crate::suggest::did_you_mean;
use crate::text;

pub struct Finder<'a> {
    root: &'a Path,
    images: &'a [CaseFile],
    exact: HashMap<&'a str, &'a CaseFile>,
    /// By path and by file name, in lower case, with and without the extension.
    loose: HashMap<String, Vec<&'a CaseFile>>,
}

impl<'a> Finder<'a> {
    pub fn new(root: &'a Path, images: &'a [CaseFile]) -> Self {
        let spellings = images.iter().flat_map(|image| {
            let name = image.name.to_lowercase();
            let paths = [&*name, name.rsplit('/').next().unwrap_or(&name)];
            let stems = paths.map(|path| path.rsplit_once('.').map_or(path, |(stem, _)| stem));
            let keys = paths.into_iter().chain(stems).dedup().map(|key| (key.to_owned(), image));
            keys.collect_vec()
        });
        let exact = images.iter().map(|image| (image.name.as_str(), image)).collect();
        Self { root, images, exact, loose: spellings.into_group_map() }
    }

    pub fn knows(&self, written: &str) -> bool {
        self.loose.contains_key(&portable(written).to_lowercase())
            || self.root.join(written).is_file()
    }

    pub fn find(&self, written: &str) -> Result<CaseFile> {
        let name = portable(written);
        if let Some(&image) = self.exact.get(name.as_str()) {
            return Ok(image.clone());
        }
        if self.root.join(&name).is_file() {
            return Ok(CaseFile::new(self.root, self.root.join(&name)));
        }
        // Lists often start above the data folder, or on another machine.
        let tails = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
        let mut shortened = tails.clone().filter_map(|tail| self.exact.get(tail));
        let mut unlisted = tails
            .map(|tail| self.root.join(tail))
            .filter(|path| self.images.is_empty() && path.is_file());
        match self.loose.get(&name.to_lowercase()).map(Vec::as_slice) {
            Some([first, second, ..]) => bail!(
                "{} may be {} or {}: write its whole path",
                text::excerpt(written),
                first.name,
                second.name
            ),
            found => (found.and_then(<[_]>::first).or_else(|| shortened.next()))
                .map(|&image| image.clone())
                .or_else(|| unlisted.next().map(|path| CaseFile::new(self.root, path)))
                .with_context(|| {
                    format!(
                        "there is no {} in {}.",
                        text::excerpt(written),
                        self.root.join(".").components().as_path().display()
                    )
                }),
        }
    }

    pub fn find_all(&self, entries: &[Entry], notes: &mut Vec<String>) -> Result<Vec<CaseFile>> {
        let mut first_entries = HashMap::new();
        let mut images = Vec::new();
        for entry in entries {
            let line = entry.label.place;
            let image = self.find(&entry.file).or_else(|error| {
                let names = self.images.iter().map(|image| image.name.as_str());
                bail!("line {line}: {error}{}", did_you_mean(&entry.file, names))
            })?;
            let first: &Entry = first_entries.entry(image.path.clone()).or_insert(entry);
            ensure!(
                portable(&first.file) == portable(&entry.file),
                "lines {} and {line} have different paths, and only {} is there for both: is \
                 --data-dir the folder that the paths start from?",
                first.label.place,
                image.name
            );
            images.push(image);
        }
        if first_entries.len() < images.len() {
            let repeats = images.len() - first_entries.len();
            notes.push(format!("{repeats} of the labels file's lines repeat a file"));
        }
        let listed: HashSet<_> = images.iter().map(|image| &image.name).collect();
        let unlisted =
            self.images.iter().filter(|image| !listed.contains(&image.name)).collect_vec();
        if let Some(example) = unlisted.first() {
            notes.push(format!(
                "the labels file leaves out {} of the folder's files, such as {}",
                unlisted.len(),
                example.name
            ));
        }
        Ok(images)
    }
}

/// A path from any system, spelled as [`CaseFile::name`] is.
fn portable(written: &str) -> String {
    let parts = written.split(['/', '\\']).enumerate();
    let mut kept = parts
        .filter(|&(at, part)| part != "." && (at == 0 || !part.is_empty()))
        .map(|(_, part)| part);
    kept.join("/").nfc().collect()
}
