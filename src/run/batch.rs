//! Takes one batch of cases from their files to their results.

use anyhow::{Context, Result, ensure};

use super::{Event, Setup};
use crate::backend::{Inference, Session};
use crate::metrics::top_classes;
use crate::record::{Case, Fault, Hash, Score, Skipped, TOP};
use crate::sample::Sample;

/// A case's result with its scores, or why it could not be read.
pub type Outcome = Result<Scored>;

/// A case that ran.
pub struct Scored {
    pub case: Case,
    /// As the model wrote them.
    pub bytes: Vec<u8>,
    pub dequantized: Vec<f32>,
}

impl Setup {
    /// Splits ascending `ids` into the groups that each run as one batch.
    pub fn batches<'a>(&self, ids: &'a [usize]) -> Vec<&'a [usize]> {
        let size = self.classifier.info().batch;
        ids.chunk_by(|a, b| a / size == b / size).collect()
    }

    /// Runs one of [`Self::batches`], and gives an outcome for each of its ids.
    pub fn run_batch(&self, session: &mut dyn Session, ids: &[usize]) -> Result<Vec<Outcome>> {
        self.run_batch_from(session, ids, |item| {
            let (sample, hash) = self.dataset.sample(item)?;
            Ok((self.prepare(item, &sample)?, hash))
        })
    }

    /// The input bytes for `sample`, which is the data set's `item`.
    pub fn prepare(&self, item: usize, sample: &Sample) -> Result<Vec<u8>> {
        let prepared = self.preprocessor.prepare(sample);
        prepared.with_context(|| format!("cannot prepare {}", self.dataset.name(item)))
    }

    /// As [`Self::run_batch`], with each item's input bytes and source hash from `read`.
    ///
    /// A case always runs beside the same neighbours, chosen or not, since dynamic quantization
    /// lets the rows of a batch affect each other.
    pub fn run_batch_from(
        &self,
        session: &mut dyn Session,
        ids: &[usize],
        mut read: impl FnMut(usize) -> Result<(Vec<u8>, u64)>,
    ) -> Result<Vec<Outcome>> {
        let info = self.classifier.info();
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return Ok(Vec::new()) };
        let start = first - first % info.batch;
        let end = (start + info.batch).min(self.dataset.len().max(last + 1));

        let mut inputs = Vec::with_capacity(end - start);
        let mut rows = Vec::with_capacity(ids.len());
        for id in start..end {
            let row = read(self.item(id)).map(|(input, source_hash)| {
                inputs.push(input);
                (id, inputs.len() - 1, Hash(source_hash))
            });
            if ids.binary_search(&id).is_ok() {
                rows.push(row);
            }
        }
        if rows.iter().all(Result::is_err) {
            return Ok(rows.into_iter().filter_map(Result::err).map(Err).collect());
        }

        let input = self.preprocessor.batch(&inputs)?;
        if info.is_stateful {
            session.reset()?;
        }
        let Inference { outputs, time } = session.infer(&[input]).with_context(|| {
            format!("the model failed on case {first} ({})", self.dataset.name(self.item(first)))
        })?;
        let nanoseconds = time.as_nanos() / inputs.len() as u128;

        let classes = self.classifier.classes.count();
        let all_scores = self.classifier.scores(&outputs.output);
        ensure!(
            all_scores.len() == classes * info.batch,
            "the model gave an output of shape {:?} for case {first}, and not {:?}",
            outputs.output.shape,
            info.output.shape
        );
        let row_bytes = outputs.output.bytes().len() / info.batch;
        let score_row = |(id, row, source_hash): (usize, usize, Hash)| {
            let scores = &all_scores[row * classes..][..classes];
            let bytes = &outputs.output.bytes()[row * row_bytes..][..row_bytes];
            let named = outputs.labels.as_ref().and_then(|labels| labels.get(row).copied());
            let (top5, fault) = rank(scores, named);
            let case = Case {
                id,
                name: self.dataset.name(self.item(id)),
                label: self.labels.as_ref().map(|labels| labels[self.item(id)]),
                expected: None,
                top5,
                fault,
                source_hash,
                input_hash: Hash::of(&inputs[row]),
                output_hash: Hash::of(bytes),
                time_ms: nanoseconds as f64 / 1e6,
            };
            Scored { case, bytes: bytes.to_vec(), dequantized: scores.to_vec() }
        };
        Ok(rows.into_iter().map(|row| row.map(score_row)).collect())
    }

    /// The event for case `id`, which could not be read: an error unless it is to be skipped.
    pub fn unreadable(&self, id: usize, error: anyhow::Error, skip: bool) -> Result<Event> {
        let reason = format!("{error:#}");
        ensure!(skip, "case {id}: {reason}. To go on without such cases, add --skip-unreadable");
        Ok(Event::Skipped(Skipped { id, name: self.dataset.name(self.item(id)), reason }))
    }
}

/// The best classes, and what is wrong with `scores` or with the class that the model `named`.
fn rank(scores: &[f32], named: Option<usize>) -> (Vec<Score>, Option<Fault>) {
    if !scores.iter().all(|score| score.is_finite()) {
        return (Vec::new(), Some(Fault::NotFinite));
    }
    let top = top_classes(scores, TOP);
    // A model may break a tie its own way.
    let disagreeing = named.filter(|&class| scores.get(class) != Some(&scores[top[0]]));
    let top = top.iter().map(|&class| Score { class, score: scores[class] }).collect();
    (top, disagreeing.map(Fault::LabelOutput))
}
