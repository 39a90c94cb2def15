//! Orders cases so that every start of the list is spread evenly over the classes.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

/// One case of each class, then a second of each, and so on. The order is the same on every run.
pub fn spread(mut ids: Vec<usize>, labels: &[usize]) -> Vec<usize> {
    // Neighbours in a data set are often alike: the same writer, or related breeds.
    let scatter = |number: usize| xxh3_64(&(number as u64).to_le_bytes());
    ids.sort_by_cached_key(|&id| scatter(id));
    let mut taken: HashMap<usize, usize> = HashMap::new();
    let mut turns: Vec<_> = (ids.into_iter())
        .map(|id| {
            let turn = taken.entry(labels[id]).and_modify(|turn| *turn += 1).or_default();
            (*turn, scatter(labels[id]), id)
        })
        .collect();
    turns.sort_unstable();
    turns.into_iter().map(|(.., id)| id).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn rare_classes_are_not_crowded_out() {
        let labels = [vec![0; 90], vec![1; 8], vec![2; 2]].concat();
        let order = spread((0..100).collect(), &labels);
        let counts = order[..12].iter().counts_by(|&id| labels[id]);
        assert_eq!([counts[&0], counts[&1], counts[&2]], [5, 5, 2]);
        assert!(order.into_iter().sorted().eq(0..100));
    }
}
