//! Undoes each change of the best candidate in turn, to show what it gains, or that it gains nothing.

use anyhow::Result;
use itertools::Itertools;

use super::Progress;
use super::candidates::differences;
use super::ranking::Entrant;
use super::samples::Resolution;
use super::search::Search;

/// The entrant to recommend, and how it departs from the start.
pub struct Advice {
    pub chosen: usize,
    pub changes: Vec<Undone>,
}

pub struct Undone {
    /// The flags that make the change, and those of the start that it replaces.
    pub flags: [Vec<String>; 2],
    /// The entrant that differs from the chosen one only in this, if that can run.
    pub without: Option<usize>,
    /// Whether it only puts one usual normalization in the place of an assumed one.
    is_guess: bool,
}

impl Search<'_> {
    /// The best entrant, less the changes that it does as well without.
    pub fn advice(&mut self, progress: Progress) -> Result<Advice> {
        let mut visited = vec![self.incumbent];
        loop {
            let (best, chosen) = (visited[0], visited[visited.len() - 1]);
            let changes = if self.beats_chance(chosen) { self.changes(chosen) } else { Vec::new() };
            self.complete(changes.iter().flat_map(|one| one.without).chain([chosen]), progress)?;
            let correct = |entrant: usize| self.entrants[entrant].correct(self.ids.len());
            let is_as_good = |&(without, is_guess): &(usize, bool)| {
                let [own, chosen_one, best] = [without, chosen, best].map(|it| &self.entrants[it]);
                let is_tied = own.is_tied_with(chosen_one) && own.is_tied_with(best);
                (is_tied && !is_guess || correct(without) >= correct(chosen))
                    && (chosen_one.saturates || !own.saturates)
                    && self.beats_chance(without)
                    && !visited.contains(&without)
            };
            let plainer = changes.iter().filter_map(|one| Some((one.without?, one.is_guess)));
            match plainer.filter(is_as_good).max_by_key(|&(without, _)| correct(without)) {
                Some((without, _)) => visited.push(without),
                None => {
                    self.entrants[chosen].dropped = false;
                    return Ok(Advice { chosen, changes });
                }
            }
        }
    }

    fn changes(&mut self, chosen: usize) -> Vec<Undone> {
        let Entrant { trial, labeling, reorders, .. } = self.entrants[chosen];
        let [own, start] = [trial, 0].map(|trial| self.trials[trial].options.clone());
        let mut changes = Vec::new();
        for (undone, parts) in differences(&start, &own) {
            let other = self.enter(undone).filter(|&other| other != trial);
            let without = other.and_then(|other| self.entrant(other, labeling, reorders));
            let is_guess = self.is_assumed && parts[0].normalize.is_some();
            changes.push(Undone { flags: parts.map(|part| part.flags()), without, is_guess });
        }
        let flags = match self.class_order(&self.entrants[chosen]) {
            Some(order) => ["--class-order".into(), order.iter().join(",")],
            None if labeling > 0 => {
                ["--label-offset".into(), self.contest.labelings[labeling].offset.to_string()]
            }
            None => return changes,
        };
        let without = self.entrant(trial, 0, false);
        changes.push(Undone { flags: [flags.into(), vec![]], without, is_guess: false });
        changes
    }

    fn entrant(&self, trial: usize, labeling: usize, reorders: bool) -> Option<usize> {
        self.entrants
            .iter()
            .position(|one| (one.trial, one.labeling, one.reorders) == (trial, labeling, reorders))
    }

    /// Runs `entrants` on the whole sample, with the very tensors that `run` would give them.
    fn complete(
        &mut self,
        entrants: impl Iterator<Item = usize>,
        progress: Progress,
    ) -> Result<()> {
        for entrant in entrants {
            self.entrants[entrant].is_needed = true;
            let trial = &mut self.trials[self.entrants[entrant].trial];
            if trial.size == Resolution::Reduced && self.samples.has_reduced() {
                (trial.answers, trial.usage) = Default::default();
            }
            trial.size = Resolution::Full;
        }
        // A trial that was entered only now has other readings too, which nothing has tested.
        self.entrants.iter_mut().for_each(|one| one.dropped |= one.hits.is_empty());
        self.run_round(self.ids.len(), progress).map(drop)
    }
}
