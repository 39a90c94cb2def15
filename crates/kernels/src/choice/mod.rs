//! Chooses the kernel set. All give the same results, so the CPU itself can show which is fastest.

mod cores;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use self::cores::Core;
use super::set::KernelSet;
use super::{PORTABLE, available};

/// The environment variable that forces a kernel set by name.
const FORCE_VARIABLE: &str = "BOARDCHECK_KERNELS";

/// The set in use, and why.
pub struct Choice {
    pub set: &'static KernelSet,
    pub is_forced: bool,
    /// Each candidate's name and microseconds for the trial, if there was one.
    pub timings: Vec<(&'static str, u32)>,
    /// The file that keeps those for later runs.
    pub file: Option<PathBuf>,
}

impl Choice {
    /// The reason, in a few words.
    pub fn reason(&self) -> String {
        if self.is_forced {
            return format!("forced by {FORCE_VARIABLE}");
        }
        if self.timings.is_empty() {
            return "the only candidate on this CPU".into();
        }
        let timings =
            self.timings.iter().map(|(name, time)| format!("{name} {time} µs")).join(", ");
        let file = self.file.as_ref().map(|file| format!("; kept in {}", file.display()));
        format!("timed on this CPU: {timings}{}", file.unwrap_or_default())
    }
}

/// Fails if [`FORCE_VARIABLE`] names a set that is not available.
pub fn check_choice() -> Result<(), String> {
    forced().map(drop)
}

/// The first call decides, for the cores that its thread may use.
pub fn choice() -> &'static Choice {
    static CHOICE: LazyLock<Choice> = LazyLock::new(|| {
        let untimed = |set, is_forced| Choice { set, is_forced, timings: Vec::new(), file: None };
        if let Some(forced) = forced().transpose() {
            return untimed(forced.unwrap_or(&PORTABLE), true);
        }
        let sets = available();
        match &sets[..sets.len() - 1] {
            [] | [_] => untimed(sets[0], false),
            vector_sets => {
                let core = Core::fastest_allowed();
                let file = dirs::cache_dir()
                    .map(|folder| folder.join("boardcheck").join(file_name(&core, vector_sets)));
                fastest(vector_sets, file, || core.run(|| trial::microseconds(vector_sets)))
            }
        }
    });
    &CHOICE
}

/// The set that [`FORCE_VARIABLE`] names, else the fastest.
#[inline]
pub fn active() -> &'static KernelSet {
    choice().set
}

fn forced() -> Result<Option<&'static KernelSet>, String> {
    let Some(forced) = std::env::var_os(FORCE_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let sets = available();
    sets.iter().copied().find(|set| forced == set.name).map(Some).ok_or_else(|| {
        format!(
            "{FORCE_VARIABLE} is '{}', which this CPU cannot run: unset it, or choose from {}",
            forced.display(),
            sets.iter().map(|set| set.name).join(", ")
        )
    })
}

/// Timings hold for one kind of core and one release. Boards may share a home folder.
fn file_name(core: &Core, sets: &[&KernelSet]) -> String {
    let names = sets.iter().map(|set| set.name).join(" ");
    let key = format!("{} {names} {}", env!("CARGO_PKG_VERSION"), core.kind);
    format!("kernels-{:016x}.json", xxh3_64(key.as_bytes()))
}

/// The fastest of `sets` by the timings in `file`, which `measure` gives if the file does not.
fn fastest(
    sets: &[&'static KernelSet],
    mut file: Option<PathBuf>,
    measure: impl FnOnce() -> Vec<u32>,
) -> Choice {
    let kept = file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
    let times = kept.filter(|times: &Vec<u32>| times.len() == sets.len()).unwrap_or_else(|| {
        let times = measure();
        // Without a place to keep them, each run takes the few milliseconds again.
        file = file.take().filter(|file| keep(file, &times).is_ok());
        times
    });
    let best = times.iter().position_min().unwrap_or(0);
    let timings = sets.iter().map(|set| set.name).zip(times).collect();
    Choice { set: sets[best], is_forced: false, timings, file }
}

/// Whole or not at all, since other processes may be reading it.
fn keep(file: &Path, times: &[u32]) -> anyhow::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let aside = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer(&aside, times)?;
    Ok(aside.persist(file).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    static OTHER: KernelSet = KernelSet { name: "other", ..crate::portable::KERNELS };

    #[test]
    fn the_fastest_set_is_timed_once_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("new/kernels.json");
        let choose =
            |times: [u32; 2]| fastest(&[&PORTABLE, &OTHER], Some(file.clone()), || times.into());
        assert_eq!(choose([9, 5]).set.name, "other");
        let again = choose([1, 5]);
        assert_eq!(again.set.name, "other");
        assert!(again.reason().contains("portable 9 µs, other 5 µs; kept in "));
        for damaged in ["[1, ", "[1]"] {
            fs::write(&file, damaged).unwrap();
            assert_eq!(choose([7, 8]).timings, [("portable", 7), ("other", 8)]);
        }
        let unwritable = fastest(&[&PORTABLE, &OTHER], Some(file.join("below")), || vec![3, 2]);
        assert_eq!((unwritable.set.name, unwritable.file), ("other", None));
    }

    #[test]
    fn the_trial_times_every_set() {
        let sets = available();
        let times = Core::fastest_allowed().run(|| trial::microseconds(&sets));
        assert!(times.len() == sets.len() && times.iter().all(|time| (1..u32::MAX).contains(time)));
    }
}
