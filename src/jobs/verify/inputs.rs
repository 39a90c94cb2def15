//! The inputs that a model and its operators are tried on.

use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::numbers::{self, Random, length};
use super::runner::Tensors;
use super::spec::VerifySpec;
use crate::dataset::DataOptions;
use crate::model::ModelInfo;
use crate::preprocess::is_float;
use crate::quant::Quantization;
use crate::resolve::{Config, Feed};
use crate::tensor::{Tensor, TensorInfo};

/// A model gets as many inputs as have this many values together, within these limits.
const MODEL_VALUES: usize = 1 << 17;
const MIN_CASES: usize = 4;
pub const MAX_CASES: usize = 32;
/// An operator gets further inputs until its outputs have enough values to show a bias.
const OUTPUT_VALUES: usize = 1 << 14;
const FURTHER_INPUTS: (usize, usize) = (7, 512);
const MAX_FURTHER_VALUES: usize = 1 << 21;

/// The ranges that float models usually expect.
const FLOAT_RANGES: [(f64, f64); 4] = [(-1.0, 1.0), (0.0, 255.0), (0.0, 1.0), (-8.0, 8.0)];
/// Some are narrow, since float16 overflows early and an overflow has no right result.
const FLOAT16_RANGES: [(f64, f64); 4] = [(-1.0, 1.0), (-0.004, 0.004), (0.0, 1.0), (-0.06, 0.06)];
/// How far a float operator's inputs reach past those that the model gave it, so that they meet
/// the limits of an activation.
const FLOAT_REACH: f64 = 4.0;

fn model_input_count(inputs: &[TensorInfo]) -> usize {
    let values: usize = inputs.iter().map(|input| input.shape.iter().product::<usize>()).sum();
    (MODEL_VALUES / values.max(1)).clamp(MIN_CASES, MAX_CASES)
}

/// Inputs of varied level and spread.
pub fn seeded(inputs: &[TensorInfo], seed: u64, has_float16: bool) -> Vec<Tensors> {
    let ranges = if has_float16 { FLOAT16_RANGES } else { FLOAT_RANGES };
    let case = |case: usize| {
        let tensor = |input: &TensorInfo| {
            let random = &mut Random::new(seed, &format!("{case} {}", input.name));
            let (low, high) = match numbers::limits(input.element_type) {
                Some(limits) => limits,
                None if is_float(input.element_type) => ranges[case % ranges.len()],
                // Wide integers are usually indices, and any table has these two.
                None => (0.0, 1.0),
            };
            // The first cases fill the range, and the later ones a part of it.
            let share =
                if case < 2 || high == 1.0 { 1.0 } else { random.between(-4.0, 0.0).exp2() };
            let start = random.between(low, high - share * (high - low));
            let values = patches(&input.shape, random).into_iter();
            let values = values.map(|value| start + value * share * (high - low));
            (input.name.clone(), Rc::new(numbers::tensor(input.element_type, &input.shape, values)))
        };
        inputs.iter().map(tensor).collect()
    };
    (0..model_input_count(inputs)).map(case).collect()
}

/// Numbers from 0 to 1 that form patches with noise on them. Pure noise would fade to an even grey
/// within a few layers.
fn patches(shape: &[usize], random: &mut Random) -> Vec<f64> {
    const PATCHES_PER_AXIS: usize = 6;
    let (seed, noise) = (random.unit().to_bits(), random.between(0.1, 0.6));
    let value = |index: usize| {
        let (mut rest, mut patch) = (index, 0_u64);
        for &size in shape.iter().rev() {
            let place = rest % size * PATCHES_PER_AXIS / size;
            patch = patch.wrapping_mul(PATCHES_PER_AXIS as u64).wrapping_add(place as u64);
            rest /= size;
        }
        (1.0 - noise) * Random::new(seed ^ patch, "patch").unit() + noise * random.unit()
    };
    (0..shape.iter().product()).map(value).collect()
}

