//! Finds the files that a labels file means, however it spells their paths.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::DATA_DIR;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::folder::CaseFile;
use super::label::Label;
use super::labels_file::ListedFile;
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

    /// Whether `written` is the name of a file in the data folder, perhaps without its extension.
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
        let written = text::excerpt(written);
        let loose = self.loose.get(&name.to_lowercase()).map_or(&[][..], Vec::as_slice);
        if let [first, second, ..] = loose {
            bail!("{written} may be {} or {}: write its whole path", first.name, second.name);
        }
        let by_tail = || tails.clone().find_map(|tail| self.exact.get(tail));
        if let Some(&image) = loose.first().or_else(by_tail) {
            return Ok(image.clone());
        }
        match tails.map(|tail| self.root.join(tail)).find(|path| path.is_file()) {
            Some(path) if self.images.is_empty() => Ok(CaseFile::new(self.root, path)),
            _ => bail!(
                "there is no {written} in {}.",
                self.root.join(".").components().as_path().display()
            ),
        }
    }

    /// The file of each entry. None may have two, since it would count twice.
    pub fn find_all(&self, entries: &[ListedFile]) -> Result<Vec<CaseFile>> {
        let mut earlier = HashMap::new();
        let find = |entry| {
            let &ListedFile { ref file, label: Label { place: line, .. }, .. } = entry;
            let image = self.find(file).or_else(|error| {
                let names = self.images.iter().map(|image| image.name.as_str());
                bail!("line {line}: {error}{}", did_you_mean(file, names))
            })?;
            let Some((first, spelled)) = earlier.insert(image.location(), (line, file)) else {
                return Ok(image);
            };
            ensure!(
                portable(spelled) == portable(file),
                "lines {first} and {line} have different paths, and only {} is there for both: is \
                 {DATA_DIR} the folder that the paths start from?",
                image.name
            );
            bail!(
                "line {line} repeats {} from line {first}: list each file once, with all its labels",
                image.name
            )
        };
        entries.iter().map(find).collect()
    }
}

/// A path from any system, spelled as [`CaseFile::name`] is.
fn portable(written: &str) -> String {
    let parts = written.split(['/', '\\']).enumerate();
    let kept = parts.filter(|&(at, part)| part != "." && (at == 0 || !part.is_empty()));
    kept.map(|(_, part)| part).join("/").nfc().collect()
}
