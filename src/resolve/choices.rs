//! Lists what a setup rests on, and where each choice came from.

use std::path::Path;

use itertools::Itertools;

use super::Setup;
use crate::dataset::RawType;
use crate::preprocess::Origin::{Assumed, Flag, Model, Reference};
use crate::preprocess::{MODEL_CONFIG, Preprocessing};
use crate::record::Choice;
use crate::spec::is_no_config;

impl Setup {
    pub fn choices(&self) -> Vec<Choice> {
        let (plan, spec, preprocessor) =
            (&self.plan, &self.plan.spec.model, &self.feed.preprocessor);
        // A flag that is set may have been filled in from a record.
        let set = |setting: &str| {
            if plan.inherited.iter().any(|it| it == setting) { Reference } else { Flag }
        };
        let mut choices = Vec::new();
        let mut add = |setting: &str, value: String, is_set: bool, otherwise| {
            let origin = if is_set { set(setting) } else { otherwise };
            let tested = plan.tested.filter(|_| setting == Choice::NORMALIZE && origin == Assumed);
            choices.push(Choice { setting: setting.into(), value, origin, tested });
        };
        if let Some(chosen) = preprocessor.normalization() {
            add(Choice::NORMALIZE, chosen.normalization.name_or_numbers(), false, chosen.origin);
        }
        if let Preprocessing::Adjusted(steps) = preprocessor.preprocessing()
            && let Some(normalization) = &steps.normalization
        {
            add(Choice::NORMALIZE, normalization.name_or_numbers(), true, Flag);
        }
        if let Some((axes, origin)) = preprocessor.axes() {
            add("axes", axes.iter().join(","), origin == Flag, origin);
        }
        let data = self.feed.dataset.options();
        if data.raw_type.is_some_and(RawType::is_yuv) {
            let range = data.yuv_range.unwrap_or_default().to_string();
            add("yuv-range", range, data.yuv_range.is_some(), Assumed);
        }
        if let Some((width, height)) = data.frame_size {
            add("frame-size", format!("{width}x{height}"), true, Flag);
        }
        if let Preprocessing::Image(steps) = preprocessor.preprocessing() {
            let asked = &spec.preprocess;
            let origin = |setting| preprocessor.origin_of(setting).unwrap_or(Assumed);
            let framing = if asked.has_framing() { set("crop") } else { origin("crop") };
            let crop = steps.crop.map_or("stretch".into(), |crop| crop.to_string());
            match steps.letterbox {
                Some(level) => add("letterbox", level.to_string(), false, framing),
                None => add("crop", crop, false, framing),
            }
            if let Some(mode) = steps.crop_mode {
                add("crop-mode", mode.to_string(), false, framing);
            }
            let resampler = steps.resampler.to_string();
            add("resampler", resampler, asked.resampler.is_some(), origin("resampler"));
            add("bgr", steps.bgr.to_string(), asked.bgr || asked.rgb, origin("bgr"));
            add("layout", steps.layout.to_string(), asked.layout.is_some(), Model);
        }
        let (config, named) = (&self.classifier().config, &spec.load.tensors.model_config);
        for file in config.files.iter().chain(named.iter().filter(|path| is_no_config(path))) {
            add(Choice::CONFIG, file.display().to_string(), named.is_some(), Model);
        }
        if let Some(file) = self.names_file() {
            add("class-names", file.display().to_string(), false, Model);
        }
        let output = self.classifier().facts.output.name.clone();
        add("output-name", output, spec.load.tensors.output_name.is_some(), Model);
        if self.subject.data_facts.labels.is_some() {
            let offset = spec.classes.offset().to_string();
            add("label-offset", offset, spec.classes.label_offset.is_some(), Assumed);
        }
        if self.subject.assumes_class_order {
            let names = self.classifier().classes.names();
            let is_lent = spec.classes.class_order.is_some()
                || names.is_some() && names == plan.class_names.as_deref();
            let whose = if is_lent { "the other side's" } else { "the data's" };
            add(Choice::CLASS_ORDER, whose.into(), false, Assumed);
        }
        if let Some((column, is_flagged)) = self.feed.dataset.label_column() {
            add("label-column", column, is_flagged, Assumed);
        }
        if let Some(kind) = self.scoring.options.score_kind {
            add("score-kind", kind.to_string(), spec.scoring.score_kind.is_some(), Assumed);
        }
        choices
    }

    /// Says what the run takes from the files of its model, or of the other side's.
    pub(super) fn config_note(&self) -> Option<String> {
        let (evidence, preprocessor) = (&self.plan.evidence, &self.feed.preprocessor);
        let steps = [(&evidence.steps, Model), (&evidence.other_steps, Reference)];
        let steps = steps.into_iter().filter_map(|(steps, origin)| {
            let settings = [
                ("crop", "framing"),
                ("resampler", "resampler"),
                ("bgr", "channel order"),
                (Choice::NORMALIZE, "normalization"),
            ];
            let taken = settings.iter().filter(|it| preprocessor.origin_of(it.0) == Some(origin));
            let taken = Some(taken.map(|it| it.1).join(", ")).filter(|it| !it.is_empty())?;
            let whose = if origin == Model { "" } else { " on the other side" };
            Some(format!("{taken} from {}{whose}", steps.source))
        });
        let names = self.names_file().map(|file| format!("class names from {}", file.display()));
        let taken = names.into_iter().chain(steps).join("; ");
        (!taken.is_empty()).then(|| format!("the run takes {taken}. See {MODEL_CONFIG}"))
    }

    fn names_file(&self) -> Option<&Path> {
        let (_, file) = self.classifier().config.class_names()?;
        self.plan.spec.model.classes.class_names.is_none().then_some(file)
    }
}
