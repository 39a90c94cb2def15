//! Output files: checked before the work starts, and replaced whole or not at all.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tempfile::NamedTempFile;

use crate::limits;

/// A path that was found writable. Nothing is there until [`Self::write`] has succeeded.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    target: Target,
}

#[derive(Debug)]
enum Target {
    /// A regular file, by its real path, so that a symbolic link to it stays a link.
    Replace(PathBuf),
    /// A device or a named pipe.
    Device,
    /// What one of the process's standard streams leads to, which must stay in place.
    Inherited { file: File, is_stdout: bool },
}

impl OutputFile {
    /// Checks that `path` can be written, and changes nothing.
    pub fn check(path: &Path) -> Result<Self> {
        let target = Target::of(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.into(), target })
    }

    /// [`Self::check`] for a flag that may be absent.
    pub fn optional(path: Option<&Path>) -> Result<Option<Self>> {
        path.map(Self::check).transpose()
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

    /// Whether anything else on standard output would end up inside this file.
    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Inherited { is_stdout: true, .. })
    }

    /// A nameless file on the same disk, for content that grows during the work.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(self.staging_folder()).with_context(|| cannot_write(&self.path))
    }

    /// Replaces the file with what `fill` writes.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.stage(fill)?.commit()
    }

    /// Writes the content aside. Staging all of a job's files before committing any of them
    /// means that a full disk changes none.
    pub fn stage(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Staged<'_>> {
        let write_aside = || -> Result<NamedTempFile> {
            let content = temporary_in(&self.staging_folder())?;
            if let Some(Ok(old)) = self.regular_path().map(fs::metadata) {
                // FAT and some network disks have no permissions to keep.
                content.as_file().set_permissions(old.permissions()).ok();
            }
            let mut writer = BufWriter::with_capacity(1 << 16, content.as_file());
            fill(&mut writer)?;
            writer.into_inner().map_err(|error| error.into_error())?.sync_data()?;
            Ok(content)
        };
        let content = write_aside().with_context(|| cannot_write(&self.path))?;
        Ok(Staged { output: self, content })
    }

    fn staging_folder(&self) -> PathBuf {
        self.regular_path().map_or_else(std::env::temp_dir, |real| folder_of(real).into())
    }
}

impl Target {
    fn of(path: &Path) -> Result<Self> {
        match fs::metadata(path) {
            Ok(_) if path == Path::new("/dev/null") => return Ok(Self::Device),
            Ok(found) => {
                ensure!(!found.is_dir(), "it is a folder: give a file name");
                let inherited = |stream: BorrowedFd<'_>, is_stdout| {
                    let file = File::from(stream.try_clone_to_owned().ok()?);
                    (identity(&file.metadata().ok()?) == identity(&found))
                        .then_some(Self::Inherited { file, is_stdout })
                };
                let stream = inherited(io::stdout().as_fd(), true);
                if let Some(stream) = stream.or_else(|| inherited(io::stderr().as_fd(), false)) {
                    return Ok(stream);
                }
                rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
                if !found.is_file() {
                    return Ok(Self::Device);
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        // `canonicalize` alone would fail on a file, or a link's target, that is yet to be made.
        let mut linked = path.to_path_buf();
        for _ in 0..limits::NESTING {
            let Ok(next) = fs::read_link(&linked) else { break };
            linked = folder_of(&linked).join(next);
        }
        let name = linked.file_name().filter(|_| !linked.to_string_lossy().ends_with('/'));
        let name = name.context("it names a folder: give a file name")?;
        let folder = folder_of(&linked);
        let real_folder = folder.canonicalize().with_context(|| {
            format!("the folder {} cannot be found, create it first", folder.display())
        })?;
        temporary_in(&real_folder).map_err(|error| io::Error::from(error.kind()))?;
        Ok(Self::Replace(real_folder.join(name)))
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
        ignore_closed_pipe(outcome).with_context(|| cannot_write(&output.path))
    }
}

/// Refuses outputs that would overwrite one of `inputs`, or each other.
pub fn refuse_overlap<'a>(
    outputs: impl IntoIterator<Item = &'a OutputFile>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let outputs = outputs.into_iter().filter_map(OutputFile::regular_path).collect_vec();
    if let Some(twice) = outputs.iter().duplicates().next() {
        bail!("two outputs would both be written to {}: give each its own file", twice.display());
    }
    let existing = outputs.iter().filter_map(|path| Some((identity_of(path)?, path))).collect_vec();
    if existing.is_empty() {
        return Ok(());
    }
    for input in inputs {
        let input = identity_of(input.as_ref());
        if let Some((_, path)) = existing.iter().find(|(output, _)| Some(*output) == input) {
            bail!("{} is both an input and an output: write to another file", path.display());
        }
    }
    Ok(())
}

/// Whether both paths lead to one existing file.
pub fn same_file(a: &Path, b: &Path) -> bool {
    identity_of(a).is_some_and(|a| Some(a) == identity_of(b))
}

/// The folder that an XDG `variable` names, or else its default below the home folder.
pub fn user_folder(variable: &str, below_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(below_home)))
}

/// A reader that has seen enough, such as `head`, is no fault.
pub fn ignore_closed_pipe(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    // The umask then applies, as for any new file.
    let permissions = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".boardcheck-").permissions(permissions).tempfile_in(folder)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn identity_of(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().as_ref().map(identity)
}
