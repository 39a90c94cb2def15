//! What a test case holds before preprocessing, and which cases stand for a data set.

use std::collections::HashMap;

pub use boardcheck_pixels::Picture;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::tensor::Tensor;

/// The content of one test case.
#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    Image(Picture),
    /// A table row or a ready-made tensor, without a batch axis.
    Row(Tensor),
    /// A tensor for each input of a model with several, by the input's name.
    Named(Vec<(String, Tensor)>),
}

impl Sample {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Image(picture) => picture.pixels.len(),
            Self::Row(row) => row.bytes().len(),
            Self::Named(rows) => rows.iter().map(|(_, row)| row.bytes().len()).sum(),
        }
    }
}

/// A few ids spread over a data set, whose contents a record hashes whatever is chosen.
pub fn spot_checks(length: usize) -> impl Iterator<Item = usize> {
    (0..length).step_by(length.div_ceil(32).max(1))
}

/// Whether two names mean the same input. TensorFlow exports `x` as `serving_default_x:0`.
pub fn is_same_input(a: &str, b: &str) -> bool {
    let plain = |name: &'_ str| {
        name.trim_start_matches("serving_default_").trim_end_matches(":0").to_lowercase()
    };
    plain(a) == plain(b)
}

/// One case of each class, then a second of each, and so on. The order is the same on every run.
pub fn spread(mut ids: Vec<usize>, labels: &[usize]) -> Vec<usize> {
    // Neighbours in a data set are often alike: the same writer, or related breeds.
    let scatter = |number: usize| xxh3_64(&(number as u64).to_le_bytes());
    ids.sort_by_cached_key(|&id| scatter(id));
    // A class goes by its first case here, so that the numbering of the labels does not matter.
    let mut taken: HashMap<usize, (usize, usize)> = HashMap::new();
    let mut turns: Vec<_> = (ids.into_iter())
        .map(|id| {
            let (turn, first) =
                taken.entry(labels[id]).and_modify(|(turn, _)| *turn += 1).or_insert((0, id));
            (*turn, scatter(*first), id)
        })
        .collect();
    turns.sort_unstable();
    turns.into_iter().map(|(.., id)| id).collect()
}

/// As [`spread`], but after one case of each class, classes come in proportion to their size. So a
/// figure on the first of them estimates the figure on all.
pub fn stratified(ids: Vec<usize>, labels: &[usize]) -> Vec<usize> {
    let sizes = ids.iter().counts_by(|&id| labels[id]);
    let mut taken: HashMap<usize, usize> = HashMap::new();
    let due = |id: usize| {
        let turn = *taken.entry(labels[id]).and_modify(|turn| *turn += 1).or_default();
        let share = if turn == 0 { 0.0 } else { (turn as f64 + 0.5) / sizes[&labels[id]] as f64 };
        (share, id)
    };
    let order = spread(ids, labels).into_iter().map(due).sorted_by(|a, b| a.0.total_cmp(&b.0));
    order.map(|(_, id)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_classes_are_not_crowded_out() {
        let labels = [vec![0; 90], vec![1; 8], vec![2; 2]].concat();
        let order = spread((0..100).collect(), &labels);
        let counts = order[..12].iter().counts_by(|&id| labels[id]);
        assert_eq!([counts[&0], counts[&1], counts[&2]], [5, 5, 2]);
        assert!(order.into_iter().sorted().eq(0..100));
        for (count, expected) in [(3, [1, 1, 1]), (50, [45, 4, 1])] {
            let order = stratified((0..100).collect(), &labels);
            let counts = order[..count].iter().counts_by(|&id| labels[id]);
            assert_eq!([counts[&0], counts[&1], counts[&2]], expected);
        }
    }
}
