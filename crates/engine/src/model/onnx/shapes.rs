//! Settles the sizes that a model leaves open in its inputs.

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::INPUT_SHAPE;
use itertools::Itertools;
use tract_onnx::pb::ValueInfoProto;

use super::graph::{Declared, UNNAMED_AXIS};

/// A size, or the name of an open axis.
type Size = Result<usize, String>;

/// The shape of each input, with `batch` cases if the model leaves their number open.
///
/// `given` is the first input's shape. An open axis of another input takes the size of the first
/// input's axis of that name, or else of the open axis in the same place.
pub fn input_shapes(
    inputs: &[&ValueInfoProto],
    given: Option<&[usize]>,
    batch: usize,
) -> Result<Vec<Vec<usize>>> {
    let first = first_shape(inputs[0], given, batch)?;
    let axes = Declared::of(inputs[0]).shape.unwrap_or_default();
    let settle = |axis: usize, size: &Size| {
        let Err(name) = size else { return size.clone().ok() };
        let named = axes.iter().position(|other| other == size).filter(|_| name != UNNAMED_AXIS);
        let placed = (axis == 0 || axes.get(axis).is_some_and(Result::is_err)).then_some(axis);
        first.get(named.or(placed)?).copied()
    };
    let others = inputs[1..].iter().map(|input| {
        let declared = Declared::of(input).shape;
        let sizes = declared.as_ref().map(|sizes| sizes.iter().enumerate());
        let shape = sizes.and_then(|sizes| sizes.map(|(axis, size)| settle(axis, size)).collect());
        shape.with_context(|| {
            format!(
                "the input '{}' leaves sizes open that the input '{}' does not settle: \
                 export the model with fixed sizes",
                input.name, inputs[0].name
            )
        })
    });
    std::iter::once(Ok(first.clone())).chain(others).collect()
}

fn first_shape(
    input: &ValueInfoProto,
    given: Option<&[usize]>,
    batch: usize,
) -> Result<Vec<usize>> {
    let name = &input.name;
    let Some(declared) = Declared::of(input).shape else {
        return given.map(<[usize]>::to_vec).with_context(|| {
            format!("the model does not state the shape of its input '{name}': give it with {INPUT_SHAPE}")
        });
    };
    let sizes =
        declared.iter().map(|size| size.as_ref().map_or_else(String::clone, usize::to_string));
    let written = sizes.format(", ").to_string();
    if let Some(given) = given {
        let fits = |(size, &given): (&Size, _)| {
            given > 0 && size.as_ref().map_or(true, |&size| size == given)
        };
        ensure!(
            given.len() == declared.len() && declared.iter().zip(given).all(fits),
            "the input '{name}' has the shape [{written}], and {INPUT_SHAPE} gives {given:?}: \
             give every axis, and change only the open ones"
        );
        return Ok(given.to_vec());
    }
    if declared.iter().skip(1).any(Result::is_err) {
        let usual = |axis| match (axis, declared.len()) {
            (0, _) => 1,
            (1, 4) if declared[3] != Ok(3) => 3,
            _ => 224,
        };
        let example = declared.iter().enumerate();
        let mut example = example.map(|(axis, size)| size.clone().unwrap_or(usual(axis)));
        bail!(
            "the input '{name}' has the shape [{written}], which leaves sizes open: \
             give them all, as in {INPUT_SHAPE} {}",
            example.join(",")
        );
    }
    Ok(declared.into_iter().map(|size| size.unwrap_or(batch)).collect())
}
