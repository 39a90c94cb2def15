//! Runs a suite file: many models, backends, boards and gates.

mod accept;
mod cost;
mod execute;
mod file;
mod keys;
mod prepare;

pub use self::accept::accept;
pub use self::execute::{Place, execute};
pub use self::file::Suite;
pub use self::prepare::prepare;
