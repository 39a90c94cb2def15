//! Shows what `info` finds out about this machine and this build.

use std::io::{self, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::benchmark::frequency;
use super::terminal::{counted, plain};
use crate::host::Cluster;
use crate::jobs::survey::{FoundBackend, Survey};
use crate::target::runtime::RuntimeFacts;

pub fn write(out: impl Write, survey: &Survey) -> io::Result<()> {
    let Survey { host, conditions, .. } = survey;
    let mut table = TabWriter::new(out);
    let mut row = |label: &str, text: &str| writeln!(table, "{label}\t{}", plain(text));

    row("boardcheck", &format!("{}, build {}", survey.version, survey.build))?;
    row("Machine", &[&host.name].into_iter().chain(&survey.board).join(", "))?;
    row("CPU", &format!("{} ({}, {})", host.cpu, host.architecture, counted(host.cores, "core")))?;
    if host.emulated {
        row("Emulated", "yes: results hold, but timings say little about a board")?;
    }
    row("Features", &host.features.join(" "))?;
    for Cluster { name, cpu, cores, max_mhz } in &survey.clusters {
        let rate = max_mhz.map(|rate| format!(", up to {rate} MHz")).unwrap_or_default();
        row("Cluster", &format!("{name}: {cpu}, cores {}{rate}", ranges(cores)))?;
    }
    let limits = |when, limits: &[String]| {
        (!limits.is_empty()).then(|| format!("{when}: {}", limits.join(", ")))
    };
    for (label, text) in [
        ("Governor", conditions.governor.clone()),
        ("Frequency", frequency(conditions)),
        ("Temperature", conditions.temperature_celsius.map(|degrees| format!("{degrees:.1} C"))),
        ("Held back", limits("now", &conditions.firmware_limits)),
        ("Held back", limits("since boot", &conditions.firmware_limits_since_boot)),
    ] {
        text.iter().try_for_each(|text| row(label, text))?;
    }
    let available = survey.available_kernels.join(", ");
    row("Kernels", &format!("{} (available: {available})", survey.kernels))?;
    row("Kernel choice", &survey.kernel_choice)?;

    for FoundBackend { runtime: RuntimeFacts { name, version, build, compute, .. }, formats } in
        &survey.backends
    {
        let formats = formats.iter().map(|format| format!("{format:?}").to_lowercase()).join(", ");
        let devices = match compute.as_slice() {
            [] => "no backend plug-in found: install one, or use --dynamic-backends-path".into(),
            devices => format!("--compute {}", devices.iter().join(",")),
        };
        let build = build.as_ref().map(|build| format!(", build {build}")).unwrap_or_default();
        row("Backend", &format!("{name} {version}{build}; reads {formats}; {devices}"))?;
    }
    survey.missing_backends.iter().try_for_each(|reason| row("Backend", reason))?;
    table.flush()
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
