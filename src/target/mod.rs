//! Where a model runs: on which runtime, and on which machine.

pub mod board;
pub mod runtime;
pub mod wire;
