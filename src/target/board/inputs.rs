//! The files that go to a board.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};

/// What a board must have for a task to go as it would here.
#[derive(Debug, Default)]
pub struct Inputs {
    /// Every file of the task's models and data.
    pub files: Vec<PathBuf>,
    /// The images among them that the task does not open, of which only the sizes matter.
    pub unchosen: HashMap<PathBuf, u64>,
    /// Files in a data folder that are only counted, so that empty ones can stand for them.
    pub unread: Vec<PathBuf>,
    /// A class folder counts even if it is empty.
    pub folders: Vec<PathBuf>,
}

/// The error for an image whose path would lead out of the job's files on a board.
pub fn named_from_the_root(image: &Path) -> Error {
    anyhow!(
        "the labels file names {} by a path that means another place on a board: write the \
         images' paths as they go on from --data-dir",
        image.display()
    )
}
