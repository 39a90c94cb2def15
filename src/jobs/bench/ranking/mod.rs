//! Runtime against runtime: which timings compete, and by how much one beats the baseline.

mod family;
mod identity;
mod import;
mod reconcile;
mod rules;
#[cfg(test)]
mod tests;
mod timing;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

pub use self::family::Family;
pub use self::import::import;
pub use self::rules::{ModelRanking, Ratio, Standing};
pub use self::timing::{Machine, Timing};
use crate::suggest::did_you_mean;

/// The first of these that is there is the baseline, unless the user names another.
const USUAL_BASELINES: [&str; 2] = ["tflite", "litert"];

/// The user's choices.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub baseline: Option<String>,
    /// Runtimes and their versions, in place of those in the files.
    pub versions: Vec<(String, String)>,
    /// By default a table shows tasksets if it has any.
    pub show_taskset: Option<bool>,
}

/// Timings that are ready to be compared.
#[derive(Debug)]
pub struct Ranking {
    pub timings: Vec<Timing>,
    /// Empty without timings.
    pub baseline: String,
    /// What was assumed.
    pub notes: Vec<String>,
}

/// The timings of one kind of processor on one machine.
#[derive(Debug)]
pub struct DeviceRanking<'a> {
    /// Such as `CPU on pi (Cortex-A72)`.
    pub title: String,
    /// The baseline, then the others that ran here.
    pub runtimes: Vec<&'a str>,
    pub models: Vec<ModelRanking<'a>>,
}

impl Ranking {
    pub fn new(mut timings: Vec<Timing>, options: &Options) -> Result<Self> {
        let mut notes = reconcile::reconcile(&mut timings);
        let runtimes = timings.iter().map(|timing| &timing.runtime).unique().cloned().collect_vec();
        let baseline = match &options.baseline {
            Some(name) => known(&runtimes, name, "--baseline-runtime")?,
            None => (USUAL_BASELINES.iter().find_map(|name| find(&runtimes, name)))
                .or(runtimes.first())
                .map_or("", String::as_str),
        };
        for (name, version) in &options.versions {
            let runtime = known(&runtimes, name, "--runtime-version")?;
            for timing in timings.iter_mut().filter(|timing| timing.runtime == runtime) {
                timing.version = Some(version.clone());
            }
        }
        let versions = timings.iter().filter_map(|timing| {
            Some((&timing.machine, &timing.runtime, timing.version.as_ref()?))
        });
        let mixed = versions.unique().map(|(machine, runtime, _)| (machine, runtime)).duplicates();
        notes.extend(mixed.map(|(machine, runtime)| {
            format!("Several versions of {runtime} ran on {machine}, and count as one runtime.")
        }));
        Ok(Self { timings, baseline: baseline.into(), notes })
    }

    pub fn devices(&self) -> Vec<DeviceRanking<'_>> {
        let mut devices = Vec::new();
        for machine in self.timings.iter().map(|timing| &timing.machine).unique() {
            let own = self.timings.iter().filter(|timing| timing.machine == *machine);
            let own = own.sorted_by_key(|timing| timing.device_kind()).collect_vec();
            for here in own.chunk_by(|one, other| one.device_kind() == other.device_kind()) {
                let mut title = here[0].device_kind().to_string();
                if here.iter().any(|timing| timing.driver.starts_with(timing::WORKER_DRIVER)) {
                    title += " and workers";
                }
                if *machine != Machine::default() {
                    title += &format!(" on {machine}");
                }
                let others = here.iter().map(|timing| timing.runtime.as_str());
                let runtimes = [&*self.baseline].into_iter().chain(others).unique().collect();
                let models = ModelRanking::among(here, &self.baseline);
                devices.push(DeviceRanking { title, runtimes, models });
            }
        }
        devices
    }
}

fn find<'a>(runtimes: &'a [String], name: &str) -> Option<&'a String> {
    runtimes.iter().find(|runtime| runtime.to_lowercase() == name.to_lowercase())
}

fn known<'a>(runtimes: &'a [String], name: &str, flag: &str) -> Result<&'a str> {
    ensure!(!runtimes.is_empty(), "{flag} needs a benchmark, and none of the files is one");
    find(runtimes, name).map(String::as_str).with_context(|| {
        format!(
            "{flag} names '{name}', and the runtimes in the files are: {}.{}",
            runtimes.join(", "),
            did_you_mean(name, runtimes.iter().map(String::as_str))
        )
    })
}
