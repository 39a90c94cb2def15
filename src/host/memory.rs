//! The memory that this process uses, and how much more it may take.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

use super::system::System;

/// The files with a control group's limit and use, and where they are mounted: version 2, then 1.
const CONTROL_GROUPS: [[&str; 4]; 2] = [
    ["", "memory.max", "memory.current", "inactive_file"],
    ["memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"],
];

/// This process's resident memory without the pages of its program and libraries, in KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrivateMemory {
    pub now: u64,
    /// Linux keeps only the peak of all resident memory, so this is that less today's file pages.
    pub peak: u64,
}

impl PrivateMemory {
    /// A reading to measure growth from.
    pub fn baseline() -> Option<Self> {
        super::allocator::release_free_pages();
        Self::read()
    }

    pub fn read() -> Option<Self> {
        let status = System::real().text("proc/self/status")?;
        let [peak, resident, now] = ["VmHWM", "VmRSS", "RssAnon"].map(|key| field(&status, key));
        Some(Self { now: now?, peak: now? + peak?.saturating_sub(resident?) })
    }
}

/// The most memory that this process has had resident.
pub fn peak_memory_kb() -> Option<u64> {
    field(&System::real().text("proc/self/status")?, "VmHWM")
}

/// As many of `wanted` jobs as fit in half of the available memory, and at least one.
pub fn jobs_that_fit(wanted: usize, bytes_per_job: u64) -> usize {
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    let fitting = available(&System::real(), limits).map(|bytes| bytes / 2 / bytes_per_job.max(1));
    fitting.map_or(wanted, |fitting| fitting.min(wanted as u64) as usize).max(1)
}

/// The least that the machine, the control groups and the limits on address space and data leave.
fn available(system: &System, limits: [Option<u64>; 2]) -> Option<u64> {
    let bytes = |file, key| Some(field(&system.text(file)?, key)? * 1024);
    let below_limits = limits.into_iter().zip(["VmSize", "VmData"]).filter_map(|(limit, key)| {
        Some(limit?.saturating_sub(bytes("proc/self/status", key).unwrap_or(0)))
    });
    below_limits.chain(bytes("proc/meminfo", "MemAvailable")).chain(in_control_groups(system)).min()
}

fn in_control_groups(system: &System) -> Option<u64> {
    let memberships = system.text("proc/self/cgroup")?;
    let room = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let [mount, limit, used, cache] =
            CONTROL_GROUPS.into_iter().find(|[mount, ..]| *mount == controllers)?;
        let in_group = |group: &Path| {
            let file = |name| format!("sys/fs/cgroup/{mount}{}/{name}", group.display());
            let cache = system.text(&file("memory.stat")).and_then(|stat| field(&stat, cache));
            let used = system.number::<u64>(&file(used))?.saturating_sub(cache.unwrap_or(0));
            Some(system.number::<u64>(&file(limit))?.saturating_sub(used))
        };
        Path::new(group).ancestors().filter_map(in_group).min()
    };
    memberships.lines().filter_map(room).min()
}

/// The number after `key` in lines such as `VmRSS:  1984 kB`.
pub(super) fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()?.trim_end_matches(':') == key).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::super::system::sample::Tree;
    use super::*;

    #[test]
    fn the_tightest_bound_decides_what_is_available() {
        assert_eq!(available(&Tree::new().system(), [None; 2]), None);
        let board = Tree::new()
            .with("proc/meminfo", "MemTotal:  900 kB\nMemFree:  10 kB\nMemAvailable:  500 kB")
            .with("proc/self/status", "VmSize:\t  100 kB\nVmData:\t  50 kB");
        assert_eq!(available(&board.system(), [None; 2]), Some(500 << 10));
        assert_eq!(available(&board.system(), [Some(300 << 10), None]), Some(200 << 10));
        assert_eq!(available(&board.system(), [None, Some(300 << 10)]), Some(250 << 10));

        let service = board
            .with("proc/self/cgroup", "0::/ci/job")
            .with("sys/fs/cgroup/ci/job/memory.max", "max")
            .with("sys/fs/cgroup/ci/job/memory.current", 100)
            .with("sys/fs/cgroup/ci/memory.max", 9000)
            .with("sys/fs/cgroup/ci/memory.current", 8000)
            .with("sys/fs/cgroup/ci/memory.stat", "anon 5000\ninactive_file 3000");
        assert_eq!(available(&service.system(), [None; 2]), Some(4000));

        let container = service
            .with("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc")
            .with("sys/fs/cgroup/memory/memory.limit_in_bytes", 700)
            .with("sys/fs/cgroup/memory/memory.usage_in_bytes", 100);
        assert_eq!(available(&container.system(), [None; 2]), Some(600));
    }

    #[test]
    fn there_is_always_one_job_and_never_more_than_wanted() {
        assert_eq!((jobs_that_fit(4, 1), jobs_that_fit(4, u64::MAX)), (4, 1));
    }
}
