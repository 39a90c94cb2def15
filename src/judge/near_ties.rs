//! What the scores tell of predictions that have changed.

use itertools::Itertools;

use super::verdicts::ROUNDING_ADVICE;
use crate::record::{Accepted, Record};

/// Ends a verdict on changed predictions, if the scores show why: the runtime ignores its input, or
/// rounding could have changed most of them.
pub fn explain_changes(record: &Record) -> Option<String> {
    let changed = || record.cases.iter().filter(|case| case.has_changed());
    changed().next().filter(|_| record.is_repeatable())?;
    if record.has_come_to_ignore_its_input() {
        let cases = record.cases.len();
        return Some(format!(". All {cases} cases got the very same output, whatever their input"));
    }
    let scale = record.scale();
    // For each near-tie, whether it is within one step.
    let near = changed().filter_map(|case| {
        let before = case.predicted_before()?;
        // Scores that are all alike are a lost answer, and no tie between two classes.
        let is_flat = case.top5.iter().map(|best| best.score).all_equal();
        (!is_flat || case.top5.len() == 2 && case.top5[0].score != 0.0).then_some(())?;
        if let Some(now) = case.decision.as_ref().filter(|_| scale.is_detector()) {
            let is_near = |class| {
                scale.probability(case, class).is_some_and(|found| scale.is_near_threshold(found))
            };
            let is_disputed =
                |class: &usize| before.classes().contains(class) != now.classes().contains(class);
            let mut disputed = record.detected_classes(&scale).filter(is_disputed);
            return disputed.all(is_near).then_some(false);
        }
        let (old_class, new_class) = (*before.classes().first()?, case.prediction()?);
        let (before, now) = (case.score_of(old_class)?, case.score_of(new_class)?);
        // A baseline has the scores from before, and they must be as near.
        let was_near = |accepted: &Accepted| {
            Some(scale.is_near_tie(accepted.score_of(old_class)?, accepted.score_of(new_class)?))
        };
        let is_near = scale.is_near_tie(now, before)
            && case.accepted.iter().all(|accepted| was_near(accepted) == Some(true));
        is_near.then(|| scale.is_one_step(now - before))
    });
    let near: Vec<bool> = near.collect();
    let is_one_step = near.iter().all(|&is_one_step| is_one_step);
    let closeness = if is_one_step { ", one step of the output apart at most" } else { "" };
    let share = match (near.len(), changed().count()) {
        (1, 1) => "It is a near-tie".into(),
        (near, all) if near == all => "All are near-ties".into(),
        (near, all) if near * 2 > all => format!("{near} of them are near-ties"),
        _ => return None,
    };
    Some(format!(". {share}{closeness}. {ROUNDING_ADVICE}"))
}
