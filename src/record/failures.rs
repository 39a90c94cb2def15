//! Which of a run's cases failed, and which of those matter most.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Case, Prediction, Record, ScoreScale};

/// What is wrong with a case, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum FailureKind {
    Fault,
    /// Right in the baseline or the validation file, and wrong now.
    Broken,
    Changed,
    Wrong,
    Fixed,
}

impl FailureKind {
    fn of(case: &Case) -> Option<Self> {
        Some(match case.has_changed() {
            _ if case.fault.is_some() => Self::Fault,
            true if case.was_correct() => Self::Broken,
            true if case.is_correct() => Self::Fixed,
            true => Self::Changed,
            false if case.misses_label() => Self::Wrong,
            false => return None,
        })
    }
}

impl Record {
    /// The cases that are faulty, changed or wrong, the gravest first. Classes take turns among
    /// cases that are as grave, so that saturated scores do not fill a short list with one class.
    pub fn failures(&self) -> Vec<&Case> {
        let (scale, mut seen) = (self.scale(), HashMap::new());
        let failures = self.cases.iter().filter_map(|case| {
            let (failure, distance) = (FailureKind::of(case)?, distance(case, &scale));
            let turn = seen.entry((failure, distance.to_bits(), case.label)).or_insert(0_usize);
            *turn += 1;
            Some((failure, distance, *turn, case))
        });
        let sorted =
            failures.sorted_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));
        sorted.map(|failure| failure.3).collect()
    }
}

/// How far the scores are from giving the ground truth or, without that, the earlier prediction.
fn distance(case: &Case, scale: &ScoreScale) -> f32 {
    let wanted = case.truth().filter(|_| !case.is_correct()).or_else(|| case.predicted_before());
    let (Some(wanted), Some(best)) = (wanted, case.top5.first()) else { return 0.0 };
    let from_threshold = |class: usize| {
        let threshold = scale.threshold as f32;
        let found = scale.probability(case, class).unwrap_or(threshold);
        // As a share of the way to the end, or a low threshold would make every miss look slight.
        let room = if found < threshold { threshold } else { 1.0 - threshold };
        (found - threshold).abs() / room.max(f32::EPSILON)
    };
    match (&case.decision, wanted) {
        (Some(Prediction::Labels(found)), Prediction::Labels(wanted)) => {
            let wrong = found.iter().merge_join_by(&wanted, Ord::cmp).filter(|one| !one.is_both());
            wrong.map(|class| from_threshold(*class.into_left())).sum()
        }
        (Some(_), _) if scale.is_detector() => from_threshold(1),
        (_, Prediction::Class(class)) => {
            best.score - case.score_of(class).unwrap_or(case.top5[case.top5.len() - 1].score)
        }
        _ => 0.0,
    }
}
