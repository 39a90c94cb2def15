//! The verdict on a soak's memory.

use itertools::Itertools;

use super::growth::Growth;
use super::{FEWEST_INFERENCES, too_short};
use crate::host::MemorySource;
use crate::judge::verdicts::{undecided, unjudged};
use crate::record::Check;
use crate::record::soak::Soak;

const GATE: &str = "soak-memory";

/// `allowed` is the leak in KB an inference, if the user has stated one.
pub fn judge(soak: &Soak, allowed: Option<f64>, is_strict: bool) -> Check {
    let readings = soak.points.iter().filter_map(|it| Some((it.end.inferences, it.memory_kb?)));
    let (readings, most) = (readings.collect_vec(), allowed.unwrap_or(0.0));
    let (Some(&(start, first)), Some(&(_, last))) = (readings.first(), readings.last()) else {
        let reason = match soak.memory_source {
            MemorySource::Shared => "other tests ran in the same process: run this one alone",
            _ if soak.points.is_empty() => "no inference was finished",
            _ => "the runtime does not tell it",
        };
        return match allowed {
            Some(most) => unjudged(GATE, most, &format!("memory was not measured: {reason}")),
            None => {
                undecided(Check::new(GATE, true, "memory was not measured".into()), false, reason)
            }
        };
    };
    let [first, last] = [first, last].map(|kb| kb as f64 / 1024.0);
    let course = format!("from {first:.1} to {last:.1} MB");
    let growth = Growth::of(&readings);
    let (rate, mut message) = match growth {
        Growth::Steady { kb_an_inference: rate } => {
            let decimals = (1.0 - rate.log10().floor()).clamp(0.0, 9.0) as usize;
            (rate, format!("memory keeps growing, by {rate:.decimals$} KB an inference ({course})"))
        }
        Growth::Unsteady => (0.0, format!("memory grew in steps ({course})")),
        Growth::None => (0.0, format!("memory does not keep growing ({course})")),
    };
    let relation = if rate <= most { "within" } else { "above" };
    message.extend(allowed.map(|most| format!(", {relation} the maximum of {most} KB")));
    let check = Check::new(GATE, rate <= most, message).with_numbers(rate, most);
    let before = soak.points.iter().take_while(|point| point.end.inferences < start);
    // Readings start late where their source has changed.
    let unwatched = before.last().map_or(0, |point| point.end.inferences);
    if soak.reached.inferences.saturating_sub(unwatched) < FEWEST_INFERENCES {
        return too_short(check, is_strict);
    }
    let (is_strict, doubt) = match soak.memory_source {
        _ if !check.passed => return check,
        _ if growth == Growth::Unsteady => (is_strict, "a longer soak would tell them from a leak"),
        // No longer soak could settle these.
        MemorySource::Peak => (false, "the worker tells only a peak, which a leak may lie below"),
        MemorySource::Unconfirmed => (false, "the worker does not say that the model runs in it"),
        _ => return check,
    };
    undecided(check, is_strict, doubt)
}
