//! Runtimes that load and run models, found by name. Their own types stay inside this module.

#[cfg_attr(not(feature = "armnn"), path = "armnn/absent.rs")]
mod armnn;
mod command;
pub mod compile;
mod concealed;
#[cfg(test)]
mod contract;
mod executorch;
mod facts;
mod library;
mod name;
mod options;
mod preference;
mod python;
mod registry;
pub(crate) mod scores;
pub(crate) mod serial;
mod tract;
mod traits;
mod worker;

pub use self::armnn::entry::reference_device as armnn_reference_device;
pub use self::concealed::{Concealed, HIDDEN, Secrets};
pub use self::facts::{Placement, RuntimeFacts};
pub use self::name::{RuntimeList, RuntimeName};
pub use self::options::{LoadOptions, RuntimeOptions};
pub use self::preference::load;
pub use self::python::worker_files;
pub use self::registry::{listed_devices, read_model, survey};

pub use self::traits::{FoundRuntime, Inference, Installation, Model, PROFILED, Queue, Session};
#[cfg(any(fuzzing, test))]
pub use self::worker::Reply as WorkerReply;
pub use self::worker::keep_workers;
pub use crate::interrupt::WorkerFault;
