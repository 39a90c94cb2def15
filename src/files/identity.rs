//! Which file a path leads to, however it is spelled.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::limits;

/// Whether both paths lead to one existing file.
pub fn same_file(a: &Path, b: &Path) -> bool {
    identity_of(a).is_some_and(|a| Some(a) == identity_of(b))
}

/// As `canonicalize`, but the file, or a link's target, may be yet to be made.
pub fn real_path(path: &Path) -> Result<PathBuf> {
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
    Ok(real_folder.join(name))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

pub(super) fn identity_of(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().as_ref().map(identity)
}
