//! What there is to say about one trial, for every output alike.

use itertools::Itertools;

use crate::judge::baseline;
use crate::record::comparison::Comparison;
use crate::record::suite::{Change, Costs, Trial, TrialStatus};
use crate::record::{Check, Header};
use crate::report::blocks::{Report, Row};
use crate::report::review::{Review, cost_figures};
use crate::report::words::counted;

const NO_GATE: &str = "it has no gate, so nothing was judged";

/// A trial with its figures before and after.
pub struct Findings<'a> {
    pub trial: &'a Trial,
    pub costs_before: Costs,
    pub costs: Costs,
    /// Against the reference, and against the accepted answers. The first has the costs.
    pub reviews: Vec<Review>,
}

impl<'a> Findings<'a> {
    pub fn of(trial: &'a Trial) -> Self {
        let Trial { record, comparison, benchmark, checks, .. } = trial;
        let [measured, of_reference] =
            [benchmark, &trial.reference_benchmark].map(|it| Costs::of_benchmark(it.as_ref()?));
        let costs = measured.or_else(|| record.as_ref().map(Costs::of_record)).unwrap_or_default();
        let since = trial.since_accepted.as_ref().filter(|_| comparison.is_none());
        let costs_before = of_reference.unwrap_or(Costs {
            median_ms: since.and_then(|since| since.median_ms[0]),
            memory_mb: since.and_then(|since| since.memory_mb[0]),
            emulated: since.is_some() && costs.emulated,
            ..trial.sizes_before
        });
        let mut reviews = reviews(trial);
        if let Some(first) = reviews.first_mut() {
            let unmeasured = comparison.as_ref().filter(|_| costs_before.median_ms.is_none());
            let in_the_runs = unmeasured.and_then(times_in_the_runs);
            let is_repeated = in_the_runs.is_some() && benchmark.is_none();
            let after = Costs { median_ms: costs.median_ms.filter(|_| !is_repeated), ..costs };
            first.costs = cost_figures(costs_before, after, checks);
            first.costs.extend(in_the_runs);
        }
        Self { trial, costs_before, costs, reviews }
    }

    /// Against the reference or, without one, against the accepted answers.
    pub fn change(&self) -> Option<Change> {
        self.reviews.first()?.change
    }

    /// What a reader should know although it fails nothing, in a few words each.
    pub fn remarks(&self) -> Vec<String> {
        let Trial { checks, retries, comparison, verification, since_accepted, .. } = self.trial;
        let mut all = Vec::from_iter(retries.iter().map(|retry| format!("retried: {retry}")));
        all.extend(since_accepted.iter().filter_map(|since| since.runtime_change()));
        all.extend(self.skipped());
        if self.trial.status().is_failure() {
            return all;
        }
        let unshared = comparison.iter().map(|both| &both.unshared);
        all.extend(unshared.filter_map(|cases| {
            let (count, first) = (counted(cases.len(), "case"), cases.first()?);
            Some(format!("{count} not compared, first {}: {}", first.name, first.reason))
        }));
        let undecided = checks.iter().filter(|check| check.undecided);
        let undecided = undecided.map(|check| &check.name).unique().join(", ");
        all.extend((!undecided.is_empty()).then(|| format!("undecided: {undecided}")));
        let cases = self.trial.record.iter().flat_map(|record| &record.cases);
        let has_news = |check: &&Check| match &*check.name {
            baseline::GATE => cases.clone().any(|case| case.accepted.is_none()),
            "placement" => since_accepted.iter().any(|it| it.placement[0] != it.placement[1]),
            "verify" => verification.iter().any(|found| !found.not_judged.is_empty()),
            _ => false,
        };
        all.extend(checks.iter().filter(has_news).map(|check| check.message.clone()));
        all
    }

    fn skipped(&self) -> Option<String> {
        let record = self.trial.record.as_ref()?;
        let (count, reason) = (record.skipped.len(), &record.skipped.first()?.reason);
        let all = count + record.cases.len();
        Some(format!("{count} of {all} cases were skipped as unreadable, first {reason}"))
    }

    /// The reviews, the verdicts that are `shown`, and up to `most` lines of what was accepted.
    pub fn describe(self, report: &mut Report, shown: fn(&Check) -> bool, most: usize) {
        let Trial { checks, error, accepted, retries, .. } = self.trial;
        let skipped = self.skipped();
        self.reviews.into_iter().for_each(|review| review.describe(report));
        let verdicts = checks.iter().filter(|check| shown(check)).map(|check| {
            let word = if check.passed { "PASS" } else { "FAIL" };
            format!("{word} {}: {}", check.name, check.message)
        });
        let ungated = (self.trial.status() == TrialStatus::Ungated).then(|| NO_GATE.into());
        let remarks = verdicts.chain(error.clone()).chain(skipped).chain(ungated).collect_vec();
        report.list("Verdicts", usize::MAX, remarks.into_iter());
        report.list("Retries", usize::MAX, retries.iter().cloned());
        report.list("Accepting", most, accepted.iter().cloned());
    }
}

/// A baseline's verdict lists the added cases, and that of `verify` what it could not judge.
pub fn needs_reading(check: &Check) -> bool {
    !check.passed || check.undecided || [baseline::GATE, "verify"].contains(&&*check.name)
}

fn reviews(Trial { record, comparison, benchmark, checks, .. }: &Trial) -> Vec<Review> {
    let of_reference = comparison.as_ref().map(|both| Review::of_comparison(both, checks));
    // With a reference, the limits on a change are about that one.
    let own_checks = if comparison.is_some() { &[][..] } else { checks };
    let of_accepted = record.as_ref().and_then(|record| Review::of_record(record, own_checks));
    let mut reviews = Vec::new();
    for (what, review) in [("the reference", of_reference), ("the accepted answers", of_accepted)] {
        let Some(review) = review else { continue };
        let headline = format!("Against {what}. {}", review.headline);
        reviews.push(Review { headline, costs: Vec::new(), ..review });
    }
    if reviews.is_empty() && benchmark.is_some() {
        reviews.push(Review { headline: "What the model takes.".into(), ..Review::default() });
    }
    reviews
}

/// Where the reference was not measured, its run still tells its speed, if it ran the same way.
fn times_in_the_runs(Comparison { a, b, figures, .. }: &Comparison) -> Option<Row> {
    let emulated = b.host.emulated;
    let [before, after] =
        figures.map(|side| Costs { median_ms: side.median_ms, emulated, ..Costs::default() });
    let [in_a, in_b] = [a, b].map(|Header { host, backend, settings, .. }| {
        (&host.cpu, host.emulated, &backend.compute, settings.jobs, settings.threads)
    });
    let mut figure = cost_figures(before, after, &[]).pop().filter(|_| in_a == in_b)?;
    figure[0].text += " in the test runs";
    Some(figure)
}
