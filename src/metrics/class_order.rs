//! Finds out whether a model tells the classes apart, but lists them in another order.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

/// A case's label, and its prediction if there is one.
pub type LabelAndPrediction = (usize, Option<usize>);

/// How often each label met each prediction.
type Counts = HashMap<(usize, usize), usize>;

/// Whether each case is right in the order that the other cases suggest. An order that was fitted
/// to a case would make it right whatever the model does.
pub fn hits(outcomes: &[LabelAndPrediction]) -> Vec<bool> {
    hits_by(&confusion(outcomes), outcomes)
}

/// For each of the model's `classes` outputs, the label that it stands for.
pub fn best(outcomes: &[LabelAndPrediction], classes: usize) -> Vec<usize> {
    best_by(confusion(outcomes), classes)
}

pub fn confusion(outcomes: &[LabelAndPrediction]) -> Counts {
    outcomes.iter().filter_map(|&(label, prediction)| Some((label, prediction?))).counts()
}

/// [`hits`], for `outcomes` that are counted already.
pub fn hits_by(counts: &Counts, outcomes: &[LabelAndPrediction]) -> Vec<bool> {
    // The two largest counts of each label, and of each prediction.
    let mut largest: [HashMap<usize, [usize; 2]>; 2] = Default::default();
    for (&(label, prediction), &count) in counts {
        for (largest, key) in largest.iter_mut().zip([label, prediction]) {
            let [first, second] = largest.entry(key).or_default();
            (*first, *second) = (count.max(*first), count.min(*first).max(*second));
        }
    }
    let is_hit = |&(label, prediction): &LabelAndPrediction| {
        let Some(prediction) = prediction else { return false };
        let others = counts[&(label, prediction)] - 1;
        // If it is not the largest itself, it is no larger than the second.
        largest[0][&label][1].max(largest[1][&prediction][1]) < others
    };
    outcomes.iter().map(is_hit).collect()
}

/// [`best`], for outcomes that are counted already.
pub fn best_by(counts: Counts, classes: usize) -> Vec<usize> {
    let cells = counts.into_iter().sorted_by_key(|&((label, output), count)| {
        (Reverse(count), label != output, label, output)
    });
    // Classes that the cases say nothing about stay where they are, if they can.
    let unmoved = (0..classes).map(|class| (class, class));
    let (mut order, mut is_placed) = (vec![None; classes], vec![false; classes]);
    for (label, output) in cells.map(|(cell, _)| cell).chain(unmoved) {
        if order[output].is_none() && !is_placed[label] {
            (order[output], is_placed[label]) = (Some(label), true);
        }
    }
    let mut left = is_placed.into_iter().positions(|is_placed| !is_placed);
    order.into_iter().filter_map(|label| label.or_else(|| left.next())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_undone_and_guessing_gains_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for classes in [2, 5, 40] {
            let mut order = (0..classes).collect_vec();
            random.shuffle(&mut order);
            let shuffled = (0..4 * classes)
                .map(|case| (order[case % classes], Some(case % classes)))
                .collect_vec();
            assert_eq!(best(&shuffled, classes), order);
            assert!(hits(&shuffled).into_iter().all(|hit| hit));
            let constant = shuffled.iter().map(|&(label, _)| (label, Some(0))).collect_vec();
            assert!(!hits(&constant).contains(&true));
            assert!(best(&constant, classes).into_iter().sorted().eq(0..classes));
        }
        let alone = (0..100).map(|label| (label, Some(99 - label))).collect_vec();
        assert!(!hits(&alone).contains(&true));
    }
}
