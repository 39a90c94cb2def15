//! One output file, from the check of its path to its replacement.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;
use tempfile::NamedTempFile;

use super::content::Content;
use super::folder::StagedFolder;
use super::identity::{folder_of, identity_of, real_path};
use super::ignore_closed_pipe;
use super::lock::Lock;
use super::receipt::{Origin, Receipt, hash_files, have_same_content};
use super::sink::{STDOUT, Sink, temporary_in};
use crate::paths::Destination;

/// A path that was found writable. Nothing is there until [`Self::write`] has succeeded.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    pub content: Content,
    sink: Sink,
    /// The data of the job, as a receipt names it.
    data: Vec<String>,
    /// Held from the claim on.
    lock: OnceLock<Option<Lock>>,
}

impl OutputFile {
    /// Checks that `path` can be written, and changes nothing. `-` is standard output.
    pub fn new(content: Content, path: &Path) -> Result<Self> {
        let sink = Sink::of(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.into(), content, sink, data: Vec::new(), lock: OnceLock::new() })
    }

    /// Ties it to the data that `names` gives for its folder, so that it replaces no file that was
    /// made from other data.
    pub fn of_data(self, names: impl FnOnce(&Path) -> Vec<String>) -> Self {
        Self { data: self.regular_path().map(folder_of).map(names).unwrap_or_default(), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's real path, unless it is a stream or a device.
    pub fn regular_path(&self) -> Option<&Path> {
        match &self.sink {
            Sink::Replace(real) => Some(real),
            _ => None,
        }
    }

    /// The files that writing it replaces or removes. A list of inputs takes its files with it.
    pub fn replaced_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.regular_path().map(Path::to_path_buf));
        if self.content == Content::InputList && !files.is_empty() {
            let text = fs::read_to_string(&self.path).unwrap_or_default();
            let names = text.split_whitespace().filter_map(Content::listed_input);
            files.extend(names.map(|name| self.path.with_file_name(name)));
        }
        files
    }

    /// Whether writing it replaces any content.
    pub fn is_filled(&self) -> bool {
        self.regular_path().is_some_and(|real| real.metadata().is_ok_and(|file| file.len() > 0))
    }

    /// Whether nothing is there, or what can be shown to be this job's earlier output.
    pub fn is_own(&self) -> bool {
        !self.content.is_bare()
            || !self.is_filled()
            || self.receipt().is_some_and(|receipt| {
                hash_files(self.replaced_files()).is_ok_and(|content| content == receipt.content)
            })
    }

    /// How many cases the job's earlier tensors are for.
    pub fn earlier_cases(&self) -> usize {
        self.receipt().filter(|_| self.is_filled()).map_or(0, |receipt| receipt.cases)
    }

    fn receipt(&self) -> Option<Receipt> {
        let kind = Some(self.content.to_string());
        Receipt::read(self.regular_path()?).filter(|it| it.output == kind && it.is_for(&self.data))
    }

    fn write_receipt(&self, origin: Option<Origin>) -> Result<()> {
        let Some(real) = self.regular_path().filter(|_| self.content.is_bare()) else {
            return Ok(());
        };
        let (mut receipt, content) =
            (self.receipt().unwrap_or_default(), hash_files(self.replaced_files())?);
        if receipt.content != content {
            receipt.data.clone_from(&self.data);
            // Scores that came from earlier inputs may still lie beside them.
            receipt
                .origins
                .retain(|_| [Content::INPUTS, Content::InputList].contains(&self.content));
        }
        (receipt.content, receipt.output) = (content, Some(self.content.to_string()));
        receipt.cases = origin.as_ref().map_or(0, |origin| origin.inputs.len());
        origin.into_iter().for_each(|origin| receipt.add(origin));
        receipt.write(real)
    }

    fn not_own(&self) -> String {
        format!(
            "{} would be lost, and nothing shows that it is an earlier output of this job: give \
             another name, or remove it first",
            self.path.display()
        )
    }

    /// Whether anything else on standard output would end up inside this file.
    pub fn is_stdout(&self) -> bool {
        matches!(self.sink, Sink::Inherited { is_stdout: true, .. })
    }

    /// A nameless file on the same disk, for content that grows during the work.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(self.staging_folder()).map_err(|error| self.failure(error))
    }

    /// Takes the folder of a file that lists the others in it.
    pub fn stage_folder(&self) -> Result<StagedFolder> {
        StagedFolder::new(folder_of(&self.path)).map_err(|error| self.failure(error))
    }

    /// Replaces the file with what `fill` writes.
    pub fn write(&self, fill: impl FnOnce(&mut Destination) -> Result<()>) -> Result<()> {
        self.stage(fill)?.commit()
    }

    /// Writes the content aside. Staging all of a job's files before committing any of them
    /// means that a full disk changes none.
    pub fn stage(&self, fill: impl FnOnce(&mut Destination) -> Result<()>) -> Result<Staged<'_>> {
        let staged = self.stage_over_any(fill)?;
        ensure!(
            self.is_own() || have_same_content(&self.path, staged.content.path()),
            self.not_own()
        );
        Ok(staged)
    }

    /// [`Self::stage`], where the user has asked to replace this very file, whoever wrote it.
    pub fn stage_over_any(
        &self,
        fill: impl FnOnce(&mut Destination) -> Result<()>,
    ) -> Result<Staged<'_>> {
        self.claim()?;
        let write_aside = || -> Result<NamedTempFile> {
            let content =
                temporary_in(&self.staging_folder(), self.lock.get().and_then(Option::as_ref))?;
            if let Some(Ok(old)) = self.regular_path().map(fs::metadata) {
                // FAT and some network disks have no permissions to keep.
                content.as_file().set_permissions(old.permissions()).ok();
            }
            let folder = self.regular_path().map_or(Path::new("."), folder_of);
            let folder = folder.canonicalize().unwrap_or_default();
            let mut writer = BufWriter::with_capacity(1 << 16, content.as_file());
            fill(&mut Destination { file: &mut writer, folder: &folder })?;
            writer.into_inner().map_err(|error| error.into_error())?.sync_data()?;
            Ok(content)
        };
        let content = write_aside().map_err(|error| self.failure(error))?;
        Ok(Staged { output: self, content, folder: None, origin: None })
    }

    /// Renames the earlier file of this kind, and gives its new path.
    pub fn set_aside(&self) -> Result<PathBuf> {
        self.claim()?;
        self.set_aside_unclaimed()
    }

    /// [`Self::set_aside`], for a process that is ending and may hold the claim itself.
    pub fn set_aside_unclaimed(&self) -> Result<PathBuf> {
        let real = self.regular_path().context("it is no file")?;
        ensure!(self.content.may_replace(real)?, "it is no {}", self.content);
        let aside = real.with_added_extension("earlier");
        ensure!(self.content.may_replace(&aside)?, "{} has another use", aside.display());
        fs::rename(real, &aside)?;
        Ok(self.path.with_file_name(aside.file_name().unwrap_or_default()))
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
        // Other kinds may yet turn out to hold just what the job writes.
        ensure!(content != Content::Times || self.is_own(), self.not_own());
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
    /// The files that it lists.
    pub folder: Option<StagedFolder>,
    /// For its receipt.
    pub origin: Option<Origin>,
}

