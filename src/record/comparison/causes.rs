//! What a comparison's hashes say.

use super::Comparison;
use crate::record::Header;

impl Comparison {
    /// Whether the model, the input tensor or the computation differed, a sentence for each.
    pub fn causes(&self) -> Vec<String> {
        let Self { a, b, cases, hashes, .. } = self;
        let mut causes = Vec::new();
        if hashes.model_differs {
            causes.push(match a.model.sha256 == b.model.sha256 {
                true => "The model file is the same, but not the input or output chosen.".into(),
                false => "The models differ.".into(),
            });
        }
        if let count @ 1.. = hashes.inputs_differ {
            let reason = if hashes.sources_differ >= count {
                "their files differ"
            } else {
                why_inputs_differ(a, b)
            };
            causes.push(format!("The input tensors differ in {count} of {cases} cases: {reason}."));
        }
        if let count @ 1.. = hashes.computation_differs {
            let is_stored = [a, b].iter().any(|side| side.has_stored_scores());
            let share = format!("{count} of {cases} cases");
            causes.push(match (hashes.not_repeatable, is_stored) {
                (true, _) => format!("The scores differ in {share}: a runtime is not repeatable."),
                (_, true) => format!("The scores differ in {share}. Stored scores do not show which model and input gave them."),
                _ => format!("The computation differs in {share}: the same model and input tensor gave other scores."),
            });
        }
        match (hashes.outputs_differ, causes.is_empty()) {
            (0, true) => {
                causes.push("The model, the input tensors and the scores are the same.".into())
            }
            (0, false) => causes.push("The scores are still the same.".into()),
            _ => {}
        }
        causes
    }
}

fn why_inputs_differ(a: &Header, b: &Header) -> &'static str {
    let form = |side: &Header| {
        let input = &side.model.input;
        (input.element_type, input.quantization, input.shape.get(1..).map(<[_]>::to_vec))
    };
    if form(a) != form(b) {
        "the models take other types, scales or shapes"
    } else if a.preprocessing != b.preprocessing
        || a.data.options.ignore_exif != b.data.options.ignore_exif
        || a.data.options.decoding_flags() != b.data.options.decoding_flags()
    {
        "the preprocessing settings differ"
    } else {
        "the same files and settings were decoded or resized differently"
    }
}
