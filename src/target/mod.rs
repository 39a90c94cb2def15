//! Where a model runs: on which runtime, and on which machine.

pub mod board;
pub mod child;
pub mod observer;
pub mod runtime;
mod shared;
pub mod wire;

/// A hash of this program's source, the same for every architecture.
pub const BUILD: &str = env!("BOARDCHECK_BUILD");
