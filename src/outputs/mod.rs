//! Writes what a run produces to the files that the user named.

mod case_finder;
mod failures;
mod inputs;
mod record_files;
mod recording;
mod resuming;
mod suite_files;
mod thumbnails;

pub use self::failures::FailureFolder;
pub use self::record_files::RecordFiles;
pub use self::recording::Recording;
pub use self::suite_files::{SuiteFiles, SuiteOutputs};
pub use self::thumbnails::{pictures, thumbnails};
