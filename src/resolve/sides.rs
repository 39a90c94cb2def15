//! The two sides of a comparison. Each takes from the other what no flag has chosen, so that both
//! meet the data in the same way.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_settings::{COMPUTE, DATA_DIR, THRESHOLD};
use itertools::Itertools;

use super::Plan;
use crate::dataset::DataOptions;
use crate::model::{self, Metadata, ModelFile, Port};
use crate::preprocess::{Normalization, Origin, Preprocessing, StatedInput, leaves_layout_open};
use crate::record::{Choice, Header, Record, Selection};
use crate::spec::{CaseOptions, LoadSpec, ModelSpec, RunSpec};
use crate::target::runtime::RuntimeName;
use crate::tensor::TensorInfo;

/// The sides, as errors name them.
pub const SIDES: [&str; 2] = ["side A", "side B"];

/// Where one side's results come from.
#[derive(Clone, Debug)]
pub enum Side {
    Model(Box<Plan>),
    Record(Box<Record>),
}

/// Opens the `models`, each of which may be a record. The data and the cases are by default a record's.
pub fn sides(
    models: [ModelSpec; 2],
    data: Option<&DataOptions>,
    cases: &CaseOptions,
) -> Result<[Side; 2]> {
    let [a, b] = models.map(|model| Side::open(model, cases));
    let mut sides = [a?, b?];
    lend_model_to_scores(&mut sides)?;
    match &mut sides {
        [Side::Model(a), Side::Model(b)] => {
            let data = data
                .with_context(|| format!("two models need data to run on: give {DATA_DIR} PATH"))?;
            (a.spec.data, b.spec.data) = (data.clone(), data.clone());
            leave_compiling_to_runtimes([&mut a.spec.model.load, &mut b.spec.model.load]);
            // A file that cannot be read is left for loading to report.
            a.evidence.other_inputs = stated_inputs(&b.spec.model).unwrap_or_default();
            b.evidence.other_inputs = stated_inputs(&a.spec.model).unwrap_or_default();
            b.evidence.other_leads = !a.spec.model.preprocess.has_normalization();
        }
        [Side::Model(plan), Side::Record(record)] | [Side::Record(record), Side::Model(plan)] => {
            let header = &record.header;
            plan.spec.data = data.unwrap_or(&header.data.options).clone();
            ensure!(
                data.is_some() || plan.spec.data.path.exists(),
                "the record's data is not at {} here: say where it is with {DATA_DIR}",
                plan.spec.data.path.display()
            );
            if cases.selection() == Selection::default() {
                (plan.spec.cases, plan.extras.wrap) =
                    (cases.choosing(header.selection.clone()), header.selection.wrap);
            }
            plan.earlier = record.predictions().collect();
            inherit(plan, header);
        }
        [Side::Record(_), Side::Record(_)] => {}
    }
    if let [Side::Model(a), Side::Model(b)] = &mut sides {
        lend_metadata(a, b);
        lend_metadata(b, a);
    }
    Ok(sides)
}

impl Side {
    fn open(model: ModelSpec, cases: &CaseOptions) -> Result<Self> {
        if !is_record(&model.path) {
            let spec = RunSpec { model, cases: cases.clone(), ..RunSpec::default() };
            return Ok(Self::Model(Box::new(Plan { spec, ..Plan::default() })));
        }
        let mut record = Record::read(&model.path)?;
        if let Some(threshold) = model.scoring.threshold {
            record
                .set_threshold(threshold)
                .with_context(|| format!("cannot apply {THRESHOLD} to {}", model.path.display()))?;
        }
        Ok(Self::Record(Box::new(record)))
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Model(plan) => Some(plan),
            Self::Record(_) => None,
        }
    }
}

/// A compile step for both sides is meant for the one that is not on the engine.
fn leave_compiling_to_runtimes(sides: [&mut LoadSpec; 2]) {
    let is_shared = sides[0].runtime.compile.compile == sides[1].runtime.compile.compile;
    let on_engine =
        sides.into_iter().filter(|side| side.compute.iter().all(RuntimeName::is_engine));
    if is_shared && let Ok(side) = on_engine.exactly_one() {
        side.runtime.compile.compile = None;
    }
}

/// No model file starts with a brace. A pipe is not looked into, since that would empty it.
pub fn is_record(path: &Path) -> bool {
    let mut first = [0];
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
            && first == *b"{"
}

/// A side that names a device's scores takes the other's model, which tells what the values mean
/// and which inputs they are for.
fn lend_model_to_scores(sides: &mut [Side; 2]) -> Result<()> {
    let scores = sides.each_ref().map(|side| RuntimeName::of_scores(&side.plan()?.spec.model.path));
    let (own, other, scores) = match (sides, scores) {
        ([Side::Model(own), other], [Some(scores), None])
        | ([other, Side::Model(own)], [None, Some(scores)]) => (own, other, scores),
        _ => return Ok(()),
    };
    match other {
        Side::Model(other) => own.spec.model = other.spec.model.clone(),
        Side::Record(record) => {
            let path = PathBuf::from(&record.header.model.path);
            let hash = ModelFile::read(&path).and_then(|file| file.sha256());
            ensure!(
                hash.is_ok_and(|hash| hash == record.header.model.sha256),
                "the record's model is not at {} here: give the model in place of the scores, with {COMPUTE} {scores}",
                path.display()
            );
            own.spec.model.path = path;
        }
    }
    own.spec.model.load.compute = scores.into();
    own.borrows_model = true;
    Ok(())
}

