//! Races candidates over the sample, in rounds that double in length.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::candidates::{departures, spelled_out};
use super::ranking::{self, Entrant};
use super::samples::{Resolution, Samples};
use super::subject::Labeling;
use super::trials::PreprocessingTrial;
use super::{Progress, scalers};
use crate::dataset::Dataset;
use crate::metrics::class_order::{self, LabelAndPrediction};
use crate::metrics::{is_near_chance, wilson_interval};
use crate::preprocess::{Evidence, Layout, Origin, PreprocessOptions, Preprocessing, Preprocessor};
use crate::record::ScoreKind;
use crate::resolve::Classifier;
use crate::sample::Sample;

/// The cases of the first round.
pub const FIRST_ROUND: usize = 16;
/// Calibration clips a few outliers on purpose, but never such a share of the values.
const HEAVY_SATURATION: f64 = 0.1;
/// A pair of faults that does no better on so many cases is given up.
const PAIR_CASES: usize = 64;
/// The inferences that a round may spend on challengers, for an input of so many values or more. A
/// smaller input gets more of them.
const ROUND_BUDGET: (usize, usize) = (256, 224 * 224 * 3);
/// While nothing works, the right candidate shows late, so a round may spend so many times more.
pub const WHILE_LOST: usize = 4;

/// What the candidates compete on.
#[derive(Clone, Copy)]
pub struct Contest<'a> {
    pub classifier: &'a Classifier,
    pub evidence: &'a Evidence,
    pub dataset: &'a Dataset,
    /// The given one first. Never empty.
    pub labelings: &'a [Labeling],
    pub score_kind: Option<ScoreKind>,
    pub jobs: usize,
    /// Then the classes keep their order, and a case that cannot be read is left for the job to report.
    pub is_screening: bool,
}

/// The state of a search.
pub struct Search<'a> {
    pub contest: Contest<'a>,
    /// The sample's cases.
    pub ids: Vec<usize>,
    pub samples: Samples<'a>,
    pub example: Arc<Sample>,
    /// Whether nothing states the start's normalization.
    pub is_assumed: bool,
    /// The first is the start.
    pub trials: Vec<PreprocessingTrial>,
    /// In order of preference. The first is the start.
    pub entrants: Vec<Entrant>,
    /// The best so far, which runs to the end of a race unless it is beaten.
    pub incumbent: usize,
}

impl<'a> Search<'a> {
    pub fn new(contest: Contest<'a>, start: PreprocessOptions, ids: Vec<usize>) -> Result<Self> {
        // A screening meets each case once.
        let samples = Samples::new(contest.dataset, !contest.is_screening);
        let readable = ids.iter().find_map(|&id| samples.get(id, Resolution::Full).ok());
        let example = readable.map_or_else(|| samples.get(ids[0], Resolution::Full), Ok)?;
        // An ambiguous shape, or one in another order, is for the search to settle.
        let mut starts = scalers::axis_orders(&start, contest.dataset, &example);
        let layout = start.layout.or(Some(Layout::Nhwc));
        starts.insert(1, PreprocessOptions { layout, ..start.clone() });

        let (trials, entrants, is_assumed) = Default::default();
        let mut search =
            Self { contest, ids, samples, example, is_assumed, trials, entrants, incumbent: 0 };
        let start =
            starts.into_iter().find(|one| search.preprocessor(one).is_ok()).unwrap_or(start);
        let origin = search.preprocessor(&start)?.normalization().map(|chosen| chosen.origin);
        search.is_assumed = origin == Some(Origin::Assumed);
        search.enter(start);
        search.entrants[0].is_needed = true;
        Ok(search)
    }

    /// The best of many guesses beats chance by a little, so it is the interval that must.
    pub fn beats_chance(&self, entrant: usize) -> bool {
        self.is_above_chance(self.entrants[entrant].correct(self.ids.len()), self.ids.len())
    }

    fn is_above_chance(&self, correct: usize, cases: usize) -> bool {
        !is_near_chance(wilson_interval(correct, cases).0, self.contest.classifier.classes.count())
    }

    /// The labels and the predictions of the cases that `entrant` has run.
    pub fn outcomes(&self, entrant: &Entrant) -> Vec<LabelAndPrediction> {
        let labels = &self.contest.labelings[entrant.labeling].labels;
        let answers = self.trials[entrant.trial].answers.iter().zip(&self.ids);
        answers.map(|(answer, &id)| (labels[id], answer.prediction)).collect()
    }

    /// The class that each output stands for, if `entrant` puts them in another order.
    pub fn class_order(&self, entrant: &Entrant) -> Option<Vec<usize>> {
        let classes = self.contest.classifier.classes.count();
        entrant.reorders.then(|| class_order::best(&self.outcomes(entrant), classes))
    }

    /// The entrant to recommend, leaving out the start. It is the start if no other is left.
    pub fn best_rival(&self) -> usize {
        match self.entrants[1..].iter().any(|rival| !rival.dropped) {
            true => 1 + ranking::recommended(&self.entrants[1..], self.ids.len()),
            false => 0,
        }
    }

    pub fn preprocessor(&self, options: &PreprocessOptions) -> Result<Preprocessor> {
        let info = self.contest.classifier.info();
        Preprocessor::for_model(options, self.contest.evidence, info, &self.example)
    }

