//! What an output's path stands for: a file to replace, a device or a standard stream.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

use super::identity::{folder_of, identity, real_path};
use super::lock::Lock;

/// The path that stands for standard output.
pub const STDOUT: &str = "-";
/// How the names of temporary files and locks start.
pub const HIDDEN: &str = ".boardcheck-";

#[derive(Debug)]
pub(super) enum Sink {
    /// A regular file, by its real path, so that a symbolic link to it stays a link.
    Replace(PathBuf),
    /// A device or a named pipe.
    Device,
    /// What one of the process's standard streams leads to, which must stay in place.
    Inherited { file: File, is_stdout: bool },
}

impl Sink {
    /// Fails unless `path` can be written, and changes nothing.
    pub fn of(path: &Path) -> Result<Self> {
        if path == Path::new(STDOUT) {
            let file = io::stdout().as_fd().try_clone_to_owned()?.into();
            return Ok(Self::Inherited { file, is_stdout: true });
        }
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
        let real = real_path(path)?;
        temporary_in(folder_of(&real), None).map_err(|error| io::Error::from(error.kind()))?;
        Ok(Self::Replace(real))
    }
}

/// Under an output's `lock` it has a fixed name, so that it replaces what a killed run left.
pub(super) fn temporary_in(folder: &Path, lock: Option<&Lock>) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // The umask then applies, as for any new file.
    builder.prefix(HIDDEN).permissions(Permissions::from_mode(0o666));
    let fixed = lock.map(|lock| lock.path.with_extension("new"));
    let is_free = |path: &&PathBuf| fs::remove_file(path).is_ok() || !path.exists();
    if let Some(name) = fixed.as_ref().filter(is_free).and_then(|path| path.file_name()) {
        builder.prefix(name).rand_bytes(0);
    }
    builder.tempfile_in(folder)
}
