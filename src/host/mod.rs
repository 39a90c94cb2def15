//! Describes the machine that the program runs on.

#[allow(unsafe_code, reason = "an allocator")]
mod allocator;
mod clusters;
mod conditions;
mod cpuinfo;
mod features;
mod firmware;
mod memory;
mod resident;
mod system;

use std::num::NonZero;
use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::allocator::Allocator;
pub(crate) use self::allocator::release_free_pages;
pub use self::clusters::Cluster;
pub use self::conditions::Conditions;
pub use self::memory::{PrivateMemory, available_bytes, jobs_that_fit, peak_memory_kb};
pub use self::resident::{Family, Memory, MemorySource, Occupant};
use self::system::System;

/// A machine, as records store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// `x86_64`, `aarch64` or `arm`.
    pub architecture: String,
    pub cpu: String,
    /// The cores that this process may use.
    pub cores: usize,
    pub features: Vec<String>,
    /// Whether the program runs under an emulator, so that its timings say little.
    pub emulated: bool,
}

impl Host {
    pub fn detect() -> Self {
        let system = System::real();
        let architecture = std::env::consts::ARCH;
        let (cpu, emulated) = identify(&system, architecture);
        Self {
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            architecture: architecture.into(),
            cpu,
            cores: usable_cores(),
            features: features::detect(),
            emulated,
        }
    }
}

/// The machine's groups of like cores, fastest first.
pub fn clusters() -> Vec<Cluster> {
    clusters::read(&System::real())
}

/// The board's own name, such as `Raspberry Pi 4 Model B Rev 1.4`.
pub fn board() -> Option<String> {
    System::real().board()
}

/// How many cores this process may use.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The time by this machine's clock, in RFC 3339's form.
pub fn now() -> String {
    // A board without a clock battery can be before the epoch, which cannot be formatted.
    humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()
}

/// The CPU's name, and whether a program for `architecture` is emulated on it.
fn identify(system: &System, architecture: &str) -> (String, bool) {
    let models = clusters::read(system).into_iter().map(|cluster| cluster.cpu).unique().join(" + ");
    // QEMU before 8.2 shows the program the real machine's cpuinfo.
    let is_arm = matches!(architecture, "aarch64" | "arm");
    if !models.is_empty() && cpuinfo::is_arm(&system.cpuinfo()) != is_arm {
        return (format!("{architecture} on {models}"), true);
    }
    // It also makes up the process's status line, with no memory in use.
    let virtual_size = system.stat("proc/self", 23..24);
    let emulated = virtual_size == Some(0) || models.starts_with("QEMU TCG");
    (if models.is_empty() { cpuinfo::UNKNOWN.into() } else { models }, emulated)
}

#[cfg(test)]
mod tests {
    use super::system::sample::{Tree, arm_cpuinfo};
    use super::*;

    const PC: &str = "processor\t: 0\nvendor_id\t: GenuineIntel\nmodel name\t: Intel(R)  N100\n";

    fn status(virtual_size: u64) -> String {
        format!("7 (a b) c) R 1 7 7 0 -1 0 9 0 0 0 0 0 0 0 20 0 1 0 921 {virtual_size} 200")
    }

    #[test]
    fn a_real_machine_is_not_emulated() {
        let pc = Tree::new().with("proc/cpuinfo", PC).with("proc/self/stat", status(4096));
        assert_eq!(identify(&pc.system(), "x86_64"), ("Intel(R) N100".into(), false));

        // A 32-bit program on a 64-bit kernel runs on the real cores.
        let board = Tree::new().with("proc/cpuinfo", arm_cpuinfo(&[0xd03, 0xd03, 0xd08]));
        assert_eq!(identify(&board.system(), "arm"), ("Cortex-A72 + Cortex-A53".into(), false));
        assert_eq!(identify(&Tree::new().system(), "arm"), ("unknown".into(), false));
    }

    #[test]
    fn qemu_is_noticed_whichever_cpuinfo_it_shows() {
        let old = Tree::new().with("proc/cpuinfo", PC);
        assert_eq!(identify(&old.system(), "aarch64"), ("aarch64 on Intel(R) N100".into(), true));

        let new = Tree::new()
            .with("proc/cpuinfo", arm_cpuinfo(&[0xd0b]))
            .with("proc/self/stat", status(0));
        assert_eq!(identify(&new.system(), "aarch64"), ("Cortex-A76".into(), true));
    }
}
