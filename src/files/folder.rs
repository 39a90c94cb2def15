//! The files of an output that is a folder, from their writing aside to their replacement.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::lock::Lock;
use super::receipt::have_same_content;
use super::sink::HIDDEN;

/// A folder's new files. Dropping it leaves the folder as it was.
pub struct StagedFolder {
    path: PathBuf,
    /// Holds each file under its index.
    aside: TempDir,
    destinations: Vec<PathBuf>,
    earlier: HashSet<PathBuf>,
    _lock: Option<Lock>,
}

impl StagedFolder {
    /// Takes the folder at `path`, and clears what a killed run left aside there.
    pub fn new(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = Lock::take(&path.join(HIDDEN))?;
        // Only the lock's holder has a hidden folder here.
        for entry in fs::read_dir(path)?.flatten().filter(|_| lock.is_some()) {
            if entry.file_name().to_string_lossy().starts_with(HIDDEN)
                && entry.file_type()?.is_dir()
            {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
        let aside = tempfile::Builder::new().prefix(HIDDEN).tempdir_in(path)?;
        let (destinations, earlier) = Default::default();
        Ok(Self { path: path.into(), aside, destinations, earlier, _lock: lock })
    }

    /// `name` is a path below the folder.
    pub fn add(&mut self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        fs::write(self.staged(self.destinations.len()), bytes)?;
        self.destinations.push(self.path.join(name));
        Ok(())
    }

    /// Names the `earlier` output's files, which are to go. It refuses to change any other.
    pub fn replacing(mut self, earlier: Vec<PathBuf>) -> Result<Self> {
        self.earlier.extend(earlier);
        for (index, destination) in self.destinations.iter().enumerate() {
            ensure!(
                destination.symlink_metadata().is_err()
                    || self.earlier.contains(destination)
                    || have_same_content(destination, &self.staged(index)),
                "{} is not from an earlier run of this job, or was edited since: move it away, or \
                 give another folder",
                destination.display()
            );
        }
        Ok(self)
    }

    pub fn commit(self) -> Result<()> {
        self.remove_earlier()?;
        self.move_in()
    }

    /// Also removes the folders that this leaves empty.
    pub(super) fn remove_earlier(&self) -> Result<()> {
        for file in &self.earlier {
            if let Err(error) = fs::remove_file(file)
                && error.kind() != ErrorKind::NotFound
            {
                return Err(error).with_context(|| format!("cannot remove {}", file.display()));
            }
            let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != self.path);
            folders.try_for_each(fs::remove_dir).ok();
        }
        Ok(())
    }

    pub(super) fn move_in(self) -> Result<()> {
        self.destinations.iter().enumerate().try_for_each(|(index, destination)| {
            fs::create_dir_all(destination.parent().unwrap_or(&self.path))
                .and_then(|()| fs::rename(self.staged(index), destination))
                .with_context(|| format!("cannot write {}", destination.display()))
        })
    }

    fn staged(&self, index: usize) -> PathBuf {
        self.aside.path().join(index.to_string())
    }
}
