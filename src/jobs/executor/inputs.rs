//! Finds the files that a task reads, without loading its model: the backend may be the board's alone.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unicode_normalization::UnicodeNormalization;

use super::task::Task;
use crate::dataset::{DataKind, DataOptions, Dataset, Listing};
use crate::model::ModelFile;
use crate::paths::{PathRole, Paths};
use crate::record::Selection;
use crate::sample::spot_checks;
use crate::target::board::{Inputs, named_from_the_root};

impl Task {
    /// What a board must have for the task to go as it would here.
    pub fn inputs(&self) -> Result<Inputs> {
        // On the way to the board, JSON would drop a number that is not finite.
        self.preprocessing().iter().try_for_each(|options| options.validate())?;
        let mut found = Found::default();
        for (path, role) in self.clone().paths() {
            match role {
                PathRole::Model => found.add_model(path)?,
                PathRole::Input => found.add_named([&*path])?,
                PathRole::Data | PathRole::Installed | PathRole::Output => {}
            }
        }
        if let Some((data, selection)) = self.data() {
            found.add_data(data, &selection)?;
        }
        Ok(found.0)
    }
}

#[derive(Default)]
struct Found(Inputs);

impl Found {
    fn add_named<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        for path in paths {
            let name = path.display();
            ensure!(
                path.metadata().with_context(|| format!("cannot read {name}"))?.is_file(),
                "{name} is no regular file, so it cannot be sent to a board: give a file"
            );
            self.0.files.push(path.clone());
        }
        Ok(())
    }

    fn add_model(&mut self, path: &Path) -> Result<()> {
        self.add_named([&path.to_path_buf()])?;
        // A model that cannot be parsed is the board's to report.
        self.0.files.extend(ModelFile::read_any(path)?.external_files().unwrap_or_default());
        Ok(())
    }

    fn add_data(&mut self, data: &DataOptions, selection: &Selection) -> Result<()> {
        if !data.path.is_dir() {
            self.add_named([&data.path])?;
            // Only the model tells how to read some tables, so a failure here means nothing yet.
            self.0.files.extend(Dataset::open(data).iter().flat_map(Dataset::files));
            return Ok(());
        }
        let dataset = Dataset::open(data)?;
        let listing = Listing::of(&data.path)?;
        if dataset.kind() == DataKind::Images {
            let mut names = (0..dataset.len()).map(|id| dataset.name(id));
            if let Some(name) = names.find(|name| name.starts_with('/')) {
                return Err(named_from_the_root(Path::new(&name)));
            }
            let opened = opened_cases(&dataset, selection)?;
            let unchosen =
                listing.images.iter().filter(|image| !opened.contains(Path::new(&image.name)));
            self.0.unchosen.extend(unchosen.map(|image| (image.path.clone(), image.size)));
        }
        self.0.files.extend(dataset.files());
        self.add_surroundings(&data.path, listing)
    }

    fn add_surroundings(&mut self, root: &Path, listing: Listing) -> Result<()> {
        self.0.folders.push(root.into());
        for entry in fs::read_dir(root)? {
            let entry = entry?;
            let name: String = entry.file_name().to_string_lossy().nfc().collect();
            if listing.folders.binary_search(&name).is_ok() {
                self.0.folders.push(entry.path());
            }
        }
        self.0.unread.extend(listing.images.into_iter().map(|image| image.path));
        for path in listing.others {
            if path.is_dir() {
                self.0.folders.push(path);
            } else if path.is_file() {
                self.0.unread.push(path);
            }
        }
        Ok(())
    }
}

/// The names of the chosen cases, and of those that any run opens to learn about its data.
fn opened_cases(dataset: &Dataset, selection: &Selection) -> Result<HashSet<PathBuf>> {
    let length = dataset.len();
    let first_readable = (0..length).find(|&id| dataset.sample(id).is_ok());
    let chosen = selection.ids_in(dataset)?.into_iter().map(|id| id % length);
    let ids = chosen.chain(spot_checks(length)).chain(first_readable);
    Ok(ids.map(|id| dataset.name(id).into()).collect())
}
