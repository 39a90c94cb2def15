//! The memory that a runtime holds at one moment, in this process or in a worker's.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use super::memory::field;
use super::system::System;

/// Two readings of one process's peak may differ by this much, since the kernel counts in batches.
const PEAK_SLACK_KB: u64 = 512;

static OCCUPANTS: AtomicUsize = AtomicUsize::new(0);

/// What a reading of a runtime's memory stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemorySource {
    /// What the runtime's process holds, without the pages of files.
    Resident,
    /// The same of a worker that does not say whether the model runs in it.
    Unconfirmed,
    /// The peak that a worker reports for a process that is out of reach.
    Peak,
    /// No reading: the runtime is in this process, and so were other jobs.
    Shared,
    /// No reading.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub source: MemorySource,
    pub kb: Option<u64>,
}

impl Memory {
    pub fn new(source: MemorySource, kb: Option<u64>) -> Self {
        kb.map_or(Self::default(), |_| Self { source, kb })
    }

    /// For a runtime in this process.
    pub fn own() -> Self {
        match OCCUPANTS.load(Ordering::Relaxed) {
            2.. => Self { source: MemorySource::Shared, kb: None },
            _ => Self::new(MemorySource::Resident, held_kb(&System::real(), "proc/self")),
        }
    }
}

/// A job that takes memory in this process for as long as it lives.
#[must_use]
pub struct Occupant(());

impl Occupant {
    pub fn enter() -> Self {
        OCCUPANTS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Occupant {
    fn drop(&mut self) {
        OCCUPANTS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A process and those that it has started, by their folders in /proc. A worker may be a script
/// around the real one, or keep the model in a helper.
pub struct Family(Vec<String>);

impl Family {
    pub fn of(process: u32) -> Self {
        Self::find(&System::real(), process)
    }

    fn find(system: &System, process: u32) -> Self {
        let with_parent = |folder: String| {
            let parent = field(&system.text(&format!("{folder}/status"))?, "PPid")?;
            Some((folder, format!("proc/{parent}")))
        };
        let is_process = |folder: &String| folder.ends_with(|last: char| last.is_ascii_digit());
        let all = system.entries("proc", "").into_iter().filter(is_process);
        let mut others = Vec::from_iter(all.filter_map(with_parent));
        let (mut members, mut searched) = (vec![format!("proc/{process}")], 0);
        while let Some(member) = members.get(searched).cloned() {
            let children = others.extract_if(.., |(_, parent)| *parent == member);
            members.extend(children.map(|(child, _)| child));
            searched += 1;
        }
        Self(members)
    }

    pub fn held_kb(&self) -> Option<u64> {
        self.0.iter().filter_map(|member| held_kb(&System::real(), member)).reduce(|a, b| a + b)
    }

    /// Their CPU time, with that of children which have ended. `None` if the process is not there.
    pub fn cpu_ticks(&self) -> Option<u64> {
        let of_member = |member: &String| System::real().stat(member, 14..18);
        Some(of_member(&self.0[0])? + self.0[1..].iter().filter_map(of_member).sum::<u64>())
    }

    /// Whether one of them has this peak, and so is the process that it was reported for.
    pub fn has_peak(&self, peak_kb: u64) -> bool {
        let peak = |member| field(&System::real().text(&format!("{member}/status"))?, "VmHWM");
        self.0.iter().filter_map(peak).any(|own| own.abs_diff(peak_kb) <= PEAK_SLACK_KB)
    }
}

/// Pages of files come and go with the page cache, and leaked ones are the first to be swapped out.
fn held_kb(system: &System, process: &str) -> Option<u64> {
    let status = system.text(&format!("{process}/status"))?;
    let [resident, of_files, swapped] = ["VmRSS", "RssFile", "VmSwap"].map(|it| field(&status, it));
    Some(resident?.saturating_sub(of_files.unwrap_or(0)) + swapped.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::super::system::sample::Tree;
    use super::*;

    #[test]
    fn a_family_has_grandchildren_and_holds_what_is_swapped_out() {
        let tree = Tree::new()
            .with("proc/7/status", "PPid:\t1\nVmRSS:\t 900 kB\nRssFile:\t 600 kB\nVmSwap:\t 40 kB")
            .with("proc/5/status", "PPid:\t9\nVmRSS:\t 70 kB")
            .with("proc/9/status", "PPid:\t7")
            .with("proc/8/status", "PPid:\t1");
        let Family(members) = Family::find(&tree.system(), 7);
        assert_eq!(members, ["proc/7", "proc/9", "proc/5"]);
        let held = Vec::from_iter(members.iter().map(|member| held_kb(&tree.system(), member)));
        assert_eq!(held, [Some(340), None, Some(70)]);
    }

    #[test]
    fn a_process_with_two_jobs_gives_no_reading() {
        let _jobs = [Occupant::enter(), Occupant::enter()];
        assert_eq!(Memory::own(), Memory { source: MemorySource::Shared, kb: None });
    }
}
