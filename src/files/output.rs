//! One output file, from the check of its path to its replacement.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::iter::{repeat, zip};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;
use tempfile::NamedTempFile;

use super::content::Content;
use super::identity::{folder_of, identity_of};
use super::ignore_closed_pipe;
use super::lock::Lock;
use super::target::{STDOUT, Target, temporary_in};
use crate::paths::Shortener;

/// A path that was found writable. Nothing is there until [`Self::write`] has succeeded.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    content: Content,
    target: Target,
    /// Held from the claim on.
    lock: OnceLock<Option<Lock>>,
    /// Set if it turns out to be another of the job's files, which not even a failure may replace.
    is_shared: OnceLock<()>,
}

impl OutputFile {
    /// Checks that `path` can be written, and changes nothing. `-` is standard output.
    pub fn new(content: Content, path: &Path) -> Result<Self> {
        let target =
            Target::of(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self {
            path: path.into(),
            content,
            target,
            lock: OnceLock::new(),
            is_shared: OnceLock::new(),
        })
    }

    /// [`Self::new`] for a flag that may be absent.
    pub fn if_asked(content: Content, path: &Option<PathBuf>) -> Result<Option<Self>> {
        path.as_deref().map(|path| Self::new(content, path)).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's real path, unless it is a stream or a device.
    pub fn regular_path(&self) -> Option<&Path> {
        match &self.target {
            Target::Replace(real) => Some(real),
            _ => None,
        }
    }

    /// The files that writing it replaces or removes. A list of inputs takes its files with it.
    fn replaced_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.regular_path().map(Path::to_path_buf));
        if self.content == Content::InputList && !files.is_empty() {
            let text = fs::read_to_string(&self.path).unwrap_or_default();
            let names = text.split_whitespace().filter_map(Content::listed_input);
            files.extend(names.map(|name| self.path.with_file_name(name)));
        }
        files
    }

    /// Whether anything else on standard output would end up inside this file.
    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Inherited { is_stdout: true, .. })
    }

    /// A nameless file on the same disk, for content that grows during the work.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(self.staging_folder()).map_err(|error| self.failure(error))
    }

    /// Replaces the file with what `fill` writes.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.stage(fill)?.commit()
    }

    /// Writes the content aside. Staging all of a job's files before committing any of them
    /// means that a full disk changes none.
    pub fn stage(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Staged<'_>> {
        self.claim()?;
        let write_aside = || -> Result<NamedTempFile> {
            let content = temporary_in(&self.staging_folder())?;
            if let Some(Ok(old)) = self.regular_path().map(fs::metadata) {
                // FAT and some network disks have no permissions to keep.
                content.as_file().set_permissions(old.permissions()).ok();
            }
            let folder = self.regular_path().map_or(Path::new("."), folder_of);
            let shortener = Shortener::new(folder, |text| self.content.spell(text));
            let mut writer = BufWriter::with_capacity(1 << 16, shortener.over(content.as_file()));
            fill(&mut writer)?;
            writer.into_inner().map_err(|error| error.into_error())?.finish()?.sync_data()?;
            Ok(content)
        };
        let content = write_aside().map_err(|error| self.failure(error))?;
        Ok(Staged { output: self, content })
    }

    /// Removes the earlier file of this kind, if there is one.
    pub fn remove(&self) -> Result<()> {
        self.claim()?;
        let earlier = self.regular_path().filter(|real| real.exists());
        earlier.map_or(Ok(()), fs::remove_file).map_err(|error| self.failure(error))
    }

    /// `error`, as a failure to write this file.
    pub fn failure(&self, error: impl Into<Error>) -> Error {
        let error = error.into();
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        let kind = kind.or_else(|| error.downcast_ref::<serde_json::Error>()?.io_error_kind());
        let cause = match kind {
            Some(ErrorKind::FileTooLarge) => ", past the limit on a file's size (see `ulimit -f`)",
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                ", for lack of room (free some, or write to another disk)"
            }
            _ => "",
        };
        error.context(format!("cannot write {}{cause}", self.path.display()))
    }

    /// Locks the file, and refuses it if it holds anything else.
    fn claim(&self) -> Result<()> {
        let Some(real) = self.regular_path() else { return Ok(()) };
        ensure!(self.is_shared.get().is_none(), "{} has another use", self.path.display());
        if self.lock.get().is_none() {
            self.lock.set(Lock::take(real).map_err(|error| self.failure(error))?).ok();
        }
        let content = self.content;
        ensure!(
            content.may_replace(real).map_err(|error| self.failure(error))?,
            "{} is no {content}, and an output replaces only a file of its own kind: give \
             another name, or remove the file first",
            self.path.display()
        );
        Ok(())
    }

    fn staging_folder(&self) -> PathBuf {
        self.regular_path().map_or_else(std::env::temp_dir, |real| folder_of(real).into())
    }
}

/// An output's new content. Dropping it leaves the old file as it was.
#[must_use]
pub struct Staged<'a> {
    output: &'a OutputFile,
    content: NamedTempFile,
}

impl Staged<'_> {
    /// Commits all of `files`, or none if one could not be staged.
    pub fn commit_all(files: impl IntoIterator<Item = Result<Self>>) -> Result<()> {
        files.into_iter().collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Self::commit)
    }

    pub fn commit(self) -> Result<()> {
        let Self { output, content } = self;
        let pour_into = |mut stream: &File| {
            let mut content = content.as_file();
            content.rewind()?;
            io::copy(&mut content, &mut stream).map(drop)
        };
        let outcome = match &output.target {
            Target::Replace(real) => content.persist(real).map(drop).map_err(|error| error.error),
            Target::Inherited { file, .. } => pour_into(file),
            Target::Device => {
                OpenOptions::new().write(true).open(&output.path).and_then(|file| pour_into(&file))
            }
        };
        ignore_closed_pipe(outcome).map_err(|error| output.failure(error))
    }
}

/// Takes `outputs` for a job that reads `inputs`, before its work starts. It refuses one that is an
/// input, another output, a file of another kind, or being written by another process.
pub fn claim<'a>(
    outputs: impl IntoIterator<Item = &'a OutputFile>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let outputs = Vec::from_iter(outputs);
    refuse_overlap(outputs.iter().copied(), inputs)?;
    outputs.into_iter().try_for_each(OutputFile::claim)
}

/// The first part of [`claim`], for a job that knows only some of its inputs so far.
pub fn refuse_overlap<'a>(
    outputs: impl IntoIterator<Item = &'a OutputFile>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let outputs = Vec::from_iter(outputs);
    ensure!(
        outputs.iter().filter(|output| output.path == Path::new(STDOUT)).count() < 2,
        "two outputs would both go to standard output: give one of them a file"
    );
    let paths = outputs.iter().copied().filter_map(OutputFile::regular_path).collect_vec();
    if let Some(twice) = paths.iter().duplicates().next() {
        for output in outputs.iter().filter(|output| output.regular_path() == Some(twice)) {
            output.is_shared.set(()).ok();
        }
        bail!("two outputs would both be written to {}: give each its own file", twice.display());
    }
    let replaced =
        outputs.into_iter().flat_map(|output| zip(output.replaced_files(), repeat(output)));
    let existing: HashMap<_, _> =
        replaced.filter_map(|(path, output)| Some((identity_of(&path)?, (path, output)))).collect();
    if existing.is_empty() {
        return Ok(());
    }
    for input in inputs {
        if let Some((path, output)) =
            identity_of(input.as_ref()).and_then(|input| existing.get(&input))
        {
            output.is_shared.set(()).ok();
            bail!("{} is both an input and an output: write to another file", path.display());
        }
    }
    Ok(())
}
