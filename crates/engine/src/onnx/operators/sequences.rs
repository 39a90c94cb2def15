//! Sequences of tensors. Their lengths are known at load, so an inference never sees one.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::tensor0;

use crate::limits;
use crate::model::onnx::graph::{self, optional_input};
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Value, Wire, elements};

pub const OPERATORS: [&str; 8] = [
    "ConcatFromSequence",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceLength",
    "SplitToSequence",
];

impl Importer<'_> {
    pub fn sequence_operator(&mut self, node: &NodeProto) -> Folded {
        let operator = node.op_type.as_str();
        let mut items = match operator {
            "SequenceConstruct" | "SequenceEmpty" => {
                node.input.iter().map(|name| self.value(name)).try_collect()?
            }
            "SplitToSequence" => self.parts(node)?,
            _ => match self.tensor_or_sequence(optional_input(node, 0).unwrap_or_default())? {
                Value::Sequence(items) => items,
                _ => bail!("its input is no sequence"),
            },
        };
        let length = items.len() as i64;
        // Without a position, the last one of `count` is meant.
        let position = |input, count: i64| {
            let given = optional_input(node, input)
                .map(|_| self.constant_input(node, input)?.cast_to_scalar::<i64>());
            let at =
                given.transpose()?.map_or(count - 1, |at| if at < 0 { at + length } else { at });
            ensure!((0..count).contains(&at), "a sequence of {length} has no such position");
            Ok(at as usize)
        };
        match operator {
            "SequenceAt" => return Ok(Some(vec![items.swap_remove(position(1, length)?)])),
            "SequenceLength" => return Ok(Some(vec![Value::Constant(tensor0(length).into())])),
            "SequenceErase" => drop(items.remove(position(1, length)?)),
            "SequenceInsert" => items.insert(position(2, length + 1)?, self.input(node, 1)?),
            "ConcatFromSequence" if node.get_attr_opt("new_axis")?.unwrap_or(false) => {
                return one(self.stacked(&items, node.get_attr("axis")?)?);
            }
            "ConcatFromSequence" => {
                let parts: Vec<_> =
                    items.iter().map(|item| self.materialized(item)).try_collect()?;
                let rank = parts.first().context("its sequence is empty")?.shape.len();
                ensure!(
                    parts.iter().all(|part| part.shape.len() == rank),
                    "its tensors differ in rank"
                );
                return one(self.joined(&parts, graph::axis(node.get_attr("axis")?, rank)?)?);
            }
            _ => {}
        }
        Ok(Some(vec![Value::Sequence(items)]))
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stacked(&mut self, items: &[Value], axis: i64) -> Result<Wire> {
        let mut shape = items.first().context("it has no tensors to stack")?.shape().to_vec();
        ensure!(items.iter().all(|item| item.shape() == shape), "its tensors differ in shape");
        let axis = graph::axis(axis, shape.len() + 1)?;
        shape.insert(axis, 1);
        let mut parts = Vec::new();
        for item in items {
            let part = self.materialized(item)?;
            parts.push(self.reshaped(&part, &shape)?);
        }
        self.joined(&parts, axis)
    }

    fn parts(&mut self, node: &NodeProto) -> Result<Vec<Value>> {
        let x = self.wire_input(node, 0)?;
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(0), x.shape.len())?;
        let length = x.shape[axis];
        let split = optional_input(node, 1).map(|_| self.constant_input(node, 1)).transpose()?;
        let keeps_axis = split.is_some() || node.get_attr_opt("keepdims")?.unwrap_or(true);
        let split = split.unwrap_or_else(|| tensor0(1_i64).into());
        let sizes = elements::<i64>(&split)?
            .into_iter()
            .map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let mut sizes = sizes.collect_vec();
        if let (0, &[size @ (1..)]) = (split.rank(), &sizes[..]) {
            sizes = (0..length).step_by(size).map(|start| size.min(length - start)).collect();
        }
        let total = sizes.iter().copied().fold(0, usize::saturating_add);
        ensure!(total == length, "its parts do not add up to {length}");
        ensure!(sizes.len() <= limits::OPERATORS, "it has more parts than the limit");
        let (mut parts, mut start) = (Vec::new(), 0);
        for size in sizes {
            let part = self.sliced(&x, axis, start..start + size)?;
            let mut shape = part.shape.clone();
            if !keeps_axis {
                shape.remove(axis);
            }
            parts.push(Value::Computed(self.reshaped(&part, &shape)?));
            start += size;
        }
        Ok(parts)
    }
}
