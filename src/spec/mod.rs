//! The options of a job, put together from the groups that each part of the program declares.
//!
//! A group is one struct that derives both `clap::Args` and serde's traits. So a field in it is a
//! flag, a key in a suite, and a part of the job that a board gets.

mod load;
mod outputs;
mod run;

pub use self::load::{LoadSpec, NO_CONFIG, TensorSpec, config_paths, is_no_config};
pub use self::outputs::{OutputOptions, PictureOptions, RecordOptions};
pub use self::run::{CaseOptions, ModelSpec, Release, RunSpec};
