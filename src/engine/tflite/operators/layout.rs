//! Operators that rearrange, join or surround elements without computing.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::Tensor;
use tract_onnx::tract_core::ops::array::{Pad, PadMode};

use super::super::site::{Site, Value, axis, sides};
use crate::engine::ops;
use crate::tensor::byte_size;

pub fn reshape(site: &mut Site) -> Result<Value> {
    let x = site.input(0)?;
    // Old converters give the shape as an option, with or without a dummy input.
    let wanted = if site.has_input(1) && site.input(1)?.shape.len() == 1 {
        site.integers(1)?
    } else {
        let options = site.options().builtin_options_as_reshape_options();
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
    site.reshape(&x, &shape)
}

pub fn squeeze(site: &mut Site) -> Result<Value> {
    let x = site.input(0)?;
    let options = site.options().builtin_options_as_squeeze_options();
    let axes: Vec<_> = (options.and_then(|options| options.squeeze_dims()).into_iter().flatten())
        .map(|index| axis(index.into(), x.shape.len()))
        .try_collect()?;
    let dropped = |index, side| if axes.is_empty() { side == 1 } else { axes.contains(&index) };
    let kept = x.shape.iter().enumerate().filter(|&(index, &side)| !dropped(index, side));
    let shape = kept.map(|(_, &side)| side).collect_vec();
    site.reshape(&x, &shape)
}

pub fn expand_dims(site: &mut Site) -> Result<Value> {
    let x = site.input(0)?;
    let position = axis(site.integer(1)?, x.shape.len() + 1)?;
    site.insert_axis(&x, position)
}

pub fn shape(site: &mut Site) -> Result<Value> {
    let sides = site.input(0)?.shape.iter().map(|&side| side as i64).collect_vec();
    let shape = Tensor::from_shape(&[sides.len()], &sides)?;
    site.literal(shape.cast_to_dt(site.output().datum_type()?)?.into_owned())
}

pub fn transpose(site: &mut Site) -> Result<Value> {
    let x = site.input(0)?;
    let order = site.axes(1, x.shape.len())?;
    site.transpose(&x, &order)
}

pub fn pad(site: &mut Site) -> Result<Value> {
    let (x, amounts) = (site.input(0)?, site.sizes(1)?);
    ensure!(amounts.len() == 2 * x.shape.len(), "the padding does not have two amounts per axis");
    let filler = site.has_input(2).then(|| site.constant(2)).transpose()?;
    surround(site, x, amounts.into_iter().tuples().collect(), filler.as_deref())
}

/// Pads each axis with `filler`, or else with the number zero.
fn surround(
    site: &mut Site,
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
        &[site.output().quantization().map_or(0, |output| output.zero_point)],
    )?;
    let filler = filler.unwrap_or(&zero).cast_to_dt(x.datum_type)?.into_owned();
    ensure!(filler.len() == 1, "the padding's value is not a single number");
    site.wire(Pad { pads, mode: PadMode::Constant(filler.into_shape(&[])?.into()) }, &[&x])
}

/// Deals the pixels of each block out to separate images. Converters put this before a
/// convolution, and [`batch_to_space`] after it, to dilate it.
pub fn space_to_batch(site: &mut Site) -> Result<Value> {
    let (x, [rows, columns], edges) = blocks(site)?;
    let x = surround(site, x, vec![(0, 0), edges[0], edges[1], (0, 0)], None)?;
    let [batch, height, width, channels] = sides(&x.shape)?;
    let (height, width) = (height / rows, width / columns);
    let x = site.reshape(&x, &[batch, height, rows, width, columns, channels])?;
    let x = site.transpose(&x, &[2, 4, 0, 1, 3, 5])?;
    let x = site.reshape(&x, &[rows * columns * batch, height, width, channels])?;
    restore_rank(site, x)
}

