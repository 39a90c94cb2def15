//! A model and a data set, loaded and checked against each other.

mod expected;
mod twins;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::{Either, Itertools};

use super::Classifier;
use super::stored::without_model;
use crate::dataset::{Classes, DataKind, DataOptions, Dataset, GroundTruth};
use crate::model::ModelFile;
use crate::paths::Paths;
use crate::preprocess::{Preprocessor, case_shape};
use crate::record::{DataFacts, Hash};
use crate::sample::{Sample, spot_checks};
use crate::spec::ModelSpec;
use crate::target::runtime;

/// The most table rows in one inference, and the most input values that they may come to.
const BATCH_ROWS: usize = 64;
const BATCH_VALUES: usize = 1 << 16;

/// All that is needed to run any case. Threads share it.
pub struct Setup {
    pub options: ModelSpec,
    pub classifier: Classifier,
    pub dataset: Arc<Dataset>,
    pub data_facts: DataFacts,
    /// Each case's class index.
    pub labels: Option<Vec<usize>>,
    /// In place of `labels` where a case may have any number: each case's, ascending.
    pub label_sets: Option<Vec<Vec<usize>>>,
    pub preprocessor: Preprocessor,
    /// The decoded size of the first case.
    pub case_bytes: u64,
    /// Which of the outputs that the data expects is the model's chosen one.
    expected_position: Option<usize>,
    /// The case of each row of a device's scores.
    pub(super) stored_cases: Vec<usize>,
}

impl Setup {
    /// The error that a run of this model gives whatever its data, if any.
    pub fn accepts_file(file: &ModelFile, options: &ModelSpec) -> Result<()> {
        load(file, options).map(drop)
    }

    pub fn open(options: &ModelSpec, data: &DataOptions) -> Result<Self> {
        Self::open_with(options, data, |data| Dataset::open(data).map(Arc::new))
    }

