//! Sorts the cores into big and LITTLE clusters.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::cpuinfo::{self, CpuInfo};
use super::system::{System, core_file};

/// Cores of one design whose speeds differ by less than this are one cluster: chips are binned
/// core by core.
const SAME_SPEED: f64 = 0.9;

/// Cores of one design and speed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// `big`, `middle` or `little`; `all` where the cores are alike.
    pub name: String,
    pub cpu: String,
    /// The kernel's numbers for the cores, in rising order.
    pub cores: Vec<usize>,
    pub max_mhz: Option<u32>,
}

/// The clusters of the cores that are online, fastest first.
pub fn read(system: &System) -> Vec<Cluster> {
    let mut cores = Vec::new();
    for (core, cpu) in CpuInfo::read(system).cores {
        let max_mhz = system.megahertz(core, "cpuinfo_max_freq");
        let capacity: Option<u32> = system.number(&core_file(core, "cpu_capacity"));
        let speed = [capacity, max_mhz].map(Option::unwrap_or_default);
        cores.push((speed, Cluster { name: String::new(), cpu, cores: vec![core], max_mhz }));
    }
    cores.sort_by_key(|(speed, core)| (cpuinfo::is_efficient(&core.cpu), Reverse(*speed)));

    let mut clusters: Vec<([u32; 2], Cluster)> = Vec::new();
    for (speed, core) in cores {
        let keeps_up = |fastest: &[u32; 2]| {
            speed
                .iter()
                .zip(fastest)
                .all(|(&own, &top)| f64::from(own) >= SAME_SPEED * f64::from(top))
        };
        match clusters.iter_mut().find(|(top, cluster)| cluster.cpu == core.cpu && keeps_up(top)) {
            Some((_, cluster)) => cluster.cores.extend(core.cores),
            None => clusters.push((speed, core)),
        }
    }

    let count = clusters.len();
    let finish = |(rank, (_, mut cluster)): (usize, (_, Cluster))| {
        cluster.cores.sort_unstable();
        cluster.name = match rank {
            _ if count == 1 => "all",
            0 => "big",
            _ if rank + 1 == count => "little",
            _ => "middle",
        }
        .into();
        cluster
    };
    clusters.into_iter().enumerate().map(finish).collect()
}

#[cfg(test)]
mod tests {
    use super::super::system::sample::{Tree, arm_cpuinfo};
    use super::*;

    const MAX_RATE: &str = "cpufreq/cpuinfo_max_freq";

    fn summary(tree: &Tree) -> Vec<String> {
        let line = |cluster: Cluster| {
            format!("{} {} {:?} {:?}", cluster.name, cluster.cpu, cluster.cores, cluster.max_mhz)
        };
        read(&tree.system()).into_iter().map(line).collect()
    }

    #[test]
    fn binned_big_cores_stay_together() {
        let tree = Tree::new()
            .with("proc/cpuinfo", arm_cpuinfo(&[0xd05, 0xd05, 0xd0b, 0xd0b]))
            .with_cores("cpu_capacity", &[414, 414, 1002, 1024])
            .with_cores(MAX_RATE, &[1_800_000, 1_800_000, 2_256_000, 2_304_000]);
        assert_eq!(
            summary(&tree),
            ["big Cortex-A76 [2, 3] Some(2304)", "little Cortex-A55 [0, 1] Some(1800)"]
        );
    }

    #[test]
    fn the_design_outranks_the_clock_rate() {
        let tree = Tree::new()
            .with("proc/cpuinfo", arm_cpuinfo(&[0xd03, 0xd09]))
            .with_cores(MAX_RATE, &[1_896_000, 1_800_000]);
        assert_eq!(
            summary(&tree),
            ["big Cortex-A73 [1] Some(1800)", "little Cortex-A53 [0] Some(1896)"]
        );
    }

    #[test]
    fn one_design_at_two_speeds_makes_two_clusters() {
        let tree = Tree::new()
            .with("proc/cpuinfo", arm_cpuinfo(&[0xd80, 0xd81, 0xd81]))
            .with_cores("cpu_capacity", &[280, 800, 1024]);
        assert_eq!(
            summary(&tree),
            [
                "big Cortex-A720 [2] None",
                "middle Cortex-A720 [1] None",
                "little Cortex-A520 [0] None"
            ]
        );
    }

    #[test]
    fn like_cores_without_sysfs_are_one_cluster() {
        let tree = Tree::new().with("proc/cpuinfo", arm_cpuinfo(&[0xc07; 3]));
        assert_eq!(summary(&tree), ["all Cortex-A7 [0, 1, 2] None"]);
    }
}
