//! Finds out what this machine and this build have.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::host::{self, Cluster, Conditions, Host};
use crate::kernels;
use crate::record::{Field, Storable, messages};
use crate::target::BUILD;
use crate::target::runtime::{self, FoundRuntime, RuntimeOptions};

/// The machine and the build. As JSON it is the output of `info --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub version: String,
    pub build: String,
    pub host: Host,
    pub board: Option<String>,
    pub clusters: Vec<Cluster>,
    pub conditions: Conditions,
    /// The kernel set in use, and all that this CPU can run.
    pub kernels: String,
    pub available_kernels: Vec<String>,
    /// How the set in use was chosen.
    pub kernel_choice: String,
    pub backends: Vec<FoundRuntime>,
    /// A sentence for each runtime that cannot be used here.
    pub missing_backends: Vec<String>,
}

impl Storable for Survey {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages(&mut self.missing_backends)
    }
}

pub fn survey(options: &RuntimeOptions) -> Result<Survey> {
    let (backends, missing_backends) = runtime::survey(options)?.into_iter().partition_result();
    let clusters = host::clusters();
    let cores = clusters.iter().flat_map(|cluster| cluster.cores.clone()).collect_vec();
    Ok(Survey {
        version: env!("CARGO_PKG_VERSION").into(),
        build: BUILD.into(),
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
