//! The model and the labelled data that are diagnosed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use boardcheck_settings::LABELS;
use itertools::Itertools;

use crate::dataset::{Alpha, ClassOptions, DataOptions, Dataset, GroundTruth, ModelNeeds};
use crate::resolve::Classifier;
use crate::sample::spot_checks;
use crate::spec::ModelSpec;
use crate::target::runtime;

/// No offset, a background class in the model, and labels that count from 1.
const USUAL_OFFSETS: [i64; 3] = [0, 1, -1];

/// Each case's class under one label offset.
pub struct Labeling {
    pub offset: i64,
    pub labels: Vec<usize>,
}

/// A model and its data, loaded but not yet fitted to each other.
pub struct Diagnosed {
    /// Where the search starts.
    pub(super) given: ModelSpec,
    pub(super) classifier: Classifier,
    pub(super) dataset: Dataset,
    /// The flags without which the images lose their content in decoding.
    pub(super) decoding_flags: Vec<String>,
    /// Whether those are for the alpha channel, and not for the depth of the samples.
    pub(super) needs_alpha: bool,
    /// The offsets that give every label a class, the given one first. Never empty.
    pub(super) labelings: Vec<Labeling>,
}

impl Diagnosed {
    pub fn open(given: &ModelSpec, data: &DataOptions) -> Result<Self> {
        given.preprocess.validate()?;
        let file = runtime::read_model(&given.path, &given.load.compute)?;
        let offsets =
            [given.classes.offset()].into_iter().chain(USUAL_OFFSETS).unique().collect_vec();
        let with = |offset| ClassOptions { label_offset: Some(offset), ..given.classes.clone() };
        // A list of class names may fit under another offset alone.
        let load = |offset| {
            let options = ModelSpec { classes: with(offset), ..given.clone() };
            Classifier::load(&file, &options, &given.load.options())
        };
        let mut classifier = load(offsets[0]).or_else(|error| {
            let mut others = offsets[1..].iter().filter(|_| given.classes.class_names.is_some());
            others.find_map(|&offset| load(offset).ok()).ok_or(error)
        })?;
        let (dataset, decoding_flags) =
            with_content(Dataset::open_for(data, ModelNeeds::of(classifier.info()))?);

        let labeling = |offset: i64, notes: &mut Vec<String>| -> Result<Labeling> {
            let classes = classifier.classes_under(&with(offset))?;
            let truth = dataset.ground_truth(&classes, offset, notes)?.with_context(|| format!("diagnose needs ground truth, and the data has none: give class folders, or {LABELS}"),
            )?;
            let GroundTruth::Single(labels) = truth else {
                anyhow::bail!("the cases have several labels each, and this needs one")
            };
            Ok(Labeling { offset, labels })
        };
        let mut notes = Vec::new();
        let first = labeling(offsets[0], &mut notes);
        let others = offsets[1..].iter().flat_map(|&it| labeling(it, &mut vec![])).collect_vec();
        classifier.classes.notes.extend(notes);
        let labelings = match first {
            Err(error) if others.is_empty() => return Err(error),
            // An offset leaves labels that are names as they were.
            first => first.into_iter().chain(others).unique_by(|one| one.labels.clone()).collect(),
        };

        let needs_alpha = dataset.options().alpha != data.alpha;
        Ok(Self {
            given: given.clone(),
            classifier,
            dataset,
            decoding_flags,
            needs_alpha,
            labelings,
        })
    }

    /// Every file that is read, and that no output may replace.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = self.dataset.files();
        files.extend(self.classifier.files.iter().chain(&self.given.classes.class_names).cloned());
        files
    }
}

/// `dataset`, or else the same data with the first flags under which more of it can be decoded.
fn with_content(dataset: Dataset) -> (Dataset, Vec<String>) {
    let failures = |dataset: &Dataset| {
        spot_checks(dataset.len()).filter(|&id| dataset.sample(id).is_err()).count()
    };
    // Such a loss strikes nearly all images, and large photographs are slow to decode.
    if [0, dataset.len() - 1].iter().all(|&id| dataset.sample(id).is_ok()) {
        return (dataset, Vec::new());
    }
    let (given, before) = (dataset.options().clone(), failures(&dataset));
    let masked = DataOptions { alpha: given.alpha.or(Some(Alpha::Mask)), ..given.clone() };
    let deep = [8, 10, 12, 14, 16]
        .map(|bits| DataOptions { bit_depth: given.bit_depth.or(Some(bits)), ..given.clone() });
    let others = [masked]
        .into_iter()
        .chain(deep)
        .flat_map(|other| Dataset::open_for(&other, dataset.needs().clone()));
    match others.map(|other| (failures(&other), other)).min_by_key(|(count, _)| *count) {
        Some((count, other)) if count < before => {
            let known = given.decoding_flags();
            let flags = other.options().decoding_flags();
            let added = flags.chunks(2).filter(|flag| !known.contains(&flag[0]));
            (other, added.flatten().cloned().collect())
        }
        _ => (dataset, Vec::new()),
    }
}
