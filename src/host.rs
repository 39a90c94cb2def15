//! Describes the machine that the program runs on.

use serde::{Deserialize, Serialize};

/// A machine, as records store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// `x86_64`, `aarch64` or `arm`.
    pub architecture: String,
    pub cpu: String,
    pub cores: usize,
    pub features: Vec<String>,
    /// Whether the program runs under an emulator, so that its timings say little.
    pub emulated: bool,
}

impl Host {
    pub fn detect() -> Self {
        Self::default()
    }
}
