//! One model on one target, night after night.

use std::collections::HashMap;

use itertools::Itertools;

use super::NamedNight;
use crate::record::suite::night::StoredTrial;

pub struct Series<'a> {
    pub title: String,
    /// In the order of their nights. Twins have one each, and a night that left the test out none.
    pub steps: Vec<NightlyStep<'a>>,
}

pub struct NightlyStep<'a> {
    /// Its place among all nights.
    pub night: usize,
    pub boards: String,
    pub entry: &'a StoredTrial,
}

impl<'a> Series<'a> {
    /// In the order in which they first appear.
    pub fn all_in(nights: &'a [NamedNight]) -> Vec<Self> {
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for (night, named) in nights.iter().enumerate() {
            for entry in &named.night.tests {
                let (name, target) = (&entry.outcome.name, &entry.outcome.target);
                let place = *places.entry((name, target)).or_insert_with(|| {
                    all.push(Self { title: format!("{name} ({target})"), steps: Vec::new() });
                    all.len() - 1
                });
                all[place].steps.push(NightlyStep { night, boards: entry.outcome.boards(), entry });
            }
        }
        all
    }

    /// The steps of each night, with their places.
    pub fn nights(&self) -> Vec<Vec<(usize, &NightlyStep<'a>)>> {
        let nights = self.steps.iter().enumerate().chunk_by(|(_, step)| step.night);
        nights.into_iter().map(|(_, twins)| twins.collect()).collect()
    }

    /// What the step at `place` is held against: the same board's last entry that `fits`, or for a
    /// new board the last of any.
    pub fn before(
        &self,
        place: usize,
        fits: impl Fn(&StoredTrial) -> bool,
    ) -> Option<&'a StoredTrial> {
        let step = &self.steps[place];
        let earlier = self.steps[..place].iter().rev();
        let mut earlier = earlier.filter(|other| other.night < step.night && fits(other.entry));
        let last = earlier.clone().next();
        Some(earlier.find(|other| other.boards == step.boards).or(last)?.entry)
    }
}
