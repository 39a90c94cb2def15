//! Reasons to doubt a measurement.

use itertools::Itertools;

use super::cores;
use crate::host::{Conditions, Host};
use crate::metrics::Latency;
use crate::record::benchmark::{Configuration, Measurement, round_medians};

/// Most ARM chips start to slow down here, in degrees Celsius.
const HOT: f64 = 80.0;
/// Ratios past which timings count as spread out, or as slowing down.
const NOISY: f64 = 1.25;
const SLOWER: f64 = 1.15;

pub fn about(measured: &Measurement, configuration: &Configuration, host: &Host) -> Vec<String> {
    let pinned = configuration.taskset.as_deref().and_then(cores::parse);
    let cores = pinned.map_or(host.cores, |cores| cores.len());
    let mut warnings = conditions(&measured.before, &measured.after);
    warnings.extend(timings(&measured.samples_ms, measured.number));
    if host.emulated {
        warnings.push("the CPU is emulated, so times and memory say little about a board".into());
    }
    if configuration.threads > cores {
        warnings.push(format!("{} threads share {cores} core(s)", configuration.threads));
    }
    if measured.past_time_limit {
        warnings
            .push(format!("the time limit ended it after {} call(s)", measured.samples_ms.len()));
    }
    warnings
}

fn conditions(before: &Conditions, after: &Conditions) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(governor) = after.governor.as_ref().filter(|governor| *governor != "performance") {
        warnings
            .push(format!("the CPU governor is {governor}: 'performance' gives steadier times"));
    }
    if let (Some(before), Some(after)) = (before.frequency_mhz, after.frequency_mhz)
        && f64::from(before) > SLOWER * f64::from(after)
    {
        warnings.push(format!("throttling: the clock fell from {before} to {after} MHz"));
    }
    if let Some(degrees) = after.temperature_celsius.filter(|&degrees| degrees >= HOT) {
        warnings.push(format!("throttling is likely at {degrees:.0} °C: cool the board"));
    }
    // A limit that came and went between the two readings shows only in the history.
    let history = after.firmware_limits_since_boot.iter();
    let passing = history.filter(|limit| !before.firmware_limits_since_boot.contains(limit));
    let limits = before.firmware_limits.iter().chain(&after.firmware_limits).chain(passing);
    let limits = limits.unique().join(", ");
    if !limits.is_empty() {
        warnings.push(format!(
            "the firmware held the cores back ({limits}): check the power supply and the cooling"
        ));
    }
    warnings
}

fn timings(samples: &[f64], number: usize) -> Option<String> {
    let all = Latency::of(samples.iter().copied())?;
    let rounds = round_medians(samples, number);
    // Noise comes and goes. Throttling stays, so even the best late round is slower than the worst early one.
    let third = rounds.len() / 3;
    let early = rounds[..third].iter().copied().fold(0.0, f64::max);
    let late = rounds[rounds.len() - third..].iter().copied().fold(f64::INFINITY, f64::min);
    if third > 0 && late > SLOWER * early {
        Some(format!(
            "the last rounds were {:.2}x slower than the first, as from throttling",
            late / early
        ))
    } else {
        (all.p90 > NOISY * all.median).then(|| {
            "the times are noisy: stop other work, or keep to some cores with `bench --taskset`"
                .into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_told_from_slowing_down() {
        assert_eq!(timings(&[1.0, 1.1, 1.0, 1.05, 1.0, 1.1], 2), None);
        assert!(timings(&[1.0, 3.0, 1.0, 1.0, 3.0, 1.0], 1).unwrap().contains("noisy"));
        assert!(timings(&[1.0, 1.0, 1.0, 1.2, 1.5, 1.5], 2).unwrap().contains("1.50x slower"));
    }

    #[test]
    fn a_hot_or_slowed_cpu_is_reported() {
        let state = |governor: &str, megahertz, degrees| Conditions {
            governor: Some(governor.into()),
            frequency_mhz: Some(megahertz),
            temperature_celsius: Some(degrees),
            ..Conditions::default()
        };
        let cool = state("performance", 1800, 50.0);
        assert!(conditions(&cool, &cool).is_empty());
        let warnings = conditions(&cool, &state("ondemand", 1000, 84.0)).join("\n");
        for cause in ["ondemand", "from 1800 to 1000 MHz", "84 °C"] {
            assert!(warnings.contains(cause), "{warnings}");
        }
        let dipped =
            Conditions { firmware_limits_since_boot: vec!["under-voltage".into()], ..cool.clone() };
        assert!(conditions(&cool, &dipped)[0].contains("(under-voltage)"));
        assert!(conditions(&dipped, &dipped).is_empty());
    }
}
