//! Keeps two processes from writing the same output.

use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use xxhash_rust::xxh3::xxh3_64;

use super::identity::{identity, identity_of};
use super::sink::HIDDEN;

/// The lock is on a hidden file beside the output, since the output itself may not exist yet and
/// is replaced by renaming. A process that is killed leaves that file, but not the lock.
#[derive(Debug)]
pub(super) struct Lock {
    pub path: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` on a file system without locks, which is no reason to refuse.
    pub fn take(output: &Path) -> Result<Option<Self>> {
        let name = xxh3_64(output.file_name().unwrap_or_default().as_bytes());
        let path = output.with_file_name(format!("{HIDDEN}{name:016x}.lock"));
        // The last holder may remove the file between our opening and our locking it.
        for _ in 0..100 {
            let created = File::options().append(true).create(true).open(&path);
            // Another user's file can still be locked.
            let Ok(file) = created.or_else(|_| File::open(&path)) else { break };
            match file.try_lock() {
                Ok(()) if identity_of(&path) == Some(identity(&file.metadata()?)) => {
                    return Ok(Some(Self { path, _file: file }));
                }
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    bail!("another run is writing it: wait for that one, or write to another file")
                }
                Err(TryLockError::Error(_)) => break,
            }
        }
        fs::remove_file(path).ok();
        Ok(None)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