/// From the file alone, since the model's runtime may be a board's. The input that images feed is first.
fn stated_inputs(spec: &ModelSpec) -> Option<Vec<StatedInput>> {
    // Reading would empty a pipe.
    let file = spec.path.is_file().then(|| ModelFile::read(&spec.path))?.ok()?;
    let ports = model::describe(&file).ok()?.inputs;
    let chosen = model::with_tensor_names(&file, &spec.load.tensors.options()).input_name;
    let first = ports.iter().position(|port| Some(&port.name) == chosen.as_ref()).unwrap_or(0);
    let mut metadata = model::metadata(&file, [first, 0]).ok();
    let stated = |Port { name, element_type, quantization, .. }: &Port| {
        let (element_type, quantization) = (element_type.parse().ok()?, *quantization);
        let input =
            TensorInfo { name: name.clone(), element_type, shape: Vec::new(), quantization };
        Some(StatedInput::new(&input, &metadata.take().unwrap_or_default()))
    };
    Some(ports[first..].iter().chain(&ports[..first]).filter_map(stated).collect())
}

/// A file that only its runtime can read, such as a `.pte`, states nothing about its use.
fn lend_metadata(from: &mut Plan, to: &mut Plan) -> Option<()> {
    // Each side's evidence is of the other's file.
    if to.evidence.other_inputs.is_empty() || !from.evidence.other_inputs.is_empty() {
        return None;
    }
    let metadata = model::metadata(&ModelFile::read(&from.spec.model.path).ok()?, [0, 0]).ok()?;
    to.class_names = metadata.class_names.filter(|_| to.spec.model.classes.class_order.is_none());
    let rate = to.spec.data.sample_rate.or(metadata.sample_rate);
    (from.spec.data.sample_rate, to.spec.data.sample_rate) = (rate, rate);
    Some(())
}

/// Gives `plan` the settings of `record` that no flag has chosen.
fn inherit(plan: &mut Plan, record: &Header) {
    let Plan { spec: RunSpec { model, .. }, evidence, inherited, .. } = plan;
    /// Fills each field that is unset, and notes the flag for it.
    macro_rules! take {
        ($($setting:literal: $own:expr, $recorded:expr;)+) => {{$(
            if $own.is_none() {
                $own = $recorded;
                inherited.push($setting.into());
            }
        )+}};
    }
    let (own, input) = (&mut model.preprocess, &record.model.input);
    evidence.other_inputs = vec![StatedInput::new(input, &Metadata::default())];
    match &record.preprocessing {
        Preprocessing::Image(steps) => {
            let layout = leaves_layout_open(&input.shape[input.shape.len().min(1)..])
                .then_some(steps.layout);
            take! {
                "crop": own.crop, steps.crop.filter(|_| own.letterbox.is_none());
                "letterbox": own.letterbox, steps.letterbox.filter(|_| own.crop.is_none());
                "resampler": own.resampler, Some(steps.resampler);
                "orient": own.orient, steps.orient;
                "layout": own.layout, layout;
            }
            inherited.extend((!own.bgr).then(|| "bgr".into()));
            own.bgr |= steps.bgr;
            // What the record only assumed stays an assumption, and is tested on this model.
            let origin =
                if record.is_normalization_open() { Origin::Assumed } else { Origin::Reference };
            evidence.recorded = Normalization::of_steps(steps, input).map(|real| (real, origin));
        }
        Preprocessing::Numbers { values } => own.values = own.values.or(Some(*values)),
        Preprocessing::Adjusted(steps) => inherited.extend(steps.lend_to(own)),
        Preprocessing::Rows => {}
    }
    let (own, recorded) = (&mut model.scoring, &record.scoring.options);
    own.threshold = own.threshold.or(recorded.threshold);
    own.multi_label |= recorded.multi_label;
    own.present_classes_only |= recorded.present_classes_only;
    own.all_scores |= recorded.all_scores;

    // A model that cannot be read is the run's to report.
    let described = ModelFile::read(&model.path).and_then(|file| model::describe(&file));
    let outputs = described.unwrap_or_default().outputs;
    let output = &record.model.output.name;
    if outputs.iter().any(|port| port.name == *output) {
        let is_stated = |one: &Choice| one.setting != "score-kind" || one.origin != Origin::Assumed;
        take! {
            "output-name": model.load.tensors.output_name, (outputs.len() > 1).then(|| output.clone());
            "score-kind": own.score_kind, recorded.score_kind.filter(|_| record.choices.iter().all(is_stated));
        }
    }
    // A model with a class more or less has lost or gained the background class.
    let classes = record.classes.count;
    let mut widths = outputs.iter().flat_map(|port| port.shape.iter().flatten());
    let is_shifted = !widths.clone().any(|&width| width == classes)
        && widths.any(|&width| width > 1 && width.abs_diff(classes) == 1);
    if !is_shifted {
        take! {
            "class-order": model.classes.class_order, record.settings.class_order.clone();
            "label-offset": model.classes.label_offset, Some(record.settings.label_offset);
        }
    }
    // A record's names are in the order of its outputs already.
    plan.class_names = record.classes.names.clone().filter(|_| model.classes.class_order.is_none());
}
