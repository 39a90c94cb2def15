//! Data that is fitted to a model's inputs.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::dataset::{DataOptions, Dataset, ModelNeeds};
use crate::model::ModelInfo;
use crate::preprocess::{PreprocessOptions, Preprocessor};

/// Gives each case as the model takes it, whether that is a classifier or not.
pub struct Feed {
    pub dataset: Arc<Dataset>,
    pub preprocessor: Preprocessor,
}

impl Feed {
    pub fn open(data: &DataOptions, options: &PreprocessOptions, info: &ModelInfo) -> Result<Self> {
        let dataset = Arc::new(Dataset::open_for(data, ModelNeeds::of(info))?);
        let preprocessor = Preprocessor::for_model(options, info, &dataset.sample(0)?.0)?;
        Ok(Self { dataset, preprocessor })
    }

    /// The input bytes of the data set's `item`, and the hash of its stored bytes.
    pub fn read(&self, item: usize) -> Result<(Vec<u8>, u64)> {
        let (sample, hash) = self.dataset.sample(item)?;
        let prepared = self.preprocessor.prepare(&sample);
        Ok((prepared.with_context(|| format!("cannot prepare {}", self.dataset.name(item)))?, hash))
    }
}
