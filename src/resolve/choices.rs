//! Lists what a setup rests on, and where each choice came from.

use super::Setup;
use crate::dataset::RawType;
use crate::preprocess::Normalization;
use crate::preprocess::Origin::{Assumed, Flag, Model, Reference};
use crate::preprocess::Preprocessing;
use crate::record::Choice;
use itertools::Itertools;

impl Setup {
    pub fn choices(&self) -> Vec<Choice> {
        let (plan, spec, preprocessor) =
            (&self.plan, &self.plan.spec.model, &self.feed.preprocessor);
        let mut choices = Vec::new();
        let mut add = |setting: &str, value: String, is_set: bool, otherwise| {
            let origin = match is_set {
                true if plan.inherited.iter().any(|name| name == setting) => Reference,
                true => Flag,
                false => otherwise,
            };
            let tested = plan.tested.filter(|_| setting == Choice::NORMALIZE && origin == Assumed);
            choices.push(Choice { setting: setting.into(), value, origin, tested });
        };
        let in_words =
            |one: &Normalization| one.name.map_or(one.in_words(), |name| name.to_string());
        if let Some(chosen) = preprocessor.normalization() {
            add(Choice::NORMALIZE, in_words(&chosen.normalization), false, chosen.origin);
        }
        if let Preprocessing::Adjusted(steps) = preprocessor.preprocessing() {
            if let Some(normalization) = &steps.normalization {
                add(Choice::NORMALIZE, in_words(normalization), true, Flag);
            }
            if let Some(axes) = &steps.axes {
                add("axes", axes.iter().join(","), true, Flag);
            }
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
            let crop = steps.crop.map_or("stretch".into(), |crop| crop.to_string());
            match steps.letterbox {
                Some(level) => add("letterbox", level.to_string(), true, Flag),
                None => add("crop", crop, asked.crop.is_some(), Assumed),
            }
            add("resampler", steps.resampler.to_string(), asked.resampler.is_some(), Assumed);
            add("bgr", steps.bgr.to_string(), asked.bgr, Assumed);
            add("layout", steps.layout.to_string(), asked.layout.is_some(), Model);
        }
        let output = self.classifier().facts.output.name.clone();
        add("output-name", output, spec.load.tensors.output_name.is_some(), Model);
        if self.subject.data_facts.labels.is_some() {
            let classes = &spec.classes;
            add(
                "label-offset",
                classes.offset().to_string(),
                classes.label_offset.is_some(),
                Assumed,
            );
        }
        if let Some((column, is_flagged)) = self.feed.dataset.label_column() {
            add("label-column", column, is_flagged, Assumed);
        }
        if let Some(kind) = self.scoring.options.score_kind {
            add("score-kind", kind.to_string(), spec.scoring.score_kind.is_some(), Assumed);
        }
        choices
    }
}
