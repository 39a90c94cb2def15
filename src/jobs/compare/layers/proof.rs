//! What it takes for an experiment to prove a cause.

use anyhow::Result;
use itertools::Itertools;

use crate::jobs::experiments::Harm;
use crate::record::comparison::{Culprit, Proof, Sensitivity};

/// Of more suspects than this, none is cleared on its own.
const MOST_CLEARED: usize = 6;

/// Whether nearly all the noise is gone, or most of the noise and of the changed predictions.
pub fn restores(before: Harm, after: Harm) -> bool {
    after.noise <= before.noise / 100.0
        || after.noise <= before.noise / 4.0 && 5 * after.flips <= before.flips
}

/// The fewest of the first `suspects` whose undoing is enough, and the harm that is then left. It
/// starts with the `least` that may be.
pub fn fewest(
    suspects: &[usize],
    least: usize,
    is_enough: impl Fn(Harm) -> bool,
    mut undo: impl FnMut(&[usize]) -> Result<Harm>,
) -> Result<Option<(Vec<usize>, Harm)>> {
    let more = |&count: &usize| {
        (count < suspects.len()).then(|| (count + count.div_ceil(2)).min(suspects.len()))
    };
    let first = suspects.first().map(|_| least.clamp(1, suspects.len()));
    for count in std::iter::successors(first, more) {
        let (mut needed, mut left) = (suspects[..count].to_vec(), undo(&suspects[..count])?);
        if !is_enough(left) {
            continue;
        }
        for suspect in suspects[..count].iter().rev().filter(|_| count <= MOST_CLEARED) {
            let others = needed.iter().copied().filter(|other| other != suspect).collect_vec();
            if let Some(harm) = (!others.is_empty()).then(|| undo(&others)).transpose()?
                && is_enough(harm)
                && harm.noise <= 2.0 * left.noise
            {
                (needed, left) = (others, harm);
            }
        }
        return Ok(Some((needed, left)));
    }
    Ok(None)
}

pub fn proof(culprits: Vec<Culprit>, cases: usize, harms: [Harm; 2]) -> Proof {
    let sqnr_db = harms.map(|it| Sensitivity::decibels(it.noise));
    Proof { culprits, cases, flips: harms.map(|it| it.flips), sqnr_db }
}