impl Staged<'_> {
    pub fn commit(self) -> Result<()> {
        let Self { output, content, folder, origin } = self;
        // In this order, the list names every file of ours even if the run is killed.
        folder.iter().try_for_each(StagedFolder::remove_earlier)?;
        let pour_into = |mut stream: &File| {
            let mut content = content.as_file();
            content.rewind()?;
            io::copy(&mut content, &mut stream).map(drop)
        };
        let outcome = match &output.sink {
            Sink::Replace(real) => content.persist(real).map(drop).map_err(|error| error.error),
            Sink::Inherited { file, .. } => pour_into(file),
            Sink::Device => {
                OpenOptions::new().write(true).open(&output.path).and_then(|file| pour_into(&file))
            }
        };
        ignore_closed_pipe(outcome).map_err(|error| output.failure(error))?;
        folder.into_iter().try_for_each(StagedFolder::move_in)?;
        output.write_receipt(origin).map_err(|error| output.failure(error))
    }
}

/// The error of an output that has another use in the job, so that not even a failure may touch it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Overlap {
    path: PathBuf,
    message: String,
}

impl Overlap {
    /// Whether `error` is one about the output at `path`.
    pub fn concerns(error: &Error, path: &Path) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|it| real_path(&it.path).ok() == real_path(path).ok())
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
    let refuse = |path: &Path, message| bail!(Overlap { path: path.into(), message });
    if outputs.iter().filter(|output| output.path == Path::new(STDOUT)).count() > 1 {
        let message = "two outputs would both go to standard output: give one of them a file";
        return refuse(STDOUT.as_ref(), message.into());
    }
    if let Some(path) = outputs.iter().filter_map(|it| it.regular_path()).duplicates().next() {
        let name = path.display();
        return refuse(
            path,
            format!("two outputs would both be written to {name}: give each its own file"),
        );
    }
    let replaced = outputs.into_iter().flat_map(OutputFile::replaced_files);
    let existing: HashMap<_, _> =
        replaced.filter_map(|path| Some((identity_of(&path)?, path))).collect();
    let mut inputs = inputs.into_iter().take_while(|_| !existing.is_empty());
    inputs.find_map(|input| existing.get(&identity_of(input.as_ref())?)).map_or(Ok(()), |path| {
        let name = path.display();
        refuse(path, format!("{name} is both an input and an output: write to another file"))
    })
}
