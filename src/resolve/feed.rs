//! Data that is fitted to a model's inputs.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::dataset::{DataKind, DataOptions, Dataset, ModelNeeds};
use crate::model::ModelInfo;
use crate::preprocess::{Evidence, PreprocessOptions, Preprocessor, StatedSteps};
use crate::sample::{Sample, spot_checks};

/// Gives each case as the model takes it, whether that is a classifier or not.
pub struct Feed {
    pub dataset: Arc<Dataset>,
    pub preprocessor: Preprocessor,
    /// The decoded size of the first case.
    pub case_bytes: u64,
}

impl Feed {
    /// For a job that does not score the model, and so takes any values.
    pub fn open(
        data: &DataOptions,
        options: &PreprocessOptions,
        steps: &StatedSteps,
        info: &ModelInfo,
    ) -> Result<Self> {
        let dataset = Dataset::open_for(data, ModelNeeds::of(info))?;
        Self::fit(Arc::new(dataset), options, &Evidence::of(steps), info)
    }

    pub fn fit(
        dataset: Arc<Dataset>,
        options: &PreprocessOptions,
        evidence: &Evidence,
        info: &ModelInfo,
    ) -> Result<Self> {
        let example = first_readable(&dataset)?;
        let evidence =
            Evidence { holds_clips: dataset.kind() == DataKind::Audio, ..evidence.clone() };
        let mut preprocessor = Preprocessor::for_model(options, &evidence, info, &example)?;
        if let pixel_extent @ Some(_) = preprocessor.pixel_extent(spot_samples(&dataset)) {
            let evidence = Evidence { pixel_extent, ..evidence };
            preprocessor = Preprocessor::for_model(options, &evidence, info, &example)?;
        }
        Ok(Self { dataset, preprocessor, case_bytes: example.size() as u64 })
    }

    /// Refuses a default that plainly does not fit the data.
    pub(super) fn check_defaults(&mut self) -> Result<()> {
        self.preprocessor.check_defaults(spot_samples(&self.dataset))
    }

    /// The input bytes of the data set's `item`, and the hash of its stored bytes.
    pub fn read(&self, item: usize) -> Result<(Vec<u8>, u64)> {
        let (sample, hash) = self.dataset.sample(item)?;
        Ok((self.prepare(item, &sample)?, hash))
    }

    /// The input bytes for `sample`, which is the data set's `item`.
    pub fn prepare(&self, item: usize, sample: &Sample) -> Result<Vec<u8>> {
        let prepared = self.preprocessor.prepare(sample);
        prepared.with_context(|| format!("cannot prepare {}", self.dataset.name(item)))
    }
}

/// A few different cases from all over the data.
fn spot_samples(dataset: &Dataset) -> impl Iterator<Item = Sample> {
    let read = spot_checks(dataset.len()).flat_map(|id| dataset.sample(id));
    read.unique_by(|(_, hash)| *hash).map(|(sample, _)| sample)
}

/// A damaged first case is the run's to report or skip, if it is chosen at all.
pub(super) fn first_readable(dataset: &Dataset) -> Result<Sample> {
    let later = || (1..dataset.len()).find_map(|id| dataset.sample(id).ok());
    let found = dataset.sample(0).or_else(|error| later().ok_or(error));
    Ok(found.context("no case can be read")?.0)
}
