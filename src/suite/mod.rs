//! Runs a suite file: many models, backends, boards and gates.

mod accept;
mod advice;
mod execute;
mod file;
mod keys;
mod measure;
mod prepare;
mod settings;
mod test;

pub use self::accept::Accepting;
pub use self::execute::{Place, execute};
pub use self::file::Suite;
pub use self::prepare::prepare;
