//! Races candidates over the sample, in rounds that double in length.

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{COMPUTE, SKIP_UNREADABLE};
use itertools::Itertools;

use super::candidates::{STAGES, departures, pairs_of_faults, spelled_out};
use super::class_order::{self, LabelAndPrediction};
use super::input_range::{InputRange, Usage};
use super::ranking::{self, Entrant};
use super::subject::Labeling;
use crate::dataset::Dataset;
use crate::metrics::{is_near_chance, top_classes, wilson_interval};
use crate::preprocess::{
    Evidence, Layout, PreprocessOptions, Preprocessing, Preprocessor, Resized,
};
use crate::record::{Hash, ScoreKind};
use crate::resolve::Classifier;
use crate::run::for_each_in_order;
use crate::sample::Sample;
use crate::target::runtime::Session;
use crate::tensor::Tensor;

/// The cases of the first round.
const FIRST_ROUND: usize = 16;
/// Calibration clips a few outliers on purpose, but never such a share of the values.
const HEAVY_SATURATION: f64 = 0.1;
/// A pair of faults that does no better on so many cases is given up.
const PAIR_CASES: usize = 64;
/// A second pass tries each choice again with the others set right.
const PASSES: usize = 2;

/// One preprocessing, and what came of it. Its inferences serve every label offset.
pub struct Trial {
    pub options: PreprocessOptions,
    pub preprocessor: Preprocessor,
    /// From the first case of the sample on.
    pub answers: Vec<Answer>,
    pub usage: Usage,
}

/// What the model made of one input tensor.
#[derive(Clone, Copy, PartialEq)]
pub struct Answer {
    input: Hash,
    /// Absent if a score was not finite.
    prediction: Option<usize>,
}

/// What the candidates compete on.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub classifier: &'a Classifier,
    pub dataset: &'a Dataset,
    /// The given one first. Never empty.
    pub labelings: &'a [Labeling],
    pub score_kind: Option<ScoreKind>,
    pub range: Option<InputRange>,
    /// Then the classes keep their order, and a case that cannot be read is left for the job to report.
    pub is_screening: bool,
}

/// The state of a search.
pub struct Search<'a> {
    field: Field<'a>,
    /// The sample's cases.
    pub ids: Vec<usize>,
    jobs: usize,
    example: Sample,
    /// The first is the start.
    pub trials: Vec<Trial>,
    /// In order of preference. The first is the start.
    pub entrants: Vec<Entrant>,
}

impl<'a> Search<'a> {
    pub fn new(
        field: Field<'a>,
        mut start: PreprocessOptions,
        ids: Vec<usize>,
        jobs: usize,
    ) -> Result<Self> {
        let readable = ids.iter().find_map(|&id| read(field, id).ok());
        let example = readable.map_or_else(|| read(field, ids[0]), Ok)?;
        let mut search =
            Self { field, ids, jobs, example, trials: Vec::new(), entrants: Vec::new() };
        search.preprocessor(&start).or_else(|error| {
            // An ambiguous shape is for the search to settle.
            start.layout = start.layout.or(Some(Layout::Nhwc));
            search.preprocessor(&start).map_err(|_| error)
        })?;
        search.enter(start);
        Ok(search)
    }

    pub fn run(&mut self, progress: &dyn Fn() -> Result<()>) -> Result<()> {
        self.run_stages(progress)?;
        if !self.beats_chance(self.recommended()) {
            let known = self.trials.len();
            pairs_of_faults(&self.trials[0].options)
                .into_iter()
                .for_each(|options| self.enter(options));
            self.race(Some(known), progress)?;
            self.run_stages(progress)?;
        }
        if self.field.classifier.is_on_engine() { Ok(()) } else { self.check_repeatable() }
    }

    /// A runtime whose answers depend on more than the input would be taken for a wrong preprocessing.
    fn check_repeatable(&self) -> Result<()> {
        let (model, start) = (&self.field.classifier.model, &self.trials[0]);
        let mut session = model.session()?;
        for (&id, answer) in self.ids.iter().zip(&start.answers).take(FIRST_ROUND).rev() {
            let frames = start
                .preprocessor
                .frames(&[start.preprocessor.prepare(&read(self.field, id)?)?])?;
            ensure!(
                self.predict(&mut *session, &frames)? == answer.prediction,
                "the runtime is not repeatable: case {id} got another class when it ran again. Diagnose \
on the built-in engine, without {COMPUTE}"
            );
        }
        drop(session);
        model.confirm_results()
    }

