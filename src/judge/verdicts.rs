//! What all groups of gates share: their stored form, and the wording of a bound.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::skipped::SkipLimit;
use crate::metrics::{Estimate, z_score};
use crate::record::{Check, GateSettings, Record};
use crate::values::hundredths;

/// A group of gates.
pub trait Gates: Default + PartialEq + Serialize + DeserializeOwned {
    /// Whether a gate is set. `--confidence` only changes the others.
    fn any(&self) -> bool {
        self.settings().given().any(|(name, _)| name != "confidence")
    }

    /// The settings as a record stores them.
    fn settings(&self) -> GateSettings {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => GateSettings(fields),
            _ => GateSettings::default(),
        }
    }

    fn from_settings(settings: &GateSettings) -> Result<Self> {
        serde_json::from_value(settings.0.clone().into()).context("its gates are damaged")
    }
}

/// The verdict on a `value` that may not pass `maximum`. `figure` is that value in words.
pub fn at_most(name: &str, figure: &str, value: f64, maximum: f64) -> Check {
    let passed = value <= maximum;
    let relation = if passed { "within" } else { "above" };
    Check::new(name, passed, format!("{figure} is {relation} the maximum of {maximum}"))
        .with_numbers(value, maximum)
}

/// The failure of a gate that has no figure to judge, or one that could not have failed.
pub(super) fn unjudged(name: &str, limit: f64, reason: &str) -> Check {
    Check { limit: Some(limit), ..Check::new(name, false, reason.into()) }
}

/// Leaves `check` open for this reason. `is_strict` then fails it.
pub(super) fn undecided(check: Check, is_strict: bool, reason: &str) -> Check {
    let message = format!("{}; undecided: {reason}", check.message);
    Check { passed: check.passed && !is_strict, undecided: true, message, ..check }
}

/// Starts each verdict with its `subject`.
pub(super) fn about(subject: String, checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
    let named = |check: Check| Check { message: format!("{subject}: {}", check.message), ..check };
    checks.into_iter().map(named).collect()
}

/// Ends a verdict on differences that are no more than rounding.
pub const ROUNDING_ADVICE: &str = "Runtimes round differently by design: test the one that you \
    ship, with `boardcheck run --compute litert` (or tflite-micro, onnxruntime), and let \
    `boardcheck verify MODEL --compute litert` tell rounding from a fault";

/// The cases that figures were measured on, and the rules for a verdict on those.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Those that did run.
    pub cases: usize,
    pub skipped: usize,
    pub max_skipped: Option<SkipLimit>,
    /// With it, a gate passes only if its whole interval does.
    pub confidence: Option<f64>,
    /// Whether each case has its baseline's prediction, so that a doubt would be no news.
    pub is_as_accepted: bool,
}

impl Sample {
    /// `figure` names the estimate, and `counts` follows its value.
    pub fn at_least(
        &self,
        name: &str,
        [figure, counts]: [&str; 2],
        estimate: &Estimate,
        minimum: f64,
    ) -> Check {
        let value = estimate.value();
        let relation = if value >= minimum { "reaches" } else { "is below" };
        let message = format!(
            "{figure} {:.2}%{counts} {relation} the minimum of {}%",
            value * 100.0,
            hundredths(minimum)
        );
        let check = Check::new(name, value >= minimum, message).with_numbers(value, minimum);
        self.weigh(check, estimate, (minimum, f64::INFINITY), "%")
    }

    /// For an [`Estimate::Drop`].
    pub fn drops_at_most(
        &self,
        name: &str,
        [figure, counts]: [&str; 2],
        estimate: &Estimate,
        maximum: f64,
    ) -> Check {
        if maximum >= 1.0 {
            let reason = "a limit of 1 allows a drop of 100 points, so this gate cannot fail: \
                          write 1% for one point";
            return unjudged(name, maximum, reason);
        }
        let value = estimate.value();
        let message = format!(
            "{figure} {} by {:.2} points{counts}, {} the maximum of {maximum} ({} point{})",
            if value < 0.0 { "rises" } else { "drops" },
            value.abs() * 100.0,
            if value <= maximum { "within" } else { "more than" },
            hundredths(maximum),
            if maximum == 0.01 { "" } else { "s" }
        );
        let check = Check::new(name, value <= maximum, message).with_numbers(value, maximum);
        self.weigh(check, estimate, (f64::NEG_INFINITY, maximum), " points")
    }

    /// Adds the interval to `check`, and says so if it reaches both into `allowed` and out of it.
    fn weigh(
        &self,
        mut check: Check,
        estimate: &Estimate,
        allowed: (f64, f64),
        unit: &str,
    ) -> Check {
        let level = self.confidence.unwrap_or(0.95);
        let z = z_score(level);
        let (low, high) = estimate.interval(z, 1.0);
        check.interval = Some((low, high));
        let is_inside = allowed.0 <= low && high <= allowed.1;
        let is_outside = high < allowed.0 || allowed.1 < low;
        // A limit that allows no miss at all is about these very cases.
        let is_absolute = self.confidence.is_none() && (allowed.0 == 1.0 || allowed.1 == 0.0);
        let is_old_news = self.is_as_accepted && self.confidence.is_none() && check.passed;
        if is_inside && check.passed || is_outside || is_absolute || is_old_news {
            return check;
        }
        let times = check.limit.and_then(|limit| estimate.times_to_settle(limit, z));
        check.cases_needed = times.map(|times| rounded_up(times * self.cases as f64));
        let reason = format!(
            "on {} cases the {}% interval is {:.2} to {:.2}{unit}, and {}",
            self.cases,
            hundredths(level),
            low * 100.0,
            high * 100.0,
            match check.cases_needed {
                Some(cases) => format!("about {cases} cases would settle it"),
                None => "no number of cases settles a figure so near its limit".into(),
            }
        );
        undecided(check, self.confidence.is_some(), &reason)
    }
}

/// Whether a baseline holds each case of `record`, with the same prediction.
pub(super) fn is_as_accepted(record: &Record) -> bool {
    record.cases.iter().all(|case| case.accepted.is_some() && !case.has_changed())
}

/// To two significant digits.
fn rounded_up(count: f64) -> u64 {
    let count = (count.ceil() as u64).max(1);
    count.next_multiple_of(10_u64.pow(count.ilog10().saturating_sub(1)))
}

/// One verdict for a gate on every class: that of the class that does worst.
pub(super) fn worst_of(checks: Vec<Check>) -> Option<Check> {
    let (count, failed) = (checks.len(), checks.iter().filter(|check| !check.passed).count());
    let distance = |check: &Check| {
        let distance = check.value.zip(check.limit).map(|(value, limit)| (value - limit).abs());
        // Among failures the farthest from the limit is worst, and among passes the nearest.
        distance.map_or(0.0, |distance| if check.passed { distance } else { -distance })
    };
    let rank = |check: &Check| (check.passed, check.undecided != check.passed);
    let mut worst = (checks.into_iter())
        .min_by(|a, b| rank(a).cmp(&rank(b)).then(distance(a).total_cmp(&distance(b))))?;
    worst.message = match failed {
        0 => format!("all {count} classes pass; at worst, {}", worst.message),
        _ => format!("{failed} of {count} classes fail; at worst, {}", worst.message),
    };
    Some(worst)
}
