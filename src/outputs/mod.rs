//! Writes what a job produces to the files that the user named.

mod case_finder;
mod failures;
mod recording;
mod reports;
pub mod reproducers;
mod resuming;
mod run_files;
mod spool;
mod suite_files;
mod thumbnails;

pub use self::recording::Recording;
pub use self::reports::Reports;
pub use self::suite_files::SuiteOutputs;
pub use self::thumbnails::pictures;