pub fn batch_to_space(site: &mut Site) -> Result<Value> {
    let (x, [rows, columns], edges) = blocks(site)?;
    let [images, height, width, channels] = sides(&x.shape)?;
    let batch = images / rows / columns;
    let x = site.reshape(&x, &[rows, columns, batch, height, width, channels])?;
    let x = site.transpose(&x, &[2, 3, 0, 4, 1, 5])?;
    let mut x = site.reshape(&x, &[batch, height * rows, width * columns, channels])?;
    for (axis, (before, after)) in (1..).zip(edges) {
        let length = x.shape[axis].saturating_sub(before + after);
        x = site.slice(x, axis, before, length)?;
    }
    restore_rank(site, x)
}

/// Moves each square block of pixels into the channels of one.
pub fn space_to_depth(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_space_to_depth_options();
    let side = options.and_then(|options| usize::try_from(options.block_size()).ok());
    let side = side.filter(|&side| side > 0).context("its block has no size")?;
    let x = site.input(0)?;
    let [batch, height, width, channels] = sides(&x.shape)?;
    let (height, width) = (height / side, width / side);
    let x = site.reshape(&x, &[batch, height, side, width, side, channels])?;
    let x = site.transpose(&x, &[0, 1, 3, 2, 4, 5])?;
    site.reshape(&x, &[batch, height, width, side.saturating_mul(side).saturating_mul(channels)])
}

/// What to add to or take from the two ends of an axis.
type Edges = (usize, usize);

/// The input with two spatial axes, and the block's size and the edges along them.
fn blocks(site: &mut Site) -> Result<(Value, [usize; 2], [Edges; 2])> {
    let (x, block, edges) = (site.input(0)?, site.sizes(1)?, site.sizes(2)?);
    ensure!(!block.contains(&0) && x.length() > 0, "a size is zero");
    Ok(match (x.shape.len(), &block[..], &edges[..]) {
        (3, &[rows], &[top, bottom]) => {
            (site.insert_axis(&x, 2)?, [rows, 1], [(top, bottom), (0, 0)])
        }
        (4, &[rows, columns], &[top, bottom, left, right]) => {
            (x, [rows, columns], [(top, bottom), (left, right)])
        }
        _ => bail!("its blocks do not fit the shape {:?}", x.shape),
    })
}

fn restore_rank(site: &mut Site, x: Value) -> Result<Value> {
    let [batch, height, _, channels] = sides(&x.shape)?;
    if site.input(0)?.shape.len() == 3 {
        site.reshape(&x, &[batch, height, channels])
    } else {
        Ok(x)
    }
}

pub fn concatenation(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_concatenation_options();
    ensure!(
        options.is_none_or(|options| options.fused_activation_function().0 == 0),
        "LiteRT has no fused activation here"
    );
    let parts: Vec<_> =
        (0..site.node.inputs.len()).map(|index| rescaled(site, index)).try_collect()?;
    join(site, &parts, options.map_or(0, |options| options.axis()))
}

pub fn pack(site: &mut Site) -> Result<Value> {
    let index =
        site.options().builtin_options_as_pack_options().map_or(0, |options| options.axis());
    let mut parts = Vec::new();
    for input in 0..site.node.inputs.len() {
        let part = site.input(input)?;
        parts.push(site.insert_axis(&part, axis(index.into(), part.shape.len() + 1)?)?);
    }
    join(site, &parts, index)
}

fn join(site: &mut Site, parts: &[Value], index: i32) -> Result<Value> {
    let axis = axis(index.into(), parts.first().context("it has no input")?.shape.len())?;
    let outlets = parts.iter().map(|part| part.outlet).collect_vec();
    site.add(|node| ops::concatenate(node, &outlets, axis))
}

/// An input of a concatenation, in the output's quantization.
fn rescaled(site: &mut Site, index: usize) -> Result<Value> {
    let x = site.input(index)?;
    let from = site.declared(index)?.quantization();
    let Some((from, to)) = from.zip(site.output().quantization()).filter(|(from, to)| from != to)
    else {
        return Ok(x);
    };
    let (kind, _) = site.declared(index)?.bytes()?;
    let (_, range) = site.output().range()?;
    let factor = from.scale * to.scale.recip();
    let offset = -from.zero_point as f32 * factor;
    site.table(&x, |byte| range.byte((kind.value(byte) as f32 * factor + offset).round() as i32))
}
