//! Slice and Pad, which pick positions along an axis. They keep a tensor's layout and its bytes.

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{Tensor, tensor0};

use super::movement::clamped;
use crate::model::onnx::graph::optional_input;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Wire, inverse, permuted};
use crate::ops;
use crate::tensor::byte_size;

impl Importer<'_> {
    pub fn slice(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let starts = self.integers(node, "starts", 1)?.unwrap_or_default();
        let ends = self.integers(node, "ends", 2)?.unwrap_or_default();
        let axes = self.axes(node, 3, x.shape.len())?;
        let axes = axes.unwrap_or_else(|| (0..starts.len().min(x.shape.len())).collect());
        let steps = self.integers(node, "steps", 4)?.unwrap_or_else(|| vec![1; axes.len()]);
        ensure!(
            [starts.len(), ends.len(), steps.len()] == [axes.len(); 3] && !steps.contains(&0),
            "its bounds do not fit its axes"
        );
        let mut x = x.clone();
        for (axis, start, end, step) in izip!(axes, starts, ends, steps) {
            let length = x.shape[axis];
            let (first, last) = (clamped(start, length), clamped(end, length));
            let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
            x = match step {
                1 => self.sliced(&x, axis, first..last.max(first))?,
                2.. => self.picked(&x, axis, (first..last).step_by(stride).collect())?,
                _ => {
                    // Backward, an end before the first position takes that one too.
                    let lowest = if end < -(length as i64) { 0 } else { last + 1 };
                    let positions = (lowest..=first.min(length - 1)).rev().step_by(stride);
                    self.picked(&x, axis, positions.collect())?
                }
            };
        }
        one(x)
    }

    /// `x` with these positions of `axis`, in this order.
    pub fn picked(&mut self, x: &Wire, axis: usize, positions: Vec<usize>) -> Result<Wire> {
        let mut result = x.clone();
        let length = std::mem::replace(&mut result.shape[axis], positions.len());
        let inner = x.stored_shape()[inverse(&x.layout)[axis] + 1..].iter().product::<usize>();
        let run = inner * x.datum_type.size_of();
        let shape = result.stored_shape();
        result.outlet = self.node("Gather").wire(
            &[x.outlet],
            x.datum_type,
            &shape,
            move |inputs, output| {
                let rows = output.chunks_exact_mut(run * positions.len());
                for (to, from) in rows.zip(inputs[0].chunks_exact(run * length)) {
                    for (to, position) in to.chunks_exact_mut(run).zip(&positions) {
                        to.copy_from_slice(&from[position * run..][..run]);
                    }
                }
            },
        )?;
        Ok(result)
    }

    /// A negative pad cuts values off.
    pub fn pad(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let rank = x.shape.len();
        let listed = self.integers(node, "pads", 1)?.unwrap_or_default();
        let mode = node.get_attr_opt("mode")?.unwrap_or("constant");
        let axes = self.axes(node, 3, rank)?.unwrap_or_else(|| (0..rank).collect());
        ensure!(listed.len() == 2 * axes.len(), "its pads do not fit its axes");
        let (mut pads, mut cuts) = (vec![[0; 2]; rank], vec![[0; 2]; rank]);
        for (at, &pad) in listed.iter().enumerate() {
            let sizes = if pad < 0 { &mut cuts } else { &mut pads };
            sizes[axes[at % axes.len()]][at / axes.len()] = pad.unsigned_abs().try_into()?;
        }
        let fill = match optional_input(node, 2) {
            Some(_) => self.constant_input(node, 2)?.as_ref().clone().into_shape(&[])?,
            None => tensor0(node.get_attr_opt("value")?.unwrap_or(0.0_f32)),
        };
        let mut x = if mode == "constant" { self.padded(x, &pads, &fill)? } else { x.clone() };
        for (axis, &[before, after]) in cuts.iter().enumerate().filter(|(_, cut)| **cut != [0, 0]) {
            let kept = before..x.shape[axis].saturating_sub(after);
            ensure!(!kept.is_empty(), "its negative pads leave no values");
            x = self.sliced(&x, axis, kept)?;
        }
        if mode != "constant" {
            for (axis, &pads) in pads.iter().enumerate().filter(|(_, pads)| **pads != [0, 0]) {
                x = self.picked(&x, axis, repeated(mode, x.shape[axis], pads)?)?;
            }
        }
        one(x)
    }

    /// `x` with `fill` before and after each axis.
    pub fn padded(&mut self, x: &Wire, pads: &[[usize; 2]], fill: &Tensor) -> Result<Wire> {
        let real = fill.cast_to_scalar::<f32>()?;
        let (mut x, fill) = match x.coding() {
            Some(coding) if coding.decode(coding.encode(real)) == real => {
                (x.clone(), tensor0(coding.kind.value(coding.encode(real))))
            }
            _ => (self.real(x)?, fill.clone()),
        };
        let (input, fill) = (self.stored(&x, &x.layout)?, fill.cast_to_dt(x.datum_type)?);
        x.outlet = ops::pad(self.node("Pad"), input, &permuted(pads, &x.layout), &fill)?;
        izip!(&mut x.shape, pads).for_each(|(size, [before, after])| *size += before + after);
        Ok(x)
    }
}

/// For each position of an axis that is padded with its own values, the position that it repeats.
fn repeated(mode: &str, length: usize, [before, after]: [usize; 2]) -> Result<Vec<usize>> {
    byte_size(&[length.saturating_add(before).saturating_add(after)], size_of::<usize>())?;
    let (length, before, after) = (length as i64, before as i64, after as i64);
    let repeat: fn(i64, i64) -> i64 = match mode {
        "edge" => |at, length| at.clamp(0, length - 1),
        "wrap" => i64::rem_euclid,
        "reflect" => {
            |at, length| length - 1 - (at.rem_euclid((2 * length - 2).max(1)) - length + 1).abs()
        }
        _ => bail!("the mode {mode} is not supported"),
    };
    Ok((-before..length + after).map(|at| repeat(at, length) as usize).collect_vec())
}