    /// As [`Self::open`], with the data set that `open_data` gives: another setup's, for example.
    pub fn open_with(
        options: &ModelSpec,
        data: &DataOptions,
        open_data: impl FnOnce(&DataOptions) -> Result<Arc<Dataset>>,
    ) -> Result<Self> {
        let stand_in = without_model(options, data)?;
        let options = stand_in.as_ref().unwrap_or(options);
        let file = runtime::read_model(&options.path, &options.load.compute)?;
        let mut classifier = load(&file, options)?;
        let mut data = data.for_model(classifier.info());
        data.model.multi_label = options.scoring.multi_label;
        let dataset = open_data(&data)?;
        ensure!(
            dataset.kind() != DataKind::Table
                || data.model.inputs.len() > 1
                || data
                    .model
                    .columns()
                    .is_none_or(|names| Some(names) == dataset.options().model.columns()),
            "the two models do not name the same features in the same order: run each with --json, \
             and compare the records"
        );
        let offset = options.classes.label_offset;
        let (mut labels, mut label_sets) =
            match dataset.ground_truth(&classifier.classes, offset)? {
                Some(GroundTruth::Single(labels)) => (Some(labels), None),
                Some(GroundTruth::Sets(sets)) => (None, Some(sets)),
                None => (None, None),
            };
        if let (None, Some(folders)) = (classifier.classes.names(), dataset.folder_names()) {
            classifier.classes = Classes::of_folders(folders, classifier.classes.count())?;
        }
        if let Some(order) = &options.classes.class_order {
            let outputs = classifier.classes.reorder(order)?;
            for classes in labels.iter_mut().chain(label_sets.iter_mut().flatten()) {
                classes.iter_mut().for_each(|class| *class = outputs[*class]);
            }
            label_sets.iter_mut().flatten().for_each(|set| set.sort_unstable());
        }

        let example = first_readable(&dataset)?;
        let mut preprocess = options.preprocess.clone();
        if matches!(example, Sample::Image(_)) {
            preprocess.resampler = preprocess.resampler.or(options.default_resampler);
        }
        let spread = || {
            let read = spot_checks(dataset.len()).flat_map(|id| dataset.sample(id));
            read.unique_by(|(_, hash)| *hash).map(|(sample, _)| sample)
        };
        // First with the model's own shape, so that a message shows that one.
        let mut preprocessor = Preprocessor::for_model(&preprocess, classifier.info(), &example)?;
        if let Some(verdict) = preprocessor.explain_range(spread()) {
            preprocess.calibrated_range = Some(verdict);
            preprocessor = Preprocessor::for_model(&preprocess, classifier.info(), &example)?;
        }

        // The size follows from the model and the data alone, so every shard uses the same.
        let rows = (BATCH_VALUES / classifier.features().max(1)).min(BATCH_ROWS).min(dataset.len());
        let load = &options.load.options();
        let is_open = load.tensors.batch.is_none() && load.tensors.input_shape.is_none();
        let info = classifier.info();
        let is_plain = info.batch == 1 && info.inputs.len() == 1 && !info.is_stateful;
        if dataset.kind() == DataKind::Table && is_open && is_plain && rows > 1 {
            classifier.widen(&file, load, rows);
            preprocessor = Preprocessor::for_model(&preprocess, classifier.info(), &example)?;
        }
        preprocessor.check_defaults(spread())?;

        let of_labels =
            labels.as_ref().map(|all| Hash::of_numbers(all.iter().map(|&one| one as u64)));
        let of_sets = label_sets.as_ref().map(|sets| {
            let ended =
                sets.iter().flat_map(|set| set.iter().map(|&one| one as u64).chain([u64::MAX]));
            Hash::of_numbers(ended)
        });
        let data_facts = DataFacts {
            options: with_absolute_paths(data),
            kind: dataset.kind(),
            cases: dataset.len(),
            fingerprint: dataset.fingerprint(),
            content_hash: content_hash(&dataset),
            labels: of_labels.or(of_sets),
        };
        Ok(Self {
            options: options.clone(),
            expected_position: expected::position(&dataset, &file, classifier.info())?,
            stored_cases: Vec::new(),
            case_bytes: example.size() as u64,
            classifier,
            dataset,
            data_facts,
            labels,
            label_sets,
            preprocessor,
        })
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
        files.extend(
            self.classifier.model.stored_scores().into_iter().flat_map(|scores| scores.files()),
        );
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

fn load(file: &ModelFile, options: &ModelSpec) -> Result<Classifier> {
    let classifier = Classifier::load(file, options)?;
    let info = classifier.info();
    info.inputs.iter().try_for_each(|input| case_shape(input, info.batch).map(drop))?;
    Ok(classifier)
}

/// A damaged first case is the run's to report or skip, if it is chosen at all.
pub(super) fn first_readable(dataset: &Dataset) -> Result<Sample> {
    let later = || (1..dataset.len()).find_map(|id| dataset.sample(id).ok());
    let found = dataset.sample(0).or_else(|error| later().ok_or(error));
    Ok(found.context("no case can be read")?.0)
}

/// Tells apart data sets whose names and sizes agree. Of a folder with a file for each case only
/// a few are read, since a board holds just those of its shard.
fn content_hash(dataset: &Dataset) -> Hash {
    let is_folder =
        matches!(dataset.kind(), DataKind::Images | DataKind::Audio | DataKind::Tensors)
            && !dataset.options().path.is_file();
    let ids = match is_folder {
        true => Either::Left(spot_checks(dataset.len())),
        false => Either::Right(0..dataset.len()),
    };
    // An unreadable case is the run's to report.
    let sources = ids.map(|id| dataset.source_hash(id).unwrap_or(0));
    let flags = dataset.options().decoding_flags();
    Hash::of_numbers(sources.chain(flags.iter().map(|word| Hash::of(word.as_bytes()).0)))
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
