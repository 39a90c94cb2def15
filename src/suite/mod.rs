//! Runs a suite file: many models, backends, boards and gates.

mod accept;
mod execute;
mod file;
mod keys;

pub use self::accept::accept;
pub use self::execute::{Place, execute};
pub use self::file::Suite;