    /// The best of many guesses beats chance by a little, so it is the interval that must.
    pub fn beats_chance(&self, entrant: usize) -> bool {
        let correct = self.entrants[entrant].correct(self.ids.len());
        let (least, _) = wilson_interval(correct, self.ids.len());
        !is_near_chance(least, self.field.classifier.classes.count())
    }

    /// The labels and the predictions of the cases that `entrant` has run.
    pub fn outcomes(&self, entrant: &Entrant) -> Vec<LabelAndPrediction> {
        let labels = &self.field.labelings[entrant.labeling].labels;
        let answers = self.trials[entrant.trial].answers.iter().zip(&self.ids);
        answers.map(|(answer, &id)| (labels[id], answer.prediction)).collect()
    }

    fn run_stages(&mut self, progress: &dyn Fn() -> Result<()>) -> Result<()> {
        for stage in STAGES.iter().cycle().take(PASSES * STAGES.len()) {
            let known = self.trials.len();
            let is_first = self.trials[0].answers.is_empty();
            let base = if is_first { 0 } else { self.entrants[self.recommended()].trial };
            stage(&self.trials[base].options).into_iter().for_each(|options| self.enter(options));
            if is_first || self.trials.len() > known {
                self.race(None, progress)?;
            }
        }
        Ok(())
    }

    /// The index of the entrant to recommend.
    pub fn recommended(&self) -> usize {
        ranking::recommended(&self.entrants, self.ids.len())
    }

    /// As [`Self::recommended`], leaving out the start. It is the start if no other is left.
    pub fn best_rival(&self) -> usize {
        match self.entrants[1..].iter().any(|rival| !rival.dropped) {
            true => 1 + ranking::recommended(&self.entrants[1..], self.ids.len()),
            false => 0,
        }
    }

    fn preprocessor(&self, options: &PreprocessOptions) -> Result<Preprocessor> {
        let info = self.field.classifier.info();
        Preprocessor::for_model(options, &Evidence::default(), info, &self.example)
    }

    /// Adds a trial under each label offset, unless it is known or does not fit the model or the data.
    pub fn enter(&mut self, mut options: PreprocessOptions) {
        let Ok(mut preprocessor) = self.preprocessor(&options) else { return };
        if let Preprocessing::Image(steps) = preprocessor.preprocessing() {
            options = spelled_out(&options, steps);
            preprocessor = self.preprocessor(&options).unwrap_or(preprocessor);
        }
        let steps = preprocessor.preprocessing();
        if self.trials.iter().any(|trial| trial.preprocessor.preprocessing() == steps) {
            return;
        }
        // A flag that only repeats a default is noise in the advice.
        options.resampler = options.resampler.filter(|&resampler| resampler != Default::default());
        let departures =
            self.trials.first().map_or(0, |start| departures(&start.options, &options));
        let readings = (0..self.field.labelings.len())
            .map(|labeling| (labeling, false))
            .chain((!self.field.is_screening).then_some((0, true)));
        self.entrants.extend(readings.map(|(labeling, reorders)| Entrant {
            trial: self.trials.len(),
            labeling,
            reorders,
            departures: departures + usize::from(labeling > 0) + 2 * usize::from(reorders),
            saturates: false,
            hits: Vec::new(),
            dropped: false,
        }));
        let (answers, usage) = Default::default();
        self.trials.push(Trial { options, preprocessor, answers, usage });
    }

