//! Writes what a run produces to the files that the user named.

mod record_files;
mod recording;
mod thumbnails;

pub use self::record_files::RecordFiles;
pub use self::recording::Recording;
pub use self::thumbnails::{pictures, thumbnails};
