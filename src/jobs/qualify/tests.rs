use itertools::Itertools;

use super::layer::Range;
use super::tensors::limits;
use super::variants::Variant;
use super::{catalogue, choice};
use crate::engine::Engine;
use crate::jobs::verify::seeded;
use crate::model::TensorOptions;
use crate::model::build::Element;

fn title(variant: &Variant) -> String {
    format!("{} {} {:?}", variant.precision, variant.op.kind, variant.settings().collect_vec())
}

/// What is wrong with the outputs that the engine gives for `verify`'s first inputs.
fn flaw(variant: &Variant, seed: u64) -> Option<String> {
    let (draft, layer) = (variant.draft(seed).unwrap(), (variant.op.layer)(variant));
    let engine = Engine::load(&variant.file(seed).unwrap(), &TensorOptions::default());
    let engine = engine.unwrap_or_else(|error| panic!("{}: {error:#}", title(variant)));
    let (inputs, mut session) = (&engine.info().inputs, engine.session(1).unwrap());
    let mut values = Vec::new();
    for case in seeded(inputs, seed, false) {
        let given = inputs.iter().map(|input| (*case[&input.name]).clone()).collect_vec();
        values.extend(session.infer(&given).unwrap().output.dequantized(None));
    }
    values.sort_by(f32::total_cmp);
    let (low, high) = (f64::from(values[0]), f64::from(values[values.len() - 1]));
    let distinct = values.iter().dedup().count();
    if distinct < 64 || !(high - low).is_finite() {
        return Some(format!("{distinct} different values, from {low} to {high}"));
    }
    let output = &draft.tensors[draft.nodes.last().unwrap().outputs[0]];
    // Float inputs are made for no particular range.
    if output.element == Element::Float32 || inputs[0].quantization.is_none() {
        return None;
    }
    let (least, most) = limits(output.element);
    let used = (high - low) / (most - least);
    let share = |limit: f64| {
        values.iter().filter(|&&value| f64::from(value) == limit).count() as f64
            / values.len() as f64
    };
    // The lowest value of these is their zero, and a right result.
    let rests_on_zero = layer.then_clips.is_some()
        || matches!(layer.range, Range::Fixed(_))
        || f64::from(output.quantization[0].zero_point) == least;
    let is_bounded = matches!(layer.range, Range::Fixed(_))
        || layer.then_clips.is_some_and(|(_, high)| high.is_finite());
    let (bottom, top) = (share(least), share(most));
    // A range that is centred on zero may leave one half unused.
    (used < 0.3
        || bottom > if rests_on_zero { 0.8 } else { 0.02 }
        || top > if is_bounded { 0.75 } else { 0.02 })
    .then(|| format!("uses {used:.2} of its range, with {bottom:.2} and {top:.2} at the ends"))
}

#[test]
fn every_model_runs_on_the_engine_and_uses_its_range_without_saturating() {
    let variants = catalogue::all().into_iter().flatten().zip((0..3).cycle());
    let flaws =
        variants.filter_map(|(one, seed)| Some(format!("{}: {}", title(&one), flaw(&one, seed)?)));
    let flaws = flaws.collect_vec();
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
fn the_seed_decides_a_model_and_each_variant_is_another_one() {
    for group in catalogue::all().iter().step_by(3) {
        let bytes = |variant: &Variant, seed| variant.file(seed).unwrap().bytes;
        assert!(group[0].departures().is_empty());
        assert!(group.iter().map(|one| bytes(one, 0)).all_unique(), "{}", title(&group[0]));
        assert_eq!(bytes(&group[0], 0), bytes(&group[0], 0));
        if !group[0].get("weights").is_empty() {
            assert_ne!(bytes(&group[0], 0), bytes(&group[0], 1));
        }
    }
}

#[test]
fn words_choose_kinds_and_types() {
    let chosen = |words: &str| {
        let groups = choice::named(&words.split(',').map(String::from).collect_vec())?;
        let titles = groups.iter().map(|one| format!("{} {}", one[0].precision, one[0].op.kind));
        anyhow::Ok(titles.collect_vec())
    };
    assert_eq!(chosen("add,INT8, conv").unwrap(), ["int8 ADD", "int8 Conv", "int8 Add"]);
    assert_eq!(chosen("PRELU,uint16").unwrap(), ["uint16 PRelu"]);
    assert!(chosen("3").unwrap_err().to_string().contains("CONV_2D, DEPTHWISE_CONV_2D"));
    assert!(chosen("ADD,dynamic").unwrap_err().to_string().contains("has the type dynamic"));
}
