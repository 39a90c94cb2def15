//! Decides what is tried next: other candidates, or more cases.

use anyhow::Result;
use itertools::Itertools;

use super::candidates::{geometries, pairs_of_faults, pixel_values, resamplers, value_kinds};
use super::search::{FIRST_ROUND, Search, WHILE_LOST};
use super::{Progress, scalers};
use crate::metrics::class_order;
use crate::preprocess::{PreprocessOptions, Preprocessing};
use crate::sample::Sample;

/// Each pass tries every choice again with the others set right.
const PASSES: usize = 3;
/// The cases of each class that show their order, also if the model gets some wrong.
pub const ORDER_CASES: usize = 4;
/// The sample grows to so many cases, or to twice those that show an order.
const MAX_SAMPLE: usize = 4000;
/// A rival that cannot gain so much accuracy leaves no doubt.
const NOTABLE_GAIN: f64 = 0.02;

impl Search<'_> {
    /// Takes cases from `more` while the answer is not clear.
    pub fn run(&mut self, more: &mut dyn Iterator<Item = usize>, progress: Progress) -> Result<()> {
        let for_order = ORDER_CASES * self.contest.labelings[0].labels.iter().unique().count();
        self.run_stages(progress)?;
        if !self.beats_chance(self.incumbent) && self.grow(for_order, more, progress)? {
            self.run_stages(progress)?;
        }
        if !self.beats_chance(self.incumbent) && self.holds_pixels() {
            let known = self.trials.len();
            for options in pairs_of_faults(&self.trials[0].options) {
                if self.trials.len() - known < WHILE_LOST * self.places(FIRST_ROUND) {
                    self.enter(options);
                }
            }
            self.race(Some(known), progress)?;
            self.run_stages(progress)?;
        }
        while self.beats_chance(self.incumbent)
            && (self.is_order_open(self.incumbent) || !self.rivals(self.incumbent).is_empty())
            && self.grow((2 * self.ids.len()).min(MAX_SAMPLE.max(2 * for_order)), more, progress)?
        {
            self.run_stages(progress)?;
        }
        if self.contest.classifier.is_on_engine() { Ok(()) } else { self.check_repeatable() }
    }

    /// Those that are tied with `chosen`, and either lead it, or are as plain and may well be better.
    pub fn rivals(&self, chosen: usize) -> Vec<usize> {
        let chosen = &self.entrants[chosen];
        let rivals = self.entrants.iter().positions(|one| {
            let is_same = (one.labeling, one.reorders) == (chosen.labeling, chosen.reorders)
                && self.trials[one.trial].answers == self.trials[chosen.trial].answers;
            let is_as_plain =
                one.doubts() <= chosen.doubts() && chosen.duel(one).interval.1 >= NOTABLE_GAIN;
            !one.dropped
                && !is_same
                && one.is_tied_with(chosen)
                && (is_as_plain || !chosen.is_close_to(one))
        });
        rivals.collect()
    }

    /// Whether the second half of the sample still changed the order of the classes.
    pub fn is_order_open(&self, entrant: usize) -> bool {
        let entrant = &self.entrants[entrant];
        self.class_order(entrant).is_some_and(|order| {
            let outcomes = self.outcomes(entrant);
            class_order::best(&outcomes[..outcomes.len() / 2], order.len()) != order
        })
    }

    /// Races on a sample of up to `size` cases, and says whether that has more than before.
    fn grow(
        &mut self,
        size: usize,
        more: &mut dyn Iterator<Item = usize>,
        progress: Progress,
    ) -> Result<bool> {
        let before = self.ids.len();
        self.ids.extend(more.take(size.saturating_sub(before)));
        if self.ids.len() > before {
            self.race(None, progress)?;
        }
        Ok(self.ids.len() > before)
    }

    /// The choices that can ruin a model come first, so that the finer ones are tried on a working one.
    fn run_stages(&mut self, progress: Progress) -> Result<()> {
        let holds_pixels = self.holds_pixels();
        for stage in [None, Some(geometries as fn(&_) -> _), Some(resamplers)].repeat(PASSES) {
            let known = self.trials.len();
            let base = self.trials[self.entrants[self.incumbent].trial].options.clone();
            if holds_pixels {
                self.enter_all(stage.unwrap_or(pixel_values)(&base));
            }
            if stage.is_none() && !matches!(*self.example, Sample::Image(_)) {
                self.enter_scalers(&base);
            }
            if self.trials[0].answers.is_empty() || self.trials.len() > known {
                self.race(None, progress)?;
            }
        }
        Ok(())
    }

    fn enter_all(&mut self, all: impl IntoIterator<Item = PreprocessOptions>) {
        all.into_iter().for_each(|options| _ = self.enter(options));
    }

    /// Scalings and orders of axes in every combination, since one that is wrong hides the other.
    fn enter_scalers(&mut self, base: &PreprocessOptions) {
        let bare = PreprocessOptions {
            values: base.values,
            axes: base.axes.clone(),
            ..Default::default()
        };
        self.enter_all(value_kinds(&bare));
        let is_new = self.trials.iter().all(|trial| !trial.is_from_data);
        for bare in scalers::axis_orders(&bare, self.contest.dataset, &self.example) {
            let Ok(preprocessor) = self.preprocessor(&bare) else { continue };
            // The user's own scaling may be right.
            let given =
                PreprocessOptions { axes: bare.axes.clone(), ..self.trials[0].options.clone() };
            self.enter_all([given].into_iter().chain(scalers::named(&bare)));
            let dataset = self.contest.dataset;
            let of_data = if is_new { scalers::of_data(dataset, &preprocessor) } else { vec![] };
            for scaler in of_data {
                let known = self.trials.len();
                if self.enter(scaler.stated_in(&bare)) == Some(known) {
                    self.trials[known].is_from_data = true;
                }
            }
        }
    }

    /// Whether the cases are images, or arrays that a flag makes images of.
    fn holds_pixels(&self) -> bool {
        let layout = self.trials[0].options.layout;
        let cropped =
            self.preprocessor(&PreprocessOptions { crop: Some(1.0), layout, ..Default::default() });
        matches!(*self.example, Sample::Image(_))
            || cropped.is_ok_and(|it| matches!(it.preprocessing(), Preprocessing::Image(_)))
    }
}
