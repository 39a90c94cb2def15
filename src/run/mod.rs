//! Runs test cases through a model.
//!
//! A [`crate::spec::RunSpec`] says what to do, and a [`Setup`] holds its loaded model and data. A [`Run`] turns the
//! two into one ordered stream of [`Event`]s, from which a [`Recorder`] builds the record. Jobs and
//! events are serializable, so the run and the recorder may be on different machines.

mod batch;
mod classifier;
mod event;
mod journal;
mod merge;
mod ordered;
mod queued;
mod recorder;
mod runner;
mod saved_inputs;
mod scoring;
mod setup;
mod spool;
mod stored;

pub use self::classifier::Classifier;
pub use self::event::Event;
pub use self::journal::{Journal, Resume};
pub use self::merge::merge;
pub use self::ordered::for_each_in_order;
pub use self::recorder::Recorder;
pub use self::runner::Run;
pub use self::saved_inputs::CaseInput;
pub use self::setup::Setup;
pub use self::spool::ArraySpool;
