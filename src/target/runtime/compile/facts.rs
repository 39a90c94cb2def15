//! How a model was compiled, as records and benchmarks store it.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compilation {
    /// With a stand-in for each value, as a worker's command has.
    pub command: String,
    /// As a compiler that is offered by name states it.
    pub version: Option<String>,
    /// A hash of that version, or else of the program, and of each file that the command names.
    pub compiler_hash: String,
    /// A step that only flashes a device has no product.
    pub product_sha256: Option<String>,
    /// What it took when it ran.
    pub compile_ms: u64,
    /// Whether that was in an earlier job.
    pub cached: bool,
}

impl Compilation {
    /// Whether results from the two steps cannot be taken as one runtime's. A product alone does
    /// not tell, since a compiler may write the time into it.
    pub fn differ(one: &Option<Self>, other: &Option<Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else { return one != other };
        let is_same_product =
            one.product_sha256.is_some() && one.product_sha256 == other.product_sha256;
        one.command != other.command || one.compiler_hash != other.compiler_hash && !is_same_product
    }

    /// A few words that change with the command and with the compiler.
    pub fn label(&self) -> String {
        let digest = xxh3_64(format!("{}\n{}", self.command, self.compiler_hash).as_bytes());
        format!("compile step {:08x}", digest >> 32)
    }
}

impl fmt::Display for Compilation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "by `{}`", self.command)?;
        if let Some(version) = &self.version {
            write!(formatter, " ({version})")?;
        }
        write!(formatter, " in {:.1} s", self.compile_ms as f64 / 1e3)?;
        formatter.write_str(if self.cached { ", in an earlier job" } else { "" })
    }
}
