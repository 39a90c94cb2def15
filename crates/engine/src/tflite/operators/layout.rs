//! Operators that rearrange, join or surround elements without computing.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::Tensor;

use super::super::context::{OpContext, Value, axis, sides};
use crate::ops;
use crate::tensor::byte_size;

pub fn reshape(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    // Old converters give the shape as an option, with or without a dummy input.
    let wanted = if op.has_input(1) && op.input(1)?.shape.len() == 1 {
        op.integers(1)?
    } else {
        let options = op.options().builtin_options_as_reshape_options();
        let shape = options.and_then(|options| options.new_shape());
        shape.into_iter().flatten().map(i64::from).collect()
    };
    let given =
        wanted.iter().filter(|&&side| side != -1).fold(1, |all, &side| side.saturating_mul(all));
    let rest = (x.length() as i64).checked_div(given).unwrap_or(0);
    let shape: Vec<usize> = (wanted.iter().map(|&side| if side == -1 { rest } else { side }))
        .map(usize::try_from)
        .try_collect()
        .with_context(|| format!("{wanted:?} is no shape"))?;
    op.reshape(&x, &shape)
}

pub fn squeeze(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let options = op.options().builtin_options_as_squeeze_options();
    let axes: Vec<_> = (options.and_then(|options| options.squeeze_dims()).into_iter().flatten())
        .map(|index| axis(index.into(), x.shape.len()))
        .try_collect()?;
    let dropped = |index, side| if axes.is_empty() { side == 1 } else { axes.contains(&index) };
    let kept = x.shape.iter().enumerate().filter(|&(index, &side)| !dropped(index, side));
    let shape = kept.map(|(_, &side)| side).collect_vec();
    op.reshape(&x, &shape)
}

pub fn expand_dims(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let position = axis(op.integer(1)?, x.shape.len() + 1)?;
    op.insert_axis(&x, position)
}

pub fn transpose(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let order = op.axes(1, x.shape.len())?;
    op.transpose(&x, &order)
}

pub fn pad(op: &mut OpContext) -> Result<Value> {
    let (x, amounts) = (op.input(0)?, op.sizes(1)?);
    ensure!(amounts.len() == 2 * x.shape.len(), "the padding does not have two amounts per axis");
    let filler = op.has_input(2).then(|| op.constant(2)).transpose()?;
    surround(op, x, amounts.into_iter().tuples().collect(), filler.as_deref())
}

/// Pads each axis with `filler`, or else with the number zero.
pub fn surround(
    op: &mut OpContext,
    x: Value,
    pads: Vec<(usize, usize)>,
    filler: Option<&Tensor>,
) -> Result<Value> {
    let shape = x
        .shape
        .iter()
        .zip(&pads)
        .map(|(side, (before, after))| before + side + after)
        .collect_vec();
    byte_size(&shape, x.datum_type.size_of())?;
    if shape == x.shape {
        return Ok(x);
    }
    let zero = Tensor::from_shape(
        &[],
        &[op.output().quantization().map_or(0, |output| output.zero_point)],
    )?;
    let filler = filler.unwrap_or(&zero).cast_to_dt(x.datum_type)?.into_owned();
    let amounts = pads.into_iter().map(Into::into).collect_vec();
    op.add(|node| ops::pad(node, x.outlet, &amounts, &filler))
}

/// Deals the pixels of each block out to separate images. Converters put this before a
/// convolution, and [`batch_to_space`] after it, to dilate it.
pub fn space_to_batch(op: &mut OpContext) -> Result<Value> {
    let (x, [rows, columns], edges) = blocks(op)?;
    let x = surround(op, x, vec![(0, 0), edges[0], edges[1], (0, 0)], None)?;
    let [batch, height, width, channels] = sides(&x.shape)?;
    let (height, width) = (height / rows, width / columns);
    let x = op.reshape(&x, &[batch, height, rows, width, columns, channels])?;
    let x = op.transpose(&x, &[2, 4, 0, 1, 3, 5])?;
    let x = op.reshape(&x, &[rows * columns * batch, height, width, channels])?;
    restore_rank(op, x)
}

pub fn batch_to_space(op: &mut OpContext) -> Result<Value> {
    let (x, [rows, columns], edges) = blocks(op)?;
    let [images, height, width, channels] = sides(&x.shape)?;
    let batch = images / rows / columns;
    let x = op.reshape(&x, &[rows, columns, batch, height, width, channels])?;
    let x = op.transpose(&x, &[2, 3, 0, 4, 1, 5])?;
    let mut x = op.reshape(&x, &[batch, height * rows, width * columns, channels])?;
    for (axis, (before, after)) in (1..).zip(edges) {
        let length = x.shape[axis].saturating_sub(before + after);
        x = op.slice(x, axis, before, length)?;
    }
    restore_rank(op, x)
}

