//! Sorts the cores into big and LITTLE clusters.

use std::cmp::Reverse;

use itertools::{Itertools, Position};
use serde::{Deserialize, Serialize};

use super::cpuinfo;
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
    for (core, cpu) in cpuinfo::cores(&system.cpuinfo()) {
        let max_mhz = system.megahertz(core, "cpuinfo_max_freq");
        let capacity: Option<u32> = system.number(&core_file(core, "cpu_capacity"));
        let speed = [capacity, max_mhz].map(Option::unwrap_or_default);
        cores.push((speed, Cluster { name: String::new(), cpu, cores: vec![core], max_mhz }));
    }
    cores.sort_by_key(|(speed, core)| (cpuinfo::is_efficient(&core.cpu), Reverse(*speed)));

    let mut clusters: Vec<([u32; 2], Cluster)> = Vec::new();
    for (speed, core) in cores {
        let keeps_up = |top: &[u32; 2]| {
            (0..2).all(|at| f64::from(speed[at]) >= SAME_SPEED * f64::from(top[at]))
        };
        match clusters.iter_mut().find(|(top, cluster)| cluster.cpu == core.cpu && keeps_up(top)) {
            Some((_, cluster)) => cluster.cores.extend(core.cores),
            None => clusters.push((speed, core)),
        }
    }

    let finish = |(rank, (_, mut cluster)): (Position, (_, Cluster))| {
        cluster.cores.sort_unstable();
        let name = match (rank.is_first(), rank.is_last()) {
            (true, true) => "all",
            (true, false) => "big",
            (false, false) => "middle",
            (false, true) => "little",
        };
        Cluster { name: name.into(), ..cluster }
    };
    clusters.into_iter().with_position().map(finish).collect()
}

#[cfg(test)]
mod tests {
    use super::super::system::sample::{Tree, arm_cpuinfo};
    use super::*;

    #[test]
    fn cores_are_grouped_by_design_and_then_by_speed() {
        let summary = |parts: &[u32], capacities: &[u32], rates: &[u32]| {
            let tree = Tree::new().with("proc/cpuinfo", arm_cpuinfo(parts));
            let tree = tree.with_cores("cpu_capacity", capacities);
            let clusters = read(&tree.with_cores("cpufreq/cpuinfo_max_freq", rates).system());
            let line =
                |it: &Cluster| format!("{} {} {:?} {:?}", it.name, it.cpu, it.cores, it.max_mhz);
            clusters.iter().map(line).join(", ")
        };
        let rates = [1_800_000, 1_800_000, 2_256_000, 2_304_000];
        assert_eq!(
            summary(&[0xd05, 0xd05, 0xd0b, 0xd0b], &[414, 414, 1002, 1024], &rates),
            "big Cortex-A76 [2, 3] Some(2304), little Cortex-A55 [0, 1] Some(1800)"
        );
        assert_eq!(
            summary(&[0xd03, 0xd09], &[], &[1_896_000, 1_800_000]),
            "big Cortex-A73 [1] Some(1800), little Cortex-A53 [0] Some(1896)"
        );
        assert_eq!(
            summary(&[0xd80, 0xd81, 0xd81], &[280, 800, 1024], &[]),
            "big Cortex-A720 [2] None, middle Cortex-A720 [1] None, little Cortex-A520 [0] None"
        );
        assert_eq!(summary(&[0xc07; 3], &[], &[]), "all Cortex-A7 [0, 1, 2] None");
    }
}
