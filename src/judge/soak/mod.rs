//! The gates on a soak.

mod growth;
mod memory;

use anyhow::{Result, ensure};
use boardcheck_settings::{SAMPLE, Setting};
use serde::{Deserialize, Serialize};

use super::cost::slowdown;
use super::verdicts::{Gates, undecided, unjudged};
use crate::record::soak::{Answers, COLD_SECONDS, Ending, Length, Soak};
use crate::record::{Check, Header, Record};
use crate::values::{hundredths, not_negative};

pub const SOAK: Setting = Setting::named("soak");
const TOLERANCE: Setting = Setting::named("soak_tolerance");
/// With fewer inferences, a fault of one in 100 or a leak of 4 KB in each could go unseen.
const FEWEST_INFERENCES: u64 = 500;

/// A soak, and what it must show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Soak")]
pub struct SoakGates {
    /// Then keep one process busy with the cases for so many inferences or so long, such as 5000 or
    /// 30m. Fail if an answer changes, or memory keeps growing
    #[arg(id = "soak", long = "soak", value_name = "LENGTH")]
    #[serde(rename = "soak", skip_serializing_if = "Option::is_none")]
    pub length: Option<Length>,
    /// Let a score differ this much from the first answer's [default: every output must have the
    /// same bytes]
    #[arg(id = "soak_tolerance", long = "soak-tolerance", value_name = "ERROR", value_parser = not_negative)]
    #[serde(rename = "soak_tolerance", skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    /// Let memory keep growing by this much an inference [default: 0]
    #[arg(long, value_name = "KB", value_parser = not_negative)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_soak_leak_kb: Option<f64>,
    /// Fail if the soak's end is slower than its start by more than this, as 0.2, 20% or 1.2x
    #[arg(long, value_name = "LIMIT", value_parser = slowdown)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_soak_slowdown: Option<f64>,
}

impl Gates for SoakGates {}

fn too_short(check: Check, is_strict: bool) -> Check {
    undecided(check, is_strict, &format!("that takes at least {FEWEST_INFERENCES} inferences"))
}

impl SoakGates {
    /// Refuses a soak that such a run cannot have, and a limit without one.
    pub fn check_fits(&self, header: &Header) -> Result<()> {
        if let Some(name) = self.settings().0.keys().next() {
            let name = Setting::named(name);
            ensure!(self.length.is_some(), "{name} is for a soak: add {SOAK}, such as 5000 or 30m");
        }
        ensure!(
            self.length.is_none() || !header.has_stored_scores(),
            "{SOAK} needs a runtime to keep busy, and these are a device's stored scores"
        );
        Ok(())
    }

    /// `is_strict` fails what is undecided.
    pub fn judge(&self, record: &Record, is_strict: bool) -> Vec<Check> {
        const FINISHED: &str = "soak-finished";
        let Some(length) = self.length else { return Vec::new() };
        let Some(soak) = &record.soak else {
            return vec![Check::new(FINISHED, false, "the soak did not begin".into())];
        };
        let when = format!("after {}", soak.reached);
        let cut = match &soak.ending {
            Some(Ending::Finished) => None,
            None | Some(Ending::Interrupted) => Some(format!("was interrupted {when}")),
            Some(Ending::Lost(cause)) => Some(format!("was cut off {when}: {cause}")),
            Some(Ending::Failed(cause)) => Some(format!("failed {when}: {cause}")),
        };
        let cut = cut.map(|what| format!("the soak of {length} {what}"));
        let mut checks = vec![
            self.judge_answers(record, soak, is_strict),
            memory::judge(soak, self.max_soak_leak_kb, is_strict),
        ];
        checks.extend(self.max_soak_slowdown.map(|most| judge_slowdown(soak, most, is_strict)));
        // What a part of the soak has not found, the rest could have.
        let open = |check: Check| match cut.is_some() && check.passed && !check.undecided {
            true => undecided(check, is_strict, "the soak did not finish"),
            false => check,
        };
        let checks = Vec::from_iter(checks.into_iter().map(open));
        cut.map(|message| Check::new(FINISHED, false, message)).into_iter().chain(checks).collect()
    }

