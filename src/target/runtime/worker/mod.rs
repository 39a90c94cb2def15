//! Runs a model in a child process that speaks the protocol of `docs/worker-protocol.md`.
//!
//! A static binary cannot load a runtime's library, and a vendor's delegate may crash.

mod caches;
mod compiling;
pub(super) mod interface;
mod memory;
mod model;
mod placement;
mod process;
pub(super) mod protocol;
mod queue;
mod reuse;
mod text;
pub(super) mod trace;

pub(super) use self::model::load;
pub(super) use self::process::{Launch, Process};
#[cfg(any(fuzzing, test))]
pub use self::protocol::Reply;
pub use self::reuse::keep_workers;
