//! Runtimes that load and run models, found by name. Their own types stay inside this module.

#[cfg_attr(not(feature = "armnn"), path = "armnn/absent.rs")]
mod armnn;
mod compute;
#[cfg(test)]
mod contract;
mod options;
mod preference;
mod registry;
mod tract;
mod traits;

pub use self::armnn::entry::reference_device as armnn_reference_device;
pub use self::compute::{Compute, ComputeList};
pub use self::options::{LoadOptions, RuntimeOptions};
pub use self::preference::load;
pub use self::registry::{listed_devices, survey};
pub use self::traits::{Inference, Installation, Model, Runtime, Session};
