//! What two models that are compared learn from each other's files.

use super::{Config, Outline, Plan, preview, row_order};
use crate::model::{self, Port};
use crate::preprocess::{Counterpart, RowOrder, StatedInput};
use crate::spec::{ModelSpec, is_no_config};
use crate::tensor::TensorInfo;

/// A file that cannot be read or followed is left for loading to report.
pub fn introduce(a: &mut Plan, b: &mut Plan) {
    a.evidence.other_inputs = stated_inputs(&b.spec.model).unwrap_or_default();
    b.evidence.other_inputs = stated_inputs(&a.spec.model).unwrap_or_default();
    b.evidence.other_leads = !a.spec.model.preprocess.has_normalization();
    lend_metadata(a, b);
    lend_metadata(b, a);
    let [of_a, of_b] = [&a, &b].map(|plan| Config::of_spec(&plan.spec.model).unwrap_or_default());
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
    let ModelSpec { load, classes, .. } = &mut to.spec.model;
    if load.tensors.model_config.as_deref().is_some_and(is_no_config) {
        return own;
    }
    if own.steps.sizes().next().is_none() {
        own = own.sized_like(from);
        load.tensors.input_shape = own.input_shape(&load.tensors.options());
    }
    if let Some((names, _)) = from.class_names().filter(|_| classes.class_order.is_none()) {
        to.class_names = Some(names.into());
    }
    to.evidence.other_steps = from.steps.clone().lent();
    to.evidence.other_steps.bgr.take_if(|_| !are_one_model);
    to.evidence.is_other_model = !are_one_model;
    own
}

/// From the file alone, since the model's runtime may be a board's. The input that images feed is first.
fn stated_inputs(spec: &ModelSpec) -> Option<Vec<StatedInput>> {
    let file = preview(&spec.path)?;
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
    let metadata = model::metadata(&preview(&from.spec.model.path)?, [0, 0]).ok()?;
    to.class_names = metadata.class_names.filter(|_| to.spec.model.classes.class_order.is_none());
    let rate = to.spec.data.sample_rate.or(metadata.sample_rate);
    (from.spec.data.sample_rate, to.spec.data.sample_rate) = (rate, rate);
    Some(())
}
