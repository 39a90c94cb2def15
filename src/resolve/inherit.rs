//! What a model takes from the record that it is compared with.

use std::cell::LazyCell;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{BGR, CROP, NORMALIZE, Setting};
use itertools::Itertools;

use super::{Config, Outline, Plan, preview, row_order};
use crate::model::{self, Metadata, ModelFile};
use crate::preprocess::{
    Counterpart, ImageSteps, Normalization, Origin, PreprocessOptions, Preprocessing, RowOrder,
    StatedInput, case_shape, leaves_layout_open,
};
use crate::record::{Choice, Header};
use crate::spec::{NO_CONFIG, RunSpec};

/// The model that takes a record's settings.
struct Heir<'a> {
    file: Option<&'a ModelFile>,
    config: Config,
    metadata: Metadata,
    /// Whether it is the very model that the record's flags were given for.
    is_recorded: &'a dyn Fn() -> bool,
}

/// Gives `plan` the settings of `record` that no flag has chosen. What the model's own files state
/// gives way only to flags that were given for this very model, and others' stop the job.
/// `takes_data` tells whether the
/// data's options are the record's too.
pub fn inherit(
    plan: &mut Plan,
    record: &Header,
    is_reference: bool,
    takes_data: bool,
) -> Result<()> {
    let file = preview(&plan.spec.model.path);
    let hash = LazyCell::new(|| file.as_ref().and_then(|file| file.sha256().ok()));
    let is_recorded = &|| hash.as_ref() == Some(&record.model.sha256);
    let ignores_files = |it: &Choice| it.setting == Choice::CONFIG && it.value == NO_CONFIG;
    if record.choices.iter().any(ignores_files) && is_recorded() {
        plan.spec.model.load.tensors.model_config.get_or_insert(NO_CONFIG.into());
    }
    // Files that cannot be followed are the run's to report.
    let config = Config::of_spec(&plan.spec.model).unwrap_or_default();
    let metadata = file.as_ref().and_then(|file| model::metadata(file, [0, 0]).ok());
    let heir =
        Heir { file: file.as_ref(), config, metadata: metadata.unwrap_or_default(), is_recorded };
    let has_axes = plan.spec.model.preprocess.axes.is_some();
    take_settings(plan, record, &heir)?;
    if let (true, Some(own)) = (takes_data, heir.sample_rate()) {
        plan.spec.data.sample_rate.take_if(|rate| *rate != own && !is_recorded());
    }

    let Ok(case_shape) = case_shape(&record.model.input, record.model.batch) else { return Ok(()) };
    let counterpart = Counterpart { case_shape, is_reference, rows: RowOrder::Own };
    let own = heir.config.outline.as_ref().and_then(Outline::case_shape);
    let differs = own.is_none_or(|own| counterpart.differs_in_layout(&own));
    plan.evidence.counterpart = Some(counterpart.clone());
    if differs && !has_axes {
        let recorded = &record.data.options.path;
        let is_same_data =
            std::path::absolute(&plan.spec.data.path).is_ok_and(|it| it == *recorded);
        let rows = match row_order::of_one(plan) {
            RowOrder::Unknown if is_same_data => RowOrder::Counterparts,
            rows => rows,
        };
        plan.evidence.counterpart = Some(Counterpart { rows, ..counterpart });
    }
    Ok(())
}

impl Heir<'_> {
    fn sample_rate(&self) -> Option<u32> {
        self.metadata.sample_rate.or_else(|| self.config.sound.as_ref()?.rate.try_into().ok())
    }

    /// The one that its files state, or why that cannot be followed.
    fn normalization(&self) -> Option<Result<Normalization, String>> {
        let inside = self.metadata.normalization.clone();
        let inside = inside.map(|(mean, std)| Normalization::unnamed(mean, std));
        let of_sound = self.config.sound.as_ref().map(|sound| sound.normalization());
        self.config.steps.normalization.clone().or(inside.or(of_sound).map(Ok))
    }

    /// Another model's flag may have corrected just such files, or may suit only that model.
    fn refuse_conflicts(
        &self,
        own: &PreprocessOptions,
        record: &Header,
        steps: &ImageSteps,
    ) -> Result<()> {
        let stated = &self.config.steps;
        let real = record.real_values().zip(self.normalization().and_then(Result::ok));
        let mut crops =
            stated.framings.iter().flatten().flatten().map(|it| it.crop.unzip().0).peekable();
        let crop_differs =
            crops.peek().is_some() && (steps.letterbox.is_some() || !crops.contains(&steps.crop));
        let conflicts = [
            (
                Choice::NORMALIZE,
                !own.has_normalization() && real.is_some_and(|(a, b)| !a.is_like(&b)),
            ),
            (
                if steps.letterbox.is_some() { "letterbox" } else { "crop" },
                !own.has_framing() && crop_differs,
            ),
            ("bgr", !own.bgr && !own.rgb && stated.bgr == Some(Ok(!steps.bgr))),
        ];
        let is_flag = |it: &&Choice| matches!(it.origin, Origin::Flag | Origin::Reference);
        let mut flags = record.choices.iter().filter(is_flag);
        let conflict = flags.find(|it| conflicts.contains(&(&it.setting, true)));
        let Some(Choice { setting, value, .. }) = conflict.filter(|_| !(self.is_recorded)()) else {
            return Ok(());
        };
        let remedy = match &**setting {
            Choice::NORMALIZE => NORMALIZE.to_string(),
            "bgr" => format!("{BGR} or {}", Setting::named("rgb")),
            _ => {
                format!("{CROP}, {} or {}", Setting::named("stretch"), Setting::named("letterbox"))
            }
        };
        bail!(
            "the record was made with {setting} {value}, and the other model's own files state otherwise: choose for that model with {remedy}"
        )
    }
}

