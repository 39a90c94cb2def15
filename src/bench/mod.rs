//! Measures latency and memory across configurations, each in a process of its own.

mod cores;
mod inputs;
mod measure;
mod sweep;
mod warnings;
mod worker;

pub use self::measure::{Task, measure};
pub use self::sweep::{Plan, Sweep};
pub use self::worker::Launcher;
