//! Finds the files that a task reads, without loading its model: the runtime may be the board's alone.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unicode_normalization::UnicodeNormalization;

use super::task::Task;
use crate::dataset::{DataKind, DataOptions, Dataset, Listing};
use crate::jobs::{bench, verify};
use crate::model::ModelFile;
use crate::paths::{PathRole, Paths};
use crate::record::Selection;
use crate::resolve::Config;
use crate::sample::spot_checks;
use crate::spec::ModelSpec;
use crate::target::board::{TaskFiles, named_from_the_root};
use crate::target::runtime::compile::side_files;

impl Task {
    /// What a board must have for the task to go as it would here.
    pub fn inputs(&self) -> Result<TaskFiles> {
        // On the way to the board, JSON would drop a number that is not finite.
        self.models().iter().try_for_each(|model| model.preprocess.validate())?;
        let data = match self {
            Self::Run(plan, _) | Self::Compare { plans: [plan, _], .. } => Some(&plan.spec.data),
            Self::Verify(spec) => spec.data.as_ref(),
            Self::Bench(spec) => spec.preprocess.validate().map(|()| spec.data.as_ref())?,
            Self::Qualify(_) | Self::Inspect(_) | Self::Survey(_) => None,
        };
        let mut inputs = TaskFiles::default();
        for (path, role) in self.clone().paths() {
            if matches!(role, PathRole::Model | PathRole::Input) {
                inputs.files.push(regular_file(path)?);
            }
            if role == PathRole::Model {
                // A model that cannot be parsed is the board's to report.
                inputs.files.extend(side_files(&ModelFile::read_any(path)?).unwrap_or_default());
            }
        }
        for (named, config) in self.configs() {
            // Which of a folder's models its files describe is settled here: a board lacks the others.
            inputs.files.extend(Config::if_needed(config, named, data.is_some())?.files);
        }
        match data {
            Some(data) if data.path.is_dir() => self.add_folder(data, &mut inputs)?,
            Some(data) => {
                inputs.files.push(regular_file(&data.path)?);
                // Only the model tells how to read some tables, so a failure here means nothing yet.
                inputs.files.extend(Dataset::open(data).iter().flat_map(Dataset::files));
            }
            None => {}
        }
        Ok(inputs)
    }

    /// Those that have a spec of their own.
    fn models(&self) -> Vec<&ModelSpec> {
        match self {
            Self::Run(plan, _) => vec![&plan.spec.model],
            Self::Compare { plans: [a, b], .. } => vec![&a.spec.model, &b.spec.model],
            Self::Verify(spec) => vec![&spec.model],
            Self::Bench(_) | Self::Qualify(_) | Self::Inspect(_) | Self::Survey(_) => Vec::new(),
        }
    }

    /// Each model's configuration, with the path that names it.
    fn configs(&self) -> Vec<(Option<&Path>, Result<Config>)> {
        fn of_spec(spec: &ModelSpec) -> (Option<&Path>, Result<Config>) {
            (spec.load.tensors.model_config.as_deref(), Config::of_spec(spec))
        }
        let (models, named, load) = match self {
            Self::Bench(spec) => (&spec.models[..], spec.model_config.as_deref(), &spec.load),
            Self::Inspect(spec) => {
                (std::slice::from_ref(&spec.model), spec.model_config.as_deref(), &spec.load)
            }
            _ => return self.models().into_iter().map(of_spec).collect(),
        };
        models.iter().map(|model| (named, Config::of_path(model, named, &load.tensors))).collect()
    }

    fn add_folder(&self, data: &DataOptions, inputs: &mut TaskFiles) -> Result<()> {
        let (dataset, listing) = (Dataset::open(data)?, Listing::of(&data.path)?);
        if dataset.kind() == DataKind::Images {
            let mut names = (0..dataset.len()).map(|id| dataset.name(id));
            if let Some(name) = names.find(|name| name.starts_with('/')) {
                return Err(named_from_the_root(Path::new(&name)));
            }
            let opened = self.opened_cases(&dataset)?;
            let unchosen =
                listing.images.iter().filter(|image| !opened.contains(Path::new(&image.name)));
            inputs.unchosen.extend(unchosen.map(|image| (image.path.clone(), image.size)));
        }
        inputs.files.extend(dataset.files());

        inputs.folders.push(data.path.clone());
        for entry in fs::read_dir(&data.path)? {
            let entry = entry?;
            let name: String = entry.file_name().to_string_lossy().nfc().collect();
            inputs.folders.extend(listing.folders.binary_search(&name).map(|_| entry.path()));
        }
        inputs.folders.extend(listing.others.iter().filter(|path| path.is_dir()).cloned());
        inputs.unread.extend(listing.images.into_iter().map(|image| image.path));
        inputs.unread.extend(listing.others.into_iter().filter(|path| path.is_file()));
        Ok(())
    }

    /// The names of the chosen cases, and of those that any run opens to learn about its data.
    fn opened_cases(&self, dataset: &Dataset) -> Result<HashSet<PathBuf>> {
        let length = dataset.len();
        let chosen = match self {
            Self::Run(plan, _) | Self::Compare { plans: [plan, _], .. } => {
                plan.selection().ids_in(dataset)?
            }
            Self::Bench(spec) => {
                let rows = spec.batches.iter().copied().fold(1, usize::max).min(length);
                bench::starts(length).flat_map(|start| start..start + rows).collect()
            }
            _ => Selection { first: Some(verify::MAX_CASES), ..Default::default() }
                .ids_in(dataset)?,
        };
        let first_readable = (0..length).find(|&id| dataset.sample(id).is_ok());
        let ids = chosen.into_iter().chain(spot_checks(length)).chain(first_readable);
        Ok(ids.map(|id| dataset.name(id % length).into()).collect())
    }
}

fn regular_file(path: &Path) -> Result<PathBuf> {
    let name = path.display();
    ensure!(
        path.metadata().with_context(|| format!("cannot read {name}"))?.is_file(),
        "{name} is no regular file, so it cannot be sent to a board: give a file"
    );
    Ok(path.into())
}
