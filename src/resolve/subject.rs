//! A classifier and its data, loaded and checked against each other. No choice of preprocessing is made yet.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{
    CLASS_NAMES, COMPUTE, LABEL_OFFSET, LABELS, OUTPUT_NAME, PRESENT_CLASSES_ONLY,
};
use itertools::{Either, Itertools};

use super::feed::first_readable;
use super::{Classifier, Plan, expected};
use crate::dataset::{
    Basis, ClassOptions, Classes, DataKind, DataOptions, Dataset, GroundTruth, ModelNeeds,
};
use crate::paths::Paths;
use crate::preprocess::{Layout, Normalize, ValueKind};
use crate::record::{Choice, DataFacts, Hash, OutputKind};
use crate::sample::{Sample, spot_checks};
use crate::spec::NO_CONFIG;
use crate::target::runtime::{self, RuntimeName};

#[derive(Clone)]
pub struct Subject {
    pub classifier: Classifier,
    pub dataset: Arc<Dataset>,
    pub data_facts: DataFacts,
    /// Each case's class index.
    pub labels: Option<Vec<usize>>,
    /// In place of `labels` where a case may have any number: each case's, ascending.
    pub label_sets: Option<Vec<Vec<usize>>>,
    /// Whether the labels rest on an order of the classes that no flag or file states for this model.
    pub(super) assumes_class_order: bool,
    /// Which of the outputs that the data expects is the model's chosen one.
    pub(super) expected_position: Option<usize>,
}

impl Subject {
    /// Takes the other side's data set, if this model would read the data in the same way.
    pub fn open(plan: &mut Plan, dataset: Option<Arc<Dataset>>) -> Result<Self> {
        stand_in_for_model(plan)?;
        let (spec, load) = (&plan.spec.model, plan.load_options());
        let file = runtime::read_model(&spec.path, &spec.load.compute)?;
        let mut classifier = Classifier::load(&file, spec, &load)?;
        // For those that load the model again, and feed it.
        plan.spec.model.load.tensors.input_shape = classifier.config.input_shape(&load.tensors);
        plan.evidence.steps = classifier.config.steps.clone();
        let (spec, data) = (&plan.spec.model, &plan.spec.data);
        let own = ModelNeeds::of(classifier.info());
        let sound = classifier.config.sound.as_ref();
        let lent_rate =
            plan.sample_rate.filter(|&rate| sound.is_none_or(|it| it.rate == u64::from(rate)));
        let needs = ModelNeeds {
            multi_label: spec.scoring.multi_label,
            sample_rate: own.sample_rate.or(lent_rate),
            ..own.ordered_as(plan.feature_names.as_deref())
        };
        let dataset = match dataset {
            Some(open) if open.serves(&needs)? => open,
            _ => Arc::new(Dataset::open_for(data, needs)?),
        };
        if let (Some(sound), DataKind::Audio) = (sound, dataset.kind()) {
            let rate = data.sample_rate.or(dataset.needs().sample_rate);
            sound.require_flags(rate, spec.preprocess.has_normalization())?;
        }
        let mut notes = classifier.classes.notes.clone();
        let (truth, basis) = ground_truth(&dataset, &mut classifier, plan, &mut notes)?;
        let (mut labels, mut label_sets) = match truth {
            Some(GroundTruth::Single(labels)) => (Some(labels), None),
            Some(GroundTruth::Sets(sets)) => (None, Some(sets)),
            None => (None, None),
        };
        refuse_open_background(&classifier, &dataset, &spec.classes, labels.as_deref())?;
        if let (Basis::Order(Some(names)), None) = (&basis, classifier.classes.names()) {
            classifier.classes = Classes::of_folders(names, classifier.classes.count())?;
        }
        classifier.classes.notes = notes;
        let assumes_class_order = settle_class_order(plan, &classifier, &basis);
        let (spec, data) = (&plan.spec.model, &plan.spec.data);
        if let Some(order) = &spec.classes.class_order {
            let outputs = classifier.classes.reorder(order)?;
            for classes in labels.iter_mut().chain(label_sets.iter_mut().flatten()) {
                classes.iter_mut().for_each(|class| *class = outputs[*class]);
            }
            label_sets.iter_mut().flatten().for_each(|set| set.sort_unstable());
        }

        let of_labels =
            labels.as_ref().map(|all| Hash::of_numbers(all.iter().map(|&one| one as u64)));
        let of_sets = label_sets.as_ref().map(|sets| {
            let ended =
                sets.iter().flat_map(|set| set.iter().map(|&one| one as u64).chain([u64::MAX]));
            Hash::of_numbers(ended)
        });
        let data_facts = DataFacts {
            options: with_absolute_paths(data.clone()),
            kind: dataset.kind(),
            cases: dataset.len(),
            fingerprint: dataset.fingerprint(),
            content_hash: content_hash(&dataset),
            labels: of_labels.or(of_sets),
        };
        let expected_position = expected::position(&dataset, &file, classifier.info())?;
        let mut subject = Self {
            classifier,
            dataset,
            data_facts,
            labels,
            label_sets,
            assumes_class_order,
            expected_position,
        };
        subject.fit_scoring()?;
        Ok(subject)
    }

