//! Shows what `info` finds out about this machine and this build.

use std::io::{self, Write};

use boardcheck_settings::{COMPUTE, DYNAMIC_BACKENDS_PATH};
use itertools::Itertools;

use super::blocks::Report;
use super::terminal;
use super::words::counted;
use crate::host::{Cluster, Conditions, Host};
use crate::jobs::survey::Survey;
use crate::target::runtime::FoundRuntime;
use crate::target::runtime::RuntimeFacts;

pub fn write(out: impl Write, survey: &Survey) -> io::Result<()> {
    terminal::show(out, &[], |report| {
        report.fact("boardcheck", format!("{}, build {}", survey.version, survey.build));
        report.fact("Machine", [&survey.host.name].into_iter().chain(&survey.board).join(", "));
        processor(report, &survey.host);
        report.fact("Features", survey.host.features.join(" "));
        for Cluster { name, cpu, cores, max_mhz } in &survey.clusters {
            let rate = max_mhz.map(|rate| format!(", up to {rate} MHz")).unwrap_or_default();
            report.fact("Cluster", format!("{name}: {cpu}, cores {}{rate}", ranges(cores)));
        }
        conditions(report, &survey.conditions);
        let available = survey.available_kernels.join(", ");
        report.fact("Kernels", format!("{} (available: {available})", survey.kernels));
        report.fact("Kernel choice", &survey.kernel_choice);
        let runtimes = survey.backends.iter().map(runtime).chain(survey.missing_backends.clone());
        runtimes.for_each(|line| report.fact("Runtime", line));
    })
}

pub fn processor(report: &mut Report, Host { cpu, architecture, cores, emulated, .. }: &Host) {
    report.fact("CPU", format!("{cpu} ({architecture}, {})", counted(*cores, "core")));
    report.facts(
        "Emulated",
        emulated.then_some("yes: results hold, but timings say little about a board"),
    );
}

pub fn conditions(report: &mut Report, state: &Conditions) {
    let doubt = if state.frequency_is_requested { " requested" } else { "" };
    report.facts("Governor", &state.governor);
    report.facts("Frequency", state.frequency_mhz.map(|rate| format!("{rate} MHz{doubt}")));
    report.facts("Temperature", state.temperature_celsius.map(|heat| format!("{heat:.1} C")));
    let limits =
        [("now", &state.firmware_limits), ("since boot", &state.firmware_limits_since_boot)];
    for (when, limits) in limits.into_iter().filter(|(_, limits)| !limits.is_empty()) {
        report.fact("Held back", format!("{when}: {}", limits.join(", ")));
    }
}

fn runtime(FoundRuntime { runtime, formats }: &FoundRuntime) -> String {
    let RuntimeFacts { name, version, build, compute, .. } = runtime;
    let formats = formats.iter().map(|format| format!("{format:?}").to_lowercase()).join(", ");
    let devices = match compute.as_slice() {
        [] => format!("no plug-in found: install one, or use {DYNAMIC_BACKENDS_PATH}"),
        devices => format!("{COMPUTE} {}", devices.iter().join(",")),
    };
    let build = build.as_ref().map(|build| format!(", build {build}")).unwrap_or_default();
    format!("{name} {version}{build}; reads {formats}; {devices}")
}

/// Rising numbers as the kernel and `taskset` write them: `0-3,6`.
fn ranges(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        single => single.iter().join(""),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn neighbouring_cores_form_a_range() {
        assert_eq!(super::ranges(&[0, 1, 2, 4, 6, 7]), "0-2,4,6-7");
    }
}
