//! A trial beside the run that its baseline holds.

use serde::Serialize;

use crate::target::runtime::Placement;

/// Each pair has the accepted value, and then this trial's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SinceAccepted {
    /// The run in the baseline: `target NAME`, or `RUNTIME on BOARD`.
    pub held_to: String,
    /// With the versions of its plug-in and driver, its library, compile step and options.
    pub runtime: [String; 2],
    pub model_sha256: [String; 2],
    pub placement: [Option<Placement>; 2],
    /// Known only under `max-slowdown`.
    pub median_ms: [Option<f64>; 2],
    /// The peak. Known only under `max-memory-growth`.
    pub memory_mb: [Option<f64>; 2],
}

impl SinceAccepted {
    /// Names the old and the new runtime, if they differ.
    pub fn runtime_change(&self) -> Option<String> {
        let [old, new] = &self.runtime;
        (old != new).then(|| format!("the runtime was {old} and is now {new}"))
    }
}
