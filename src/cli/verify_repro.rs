//! The folder of `verify --repro`. It holds the reproducers of the last run, and no older ones.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::files::{StagedFolder, same_file};
use crate::record::verification::Reproducer;

pub struct ReproFolder {
    path: PathBuf,
    model: PathBuf,
}

impl ReproFolder {
    /// Sees that the folder can be written, and that nothing but earlier reproducers would be lost.
    pub fn check(path: PathBuf, model: &Path) -> Result<Self> {
        let folder = Self { path, model: model.into() };
        let nearest =
            folder.path.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
        let is_writable =
            tempfile::tempdir_in(nearest).map_err(|error| std::io::Error::from(error.kind()));
        is_writable.with_context(|| folder.cannot_write())?;
        folder.earlier().with_context(|| folder.cannot_write())?;
        Ok(folder)
    }

    pub fn write(&self, reproducers: &[Reproducer]) -> Result<()> {
        self.replace(reproducers).with_context(|| self.cannot_write())?;
        if !reproducers.is_empty() {
            log::info!("each fault has a folder in {}: run its reproduce.py", self.path.display());
        }
        Ok(())
    }

    fn replace(&self, reproducers: &[Reproducer]) -> Result<()> {
        let mut staged = StagedFolder::new(&self.path)?;
        for Reproducer { folder, files } in reproducers {
            // The names may come from a board.
            ensure!(Reproducer::is_folder(folder), "'{folder}' is no name for a reproducer");
            for (name, content) in files {
                ensure!(Reproducer::is_file(name), "'{name}' is no part of a reproducer");
                staged.add(Path::new(folder).join(name), &BASE64_STANDARD.decode(content)?)?;
            }
        }
        staged.replacing(self.earlier()?)?.commit()
    }

    /// The files of an earlier run.
    fn earlier(&self) -> Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = Vec::new();
        for entry in entries {
            let entry = entry?;
            if !Reproducer::is_folder(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let would_lose = |path: &Path| {
                format!("{} would be lost: move it, or give another folder", path.display())
            };
            ensure!(entry.path().join(Reproducer::FACTS).is_file(), would_lose(&entry.path()));
            for file in fs::read_dir(entry.path())? {
                let file = file?;
                let is_own = Reproducer::is_file(&file.file_name().to_string_lossy());
                ensure!(is_own && !same_file(&file.path(), &self.model), would_lose(&file.path()));
                files.push(file.path());
            }
        }
        Ok(files)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write reproducers to {}", self.path.display())
    }
}
