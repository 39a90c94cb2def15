//! The paths among a job's options. Each group of options lists its own once, and suites, boards
//! and the guard on outputs all go by that list.

mod stored;

use std::path::PathBuf;

pub use self::stored::{Destination, relative, replace_word, restore, without_home};

/// What a path is to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathRole {
    /// A model, whose weights may lie in further files.
    Model,
    /// A data set: a file or a folder.
    Data,
    /// Any other file that is read.
    Input,
    /// Belongs to the machine that does the job, and is never sent to a board.
    Installed,
    Output,
}

impl PathRole {
    pub fn of<'a>(
        self,
        paths: impl IntoIterator<Item = &'a mut PathBuf>,
    ) -> Vec<(&'a mut PathBuf, Self)> {
        paths.into_iter().map(|path| (path, self)).collect()
    }

    /// Whether the job reads the path, wherever it runs.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Model | Self::Data | Self::Input)
    }
}

/// Options that hold paths.
pub trait Paths {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)>;

    /// The paths that the job reads.
    fn read_paths(&self) -> Vec<PathBuf>
    where
        Self: Clone,
    {
        let mut copy = self.clone();
        let read = copy.paths().into_iter().filter(|(_, role)| role.is_read());
        read.map(|(path, _)| path.clone()).collect()
    }
}

impl<T: Paths> Paths for Option<T> {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        self.iter_mut().flat_map(T::paths).collect()
    }
}
