//! Runs the model on the sample under each preprocessing that is still in the race.

use anyhow::{Context, Result, ensure};
use boardcheck_settings::COMPUTE;
use itertools::Itertools;

use super::input_range::RangeUsage;
use super::samples::Resolution;
use super::search::{Contest, FIRST_ROUND, Search};
use super::{Progress, best_class};
use crate::preprocess::{PreprocessOptions, Preprocessor, Resized};
use crate::record::Hash;
use crate::run::for_each_in_order;
use crate::target::runtime::Session;
use crate::tensor::Tensor;

/// The cases that show how a trial uses the input's range.
const USAGE_CASES: usize = 64;

/// One preprocessing, and what came of it. Its inferences serve every label offset.
pub struct PreprocessingTrial {
    pub options: PreprocessOptions,
    pub preprocessor: Preprocessor,
    /// Of the cases that it is tried on.
    pub size: Resolution,
    /// Whether its mean and deviation were taken from the data.
    pub is_from_data: bool,
    /// From the first case of the sample on.
    pub answers: Vec<Answer>,
    pub usage: RangeUsage,
}

/// What the model made of one input tensor.
#[derive(Clone, Copy, PartialEq)]
pub struct Answer {
    input: Hash,
    /// Absent if a score was not finite.
    pub prediction: Option<usize>,
}

/// A trial's index, and what came of one case under it.
type Tried = (usize, Answer, Option<Box<RangeUsage>>);

impl Search<'_> {
    /// Takes the trials that are still in the race up to so many `cases`.
    pub(super) fn advance(&mut self, cases: usize, progress: Progress) -> Result<()> {
        let running = self.entrants.iter().filter(|one| one.is_running()).map(|one| one.trial);
        let due =
            running.dedup().map(|trial| (trial, self.trials[trial].answers.len())).collect_vec();
        let first = due.iter().map(|&(_, done)| done).min().unwrap_or(cases);
        if first >= cases {
            return Ok(());
        }
        let mut results = Vec::new();
        for_each_in_order(
            &(first..cases).collect_vec(),
            self.contest.jobs,
            || self.contest.classifier.model.session(),
            |session, &position| {
                let due = due.iter().filter(|&&(_, done)| done <= position);
                self.try_case(&mut **session, position, &due.map(|&(trial, _)| trial).collect_vec())
            },
            |of_case| {
                results.extend(of_case);
                progress()
            },
        )?;
        for (trial, answer, usage) in results {
            self.trials[trial].answers.push(answer);
            usage.into_iter().for_each(|usage| self.trials[trial].usage.add(*usage));
        }
        Ok(())
    }

    /// An input tensor that was seen before is not run again.
    fn try_case(
        &self,
        session: &mut dyn Session,
        position: usize,
        due: &[usize],
    ) -> Result<Vec<Tried>> {
        let Contest { classifier, dataset, is_screening, .. } = self.contest;
        let (id, info) = (self.ids[position], classifier.info());
        let case = || format!("case {id} ({})", dataset.name(id));
        let nothing = |trial| (trial, Answer { input: Hash(0), prediction: None }, None);
        let known = self.trials.iter().filter_map(|trial| trial.answers.get(position));
        let (mut known, mut results) = (known.copied().collect_vec(), Vec::new());
        for size in due.iter().map(|&trial| self.trials[trial].size).unique() {
            let (sample, mut resized) = (self.samples.get(id, size), Resized::default());
            if sample.is_err() && is_screening {
                return Ok(due.iter().copied().map(nothing).collect());
            }
            let sample = sample?;
            for &trial in due.iter().filter(|&&trial| self.trials[trial].size == size) {
                let preprocessor = &self.trials[trial].preprocessor;
                let bytes = match preprocessor.prepare_again(&sample, &mut resized) {
                    // An array may look like pixels in its first case alone.
                    Err(_) if trial > 0 || is_screening => {
                        results.push(nothing(trial));
                        continue;
                    }
                    bytes => bytes.with_context(|| format!("cannot prepare {}", case()))?,
                };
                let input = Hash::of(&bytes);
                let frames = preprocessor.frames(&[bytes])?;
                let prediction = match known.iter().find(|answer| answer.input == input) {
                    Some(answer) => answer.prediction,
                    None => (self.predict(session, &frames))
                        .with_context(|| format!("the model failed on {}", case()))?,
                };
                let answer = Answer { input, prediction };
                known.push(answer);
                let usage = (position < USAGE_CASES && !is_screening).then(|| {
                    RangeUsage::of(info, preprocessor, &sample, &mut resized, &frames[0][0])
                });
                results.push((trial, answer, usage.transpose()?.map(Box::new)));
            }
        }
        Ok(results)
    }

    /// A runtime whose answers depend on more than the input would be taken for a wrong preprocessing.
    pub(super) fn check_repeatable(&self) -> Result<()> {
        let (model, start) = (&self.contest.classifier.model, &self.trials[0]);
        let mut session = model.session()?;
        for (&id, answer) in self.ids.iter().zip(&start.answers).take(FIRST_ROUND).rev() {
            let bytes = start.preprocessor.prepare(&*self.samples.get(id, start.size)?)?;
            ensure!(
                self.predict(&mut *session, &start.preprocessor.frames(&[bytes])?)?
                    == answer.prediction,
                "the runtime is not repeatable: case {id} got another class when it ran again. Diagnose \
on the built-in engine, without {COMPUTE}"
            );
        }
        drop(session);
        model.confirm_results()
    }

    fn predict(&self, session: &mut dyn Session, frames: &[Vec<Tensor>]) -> Result<Option<usize>> {
        let classifier = &self.contest.classifier;
        let output = classifier.infer(session, frames)?.outputs.output;
        Ok(best_class(&classifier.scores(&output, self.contest.score_kind), None))
    }
}
