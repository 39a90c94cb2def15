//! Transposition and padding, which fusion can often get rid of.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::prelude::{OutletId, Tensor};

use super::Node;
use super::operator::Work;
use boardcheck_kernels as kernels;

/// Output axis `n` is input axis `axes[n]`.
pub fn transpose(node: Node, input: OutletId, axes: &[usize]) -> Result<OutletId> {
    let (datum_type, from) = node.fact(input)?;
    ensure!(
        axes.iter().copied().sorted().eq(0..from.len()),
        "{axes:?} is no order of the axes of shape {from:?}"
    );
    let shape = axes.iter().map(|&axis| from[axis]).collect_vec();
    let transposition = Transposition { from, axes: axes.to_vec() };
    node.wire_work(&[input], datum_type, &shape, Work::Transpose(transposition))
}

#[derive(Clone)]
pub struct Transposition {
    /// The input's shape.
    pub from: Vec<usize>,
    pub axes: Vec<usize>,
}

impl Transposition {
    pub(super) fn run(&self, element_size: usize, input: &[u8], output: &mut [u8]) {
        match element_size {
            1 => self.run_on::<u8>(input, output),
            2 => self.run_on::<u16>(input, output),
            4 => self.run_on::<u32>(input, output),
            _ => self.run_on::<u64>(input, output),
        }
    }

    fn run_on<T: Pod>(&self, input: &[u8], output: &mut [u8]) {
        kernels::transpose::<T>(&self.from, &self.axes, cast_slice(input), cast_slice_mut(output));
    }
}

/// Puts `amounts` of `filler` before and after each axis. The filler is one element of the input's type.
pub fn pad(
    node: Node,
    input: OutletId,
    amounts: &[[usize; 2]],
    filler: &Tensor,
) -> Result<OutletId> {
    let (datum_type, from) = node.fact(input)?;
    ensure!(amounts.len() == from.len(), "the padding does not have two amounts per axis");
    ensure!(
        filler.len() == 1 && filler.datum_type() == datum_type && datum_type.is_copy(),
        "the padding's value is not a single number of the input's type"
    );
    let sides = from.iter().zip(amounts);
    let shape =
        sides.map(|(side, [a, b])| side.saturating_add(*a).saturating_add(*b)).collect_vec();
    let padding = Padding { amounts: amounts.to_vec(), filler: filler.as_bytes().to_vec() };
    node.wire_work(&[input], datum_type, &shape, Work::Pad(padding))
}

pub struct Padding {
    pub amounts: Vec<[usize; 2]>,
    /// The bytes of one element.
    pub filler: Vec<u8>,
}

impl Padding {
    /// `shape` is the output's.
    pub(super) fn run(&self, shape: &[usize], input: &[u8], output: &mut [u8]) {
        if input.is_empty() {
            self.fill(output);
        } else {
            self.surround(shape, &self.amounts, input, output);
        }
    }

    fn surround(&self, shape: &[usize], amounts: &[[usize; 2]], input: &[u8], output: &mut [u8]) {
        if input.len() == output.len() {
            return output.copy_from_slice(input);
        }
        let (step, [before, after]) = (output.len() / shape[0], amounts[0]);
        let count = shape[0] - before - after;
        let (start, rest) = output.split_at_mut(before * step);
        let (middle, end) = rest.split_at_mut(count * step);
        self.fill(start);
        self.fill(end);
        if input.len() == middle.len() {
            return middle.copy_from_slice(input);
        }
        for (input, output) in input.chunks(input.len() / count).zip(middle.chunks_mut(step)) {
            self.surround(&shape[1..], &amounts[1..], input, output);
        }
    }

    fn fill(&self, output: &mut [u8]) {
        if let Ok(&byte) = self.filler.iter().all_equal_value() {
            return output.fill(byte);
        }
        output.chunks_mut(self.filler.len()).for_each(|value| value.copy_from_slice(&self.filler));
    }
}