    /// Completes how scores are read, from what the ground truth is like.
    fn fit_scoring(&mut self) -> Result<()> {
        let scoring = &mut self.classifier.scoring;
        scoring.options.multi_label |= self.label_sets.is_some();
        ensure!(
            !scoring.options.multi_label || scoring.output != OutputKind::Label,
            "the cases have several labels, and the model gives one: choose an output with scores by {OUTPUT_NAME}"
        );
        if scoring.options.present_classes_only {
            let labels = self.labels.as_ref().filter(|_| !scoring.options.multi_label).with_context(|| format!("{PRESENT_CLASSES_ONLY} needs one label for each case: give {LABELS} FILE, or \
                 leave it out"),
            )?;
            let present = labels.iter().copied().unique().sorted().collect_vec();
            ensure!(
                present.len() > 1,
                "{PRESENT_CLASSES_ONLY} would leave one class, which is always right: leave it out"
            );
            scoring.among = Some(present);
        }
        Ok(())
    }
}

/// Gives `classes` the other side's names, if they have none and the labels go by those. A record
/// keeps only the names that are shown, and the labels may go by others.
fn ground_truth(
    dataset: &Dataset,
    Classifier { classes, facts, .. }: &mut Classifier,
    plan: &Plan,
    notes: &mut Vec<String>,
) -> Result<(Option<GroundTruth>, Basis)> {
    let options = &plan.spec.model.classes;
    let offset = options.offset();
    // They are in the order of the outputs already.
    let is_open = classes.names().is_none() && options.class_order.is_none();
    let lent =
        plan.class_names.as_deref().filter(|names| is_open && names.len() == classes.count());
    if let Some(names) = lent
        && let Ok(named) = Classes::with_offset(names.len(), None, Some(names), None, offset)
        && let Ok((truth, basis)) = dataset.matched(&named, offset, notes)
    {
        *classes = named;
        if basis != Basis::Name || plan.classes_stated_for.as_ref() == Some(&facts.sha256) {
            return Ok((truth, basis));
        }
        notes.push(format!(
            "the classes have no names, so they are taken to be in the other side's order: for \
             another order pass {CLASS_NAMES}"
        ));
        return Ok((truth, Basis::Order(None)));
    }
    dataset.matched(classes, offset, notes)
}

/// Tells whether the order of the classes is an assumption. A record's order corrects the classes
/// of its own run, so it gives way to other names by which the labels find their classes.
fn settle_class_order(plan: &mut Plan, classifier: &Classifier, basis: &Basis) -> bool {
    let options = &mut plan.spec.model.classes;
    let Some(order) = &options.class_order else { return matches!(basis, Basis::Order(_)) };
    if !plan.inherited.iter().any(|it| it == Choice::CLASS_ORDER) {
        return false;
    }
    let is_same_model = plan.classes_stated_for.as_ref() == Some(&classifier.facts.sha256);
    if *basis != Basis::Name {
        return !is_same_model;
    }
    let mut classes = classifier.classes.clone();
    let are_recorded =
        classes.reorder(order).is_ok() && classes.names() == plan.class_names.as_deref();
    if !(are_recorded && (is_same_model || options.class_names.is_some())) {
        options.class_order = None;
    }
    // The order may have corrected just these names.
    are_recorded && options.class_order.is_none()
}

/// ImageNet's models with a background class meet labels that count it, and labels that do not.
fn refuse_open_background(
    classifier: &Classifier,
    dataset: &Dataset,
    options: &ClassOptions,
    labels: Option<&[usize]>,
) -> Result<()> {
    let is_open = options.label_offset.is_none() && options.class_names.is_none();
    if let (Some((names, file)), Some(labels)) = (classifier.config.class_names(), labels)
        && is_open
        && names.len() == 1001
        && names[0].eq_ignore_ascii_case("background")
        && let Ok(Some(GroundTruth::Single(shifted))) =
            dataset.ground_truth(&classifier.classes, 1, &mut Vec::new())
    {
        ensure!(
            shifted == labels,
            "class 0 is the background in {}, and the labels are numbers: give {LABEL_OFFSET} 1 if \
             they count ImageNet's 1000 classes from 0, or {LABEL_OFFSET} 0 if they count the \
             background too",
            file.display()
        );
    }
    Ok(())
}

/// Where a device's scores stand in the model's place, makes the plan one for a model that takes the data as it is.
fn stand_in_for_model(plan: &mut Plan) -> Result<()> {
    let model = &mut plan.spec.model;
    let Some(scores) = RuntimeName::of_scores(&model.path).filter(|_| model.path.is_file()) else {
        return Ok(());
    };
    let case_shape = match first_readable(&Dataset::open(&plan.spec.data)?)? {
        Sample::Image(picture) => {
            (model.preprocess.normalize, model.preprocess.layout) =
                (Some(Normalize::None), Some(Layout::Nhwc));
            vec![picture.height, picture.width, picture.channels]
        }
        Sample::Row(row) => {
            model.preprocess.values = Some(ValueKind::Real);
            vec![row.shape.iter().product()]
        }
        Sample::Named(_) => {
            bail!("data for several inputs needs the model too: give that, with {COMPUTE} {scores}")
        }
    };
    model.load.tensors.input_shape = Some([vec![1], case_shape].concat());
    model.load.tensors.model_config.get_or_insert(NO_CONFIG.into());
    model.load.compute = scores.into();
    Ok(())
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
pub fn storable(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
