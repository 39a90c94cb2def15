//! Whether the accelerator still takes the operators that it took.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::record::Check;
use crate::record::suite::SinceAccepted;
use crate::target::runtime::Placement;

/// The check's name.
pub const GATE: &str = "placement";
pub const IDLE: &str = "the accelerator takes no operator, so the CPU was tested in its place";

type Counts = BTreeMap<String, usize>;

/// `None` if the baseline holds no placement.
pub(super) fn check(since: &SinceAccepted) -> Option<Check> {
    let [Some(before), now] = &since.placement else { return None };
    let Some(now) = now else {
        let message = format!(
            "the runtime no longer tells which operators the accelerator takes. In the baseline \
             it {before}"
        );
        return Some(Check::new(GATE, false, message));
    };
    let lost = fallen_back(before, now, since.model_sha256.iter().all_equal());
    let mut message = format!("the accelerator takes {} operators", share_taken(now));
    message += &match before == now {
        true => ", as in the baseline".into(),
        false => format!(", and took {} in the baseline", share_taken(before)),
    };
    let mut added = beyond(&now.fallback, &before.fallback);
    added.retain(|kind, _| !lost.contains_key(kind));
    let gained = beyond(&now.delegated, &before.delegated);
    for (what, counts) in
        [("fell back to the CPU", &lost), ("new on the CPU", &added), ("newly taken", &gained)]
    {
        if !counts.is_empty() {
            let listed = counts.iter().map(|(kind, count)| format!("{count} {kind}")).join(", ");
            message += &format!("; {what}: {listed}");
        }
    }
    Some(Check::none_allowed(GATE, total(&lost), message))
}

/// The operators that the accelerator has lost. Those that left the model are not among them.
fn fallen_back(before: &Placement, now: &Placement, is_same_model: bool) -> Counts {
    let mut fewer = beyond(&before.delegated, &now.delegated);
    // Work has moved to the CPU, even if it has other names there.
    let has_moved = total(&now.delegated) < total(&before.delegated)
        && total(&now.fallback) > total(&before.fallback);
    if !is_same_model && !has_moved {
        let more_left = beyond(&now.fallback, &before.fallback);
        fewer.retain(|kind, count| {
            *count = (*count).min(more_left.get(kind).copied().unwrap_or(0));
            *count > 0
        });
    }
    fewer
}

/// What `one` has more of than `other`.
fn beyond(one: &Counts, other: &Counts) -> Counts {
    let more = |(kind, &count): (&String, &usize)| {
        let more = count.saturating_sub(other.get(kind).copied().unwrap_or(0));
        (more > 0).then(|| (kind.clone(), more))
    };
    one.iter().filter_map(more).collect()
}

pub(super) fn total(counts: &Counts) -> usize {
    counts.values().fold(0, |sum, &count| sum.saturating_add(count))
}

/// Such as `4 of 6`.
pub fn share_taken(placement: &Placement) -> String {
    let taken = total(&placement.delegated);
    format!("{taken} of {}", taken.saturating_add(total(&placement.fallback)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is an operator, and a capital one is taken.
    fn judged(sides: [&str; 2], models: [&str; 2]) -> Check {
        let placement = sides.map(|letters| {
            let mut found = Placement::default();
            for letter in letters.chars() {
                let side =
                    if letter.is_uppercase() { &mut found.delegated } else { &mut found.fallback };
                *side.entry(letter.to_uppercase().to_string()).or_default() += 1;
            }
            (!letters.is_empty()).then_some(found)
        });
        let model_sha256 = models.map(String::from);
        check(&SinceAccepted { placement, model_sha256, ..SinceAccepted::default() }).unwrap()
    }

    #[test]
    fn only_work_that_moves_to_the_cpu_fails() {
        for (sides, passes, words) in [
            (["CCFs", "CCFs"], true, "takes 3 of 4 operators, as in the baseline"),
            (["CCFs", "ccFs"], false, "took 3 of 4 in the baseline; fell back to the CPU: 2 C"),
            (["CCFs", "CCfS"], false, "fell back to the CPU: 1 F; newly taken: 1 S"),
            (["CCFs", "CCFS"], true, "newly taken: 1 S"),
            (["CCFs", "CFs"], true, "takes 2 of 3 operators, and took 3 of 4"),
            (["CCFs", "CCFps"], true, "new on the CPU: 1 P"),
            (["CCFs", "ttFs"], false, "fell back to the CPU: 2 C; new on the CPU: 2 T"),
            (["CCCs", "cDDDDs"], false, "fell back to the CPU: 1 C; newly taken: 4 D"),
            (["CCFs", ""], false, "no longer tells"),
        ] {
            let check = judged(sides, ["old", "new"]);
            assert!(check.passed == passes && check.message.contains(words), "{check:?}");
        }
        assert!(!judged(["CCF", "F"], ["same", "same"]).passed, "no operator left this model");
    }
}
