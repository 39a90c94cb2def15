//! Lays prepared cases out as the tensors of a batch.

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::INPUT_SHAPE;
use itertools::Itertools;

use super::describe;
use crate::tensor::{self, Tensor, TensorInfo};

/// The tensors of `inputs` for 1 to `batch` prepared cases, of which the last fills a short batch.
/// There is a set for each inference in turn: one, unless a case is a sequence of frames.
pub fn frames<'a>(
    inputs: impl IntoIterator<Item = &'a TensorInfo> + Clone,
    batch: usize,
    cases: &[Vec<u8>],
) -> Result<Vec<Vec<Tensor>>> {
    let count = cases.len();
    ensure!((1..=batch).contains(&count), "a batch holds 1 to {batch} cases, not {count}");
    let filled = cases.iter().chain(std::iter::repeat(&cases[count - 1])).take(batch);
    let mut unread = filled.map(Vec::as_slice).collect_vec();
    let mut frames = Vec::new();
    while !unread[0].is_empty() {
        let next = |TensorInfo { element_type, shape, .. }: &TensorInfo| {
            let size = shape.iter().product::<usize>() / batch * element_type.size();
            let parts: Option<Vec<_>> =
                unread.iter_mut().map(|case| case.split_off(..size)).collect();
            match parts.context("a case is too short for the model's inputs")?[..] {
                [only] => Tensor::from_bytes(*element_type, shape, only),
                ref all => Tensor::from_bytes(*element_type, shape, &all.concat()),
            }
        };
        frames.push(inputs.clone().into_iter().map(next).try_collect()?);
    }
    Ok(frames)
}

/// The shape of `input` without the axis for its `batch` cases.
pub fn case_shape(input: &TensorInfo, batch: usize) -> Result<Vec<usize>> {
    let size = tensor::byte_size(&input.shape, input.element_type.size())?;
    ensure!(size > 0, "{} holds no values: set its shape with {INPUT_SHAPE}", describe(input));
    match input.shape.split_first() {
        Some((&first, rest)) if first == batch => Ok(rest.to_vec()),
        _ if batch == 1 => Ok(input.shape.clone()),
        _ => bail!("{} does not start with an axis for its {batch} cases", describe(input)),
    }
}
