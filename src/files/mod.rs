//! Output files. Every command writes through [`OutputFile`], which keeps three promises:
//!
//! - A path that cannot be written is found before the work starts.
//! - An output replaces only an empty file or an earlier output, and never an input. A file of
//!   bare numbers is one only if its [`Receipt`] shows that the same job wrote it.
//! - A file is replaced whole or not at all, and by one process at a time.

mod content;
mod folder;
mod identity;
mod lock;
mod output;
mod receipt;
mod sink;

use std::io::{self, ErrorKind};

pub use self::content::{CASES_HEADER, Content, escape_markdown};
pub use self::folder::StagedFolder;
pub use self::identity::{real_path, same_file};
pub use self::output::{OutputFile, Overlap, Staged, claim, refuse_overlap};
pub use self::receipt::{Origin, Receipt, hash_files};
pub use self::sink::{HIDDEN, STDOUT};

/// A reader that has seen enough, such as `head`, is no fault.
pub fn ignore_closed_pipe(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
