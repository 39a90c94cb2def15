//! Finds a float16 tensor whose values do not fit it. A CPU computes in float32, and hides that.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;

use super::proof::proof;
use super::tracer::{Trace, sample};
use crate::jobs::experiments::Harm;
use crate::jobs::verify::{leading_to, on_engine, producer};
use crate::model::Format;
use crate::model::cut::Cutter;
use crate::record::comparison::{Culprit, DamageCause, LayerPart, Proof};
use crate::resolve::Setup;
use crate::resolve::{Plan, preview};
use crate::target::runtime;
use crate::tensor::{Tensor, Values};

/// From here on, float16 rounds to infinity.
const TOO_LARGE: f32 = 65520.0;
/// The cases that are looked at: as many as have so many values in all their tensors.
const SEEN_VALUES: usize = 2_000_000_000;

/// The first tensor that spoils predictions once its large values are infinite. An attention mask
/// may well be. `open` is the plan's setup, unless that is a board's.
pub fn overflow(
    plan: &Plan,
    open: Option<&Setup>,
    check_interrupt: &dyn Fn() -> Result<()>,
) -> Result<Option<Proof>> {
    let spec = &plan.spec.model;
    let is_onnx = open.is_none_or(|setup| setup.classifier().facts.format == Format::Onnx);
    let file = is_onnx.then(|| preview(&spec.path)).flatten();
    let Some(file) = file.filter(|file| file.format == Format::Onnx) else { return Ok(None) };
    let mut options = spec.load.on_engine().options();
    options.tensors.trace = true;
    let cutter = Cutter::new(&file).ok().filter(|it| it.operators.iter().any(|it| it.is_float16));
    let Some((Ok(model), cutter)) = cutter.map(|it| (runtime::load(&file, &options), it)) else {
        return Ok(None);
    };
    let setup = match open {
        Some(setup) => setup,
        None => &Setup::open(plan.on_engine(), None)?,
    };
    let (info, mut session) = (model.info(), model.session()?);
    let Some(end) = producer(&cutter, &info.output.name) else { return Ok(None) };
    let watched = info.layers.iter().enumerate().filter_map(|(layer, it)| {
        let operator = &cutter.operators[producer(&cutter, &it.name)?];
        operator.is_float16.then_some((layer, operator))
    });
    let watched = watched.collect_vec();

    let (ids, mut tails, mut spoiled) =
        (sample(setup, info, SEEN_VALUES), HashMap::new(), Vec::new());
    let mut overflows = HashMap::<_, usize>::new();
    for &id in &ids {
        check_interrupt()?;
        let trace = Trace::take(setup, &mut *session, id)?;
        for &(layer, operator) in &watched {
            let (name, Tensor { shape, values: Values::Float32(values) }) =
                (&info.layers[layer].name, &trace.layers[layer])
            else {
                continue;
            };
            if values.iter().all(|value| value.abs() < TOO_LARGE) {
                continue;
            }
            *overflows.entry(layer).or_default() += 1;
            let tail = tails.entry(layer).or_insert_with(|| {
                let piece = leading_to(&cutter, end, 0..end, |given| given == name);
                on_engine(&cutter.cut(&piece, &trace.known(info))?, &info.output.name)
            });
            let infinite =
                values.iter().map(|it| if it.abs() < TOO_LARGE { *it } else { it * f32::INFINITY });
            let infinite =
                Tensor { shape: shape.clone(), values: Values::Float32(infinite.collect()) };
            let is_spoiled = |tail: &runtime::Model| -> Result<bool> {
                let inputs = tail.info().inputs.iter().map(|input| match input.name == *name {
                    true => Ok(infinite.clone()),
                    false => trace.named(info, &input.name).cloned(),
                });
                let scores =
                    tail.session()?.infer(&inputs.collect::<Result<Vec<_>>>()?)?.outputs.output;
                let wide = model.session()?.infer(&trace.inputs)?.outputs.output;
                let [wide, scores] = [wide, scores].map(|it| vec![it.dequantized(None)]);
                Ok(scores[0].iter().any(|it| !it.is_finite()) || Harm::of(&wide, &scores).flips > 0)
            };
            // What cannot be tried is not taken to be harmless.
            if tail.as_ref().ok().is_none_or(|tail| is_spoiled(tail).unwrap_or(true)) {
                let largest = values.iter().map(|it| it.abs().min(f32::MAX)).fold(0.0, f32::max);
                spoiled.push((layer, operator, largest));
                break;
            }
        }
    }
    Ok(spoiled.iter().min_by_key(|it| it.0).map(|&(layer, operator, _)| {
        let own = spoiled.iter().filter(|it| it.0 == layer);
        let (index, name) = (Some(operator.index), info.layers[layer].name.clone());
        let culprit = Culprit {
            part: LayerPart { index, operator: operator.kind.clone(), name, weights: false },
            cause: DamageCause::Float16Overflow,
            reached: Some([0.0, own.map(|it| it.2).fold(0.0, f32::max)]),
            count: overflows[&layer],
            ..Culprit::default()
        };
        proof(vec![culprit], ids.len(), [spoiled.len(), 0].map(|flips| Harm { noise: 0.0, flips }))
    }))
}