/// Moves each square block of pixels into the channels of one.
pub fn space_to_depth(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_space_to_depth_options();
    let side = block_side(options.map(|options| options.block_size()))?;
    let x = op.input(0)?;
    let [batch, height, width, channels] = sides(&x.shape)?;
    let (height, width) = (height / side, width / side);
    let x = op.reshape(&x, &[batch, height, side, width, side, channels])?;
    let x = op.transpose(&x, &[0, 1, 3, 2, 4, 5])?;
    op.reshape(&x, &[batch, height, width, side.saturating_mul(side).saturating_mul(channels)])
}

/// The reverse of [`space_to_depth`].
pub fn depth_to_space(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_depth_to_space_options();
    let side = block_side(options.map(|options| options.block_size()))?;
    let x = op.input(0)?;
    let [batch, height, width, channels] = sides(&x.shape)?;
    let channels = channels / side / side;
    let x = op.reshape(&x, &[batch, height, width, side, side, channels])?;
    let x = op.transpose(&x, &[0, 1, 3, 2, 4, 5])?;
    op.reshape(&x, &[batch, height * side, width * side, channels])
}

fn block_side(given: Option<i32>) -> Result<usize> {
    given.filter(|&side| side > 0).map(|side| side as usize).context("its block has no size")
}

/// What to add to or take from the two ends of an axis.
type Edges = (usize, usize);

/// The input with two spatial axes, and the block's size and the edges along them.
fn blocks(op: &mut OpContext) -> Result<(Value, [usize; 2], [Edges; 2])> {
    let (x, block, edges) = (op.input(0)?, op.sizes(1)?, op.sizes(2)?);
    ensure!(!block.contains(&0) && x.length() > 0, "a size is zero");
    Ok(match (x.shape.len(), &block[..], &edges[..]) {
        (3, &[rows], &[top, bottom]) => {
            (op.insert_axis(&x, 2)?, [rows, 1], [(top, bottom), (0, 0)])
        }
        (4, &[rows, columns], &[top, bottom, left, right]) => {
            (x, [rows, columns], [(top, bottom), (left, right)])
        }
        _ => bail!("its blocks do not fit the shape {:?}", x.shape),
    })
}

fn restore_rank(op: &mut OpContext, x: Value) -> Result<Value> {
    let [batch, height, _, channels] = sides(&x.shape)?;
    if op.input(0)?.shape.len() == 3 { op.reshape(&x, &[batch, height, channels]) } else { Ok(x) }
}

pub fn concatenation(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_concatenation_options();
    ensure!(
        options.is_none_or(|options| options.fused_activation_function().0 == 0),
        "LiteRT has no fused activation here"
    );
    let parts: Vec<_> = (0..op.node.inputs.len()).map(|index| rescaled(op, index)).try_collect()?;
    join(op, &parts, options.map_or(0, |options| options.axis()))
}

pub fn pack(op: &mut OpContext) -> Result<Value> {
    let index = op.options().builtin_options_as_pack_options().map_or(0, |options| options.axis());
    let mut parts = Vec::new();
    for input in 0..op.node.inputs.len() {
        let part = op.input(input)?;
        parts.push(op.insert_axis(&part, axis(index.into(), part.shape.len() + 1)?)?);
    }
    join(op, &parts, index)
}

pub fn join(op: &mut OpContext, parts: &[Value], index: i32) -> Result<Value> {
    let axis = axis(index.into(), parts.first().context("it has no input")?.shape.len())?;
    let outlets = parts.iter().map(|part| part.outlet).collect_vec();
    op.add(|node| ops::concatenate(node, &outlets, axis))
}

/// An input of a concatenation, in the output's quantization.
fn rescaled(op: &mut OpContext, index: usize) -> Result<Value> {
    let x = op.input(index)?;
    let from = op.declared(index)?.quantization();
    let Some((from, to)) = from.zip(op.output().quantization()).filter(|(from, to)| from != to)
    else {
        return Ok(x);
    };
    let (kind, _) = op.declared(index)?.bytes()?;
    ensure!(op.output().byte_kind() == Some(kind), "its tensors differ in type");
    let (_, range) = op.output().range()?;
    let factor = from.scale * to.scale.recip();
    let offset = -from.zero_point as f32 * factor;
    op.table(&x, |byte| range.byte((kind.value(byte) as f32 * factor + offset).round() as i32))
}
