//! What two models that are compared learn from each other's files.

use super::{Config, Outline, Plan, preview, row_order};
use crate::model::{self, Description, Metadata, Port};
use crate::preprocess::{Counterpart, RowOrder, StatedInput};
use crate::spec::{ModelSpec, is_no_config};
use crate::tensor::TensorInfo;
use crate::text::is_number;

/// A file that cannot be read or followed is left for loading to report.
pub fn introduce(a: &mut Plan, b: &mut Plan) {
    let [(inputs_a, inside_a), (inputs_b, inside_b)] =
        [&a, &b].map(|plan| stated_inside(&plan.spec.model).unwrap_or_default());
    (a.evidence.other_inputs, b.evidence.other_inputs) = (inputs_b, inputs_a);
    b.evidence.other_leads = !a.spec.model.preprocess.has_normalization();
    (a.sample_rate, b.sample_rate) = (inside_b.sample_rate, inside_a.sample_rate);
    // Only B takes them: a wrong order then shows as its loss, and in A it would pass as a gain.
    b.feature_names = match &b.evidence.other_inputs[..] {
        several @ [_, _, ..] => Some(several.iter().map(|input| input.name.clone()).collect()),
        _ => inside_a.feature_names.clone(),
    };
    let [of_a, of_b] = [&a, &b].map(|plan| Config::of_spec(&plan.spec.model).unwrap_or_default());
    a.class_names = class_names(&of_b, &inside_b, &a.spec.model);
    b.class_names = class_names(&of_a, &inside_a, &b.spec.model);
    let outlines = of_a.outline.as_ref().zip(of_b.outline.as_ref());
    let are_one_model = outlines.is_none_or(|(a, b)| a.is_form_of(b));
    let of_b = lend_config(&of_a, b, of_b, are_one_model);
    let of_a = lend_config(&of_b, a, of_a, are_one_model);

    let [shape_a, shape_b] =
        [of_a, of_b].map(|it| it.outline.as_ref().and_then(Outline::case_shape));
    let counterpart = |shape: &Option<Vec<usize>>, is_reference| {
        Some(Counterpart { case_shape: shape.clone()?, is_reference, rows: RowOrder::Unknown })
    };
    a.evidence.counterpart = counterpart(&shape_b, false);
    b.evidence.counterpart = counterpart(&shape_a, true);
    let shapes = a.evidence.counterpart.as_ref().zip(shape_a);
    let differ = shapes.is_some_and(|(b, a)| b.differs_in_layout(&a));
    let orders = match [&a, &b].map(|plan| &plan.spec.model.preprocess.axes) {
        [None, None] if differ => row_order::of_both([a, b]),
        // The same axes make two signals of one row.
        [one, other] if one == other => return,
        _ => [RowOrder::Own; 2],
    };
    for (plan, rows) in [a, b].into_iter().zip(orders) {
        plan.evidence.counterpart.iter_mut().for_each(|it| it.rows = rows);
    }
}

/// Another model may have been trained otherwise, so for it the normalization is an assumption.
fn lend_config(from: &Config, to: &mut Plan, mut own: Config, are_one_model: bool) -> Config {
    let load = &mut to.spec.model.load;
    if load.tensors.model_config.as_deref().is_some_and(is_no_config) {
        return own;
    }
    if own.steps.sizes().next().is_none() {
        own = own.sized_like(from);
        load.tensors.input_shape = own.input_shape(&load.tensors.options());
    }
    to.evidence.other_steps = from.steps.clone().lent();
    to.evidence.other_steps.bgr.take_if(|_| !are_one_model);
    to.evidence.is_other_model = !are_one_model;
    own
}

/// The names that one model has for the classes of the model `to`.
fn class_names(config: &Config, metadata: &Metadata, to: &ModelSpec) -> Option<Vec<String>> {
    let takes_files = !to.load.tensors.model_config.as_deref().is_some_and(is_no_config);
    let of_files = config.class_names().filter(|_| takes_files).map(|(names, _)| names.to_vec());
    let words = metadata.class_values.as_ref().filter(|all| !all.iter().all(|it| is_number(it)));
    of_files.or_else(|| metadata.class_names.as_ref().or(words).cloned())
}

/// From the file alone, since the model's runtime may be a board's. The input that images feed is first.
fn stated_inside(spec: &ModelSpec) -> Option<(Vec<StatedInput>, Metadata)> {
    let file = preview(&spec.path)?;
    let Description { inputs: ports, outputs, .. } = model::describe(&file).ok()?;
    let chosen = model::with_tensor_names(&file, &spec.load.tensors.options());
    let place = |ports: &[Port], name: Option<String>| {
        ports.iter().position(|port| Some(&port.name) == name.as_ref()).unwrap_or(0)
    };
    let (first, output) = (place(&ports, chosen.input_name), place(&outputs, chosen.output_name));
    let metadata = model::metadata(&file, [first, output]).unwrap_or_default();
    let (mut of_first, of_others) = (Some(&metadata), Metadata::default());
    let stated = |Port { name, element_type, quantization, .. }: &Port| {
        let (element_type, quantization) = (element_type.parse().ok()?, *quantization);
        let input =
            TensorInfo { name: name.clone(), element_type, shape: Vec::new(), quantization };
        Some(StatedInput::new(&input, of_first.take().unwrap_or(&of_others)))
    };
    let inputs = ports[first..].iter().chain(&ports[..first]).filter_map(stated).collect();
    Some((inputs, metadata))
}
