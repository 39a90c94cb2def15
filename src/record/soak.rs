//! What a soak has found so far. Its size does not depend on how long it has run.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::host::MemorySource;

/// A board takes longer than this to heat up.
pub const COLD_SECONDS: f64 = 10.0;
/// The fewest points whose quartiles tell noise from a change.
const FEWEST_POINTS: usize = 8;
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// How long a soak goes on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Length {
    Inferences(u64),
    Seconds(f64),
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = text.parse().ok().filter(|&count| count > 0).map(Self::Inferences);
        // The limit also refuses `30M`, which means months.
        let time =
            humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= LONGEST);
        count.or(time.map(|time| Self::Seconds(time.as_secs_f64()))).ok_or(
            "give a number of inferences, such as 5000, or a time of up to 30 days, such as 90s, \
             30m or 8h",
        )
    }
}

impl fmt::Display for Length {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Inferences(1) => write!(formatter, "1 inference"),
            Self::Inferences(count) => write!(formatter, "{count} inferences"),
            Self::Seconds(time) if time < 1.0 => write!(formatter, "{time:.3} s"),
            Self::Seconds(time) if time < 120.0 => write!(formatter, "{time:.1} s"),
            Self::Seconds(time) if time < 7200.0 => write!(formatter, "{:.1} min", time / 60.0),
            Self::Seconds(time) => write!(formatter, "{:.1} h", time / 3600.0),
        }
    }
}

/// How far a soak had come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub inferences: u64,
    pub seconds: f64,
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, time) = (Length::Inferences(self.inferences), Length::Seconds(self.seconds));
        write!(formatter, "{count} ({time})")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    pub length: Length,
    pub reached: Moment,
    /// `None` while it goes on.
    pub ending: Option<Ending>,
    /// How many cases took turns.
    pub cases: usize,
    /// How long the run had kept the machine busy before the soak began.
    pub lead_in_seconds: f64,
    pub answers: Answers,
    pub memory_source: MemorySource,
    /// The quartiles of the latency in the first [`COLD_SECONDS`], before those points were merged.
    pub opening_ms: Option<[f64; 3]>,
    /// Whether the clock is only the rate that Linux asked for.
    pub clock_is_requested: bool,
    /// What made the firmware hold the cores back at any time.
    pub firmware_limits: Vec<String>,
    /// Each but the last stands for as many answers as the others.
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    /// By Ctrl-C or SIGTERM.
    Interrupted,
    /// The board stopped answering.
    Lost(String),
    /// The runtime crashed, hung or refused an inference.
    Failed(String),
}

/// The answers, each held to the usual one for its input. That is the first, unless the first came
/// only once and another came again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    /// Those that had a first answer to be held to.
    pub compared: u64,
    /// How many of them were not the usual one.
    pub odd: u64,
    pub began: Option<Onset>,
    /// How many cases had a first answer that was not their usual one.
    pub odd_firsts: usize,
    /// One of those.
    pub odd_first_case: Option<usize>,
    /// The most that a score has differed from the first answer's.
    pub largest_difference: f32,
    pub changes_predictions: bool,
}

/// The earliest odd answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Onset {
    pub at: Moment,
    /// Its number among the compared answers, from 1.
    pub answer: u64,
    pub case: usize,
}

/// A stretch of a soak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub end: Moment,
    /// A case's median time. Merged stretches have the mean of their medians.
    pub median_ms: f32,
    pub slowest_ms: f32,
    pub odd_answers: u64,
    /// The lowest reading.
    pub memory_kb: Option<u64>,
    /// The highest reading.
    pub celsius: Option<f32>,
    /// The lowest reading.
    pub clock_mhz: Option<u32>,
}

impl Soak {
    /// From 0 to 1.
    pub fn share_done(&self) -> f64 {
        let share = match self.length {
            Length::Inferences(count) => self.reached.inferences as f64 / count as f64,
            Length::Seconds(time) => self.reached.seconds / time,
        };
        share.min(1.0)
    }

    /// The quartiles of the latency in the first tenth, or [`COLD_SECONDS`] if that is less, and in
    /// the last tenth. `None` if the soak is too short.
    pub fn cold_and_hot_ms(&self) -> Option<[[f64; 3]; 2]> {
        let (points, tenth) = (&self.points, self.points.len() / 10);
        let opening = self.opening_ms.filter(|_| self.reached.seconds > 10.0 * COLD_SECONDS);
        let cold = opening.or_else(|| latency_quartiles(&points[..tenth]))?;
        // A runtime that gives no times gives zeros.
        (cold[0] > 0.0).then_some([cold, latency_quartiles(&points[points.len() - tenth..])?])
    }
}

pub fn latency_quartiles(points: &[Point]) -> Option<[f64; 3]> {
    let times = points.iter().map(|point| f64::from(point.median_ms));
    let times = times.sorted_by(f64::total_cmp).collect_vec();
    (times.len() >= FEWEST_POINTS).then(|| [1, 2, 3].map(|part| times[times.len() * part / 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_a_count_or_a_time() {
        assert_eq!("5000".parse(), Ok(Length::Inferences(5000)));
        for (text, seconds) in [("30m", 1800.0), ("1h 30m", 5400.0), ("1.5s", 1.5)] {
            assert_eq!(text.parse(), Ok(Length::Seconds(seconds)));
        }
        for text in ["", "0", "0s", "-5", "5k", "2.5", "30M", "31d", "99999999999999999999"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }
}
