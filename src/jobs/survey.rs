//! Finds out what this machine and this build have.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::host::{self, Cluster, Conditions, Host};
use crate::kernels;
use crate::model::Format;
use crate::target::runtime::{self, Installation, RuntimeFacts, RuntimeOptions};

/// The machine and the build. As JSON it is the output of `info --json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    pub version: String,
    pub host: Host,
    pub board: Option<String>,
    pub clusters: Vec<Cluster>,
    pub conditions: Conditions,
    /// The kernel set in use, and all that this CPU can run.
    pub kernels: String,
    pub available_kernels: Vec<String>,
    /// How the set in use was chosen.
    pub kernel_choice: String,
    pub backends: Vec<FoundBackend>,
    /// A sentence for each backend that cannot be used here.
    pub missing_backends: Vec<String>,
}

/// A backend that can be used.
#[derive(Debug, Serialize, Deserialize)]
pub struct FoundBackend {
    #[serde(flatten)]
    pub runtime: RuntimeFacts,
    pub formats: Vec<Format>,
}

pub fn survey(options: &RuntimeOptions) -> Result<Survey> {
    let (mut backends, mut missing_backends) = (Vec::new(), Vec::new());
    for installation in runtime::survey(options)? {
        match installation {
            Installation::Found { runtime, formats } => {
                backends.push(FoundBackend { runtime, formats })
            }
            Installation::Missing(reason) => missing_backends.push(reason),
        }
    }
    let clusters = host::clusters();
    let cores = clusters.iter().flat_map(|cluster| cluster.cores.clone()).collect_vec();
    Ok(Survey {
        version: env!("CARGO_PKG_VERSION").into(),
        host: Host::detect(),
        board: host::board(),
        clusters,
        conditions: Conditions::of(&cores),
        kernels: kernels::active().name.into(),
        available_kernels: kernels::available().iter().map(|kernels| kernels.name.into()).collect(),
        kernel_choice: kernels::choice().reason(),
        backends,
        missing_backends,
    })
}