fn take_settings(plan: &mut Plan, record: &Header, heir: &Heir) -> Result<()> {
    let Plan { spec: RunSpec { model, .. }, evidence, inherited, .. } = plan;
    let mut note =
        |setting: &str, is_taken: bool| inherited.extend(is_taken.then(|| setting.into()));
    let (own, input) = (&mut model.preprocess, &record.model.input);
    evidence.other_inputs = vec![StatedInput::new(input, &Metadata::default())];
    match &record.preprocessing {
        Preprocessing::Image(steps) => {
            let layout = leaves_layout_open(&input.shape[input.shape.len().min(1)..])
                .then_some(steps.layout);
            heir.refuse_conflicts(own, record, steps)?;
            let stated = &heir.config.steps;
            let lends = |setting: &str, is_stated: bool| {
                let is_weaker = |it: &Choice| matches!(it.origin, Origin::Assumed | Origin::Model);
                !is_stated
                    || !record.choices.iter().any(|it| it.setting == setting && is_weaker(it))
                        && (heir.is_recorded)()
            };
            if !own.has_framing() && lends("crop", stated.framings.is_some()) {
                (own.crop, own.crop_mode, own.letterbox) =
                    (steps.crop, steps.crop_mode, steps.letterbox);
                own.stretch = stated.framings.is_some() && !own.has_framing();
                note("crop", true);
            }
            if lends("resampler", stated.resampler.is_some()) {
                note("resampler", fill(&mut own.resampler, Some(steps.resampler)));
            }
            note("layout", fill(&mut own.layout, layout));
            own.orient = own.orient.or(steps.orient);
            if !own.bgr && !own.rgb && lends("bgr", stated.bgr.is_some()) {
                (own.bgr, own.rgb) = (steps.bgr, !steps.bgr && stated.bgr.is_some());
                note("bgr", true);
            }
            // What the record only assumed stays an assumption, and is tested on this model.
            let origin =
                if record.is_normalization_open() { Origin::Assumed } else { Origin::Reference };
            evidence.recorded = Normalization::of_steps(steps, input)
                .filter(|_| lends(Choice::NORMALIZE, heir.normalization().is_some()))
                .map(|real| (real, origin));
        }
        Preprocessing::Numbers { values } => own.values = own.values.or(Some(*values)),
        Preprocessing::Adjusted(steps) => {
            if let Some(recorded) =
                steps.normalization.as_ref().filter(|_| !own.has_normalization())
            {
                // Only a flag normalizes other values than pixels, so the files cannot be followed.
                let agrees =
                    heir.normalization().is_none_or(|it| it.is_ok_and(|it| it.is_like(recorded)));
                ensure!(
                    agrees || (heir.is_recorded)(),
                    "the record was made with {recorded}, and the files of {} state another \
                     normalization: choose its own with {NORMALIZE}",
                    model.path.display()
                );
                *own = recorded.stated_in(own);
                note(Choice::NORMALIZE, true);
            }
            note("axes", fill(&mut own.axes, steps.axes.clone()));
            own.values = own.values.or(steps.values);
        }
        Preprocessing::Rows => {}
    }
    let (own, recorded) = (&mut model.scoring, &record.scoring.options);
    own.threshold = own.threshold.or(recorded.threshold);
    own.multi_label |= recorded.multi_label;
    own.present_classes_only |= recorded.present_classes_only;
    own.all_scores |= recorded.all_scores;

    let described = heir.file.and_then(|file| model::describe(file).ok());
    let outputs = described.unwrap_or_default().outputs;
    let output = &record.model.output.name;
    if outputs.iter().any(|port| port.name == *output) {
        let name = (outputs.len() > 1).then(|| output.clone());
        note("output-name", fill(&mut model.load.tensors.output_name, name));
        let kind = recorded.score_kind.filter(|_| record.assumed("score-kind").is_none());
        note("score-kind", fill(&mut own.score_kind, kind));
    }
    // A model with a class more or less has lost or gained the background class.
    let classes = record.classes.count;
    let mut widths = outputs.iter().flat_map(|port| port.shape.iter().flatten());
    let is_shifted = !widths.clone().any(|&width| width == classes)
        && widths.any(|&width| width > 1 && width.abs_diff(classes) == 1);
    if !is_shifted {
        let order = record.settings.class_order.clone();
        note(Choice::CLASS_ORDER, fill(&mut model.classes.class_order, order));
        let offset = Some(record.settings.label_offset);
        note("label-offset", fill(&mut model.classes.label_offset, offset));
    }
    plan.class_names.clone_from(&record.classes.names);
    let are_stated = record.assumed(Choice::CLASS_ORDER).is_none();
    plan.classes_stated_for = are_stated.then(|| record.model.sha256.clone());
    Ok(())
}

/// Gives `own` the `recorded` value if it is unset, and says whether it was.
fn fill<T>(own: &mut Option<T>, recorded: Option<T>) -> bool {
    let is_unset = own.is_none();
    *own = own.take().or(recorded);
    is_unset
}
