//! A model and a data set, loaded and checked against each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Classifier;
use crate::backend;
use crate::dataset::{DataKind, DataOptions, Dataset};
use crate::model::ModelInfo;
use crate::options::ModelOptions;
use crate::paths::Paths;
use crate::preprocess::Preprocessor;
use crate::record::{DataFacts, Hash, Selection};
use crate::sample::Sample;

/// The most table rows in one inference, and the most input values that they may come to.
const BATCH_ROWS: usize = 64;
const BATCH_VALUES: usize = 1 << 16;

/// All that is needed to run any case. Threads share it.
pub struct Setup {
    pub options: ModelOptions,
    pub classifier: Classifier,
    pub dataset: Arc<Dataset>,
    pub data_facts: DataFacts,
    /// Each case's class index.
    pub labels: Option<Vec<usize>>,
    pub preprocessor: Preprocessor,
}

impl Setup {
    pub fn open(options: &ModelOptions, data: &DataOptions) -> Result<Self> {
        Self::open_with(options, data, |data| Dataset::open(data).map(Arc::new))
    }

    /// As [`Self::open`], with the data set that `open_data` gives: another setup's, for example.
    pub fn open_with(
        options: &ModelOptions,
        data: &DataOptions,
        open_data: impl FnOnce(&DataOptions) -> Result<Arc<Dataset>>,
    ) -> Result<Self> {
        let file = backend::read_model(&options.path, &options.load.compute)?;
        let mut classifier = Classifier::load(&file, options)?;
        let data = DataOptions { features: Some(classifier.features()), ..data.clone() };
        let dataset = open_data(&data)?;
        let labels = dataset.labels(&classifier.classes, options.classes.label_offset)?;

        let example = first_readable(&dataset)?;
        let mut preprocess = options.preprocess.clone();
        if dataset.kind() != DataKind::Table {
            preprocess.resampler = preprocess.resampler.or(options.default_resampler);
        }
        let preprocessor_for = |info: &ModelInfo| {
            let normalization = info.metadata.normalization.as_ref();
            Preprocessor::new(&preprocess, info.input(), info.batch, normalization, &example)
        };
        // First with the model's own shape, so that a message shows that one.
        let mut preprocessor = preprocessor_for(classifier.info())?;

        // The size follows from the model and the data alone, so every shard uses the same.
        let rows = (BATCH_VALUES / classifier.features().max(1)).min(BATCH_ROWS).min(dataset.len());
        let load = &options.load;
        let is_open = load.tensors.batch.is_none() && load.tensors.input_shape.is_none();
        if dataset.kind() == DataKind::Table && is_open && rows > 1 && classifier.info().batch == 1
        {
            classifier.widen(&file, load, rows);
            preprocessor = preprocessor_for(classifier.info())?;
        }

        let data_facts = DataFacts {
            options: with_absolute_paths(data),
            kind: dataset.kind(),
            cases: dataset.len(),
            fingerprint: dataset.fingerprint(),
            content_hash: content_hash(&dataset, classifier.features()),
            labels: labels.as_ref().map(|all| Hash::of_numbers(all.iter().map(|&one| one as u64))),
        };
        Ok(Self { options: options.clone(), classifier, dataset, data_facts, labels, preprocessor })
    }

    /// What the user should hear about the model, the data and the preprocessing.
    pub fn notes(&self) -> Vec<String> {
        [&self.classifier.notes(), self.dataset.notes(), self.preprocessor.notes()].concat()
    }

    /// Every file that was or will be read, and that no output may replace.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = self.dataset.files();
        files
            .extend(self.classifier.files.iter().chain(&self.options.classes.class_names).cloned());
        files
    }

    /// Finds a value in the rows `ids` that the input's type cannot hold, before any of them runs.
    pub(super) fn check_conversion(&self, ids: &[usize]) -> Result<()> {
        if self.dataset.kind() != DataKind::Table {
            return Ok(());
        }
        let wanted = self.classifier.info().input().element_type;
        for item in ids.iter().map(|&id| self.item(id)) {
            match self.dataset.sample(item)?.0 {
                Sample::Row(row) if row.element_type() == wanted => break,
                sample => self.prepare(item, &sample)?,
            };
        }
        Ok(())
    }

    /// The place in the data set of case `id`, which lies past its end only in a run that wraps.
    pub(super) fn item(&self, id: usize) -> usize {
        id % self.dataset.len()
    }
}

/// A damaged first case is the run's to report or skip, if it is chosen at all.
fn first_readable(dataset: &Dataset) -> Result<Sample> {
    let later = || (1..dataset.len()).find_map(|id| dataset.sample(id).ok());
    let found = dataset.sample(0).or_else(|error| later().ok_or(error));
    Ok(found.context("no case can be read")?.0)
}

/// Tells apart data sets whose names and sizes agree, without making a short run read a large one.
fn content_hash(dataset: &Dataset, features: usize) -> Hash {
    const VALUES_READ_WHOLE: usize = 32 << 20;
    let length = dataset.len();
    let is_modest =
        dataset.kind() != DataKind::Images && length.saturating_mul(features) <= VALUES_READ_WHOLE;
    // An unreadable case is the run's to report.
    let hash = |id| dataset.source_hash(id).unwrap_or(0);
    match is_modest {
        true => Hash::of_numbers((0..length).map(hash)),
        false => Hash::of_numbers(Selection::spot_checks(length).map(hash)),
    }
}

fn with_absolute_paths(mut data: DataOptions) -> DataOptions {
    for (path, _) in data.paths() {
        *path = storable(&std::path::absolute(&path).unwrap_or_else(|_| path.clone()));
    }
    data
}

/// JSON cannot hold a path that is not Unicode.
pub(super) fn storable(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