    /// Adds a trial under each label offset, unless it is known. Gives its index, unless it does
    /// not fit the model or the data.
    pub fn enter(&mut self, mut options: PreprocessOptions) -> Option<usize> {
        let mut preprocessor = self.preprocessor(&options).ok()?;
        if let Preprocessing::Image(steps) = preprocessor.preprocessing() {
            options = spelled_out(&options, steps);
            preprocessor = self.preprocessor(&options).unwrap_or(preprocessor);
        }
        let (steps, trial) = (preprocessor.preprocessing(), self.trials.len());
        if let known @ Some(_) =
            self.trials.iter().position(|it| it.preprocessor.preprocessing() == steps)
        {
            return known;
        }
        // A flag that only repeats a default is noise in the advice.
        let is_stated = self.contest.evidence.steps.resampler.is_some();
        options.resampler.take_if(|resampler| *resampler == Default::default() && !is_stated);
        let start = self.trials.first();
        let departures = start.map_or(0, |start| departures(&start.options, &options));
        // A filter that averages makes nearly the same of a reduced copy.
        let size = match (steps, start.map(|start| start.preprocessor.preprocessing())) {
            (Preprocessing::Image(own), Some(Preprocessing::Image(start)))
                if own.resampler.antialiases() && own.geometry() != start.geometry() =>
            {
                Resolution::Reduced
            }
            _ => Resolution::Full,
        };
        let readings = (0..self.contest.labelings.len())
            .map(|labeling| (labeling, false))
            .chain((!self.contest.is_screening).then_some((0, true)));
        self.entrants.extend(readings.map(|(labeling, reorders)| Entrant {
            trial,
            labeling,
            reorders,
            departures: departures + usize::from(labeling > 0) + 2 * usize::from(reorders),
            ..Entrant::default()
        }));
        let (is_from_data, answers, usage) = Default::default();
        self.trials.push(PreprocessingTrial {
            options,
            preprocessor,
            size,
            is_from_data,
            answers,
            usage,
        });
        Some(trial)
    }

    /// The trials from `first_pair` on must beat the earlier ones to stay in the race.
    pub fn race(&mut self, first_pair: Option<usize>, progress: Progress) -> Result<()> {
        let mut done = 0;
        while done < self.ids.len() {
            let cases = self.run_round(done, progress)?;
            ranking::drop_hopeless(&mut self.entrants, cases);
            if let Some(first) = first_pair.filter(|_| cases == PAIR_CASES) {
                let (earlier, pairs): (Vec<_>, Vec<_>) =
                    self.entrants.iter_mut().partition(|one| one.trial < first);
                let best =
                    earlier.iter().filter(|one| !one.dropped).map(|one| one.correct(cases)).max();
                pairs.into_iter().for_each(|one| one.dropped |= Some(one.correct(cases)) <= best);
            }
            if !self.contest.is_screening && cases < self.ids.len() {
                self.keep_to_budget(cases);
            }
            done = cases;
        }
        self.incumbent = ranking::recommended(&self.entrants, self.ids.len());
        Ok(())
    }

    /// How many challengers may run so many more `cases`.
    pub fn places(&self, cases: usize) -> usize {
        let (inferences, values) = ROUND_BUDGET;
        (inferences * values / self.contest.dataset.needs().features().clamp(1, values) / cases)
            .max(1)
    }

    /// Drops the least promising of the trials that have run just so many `cases`.
    fn keep_to_budget(&mut self, cases: usize) {
        let running = self.entrants.iter().filter(|one| !one.dropped);
        let best = running.map(|one| (one.trial, one.correct(cases))).into_grouping_map().max();
        let is_challenger = |&(trial, _): &(usize, usize)| {
            self.trials[trial].answers.len() == cases
                && ![0, self.entrants[self.incumbent].trial].contains(&trial)
        };
        let is_lost = !best.values().any(|&correct| self.is_above_chance(correct, cases));
        let (challengers, others): (Vec<_>, Vec<_>) = best.into_iter().partition(is_challenger);
        let places = self.places(cases) * if is_lost { WHILE_LOST } else { 1 };
        // The last few places go only to those that keep up with the others, and then that lead them.
        let bar =
            others.iter().map(|&(_, correct)| correct).max().filter(|_| !is_lost && places <= 4);
        let bar = bar.map_or(0, |correct| correct + usize::from(places <= 2));
        // A model that works spreads its answers over the classes, in whichever order they are.
        let promise = |&(trial, correct): &(usize, usize)| {
            let answers = self.trials[trial].answers.iter().map(|answer| answer.prediction);
            (Reverse(correct + if is_lost { answers.unique().count() } else { 0 }), trial)
        };
        let ranked = challengers.into_iter().sorted_by_cached_key(promise).enumerate();
        let out = ranked.filter(|&(place, (_, correct))| place >= places || correct < bar);
        let out = out.map(|(_, (trial, _))| trial).collect_vec();
        self.entrants.iter_mut().for_each(|one| one.dropped |= out.contains(&one.trial));
    }

    /// Runs the round that follows the first `done` cases, and gives the cases done after it.
    pub fn run_round(&mut self, done: usize, progress: Progress) -> Result<usize> {
        let cases = (2 * done).max(FIRST_ROUND).min(self.ids.len());
        self.advance(cases, progress)?;
        // The first rounds are too short to show an order, so a challenger borrows the incumbent's.
        let incumbent = &self.entrants[self.incumbent];
        let (known, order) =
            (self.trials[incumbent.trial].answers.len(), self.class_order(incumbent));
        for index in self.entrants.iter().positions(Entrant::is_running).collect_vec() {
            let outcomes = self.outcomes(&self.entrants[index]);
            let entrant = &mut self.entrants[index];
            entrant.saturates =
                self.trials[entrant.trial].usage.saturated() > Some(HEAVY_SATURATION);
            let order = order.as_ref().filter(|_| entrant.reorders && outcomes.len() < known);
            let class = |output: usize| order.map_or(output, |order| order[output]);
            entrant.hits = match entrant.reorders && order.is_none() {
                true => class_order::hits(&outcomes),
                false => {
                    outcomes.iter().map(|&(label, best)| best.map(class) == Some(label)).collect()
                }
            };
        }
        Ok(cases)
    }
}