    fn judge_answers(&self, record: &Record, soak: &Soak, is_strict: bool) -> Check {
        const GATE: &str = "soak-repeatable";
        let Answers { compared, odd, odd_firsts, largest_difference, .. } = soak.answers;
        let case = |id: usize| match record.cases.iter().find(|case| case.id == id) {
            Some(case) => format!("case {id} ({})", case.name),
            None => format!("case {id}"),
        };
        let mut findings = Vec::from_iter(soak.answers.span.map(|[first, last]| {
            let period = last.answer.saturating_sub(first.answer) as f64 / (odd as f64 - 1.0);
            let often = match period {
                ..1.005 => "every one".into(),
                ..5.0 => format!("{:.0}% of them", 100.0 / period),
                _ => format!("one in {period:.0}"),
            };
            let (began, case) = (first.at, case(first.case));
            let then = (odd > 1).then(|| format!(", and then {often} until {}", last.at));
            let then = then.unwrap_or_default();
            format!("{odd} of {compared} answers changed, first after {began} on {case}{then}")
        }));
        findings.extend(soak.answers.odd_first_case.map(|id| {
            let cases = match odd_firsts {
                1 => case(id),
                count => format!("{count} cases, such as {},", case(id)),
            };
            format!("for {cases} the first answer was the odd one")
        }));
        if findings.is_empty() {
            let how = match self.tolerance {
                Some(most) => {
                    format!("within {most} of the first (at most {largest_difference} away)")
                }
                None => "the same as the first, to the byte".into(),
            };
            let check = Check::none_allowed(GATE, 0, format!("all {compared} answers are {how}"));
            let is_short = soak.reached.inferences < FEWEST_INFERENCES || compared == 0;
            return if is_short { too_short(check, is_strict) } else { check };
        }
        findings.push(match (soak.answers.changes_predictions, largest_difference) {
            (true, _) => "the best class changed too".into(),
            (false, 0.0) => "the scores kept their values".into(),
            (false, most) => format!(
                "the best class stayed, and scores moved by up to {most}: if the runtime rounds so \
                 by design, allow it with {TOLERANCE}"
            ),
        });
        let message = format!("the runtime is not repeatable: {}", findings.join("; "));
        Check::new(GATE, false, message).with_numbers(odd as f64 + odd_firsts as f64, 0.0)
    }
}

/// Fails only a slowdown that the noise of neither end explains.
fn judge_slowdown(soak: &Soak, most: f64, is_strict: bool) -> Check {
    const GATE: &str = "soak-slowdown";
    let Some([cold, hot]) = soak.cold_and_hot_ms() else {
        return unjudged(GATE, most, "the soak has too few times to tell a slowdown: lengthen it");
    };
    let [low, value, high] = [0, 1, 2].map(|quartile| hot[quartile] / cold[2 - quartile] - 1.0);
    let message = format!(
        "from cold to hot, latency goes from {:.3} to {:.3} ms ({:+.1}%), {} the maximum of {}%",
        cold[1],
        hot[1],
        value * 100.0,
        if value <= most { "within" } else { "above" },
        hundredths(most)
    );
    let check = Check::new(GATE, low <= most, message).with_numbers(value, most);
    let check = Check { interval: Some((low, high)), ..check };
    let doubt = if !check.passed {
        return check;
    } else if high > most {
        format!("noise allows {:+.1}% to {:+.1}%", low * 100.0, high * 100.0)
    } else if soak.lead_in_seconds > 3.0 * COLD_SECONDS {
        let time = Length::Seconds(soak.lead_in_seconds);
        format!("the cases had warmed the machine for {time} before: choose fewer with {SAMPLE}")
    } else {
        return check;
    };
    undecided(check, is_strict, &doubt)
}
