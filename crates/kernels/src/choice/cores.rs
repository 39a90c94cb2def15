//! Finds the core to time the kernels on. A board's big and little cores may prefer different sets.

use std::fs;

use itertools::Itertools;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The fields of `/proc/cpuinfo` that tell kinds of core apart, on ARM and on x86.
const KIND_FIELDS: [&str; 6] =
    ["CPU implementer", "CPU part", "CPU variant", "vendor_id", "cpu family", "model"];

pub struct Core {
    number: Option<usize>,
    pub kind: String,
}

impl Core {
    /// Among the cores that this thread may use, one of those that will do most of the work.
    pub fn fastest_allowed() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let allowed = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        Self::fastest(allowed, |path| fs::read_to_string(path).unwrap_or_default())
    }

    fn fastest(allowed: impl Iterator<Item = usize>, read: impl Fn(&str) -> String) -> Self {
        let number = allowed.max_by_key(|core| {
            ["cpu_capacity", "cpufreq/cpuinfo_max_freq"].map(|file| {
                read(&format!("/sys/devices/system/cpu/cpu{core}/{file}"))
                    .trim()
                    .parse::<u64>()
                    .ok()
            })
        });
        let cpuinfo = read("/proc/cpuinfo");
        let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        let kind = (fields.map(|(name, value)| (name.trim(), value.trim())))
            .skip_while(|&(name, value)| name != "processor" || value.parse().ok() != number)
            .skip(1)
            .take_while(|&(name, _)| name != "processor")
            .filter_map(|(name, value)| KIND_FIELDS.contains(&name).then_some(value))
            .join(" ");
        Self { number, kind }
    }

    /// Runs `work` on this core, in a thread of its own, which also keeps it out of any thread pool.
    pub fn run<T: Send>(&self, work: impl Fn() -> T + Sync) -> T {
        let pinned = || {
            let mut only = CpuSet::new();
            self.number.inspect(|&number| only.set(number));
            // Where that is refused, any core will do.
            let _ = sched_setaffinity(None, &only);
            work()
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, pinned).ok()?.join().ok()
        })
        .unwrap_or_else(&work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_thread_times_its_own_core() {
        let allowed = sched_getaffinity(None).unwrap();
        for number in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            let core = Core { number: Some(number), kind: String::new() };
            assert_eq!(core.run(|| Core::fastest_allowed().number), Some(number));
        }
    }

    #[test]
    fn only_the_allowed_cores_count() {
        let read = |path: &str| match path.trim_start_matches("/sys/devices/system/cpu/") {
            "/proc/cpuinfo" => (["0xd05", "0xd0b", "0xd05"].iter().enumerate())
                .map(|(core, part)| {
                    format!("processor\t: {core}\nBogoMIPS\t: 48\nCPU part\t: {part}\n")
                })
                .join("\n"),
            "cpu1/cpu_capacity" => "1024\n".into(),
            "cpu0/cpu_capacity" | "cpu2/cpu_capacity" => "414\n".into(),
            _ => String::new(),
        };
        let big = Core::fastest(0..3, read);
        assert_eq!((big.number, big.kind.as_str()), (Some(1), "0xd0b"));
        assert_eq!(Core::fastest([0, 2].into_iter(), read).kind, "0xd05");
    }
}
