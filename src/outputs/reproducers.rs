//! The folder of `verify --repro`. It holds the reproducers of the last run, and no older ones.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;

use crate::files::{Receipt, StagedFolder, hash_files, same_file};
use crate::record::verification::Reproducer;

/// Sees that `path` can be written, and that nothing but earlier reproducers would be lost.
pub fn check(path: &Path, model: Option<&Path>) -> Result<()> {
    let nearest = path.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
    tempfile::tempdir_in(nearest).map_err(|error| io::Error::from(error.kind()))?;
    earlier(path, model).map(drop)
}

pub fn write(path: &Path, model: Option<&Path>, reproducers: &[Reproducer]) -> Result<()> {
    let mut staged = StagedFolder::new(path)?;
    for Reproducer { folder, files } in reproducers {
        // The names may come from a board.
        ensure!(Reproducer::is_folder(folder), "'{folder}' is no name for a reproducer");
        for (name, content) in files {
            ensure!(Reproducer::is_file(name), "'{name}' is no part of a reproducer");
            staged.add(Path::new(folder).join(name), &BASE64_STANDARD.decode(content)?)?;
        }
    }
    staged.replacing(earlier(path, model)?)?.commit()?;
    for Reproducer { folder, .. } in reproducers {
        let folder = path.join(folder);
        Receipt { content: hash_of(&folder)?, ..Receipt::default() }.write(&folder)?;
    }
    if !reproducers.is_empty() {
        log::info!("each fault has a folder in {}: run its reproduce.py", path.display());
    }
    Ok(())
}

/// Leaves out the facts, which the script asks its user to fill in.
fn hash_of(folder: &Path) -> io::Result<String> {
    let files = fs::read_dir(folder)?.flatten().map(|file| file.path());
    hash_files(files.filter(|file| !file.ends_with(Reproducer::FACTS)).sorted())
}

/// The files of an earlier run, which must be as it left them.
fn earlier(path: &Path, model: Option<&Path>) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let would_lose =
        |path: &Path| format!("{} would be lost: move it, or give another folder", path.display());
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        if Reproducer::is_folder(&entry.file_name().to_string_lossy()) {
            ensure!(entry.path().join(Reproducer::FACTS).is_file(), would_lose(&entry.path()));
            for file in fs::read_dir(entry.path())? {
                let file = file?;
                let is_own = Reproducer::is_file(&file.file_name().to_string_lossy());
                let is_model = model.is_some_and(|model| same_file(&file.path(), model));
                ensure!(is_own && !is_model, would_lose(&file.path()));
                files.push(file.path());
            }
            let (folder, content) = (entry.path(), hash_of(&entry.path())?);
            ensure!(
                Receipt::read(&folder).is_some_and(|receipt| receipt.content == content),
                "nothing shows that a reproducer is unedited, and {}",
                would_lose(&folder)
            );
            files.push(Receipt::path(&folder));
        }
    }
    Ok(files)
}
