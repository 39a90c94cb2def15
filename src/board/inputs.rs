//! Finds the files that a task reads, without loading its model: the backend may be the board's alone.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use unicode_normalization::UnicodeNormalization;

use super::Task;
use crate::backend::ModelFile;
use crate::compare::Source;
use crate::dataset::{DataKind, DataOptions, Dataset, Listing};
use crate::record::Selection;
use crate::run::ModelOptions;

/// What a board must have for a task to go as it would here.
#[derive(Debug, Default)]
pub struct Inputs {
    /// Every file of the task's models and data.
    pub files: Vec<PathBuf>,
    /// The images among them that the task does not open, of which only the sizes matter.
    pub(super) unchosen: HashMap<PathBuf, u64>,
    /// Files in a data folder that are only counted, so that empty ones can stand for them.
    pub(super) unread: Vec<PathBuf>,
    /// A class folder counts even if it is empty.
    pub(super) folders: Vec<PathBuf>,
}

impl Inputs {
    pub fn of(task: &Task) -> Result<Self> {
        let mut inputs = Self::default();
        let (data, selection) = match task {
            Task::Run(job, _) => {
                inputs.add_classifier(&job.model)?;
                inputs.add_named(&job.gates.validation_file)?;
                (Some(&job.data), job.selection.clone())
            }
            Task::Compare(job) => {
                for side in &job.sides {
                    if let Source::Model(model) = side {
                        inputs.add_classifier(model)?;
                    }
                }
                (job.data.as_ref(), job.selection.clone())
            }
            Task::Bench(plan) => {
                plan.preprocess.validate()?;
                plan.models.iter().try_for_each(|path| inputs.add_model(path))?;
                let first = plan.batches.iter().copied().max();
                (plan.data.as_ref(), Selection { first, ..Selection::default() })
            }
            Task::Info { .. } => return Ok(inputs),
        };
        data.into_iter().try_for_each(|data| inputs.add_data(data, &selection))?;
        Ok(inputs)
    }

    fn add_named<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        for path in paths {
            let name = path.display();
            ensure!(
                path.metadata().with_context(|| format!("cannot read {name}"))?.is_file(),
                "{name} is no regular file, so it cannot be sent to a board: give a file"
            );
            self.files.push(path.clone());
        }
        Ok(())
    }

    fn add_model(&mut self, path: &Path) -> Result<()> {
        self.add_named([&path.to_path_buf()])?;
        // A model that cannot be parsed is the board's to report.
        self.files.extend(ModelFile::read(path)?.external_files().unwrap_or_default());
        Ok(())
    }

    fn add_classifier(&mut self, model: &ModelOptions) -> Result<()> {
        // On the way to the board, JSON would drop a number that is not finite.
        model.preprocess.validate()?;
        self.add_model(&model.path)?;
        self.add_named(&model.class_names)
    }

    fn add_data(&mut self, data: &DataOptions, selection: &Selection) -> Result<()> {
        self.add_named(data.labels.iter().chain(&data.exclude_list))?;
        if !data.path.is_dir() {
            self.add_named([&data.path])?;
            // Only the model tells how to read some tables, so a failure here means nothing yet.
            self.files.extend(Dataset::open(data).iter().flat_map(Dataset::files));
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
            self.unchosen.extend(unchosen.map(|image| (image.path.clone(), image.size)));
        }
        self.files.extend(dataset.files());
        self.add_surroundings(&data.path, listing)
    }

    fn add_surroundings(&mut self, root: &Path, listing: Listing) -> Result<()> {
        self.folders.push(root.into());
        for entry in fs::read_dir(root)? {
            let entry = entry?;
            let name: String = entry.file_name().to_string_lossy().nfc().collect();
            if listing.folders.binary_search(&name).is_ok() {
                self.folders.push(entry.path());
            }
        }
        self.unread.extend(listing.images.into_iter().map(|image| image.path));
        for path in listing.others {
            if path.is_dir() {
                self.folders.push(path);
            } else if path.is_file() {
                self.unread.push(path);
            }
        }
        Ok(())
    }
}

/// The names of the chosen cases, and of those that any run opens to learn about its data.
fn opened_cases(dataset: &Dataset, selection: &Selection) -> Result<HashSet<PathBuf>> {
    let length = dataset.len();
    let first_readable = (0..length).find(|&id| dataset.sample(id).is_ok());
    let chosen = selection.resolve(length)?.into_iter().map(|id| id % length);
    let ids = chosen.chain(Selection::spot_checks(length)).chain(first_readable);
    Ok(ids.map(|id| dataset.name(id).into()).collect())
}

/// The error for an image whose path would lead out of the job's files on a board.
pub(super) fn named_from_the_root(image: &Path) -> Error {
    anyhow!(
        "the labels file names {} by a path that means another place on a board: write the \
         images' paths as they go on from --data-dir",
        image.display()
    )
}
