//! Takes a resolved job through its cases.
//!
//! A [`Run`] emits one ordered stream of [`Event`]s, from which a [`Recorder`] builds the record.
//! Events are serializable, so the run and the recorder may be on different machines.

mod event;
mod journal;
mod ordered;
pub mod origin;
mod recorder;
mod repeats;
mod runner;
mod saved_inputs;
mod scoring;
mod soak;
mod spool;

pub use self::event::Event;
pub use self::journal::{Journal, Resume};
pub use self::ordered::for_each_in_order;
pub use self::recorder::Recorder;
pub use self::repeats::Repeater;
pub use self::runner::Run;
pub use self::saved_inputs::CaseInput;
pub use self::scoring::{Prepared, Scored};
pub use self::spool::ArraySpool;
