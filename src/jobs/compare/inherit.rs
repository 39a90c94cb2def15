//! What a side takes from the other, so that both meet the data in the same way.

use anyhow::Result;

use super::plan::{CompareSpec, SideInput};
use crate::model::{self, Description, ModelFile};
use crate::record::Header;
use crate::run::Setup;
use crate::spec::ModelSpec;

impl CompareSpec {
    /// Fills in what no flag has chosen: for a float model from its quantized twin, and for a
    /// model from the record that it is compared with. An offset of 0 may be such a choice.
    pub fn complete_sides(&mut self, has_label_offset: bool) -> Result<()> {
        let needs_all_scores = self.gates.shared.drift.max_score_error.is_some();
        match &mut self.sides {
            [SideInput::Model(a), SideInput::Model(b)] => Setup::pair_twins(a, b),
            [SideInput::Model(model), SideInput::Record(record)]
            | [SideInput::Record(record), SideInput::Model(model)] => {
                inherit(model, &record.header, has_label_offset);
            }
            [SideInput::Record(_), SideInput::Record(_)] => {}
        }
        // Models on two machines meet as records.
        for side in self.sides.iter_mut().filter(|_| needs_all_scores) {
            if let SideInput::Model(model) = side {
                model.scoring.all_scores = true;
            }
        }
        self.try_calibrated_range()
    }
}

/// Gives `model` the settings of `record` that no flag or key has chosen.
pub fn inherit(model: &mut ModelSpec, record: &Header, has_label_offset: bool) {
    model.preprocess.adopt(&record.preprocessing, &record.model.input);
    let (own, recorded) = (&mut model.scoring, &record.scoring.options);
    own.threshold = own.threshold.or(recorded.threshold);
    own.multi_label |= recorded.multi_label;
    own.present_classes_only |= recorded.present_classes_only;
    own.all_scores |= recorded.all_scores;

    // A model that cannot be read is the run's to report.
    let described = ModelFile::read(&model.path).and_then(|file| model::describe(&file));
    let Description { outputs, .. } = described.unwrap_or_default();
    let (output, tensors) = (&record.model.output, &mut model.load.tensors);
    let has_same_output = outputs.iter().any(|port| port.name == output.name);
    if outputs.len() > 1 && has_same_output {
        tensors.output_name.get_or_insert_with(|| output.name.clone());
    }
    if has_same_output {
        own.score_kind = own.score_kind.or(recorded.score_kind);
    }
    // A model with a class more or less has lost or gained the background class.
    let classes = record.classes.count;
    let mut widths = outputs.iter().flat_map(|port| port.shape.iter().flatten());
    let is_shifted = !widths.clone().any(|&width| width == classes)
        && widths.any(|&width| width > 1 && width.abs_diff(classes) == 1);
    if !has_label_offset && !is_shifted {
        model.classes.label_offset = record.settings.label_offset;
    }
    let order = &mut model.classes.class_order;
    *order = order.take().or(record.settings.class_order.clone().filter(|_| !is_shifted));
    // A record's names are in the order of its outputs already.
    if order.is_none() {
        model.default_class_names.clone_from(&record.classes.names);
    }
}
