//! Decides between candidates from the cases that each got right.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::record::comparison::Accuracy;

/// Below this p-value, two candidates are told apart.
const DIFFERENT: f64 = 0.05;
/// Below this one a candidate is dropped. It is stricter, since the test is repeated every round.
pub const HOPELESS: f64 = 0.01;
/// A lead of so few cases never outweighs an earlier place in the order of preference.
const SLIGHT_LEAD: f64 = 2.0;

/// One preprocessing under one label offset.
#[derive(Clone, Debug, Default)]
pub struct Entrant {
    pub trial: usize,
    pub labeling: usize,
    /// Whether the classes may be in any order.
    pub reorders: bool,
    /// How many of its choices need clear evidence.
    pub departures: usize,
    /// Whether quantization clips so much of its input that it needs clear evidence for that too.
    pub saturates: bool,
    /// Whether it got each case right, from the first of the sample on.
    pub hits: Vec<bool>,
    pub dropped: bool,
    /// Whether it runs to the end even if it is dropped, to show what the advice gains.
    pub is_needed: bool,
}

impl Entrant {
    pub fn is_running(&self) -> bool {
        !self.dropped || self.is_needed
    }

    pub fn doubts(&self) -> usize {
        self.departures + usize::from(self.saturates)
    }

    /// Those right among the first `cases`.
    pub fn correct(&self, cases: usize) -> usize {
        self.hits.iter().take(cases).filter(|&&hit| hit).count()
    }

    /// From this one to `other`, on the cases that both ran.
    pub fn duel(&self, other: &Self) -> Accuracy {
        Accuracy::of(self.hits.iter().copied().zip(other.hits.iter().copied()))
    }

    /// The two-sided p-value for the two being equally accurate.
    pub fn p_value(&self, other: &Self) -> f64 {
        self.duel(other).mcnemar_p
    }

    pub fn is_tied_with(&self, other: &Self) -> bool {
        self.p_value(other) >= DIFFERENT
    }

    /// Whether it trails `other` by no more than a standard error.
    pub fn is_close_to(&self, other: &Self) -> bool {
        let Accuracy { lost: wins, gained: losses, .. } = self.duel(other);
        losses as f64 - wins as f64 <= ((wins + losses) as f64).sqrt().max(SLIGHT_LEAD)
    }
}

/// The first of those with the most of the first `cases` right.
fn leader<'a>(entrants: impl Iterator<Item = &'a Entrant>, cases: usize) -> Option<&'a Entrant> {
    entrants.min_by_key(|entrant| Reverse(entrant.correct(cases)))
}

/// Drops those that clearly trail the leader after `cases` cases.
pub fn drop_hopeless(entrants: &mut [Entrant], cases: usize) {
    let running = entrants.iter().filter(|entrant| !entrant.dropped);
    let Some(mut leader) = leader(running, cases).cloned() else { return };
    leader.hits.truncate(cases);
    // An order shows only once each class has several cases, so it is sought while its trial runs.
    let mut running = HashSet::new();
    for entrant in entrants {
        let is_kept = entrant.reorders && running.contains(&entrant.trial);
        entrant.dropped |= !is_kept && entrant.p_value(&leader) < HOPELESS;
        running.extend(entrant.is_running().then_some(entrant.trial));
    }
}

/// The index of the one to recommend, of `entrants` in order of preference.
///
/// The most accurate of many is often ahead by luck. So this takes, of those that can't be told
/// from it, the ones with the fewest doubts, and the first that is close to the best of those.
pub fn recommended(entrants: &[Entrant], cases: usize) -> usize {
    let running = || entrants.iter().filter(|entrant| !entrant.dropped);
    let choose = || {
        let best = leader(running(), cases)?;
        let tied = || running().filter(|entrant| entrant.is_tied_with(best));
        let fewest = tied().map(|entrant| entrant.doubts()).min()?;
        let plainest = || tied().filter(|entrant| entrant.doubts() == fewest);
        let best_plain = leader(plainest(), cases)?;
        let chosen = plainest().find(|entrant| entrant.is_close_to(best_plain))?;
        entrants.iter().position(|entrant| std::ptr::eq(entrant, chosen))
    };
    choose().expect("the leader is never dropped, and is close to itself")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Entrants that get the first so many of 100 cases right, with so many departures.
    fn entrants(figures: &[(usize, usize)]) -> Vec<Entrant> {
        let entrant = |&(correct, departures): &(usize, usize)| Entrant {
            departures,
            hits: (0..100).map(|case| case < correct).collect(),
            ..Entrant::default()
        };
        figures.iter().map(entrant).collect()
    }

    #[test]
    fn a_departure_needs_clear_evidence_and_another_normalization_a_fair_lead() {
        let choice = |figures: &[_]| recommended(&entrants(figures), 100);
        assert_eq!(choice(&[(80, 0), (85, 1)]), 0);
        assert_eq!(choice(&[(80, 0), (86, 1), (88, 2)]), 1);
        assert_eq!(choice(&[(80, 0), (82, 0)]), 0);
        assert_eq!(choice(&[(80, 0), (84, 0)]), 1);
    }

    #[test]
    fn only_the_hopeless_are_dropped() {
        let mut contest = entrants(&[(8, 0), (9, 0), (100, 0), (16, 0)]);
        drop_hopeless(&mut contest, 16);
        let dropped: Vec<bool> = contest.iter().map(|entrant| entrant.dropped).collect();
        assert_eq!(dropped, [true, false, false, false]);
    }
}
