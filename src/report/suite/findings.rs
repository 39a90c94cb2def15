//! What there is to say about one trial, for every output alike.

use serde::Serialize;

use crate::judge::baseline;
use crate::metrics::share;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::record::suite::{Trial, TrialStatus};
use crate::record::{Case, Check, Record};
use crate::report::review::{Costs, Figure, Review, cost_figures};

pub const NO_GATE: &str = "it has no gate, so nothing was judged";

/// A trial with its figures before and after. The text is not escaped.
pub struct Findings<'a> {
    pub trial: &'a Trial,
    /// Against the reference or, without one, against the accepted answers.
    pub change: Option<Change>,
    pub costs_before: Costs,
    pub costs: Costs,
    /// Against the reference, and against the accepted answers. The first has the costs.
    pub reviews: Vec<Review>,
    /// The verdicts that need reading, the error and the skipped cases.
    pub remarks: Vec<String>,
}

/// The cases that both sides ran. All but the first two figures need ground truth.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub cases: usize,
    pub changed: usize,
    pub accuracy_before: Option<f64>,
    pub accuracy_after: Option<f64>,
    pub broken: Option<usize>,
    pub fixed: Option<usize>,
}

impl Change {
    fn of_comparison(Comparison { cases, flips, accuracy, .. }: &Comparison) -> Self {
        Self {
            cases: *cases,
            changed: flips.len(),
            accuracy_before: accuracy.and_then(|both| share(both.a_correct, *cases)),
            accuracy_after: accuracy.and_then(|both| share(both.b_correct, *cases)),
            broken: accuracy.map(|both| both.lost),
            fixed: accuracy.map(|both| both.gained),
        }
    }

    fn since_accepted(record: &Record) -> Option<Self> {
        let known = || record.cases.iter().filter(|case| case.predicted_before().is_some());
        let labelled = |test: fn(&Case) -> bool| {
            record.has_labels().then(|| known().filter(|case| test(case)).count())
        };
        let cases = known().count();
        (cases > 0).then(|| Self {
            cases,
            changed: known().filter(|case| case.has_changed()).count(),
            accuracy_before: labelled(Case::was_correct).and_then(|right| share(right, cases)),
            accuracy_after: labelled(Case::is_correct).and_then(|right| share(right, cases)),
            broken: labelled(|case| case.was_correct() && !case.is_correct()),
            fixed: labelled(|case| !case.was_correct() && case.is_correct()),
        })
    }
}

impl<'a> Findings<'a> {
    pub fn of(trial: &'a Trial) -> Self {
        let (record, comparison) = (trial.record.as_ref(), trial.comparison.as_ref());
        let change =
            comparison.map(Change::of_comparison).or_else(|| Change::since_accepted(record?));
        let costs = measured(trial.benchmark.as_ref(), record.map(Costs::of).unwrap_or_default());
        let sizes = Costs {
            model_bytes: trial.sizes_before.model_bytes,
            activation_bytes: trial.sizes_before.activation_bytes,
            ..Costs::default()
        };
        let costs_before = measured(trial.reference_benchmark.as_ref(), sizes);
        let mut findings =
            Self { trial, change, costs_before, costs, reviews: Vec::new(), remarks: Vec::new() };
        (findings.reviews, findings.remarks) = (findings.reviews(), findings.remarks());
        findings
    }

    pub fn skipped(&self) -> usize {
        self.trial.record.as_ref().map_or(0, |record| record.skipped.len())
    }

    pub fn is_empty(&self) -> bool {
        self.reviews.is_empty() && self.remarks.is_empty() && self.trial.accepted.is_empty()
    }

    fn reviews(&self) -> Vec<Review> {
        let Trial { record, comparison, checks, .. } = self.trial;
        let against = |what: &str, review: Review| Review {
            headline: format!("Against {what}. {}", review.headline),
            costs: Vec::new(),
            ..review
        };
        let of_reference = comparison
            .iter()
            .map(|both| against("the reference", Review::of_comparison(both, checks)));
        // With a reference, the limits on a change are about that one.
        let own_checks = if comparison.is_some() { &[][..] } else { checks };
        let of_accepted = record.as_ref().and_then(|record| Review::of_record(record, own_checks));
        let mut reviews = Vec::from_iter(
            of_reference.chain(of_accepted.map(|review| against("the accepted answers", review))),
        );
        if reviews.is_empty() && self.trial.benchmark.is_some() {
            reviews.push(Review { headline: "What the model takes.".into(), ..Review::default() });
        }
        if let Some(first) = reviews.first_mut() {
            let unmeasured = comparison.as_ref().filter(|_| self.costs_before.median_ms.is_none());
            let in_the_runs = unmeasured.and_then(times_in_the_runs);
            let is_repeated = in_the_runs.is_some() && self.trial.benchmark.is_none();
            let costs =
                Costs { median_ms: self.costs.median_ms.filter(|_| !is_repeated), ..self.costs };
            first.costs = cost_figures(self.costs_before, costs, checks);
            first.costs.extend(in_the_runs);
        }
        reviews
    }

    fn remarks(&self) -> Vec<String> {
        let Trial { checks, error, record, .. } = self.trial;
        // A baseline's verdict lists the added cases, and that of `verify` what it could not judge.
        let needs_reading = |check: &&Check| {
            !check.passed || check.undecided || [baseline::GATE, "verify"].contains(&&*check.name)
        };
        let verdict = |check: &Check| {
            format!(
                "{} {}: {}",
                if check.passed { "PASS" } else { "FAIL" },
                check.name,
                check.message
            )
        };
        let skipped = record.as_ref().and_then(|record| {
            let (count, first) = (record.skipped.len(), record.skipped.first()?);
            let all = count + record.cases.len();
            Some(format!(
                "{count} of {all} cases were skipped as unreadable, first {}",
                first.reason
            ))
        });
        let ungated = (self.trial.status() == TrialStatus::Ungated).then(|| NO_GATE.into());
        let verdicts = checks.iter().filter(needs_reading).map(verdict);
        verdicts.chain(error.clone()).chain(skipped).chain(ungated).collect()
    }
}

/// `known`, with what a benchmark found in its place.
fn measured(benchmark: Option<&Benchmark>, known: Costs) -> Costs {
    let costs = benchmark.and_then(|benchmark| {
        let row = benchmark.rows.first()?;
        let measured = row.measurement.as_ref()?;
        let activations = row.footprint.and_then(|sizes| sizes.activation_bytes);
        Some(Costs {
            model_bytes: row.footprint.map(|sizes| sizes.file_bytes),
            activation_bytes: measured.backend.arena_bytes.or(activations),
            memory_mb: measured.vmhwm_kb.map(|peak| peak as f64 / 1024.0),
            median_ms: Some(measured.latency_ms.median),
            p99_ms: Some(measured.latency_ms.p99),
            is_emulated: benchmark.host.emulated,
        })
    });
    costs.unwrap_or(known)
}

/// Where the reference was not measured, its run still tells its speed, if it ran the same way.
fn times_in_the_runs(Comparison { a, b, figures, .. }: &Comparison) -> Option<Figure> {
    let [before, after] = figures.map(|side| Costs {
        median_ms: side.median_ms,
        is_emulated: b.host.emulated,
        ..Costs::default()
    });
    let [in_a, in_b] = [a, b].map(|side| {
        (
            &side.host.cpu,
            side.host.emulated,
            &side.backend.compute,
            side.settings.jobs,
            side.settings.threads,
        )
    });
    let mut figure = cost_figures(before, after, &[]).pop().filter(|_| in_a == in_b)?;
    figure[0] += " in the test runs";
    Some(figure)
}
