//! Lists what a setup rests on, and where each choice came from.

use super::Setup;
use crate::preprocess::{Origin, Preprocessing};
use crate::record::Choice;

impl Setup {
    pub fn choices(&self) -> Vec<Choice> {
        let (spec, classifier) = (&self.plan.spec.model, self.classifier());
        let (asked, preprocessor) = (&spec.preprocess, &self.feed.preprocessor);
        let mut choices = Vec::new();
        let mut add = |setting: &str, value: String, is_set: bool, otherwise: Origin| {
            let origin = match is_set {
                true if self.plan.inherited.iter().any(|name| name == setting) => Origin::Reference,
                true => Origin::Flag,
                false => otherwise,
            };
            let tested = self
                .plan
                .tested
                .filter(|_| setting == Choice::NORMALIZE && origin == Origin::Assumed);
            choices.push(Choice { setting: setting.into(), value, origin, tested });
        };
        if let Some(chosen) = preprocessor.normalization() {
            let flags = chosen.normalization.to_string();
            add(
                Choice::NORMALIZE,
                flags.replace("--normalize ", "").replace("--", ""),
                false,
                chosen.origin,
            );
        }
        if let Preprocessing::Image(steps) = preprocessor.preprocessing() {
            add(
                "crop",
                steps.crop.map_or("stretch".into(), |crop| crop.to_string()),
                asked.crop.is_some(),
                Origin::Assumed,
            );
            add(
                "resampler",
                steps.resampler.to_string(),
                asked.resampler.is_some(),
                Origin::Assumed,
            );
            add("bgr", steps.bgr.to_string(), asked.bgr, Origin::Assumed);
            add("layout", steps.layout.to_string(), asked.layout.is_some(), Origin::Model);
        }
        add(
            "output-name",
            classifier.facts.output.name.clone(),
            spec.load.tensors.output_name.is_some(),
            Origin::Model,
        );
        if self.subject.data_facts.labels.is_some() {
            let offset = spec.classes.label_offset;
            add("label-offset", offset.to_string(), offset != 0, Origin::Assumed);
        }
        if let Some((column, is_flagged)) = self.feed.dataset.label_column() {
            add("label-column", column, is_flagged, Origin::Assumed);
        }
        if let Some(kind) = self.scoring.options.score_kind {
            add("score-kind", kind.to_string(), spec.scoring.score_kind.is_some(), Origin::Assumed);
        }
        choices
    }
}
