//! Operators that move elements of any numeric type. They reuse buffers, and tract's optimizer
//! leaves them where they are.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::prelude::OutletId;

use super::Node;
use super::operator::Work;
use super::repeat::continue_cycle;
use crate::tensor::byte_size;

/// The same elements in another shape.
pub fn reshape(node: Node, input: OutletId, shape: &[usize]) -> Result<OutletId> {
    let (datum_type, from) = node.fact(input)?;
    if from == shape {
        return Ok(input);
    }
    ensure!(
        byte_size(shape, 1)? == from.iter().product::<usize>(),
        "cannot reshape {from:?} to {shape:?}"
    );
    node.wire_work(&[input], datum_type, shape, Work::Reshape)
}

/// Repeats the input to fill `shape`, by NumPy's rule.
pub fn broadcast(node: Node, input: OutletId, shape: &[usize]) -> Result<OutletId> {
    fn fill(from: &[usize], to: &[usize], input: &[u8], output: &mut [u8]) {
        if input.len() == output.len() {
            return output.copy_from_slice(input);
        }
        let (input_step, step) = (input.len() / from[0], output.len() / to[0]);
        for (input, output) in input.chunks_exact(input_step).zip(output.chunks_exact_mut(step)) {
            fill(&from[1..], &to[1..], input, output);
        }
        continue_cycle(output, from[0] * step);
    }
    let (datum_type, given) = node.fact(input)?;
    if given == shape {
        return Ok(input);
    }
    let from = [vec![1; shape.len().saturating_sub(given.len())], given.clone()].concat();
    ensure!(
        from.len() == shape.len()
            && from.iter().zip(shape).all(|(from, to)| *from == 1 || from == to),
        "cannot broadcast {given:?} to {shape:?}"
    );
    let to = shape.to_vec();
    node.wire(&[input], datum_type, shape, move |inputs, output| {
        fill(&from, &to, inputs[0], output)
    })
}

/// Joins tensors of one type along `axis`.
pub fn concatenate(node: Node, inputs: &[OutletId], axis: usize) -> Result<OutletId> {
    let facts: Vec<_> = inputs.iter().map(|&input| node.fact(input)).try_collect()?;
    let (datum_type, mut shape) = facts.first().context("there is nothing to concatenate")?.clone();
    ensure!(axis < shape.len(), "shape {shape:?} has no axis {axis}");
    for (other_type, other) in &facts {
        ensure!(
            *other_type == datum_type
                && other.len() == shape.len()
                && (0..shape.len()).all(|index| index == axis || other[index] == shape[index]),
            "cannot join {datum_type:?} {shape:?} and {other_type:?} {other:?} along axis {axis}"
        );
    }
    shape[axis] = facts.iter().fold(0, |size, (_, shape)| shape[axis].saturating_add(size));
    let rows: usize = shape[..axis].iter().product();
    node.wire(inputs, datum_type, &shape, move |inputs, output| {
        let (row_length, mut start) = (output.len() / rows, 0);
        for input in inputs.iter().filter(|input| !input.is_empty()) {
            let piece = input.len() / rows;
            for (row, input) in output.chunks_exact_mut(row_length).zip(input.chunks_exact(piece)) {
                row[start..start + piece].copy_from_slice(input);
            }
            start += piece;
        }
    })
}

/// The positions `range` of `axis`.
pub fn slice(node: Node, input: OutletId, axis: usize, range: Range<usize>) -> Result<OutletId> {
    let (datum_type, mut shape) = node.fact(input)?;
    ensure!(
        shape.get(axis).is_some_and(|&size| range.start <= range.end && range.end <= size),
        "shape {shape:?} has no positions {range:?} on axis {axis}"
    );
    let step = shape[axis + 1..].iter().product::<usize>() * datum_type.size_of();
    let (row_length, piece) = (shape[axis] * step, range.start * step..range.end * step);
    shape[axis] = range.len();
    node.wire(&[input], datum_type, &shape, move |inputs, output| {
        for (output, row) in
            output.chunks_exact_mut(piece.len()).zip(inputs[0].chunks_exact(row_length))
        {
            output.copy_from_slice(&row[piece.clone()]);
        }
    })
}