/// The data's first cases.
pub fn from_data(job: &VerifySpec, data: &DataOptions, info: &ModelInfo) -> Result<Vec<Tensors>> {
    let feed = Feed::open(data, &job.model.preprocess, &Config::of_spec(&job.model)?.steps, info)?;
    let count = model_input_count(&info.inputs).min(feed.dataset.len());
    let case = |case: usize| {
        let (bytes, _) = feed.read(case)?;
        let tensors = feed.preprocessor.frames(&vec![bytes; info.batch])?.into_iter().next_back();
        let names = info.inputs.iter().map(|input| input.name.clone());
        Ok(names.zip(tensors.into_iter().flatten().map(Rc::new)).collect())
    };
    (0..count).map(case).collect()
}

/// Inputs for one operator that the model itself would rarely give it. `given` are those it does.
pub fn further(
    inputs: Vec<TensorInfo>,
    given: &[Tensors],
    output: &TensorInfo,
    seed: u64,
) -> impl Iterator<Item = Tensors> {
    let affordable = MAX_FURTHER_VALUES / inputs.iter().map(length).sum::<usize>().max(1);
    let count = (OUTPUT_VALUES / length(output)).min(affordable);
    // Indices, flags and scales get no range, since they mean nothing at other values.
    let range = |info| range(info, given, output).filter(|_| inputs.len() == 1 || length(info) > 1);
    let ranges = inputs.iter().map(range).collect_vec();
    let can_vary = !given.is_empty() && ranges.iter().any(Option::is_some);
    let count = if can_vary { count.clamp(FURTHER_INPUTS.0, FURTHER_INPUTS.1) } else { 0 };
    let mut random = Random::new(seed, &output.name);
    (0..count).map(move |case| {
        let tensors = inputs.iter().zip(&ranges).map(|(info, range)| {
            let example = &given[case % given.len()][&info.name];
            let varied = range.map(|range| Rc::new(vary(info, example, range, case, &mut random)));
            (info.name.clone(), varied.unwrap_or_else(|| Rc::clone(example)))
        });
        tensors.collect()
    })
}

fn range(input: &TensorInfo, given: &[Tensors], output: &TensorInfo) -> Option<(f64, f64)> {
    let seen = || {
        let spans = given.iter().map(|case| numbers::span(&numbers::of(&case[&input.name])));
        spans.fold((0.0, 0.0), |all: (f64, f64), one| (all.0.min(one.0), all.1.max(one.1)))
    };
    if !is_float(input.element_type) {
        // A flag is held as a byte.
        let is_flag = input.quantization.is_none() && seen().0 == 0.0 && seen().1 <= 1.0;
        return numbers::limits(input.element_type).filter(|_| !is_flag);
    }
    let (low, high) = match (output.quantization, numbers::limits(output.element_type)) {
        (Some(Quantization { scale, zero_point }), Some((low, high))) => {
            let real = |stored: f64| (stored - f64::from(zero_point)) * f64::from(scale);
            (real(low - 16.0), real(high + 16.0))
        }
        _ => (FLOAT_REACH * seen().0, FLOAT_REACH * seen().1),
    };
    (low < high).then_some((low, high))
}

fn vary(
    info: &TensorInfo,
    example: &Tensor,
    (low, high): (f64, f64),
    case: usize,
    random: &mut Random,
) -> Tensor {
    let TensorInfo { element_type, shape, quantization, .. } = info;
    let zero = quantization.filter(|_| !is_float(*element_type));
    let zero = zero.map_or(0.0, |quantization| f64::from(quantization.zero_point));
    // From the whole range down to a few steps.
    let spread = (high - low) * random.between(-7.0, -1.0).exp2();
    let level = if case.is_multiple_of(4) { zero } else { random.between(low, high) };
    let gain = random.between(0.25, 1.5);
    let values = numbers::of(example).into_iter().map(|given| match case {
        0 => random.between(low, high),
        1 if random.sign() < 0.0 => low,
        1 | 2 => high,
        3 => low,
        _ if case.is_multiple_of(2) => level + random.between(-spread, spread),
        _ => zero + (given - zero) * gain + random.between(-spread, spread) / 4.0,
    });
    numbers::tensor(*element_type, shape, values.map(|value| value.clamp(low, high)))
}
