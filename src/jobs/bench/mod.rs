//! Measures latency and memory across configurations, each in a process of its own.

mod answers;
mod cores;
mod crowding;
mod formats;
mod inputs;
mod measure;
pub mod ranking;
pub mod releases;
mod sweep;
mod warnings;
mod worker;

pub use self::inputs::starts;
pub use self::sweep::{BenchSpec, sweep};
pub use self::worker::work;
