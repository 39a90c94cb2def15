//! The rules of the summary and the detail table.

use std::cmp::Ordering;

use itertools::Itertools;

use super::Timing;

/// The timings that compete: those of one model, data type and batch size.
#[derive(Debug)]
pub struct ModelRanking<'a> {
    pub name: &'a str,
    pub data_type: Option<&'a str>,
    pub batch: usize,
    pub timings: Vec<&'a Timing>,
    baseline: &'a str,
}

/// A timing, and the baseline's timing that it is held against.
#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub timing: &'a Timing,
    /// Absent if the baseline has no measurement that fits.
    pub reference: Option<&'a Timing>,
}

/// A figure over the baseline's, with the words for a lower and a higher one. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(f64, [&'static str; 2]);

impl<'a> ModelRanking<'a> {
    /// In the order in which the models first occur.
    pub(super) fn among(timings: &[&'a Timing], baseline: &'a str) -> Vec<Self> {
        let first = |name: &str| timings.iter().position(|timing| timing.model == name);
        let key = |timing: &&'a Timing| (first(&timing.model), &timing.data_type, timing.batch);
        let sorted = timings.iter().copied().sorted_by_cached_key(key).collect_vec();
        let model = |timings: &[&'a Timing]| {
            let Timing { model: name, data_type, batch, .. } = timings[0];
            let (data_type, timings) = (data_type.as_deref(), timings.to_vec());
            Self { name, data_type, batch: *batch, timings, baseline }
        };
        sorted.chunk_by(|one, other| key(one) == key(other)).map(model).collect()
    }

    /// The runtime's fastest configuration against the baseline's fastest. If all of its
    /// configurations failed, the first of them. `None` if the runtime lacks the model.
    pub fn summary(&self, runtime: &str) -> Option<Standing<'a>> {
        let first = self.timings.iter().copied().find(|timing| timing.runtime == runtime)?;
        Some(Standing {
            timing: self.fastest(runtime, |_| true).unwrap_or(first),
            reference: self.fastest(self.baseline, |_| true),
        })
    }

    /// Every configuration against the baseline's fastest at the same taskset and thread count.
    pub fn detail(&self) -> Vec<Standing<'a>> {
        let cores = |timing: &'a Timing| (timing.taskset.as_deref(), timing.threads);
        let standing = |timing: &'a Timing| Standing {
            timing,
            reference: self.fastest(self.baseline, |other| cores(other) == cores(timing)),
        };
        let mut standings = self.timings.iter().copied().map(standing).collect_vec();
        standings.sort_by_key(|it| (cores(it.timing), it.timing.runtime != self.baseline));
        standings
    }

    fn fastest(&self, runtime: &str, fits: impl Fn(&'a Timing) -> bool) -> Option<&'a Timing> {
        let own = self.timings.iter().copied().filter(|&it| it.runtime == runtime && fits(it));
        let measured = own.filter_map(|timing| Some((timing.figures()?.latency_ms, timing)));
        measured.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, timing)| timing)
    }
}

impl Standing<'_> {
    pub fn is_reference(&self) -> bool {
        self.reference.is_some_and(|reference| std::ptr::eq(reference, self.timing))
    }

    pub fn latency(self) -> Option<Ratio> {
        let (own, baseline) = (self.timing.figures()?, self.reference?.figures()?);
        Some(Ratio(own.latency_ms / baseline.latency_ms, ["faster", "slower"]))
    }

    pub fn memory(self) -> Option<Ratio> {
        let (own, baseline) = (self.timing.figures()?, self.reference?.figures()?);
        Some(Ratio(own.memory_kb? / baseline.memory_kb?, ["smaller", "larger"]))
    }
}

impl Ratio {
    /// `Equal` where the factor would read as 1.00.
    pub fn ordering(self) -> Ordering {
        if self.factor() < 1.005 { Ordering::Equal } else { self.0.total_cmp(&1.0) }
    }

    /// Such as `1.49x faster`.
    pub fn describe(self) -> String {
        let Self(_, [lower, higher]) = self;
        match self.ordering() {
            Ordering::Less => format!("{:.2}x {lower}", self.factor()),
            Ordering::Equal => "same".into(),
            Ordering::Greater => format!("{:.2}x {higher}", self.factor()),
        }
    }

    fn factor(self) -> f64 {
        self.0.max(self.0.recip())
    }
}
