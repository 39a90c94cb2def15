//! What a caller can ask of a backend.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A device to run on: tract, or one of Arm NN's backends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Compute {
    Tract,
    CpuAcc,
    CpuRef,
    GpuAcc,
}

impl Compute {
    pub const ALL: [Self; 4] = [Self::Tract, Self::CpuAcc, Self::CpuRef, Self::GpuAcc];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Tract => "tract",
            Self::CpuAcc => "CpuAcc",
            Self::CpuRef => "CpuRef",
            Self::GpuAcc => "GpuAcc",
        }
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Compute {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(
            || format!("'{name}' is no backend: choose from tract, CpuAcc, CpuRef and GpuAcc"),
        )
    }
}

impl TryFrom<String> for Compute {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Compute> for String {
    fn from(compute: Compute) -> Self {
        compute.name().into()
    }
}

/// How to load a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadOptions {
    /// Devices in order of preference. Empty means tract.
    pub compute: Vec<Compute>,
    pub input_name: Option<String>,
    pub output_name: Option<String>,
    /// The input's whole shape, for a model that leaves it open.
    pub input_shape: Option<Vec<usize>>,
    /// Cases per inference where the model leaves that open; 1 by default.
    pub batch: Option<usize>,
    /// Threads for one inference; 1 by default.
    pub threads: Option<usize>,
    /// Keep intermediate tensors apart, for [`super::Session::trace`].
    pub trace: bool,
    /// Collect what [`super::Session::profiler_report`] and [`super::Session::profile`] need.
    pub profiling: bool,
    pub dynamic_backends_path: Option<PathBuf>,
    pub fp16_turbo_mode: bool,
    pub bf16_turbo_mode: bool,
}