    /// The trials from `first_pair` on must beat the earlier ones to stay in the race.
    pub fn race(
        &mut self,
        first_pair: Option<usize>,
        progress: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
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
            done = cases;
        }
        Ok(())
    }

    /// Runs the round that follows the first `done` cases, and gives the cases done after it.
    pub fn run_round(&mut self, done: usize, progress: &dyn Fn() -> Result<()>) -> Result<usize> {
        let cases = (2 * done).max(FIRST_ROUND).min(self.ids.len());
        self.advance(done, cases, progress)?;
        for index in self.entrants.iter().positions(Entrant::is_running).collect_vec() {
            let outcomes = self.outcomes(&self.entrants[index]);
            let entrant = &mut self.entrants[index];
            entrant.saturates =
                self.trials[entrant.trial].usage.saturated() > Some(HEAVY_SATURATION);
            entrant.hits = match entrant.reorders {
                true => class_order::hits(&outcomes),
                false => {
                    outcomes.iter().map(|&(label, prediction)| prediction == Some(label)).collect()
                }
            };
        }
        Ok(cases)
    }

    /// Takes the trials that are still in the race, and have run `done` cases, up to `cases`.
    fn advance(
        &mut self,
        done: usize,
        cases: usize,
        progress: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let running = self.entrants.iter().filter(|one| one.is_running()).map(|one| one.trial);
        let due =
            running.dedup().filter(|&trial| self.trials[trial].answers.len() < cases).collect_vec();
        if due.is_empty() {
            return Ok(());
        }
        let mut results = vec![(Vec::new(), Usage::default()); due.len()];
        for_each_in_order(
            &(done..cases).collect_vec(),
            self.jobs,
            || self.field.classifier.model.session(),
            |session, &position| self.try_case(&mut **session, position, &due),
            |of_case| {
                for ((answers, sum), (answer, usage)) in results.iter_mut().zip(of_case) {
                    answers.push(answer);
                    sum.add(&usage);
                }
                progress()
            },
        )?;
        for (trial, (answers, usage)) in due.into_iter().zip(results) {
            self.trials[trial].answers.extend(answers);
            self.trials[trial].usage.add(&usage);
        }
        Ok(())
    }

    /// Decodes one case for all `due` trials. An input tensor that was seen before is not run again.
    fn try_case(
        &self,
        session: &mut dyn Session,
        position: usize,
        due: &[usize],
    ) -> Result<Vec<(Answer, Usage)>> {
        let id = self.ids[position];
        let case = || format!("case {id} ({})", self.field.dataset.name(id));
        let nothing = || (Answer { input: Hash(0), prediction: None }, Usage::default());
        let sample = match read(self.field, id) {
            Err(_) if self.field.is_screening => return Ok(vec![nothing(); due.len()]),
            sample => sample?,
        };
        let mut resized = Resized::default();
        let known = self.trials.iter().filter_map(|trial| trial.answers.get(position));
        let mut known = known.copied().collect_vec();
        let try_trial = |&trial: &usize| {
            let preprocessor = &self.trials[trial].preprocessor;
            let bytes = match preprocessor.prepare_again(&sample, &mut resized) {
                // An array may look like pixels in its first case alone.
                Err(_) if trial > 0 || self.field.is_screening => return Ok(nothing()),
                bytes => bytes.with_context(|| format!("cannot prepare {}", case()))?,
            };
            let input = Hash::of(&bytes);
            let frames = preprocessor.frames(&[bytes])?;
            let prediction = match known.iter().find(|answer| answer.input == input) {
                Some(answer) => answer.prediction,
                None => self
                    .predict(session, &frames)
                    .with_context(|| format!("the model failed on {}", case()))?,
            };
            known.push(Answer { input, prediction });
            let usage =
                self.field.range.map(|range| range.usage(preprocessor, &sample, &frames[0][0]));
            Ok((Answer { input, prediction }, usage.transpose()?.unwrap_or_default()))
        };
        due.iter().map(try_trial).collect()
    }

    fn predict(&self, session: &mut dyn Session, frames: &[Vec<Tensor>]) -> Result<Option<usize>> {
        let classifier = &self.field.classifier;
        let scores = classifier
            .scores(&classifier.infer(session, frames)?.outputs.output, self.field.score_kind);
        let is_finite = scores.iter().all(|score| score.is_finite());
        Ok(top_classes(&scores, 1).pop().filter(|_| is_finite))
    }
}

fn read(field: Field, id: usize) -> Result<Sample> {
    match field.dataset.sample(id) {
        Ok((sample, _)) => Ok(sample),
        Err(error) => bail!("case {id}: {error:#}. To leave such cases out, add {SKIP_UNREADABLE}"),
    }
}
