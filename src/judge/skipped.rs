//! What cases that could not be read do to a verdict.

use std::str::FromStr;

use boardcheck_settings::MAX_SKIPPED;
use serde::{Deserialize, Serialize};

use super::verdicts::Sample;
use crate::record::{Check, Record};
use crate::values::fraction;

/// How many cases may be skipped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipLimit {
    Cases(usize),
    Share(f64),
}

impl FromStr for SkipLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let share = || fraction(text).ok().filter(|&share| share < 1.0).map(Self::Share);
        (text.parse().ok().map(Self::Cases).or_else(share))
            .ok_or("give a number of cases, such as 3, or a share below 100%, such as 0.5%")
    }
}

const GATE: &str = "max-skipped";
fn remedy() -> String {
    format!("repair them, or state with {MAX_SKIPPED} how many may be left out")
}

impl Sample {
    /// The skipped cases that count against the other gates: all, unless they have a gate of their own.
    pub fn misses(&self) -> usize {
        if self.max_skipped.is_some() { 0 } else { self.skipped }
    }

    /// Says so in a verdict whose figure counts each skipped case as a miss.
    pub fn noting_misses(&self, mut check: Check) -> Check {
        if let count @ 1.. = self.misses() {
            check.message += &format!("; {count} skipped cases count as misses");
            if !check.passed {
                check.message += &format!(": {}", remedy());
            }
        }
        check
    }

    /// Fails a verdict whose figure leaves out the skipped cases, since any of them could fail it.
    pub fn unless_skipped(&self, mut check: Check) -> Check {
        if check.passed && self.misses() > 0 {
            check.passed = false;
            check.message += &format!(", but {} cases were skipped: {}", self.skipped, remedy());
        }
        check
    }

    pub fn judge_skipped(&self) -> Option<Check> {
        let (skipped, all) = (self.skipped, self.skipped + self.cases);
        let most = match self.max_skipped? {
            SkipLimit::Cases(count) => count,
            // 29% of 100 is 28.999... in floating point.
            SkipLimit::Share(share) => (share * all as f64 + 1e-9) as usize,
        };
        let relation = if skipped <= most { "within" } else { "more than" };
        let message =
            format!("{skipped} of {all} cases were skipped, {relation} the maximum of {most}");
        let check = Check::new(GATE, skipped <= most, message);
        Some(check.with_numbers(skipped as f64, most as f64))
    }
}

/// The failure of `gate`, which needs every case, if `record` skipped some with no limit stated.
pub fn skipped_unasked(gate: &str, record: &Record) -> Option<Check> {
    let skipped = record.skipped.len();
    (skipped > 0 && record.checks.iter().all(|check| check.name != GATE))
        .then(|| Check::new(gate, false, format!("{skipped} cases were skipped: {}", remedy())))
}
