//! The model and the labelled data that are diagnosed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::input_range::InputRange;
use crate::backend;
use crate::dataset::{Classes, DataOptions, Dataset};
use crate::options::ModelOptions;
use crate::run::Classifier;

/// No offset, a background class in the model, and labels that count from 1.
const USUAL_OFFSETS: [i64; 3] = [0, 1, -1];

/// Each case's class under one label offset.
pub struct Labeling {
    pub offset: i64,
    pub labels: Vec<usize>,
}

/// A model and its data, loaded but not yet fitted to each other.
pub struct Subject {
    /// Where the search starts.
    pub(super) given: ModelOptions,
    pub(super) classifier: Classifier,
    pub(super) data: DataOptions,
    pub(super) dataset: Dataset,
    /// The offsets that give every label a class, the given one first. Never empty.
    pub(super) labelings: Vec<Labeling>,
    pub(super) range: Option<InputRange>,
}

impl Subject {
    pub fn open(given: &ModelOptions, data: &DataOptions) -> Result<Self> {
        given.preprocess.validate()?;
        let file = backend::read_model(&given.path, &given.load.compute)?;
        let offsets =
            [given.classes.label_offset].into_iter().chain(USUAL_OFFSETS).unique().collect_vec();
        // A list of class names may fit under another offset alone.
        let load = |label_offset| {
            let mut options = given.clone();
            options.classes.label_offset = label_offset;
            Classifier::load(&file, &options)
        };
        let classifier = load(given.classes.label_offset).or_else(|error| {
            let mut others = offsets[1..].iter().filter(|_| given.classes.class_names.is_some());
            others.find_map(|&offset| load(offset).ok()).ok_or(error)
        })?;
        let data = DataOptions { features: Some(classifier.features()), ..data.clone() };
        let dataset = Dataset::open(&data)?;

        let labeling = |&offset: &i64| -> Result<Labeling> {
            let metadata = &classifier.info().metadata;
            let classes = Classes::with_offset(
                classifier.classes.count(),
                given.classes.class_names.as_deref(),
                metadata.class_names.as_deref(),
                metadata.class_values.as_deref(),
                offset,
            )?;
            let labels = dataset.labels(&classes, offset)?.context(
                "diagnose needs ground truth, and the data has none: give class folders, or --labels",
            )?;
            Ok(Labeling { offset, labels })
        };
        let first = labeling(&offsets[0]);
        let others = without_logging(|| offsets[1..].iter().flat_map(labeling).collect_vec());
        let labelings = match first {
            Err(error) if others.is_empty() => return Err(error),
            // An offset leaves labels that are names as they were.
            first => first.into_iter().chain(others).unique_by(|one| one.labels.clone()).collect(),
        };
        let range = InputRange::of(&file, &given.load, classifier.info());
        Ok(Self { given: given.clone(), classifier, data, dataset, labelings, range })
    }

    /// Every file that is read, and that no output may replace.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = self.dataset.files();
        files.extend(self.classifier.files.iter().chain(&self.given.classes.class_names).cloned());
        files
    }
}

/// Each further offset would repeat the warnings of the first.
fn without_logging<T>(work: impl FnOnce() -> T) -> T {
    let level = log::max_level();
    log::set_max_level(log::LevelFilter::Off);
    let result = work();
    log::set_max_level(level);
    result
}
