//! Takes one batch of cases from their files to their results.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::scoring::{Row, Scored};
use super::{Event, Setup};
use crate::record::{Hash, Skipped};
use crate::sample::Sample;
use crate::target::runtime::{Inference, Session};
use crate::tensor::Tensor;

/// A case's result with its scores, or why it could not be read.
pub type Outcome = Result<Scored>;

/// Cases that are ready to run together.
pub struct Batch<'a> {
    pub ids: &'a [usize],
    /// For each of `ids`, its place in the tensors, or why it could not be read.
    rows: Vec<Result<Row>>,
    /// The inputs of each inference in turn: one, or a streaming model's frames. None if no case
    /// could be read.
    pub frames: Vec<Vec<Tensor>>,
    /// The cases in the tensors, chosen or not.
    filled: usize,
}

impl Setup {
    /// Splits ascending `ids` into the groups that each run as one batch.
    pub fn batches<'a>(&self, ids: &'a [usize]) -> Vec<&'a [usize]> {
        let size = self.classifier.info().batch;
        ids.chunk_by(|a, b| a / size == b / size).collect()
    }

    /// Runs one of [`Self::batches`], and gives an outcome for each of its ids.
    pub fn run_batch(&self, session: &mut dyn Session, ids: &[usize]) -> Result<Vec<Outcome>> {
        self.run_batch_from(session, ids, |item| self.read(item))
    }

    /// The input bytes and the source hash of the data set's `item`.
    pub fn read(&self, item: usize) -> Result<(Vec<u8>, u64)> {
        let (sample, hash) = self.dataset.sample(item)?;
        Ok((self.prepare(item, &sample)?, hash))
    }

    /// The input bytes for `sample`, which is the data set's `item`.
    pub fn prepare(&self, item: usize, sample: &Sample) -> Result<Vec<u8>> {
        let prepared = self.preprocessor.prepare(sample);
        prepared.with_context(|| format!("cannot prepare {}", self.dataset.name(item)))
    }

    /// As [`Self::run_batch`], with each item's input bytes and source hash from `read`.
    pub fn run_batch_from(
        &self,
        session: &mut dyn Session,
        ids: &[usize],
        read: impl FnMut(usize) -> Result<(Vec<u8>, u64)>,
    ) -> Result<Vec<Outcome>> {
        let batch = self.prepare_batch(ids, read)?;
        if let Some(scores) = self.classifier.model.stored_scores() {
            let inference = self.stored_inference(scores, &batch.rows)?;
            return self.finish_batch(batch, |_| Ok(inference.clone()));
        }
        if self.classifier.info().is_stateful {
            session.reset()?;
        }
        self.finish_batch(batch, |inputs| session.infer(inputs))
    }

    /// Fills the input tensors for one of [`Self::batches`].
    ///
    /// A case always runs beside the same neighbours, chosen or not, since dynamic quantization
    /// lets the rows of a batch affect each other.
    pub fn prepare_batch<'a>(
        &self,
        ids: &'a [usize],
        mut read: impl FnMut(usize) -> Result<(Vec<u8>, u64)>,
    ) -> Result<Batch<'a>> {
        let size = self.classifier.info().batch;
        let neighbours = ids.first().zip(ids.last()).map_or(0..0, |(first, last)| {
            let start = first - first % size;
            start..(start + size).min(self.dataset.len().max(last + 1))
        });
        let mut inputs = Vec::with_capacity(neighbours.len());
        let mut rows = Vec::with_capacity(ids.len());
        for id in neighbours {
            let row = read(self.item(id)).map(|(input, source_hash)| {
                let (source_hash, input_hash) = (Hash(source_hash), Hash::of(&input));
                inputs.push(input);
                Row { id, position: inputs.len() - 1, source_hash, input_hash }
            });
            if ids.binary_search(&id).is_ok() {
                rows.push(row);
            }
        }
        let frames = match rows.iter().any(Result::is_ok) {
            true => self.preprocessor.frames(&inputs)?,
            false => Vec::new(),
        };
        Ok(Batch { ids, rows, frames, filled: inputs.len() })
    }

    /// Gets each frame's result from `infer`, and scores the cases by the last.
    pub fn finish_batch(
        &self,
        batch: Batch,
        mut infer: impl FnMut(&[Tensor]) -> Result<Inference>,
    ) -> Result<Vec<Outcome>> {
        let (mut last, mut time) = (None, Duration::ZERO);
        for inputs in &batch.frames {
            let inference = infer(inputs).with_context(|| {
                let first = batch.ids[0];
                format!(
                    "the model failed on case {first} ({})",
                    self.dataset.name(self.item(first))
                )
            })?;
            time += inference.time;
            last = Some(inference.outputs);
        }
        match last {
            Some(outputs) => self.score(batch.rows, &outputs, time / batch.filled as u32),
            None => Ok(batch.rows.into_iter().filter_map(Result::err).map(Err).collect()),
        }
    }

    /// The event for case `id`, which could not be read: an error unless it is to be skipped.
    pub fn unreadable(&self, id: usize, error: anyhow::Error, skip: bool) -> Result<Event> {
        let reason = format!("{error:#}");
        ensure!(skip, "case {id}: {reason}. To go on without such cases, add --skip-unreadable");
        Ok(Event::Skipped(Skipped { id, name: self.dataset.name(self.item(id)), reason }))
    }
}
