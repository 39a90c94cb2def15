//! What happens to a tensor later on, which lets its producer do that work at once.

use anyhow::Result;
use tract_onnx::pb::NodeProto;

use super::importer::Importer;
use super::value::{Coding, Value};
use crate::model::onnx::graph::{self, optional_input};

/// Operators that move, pick or clamp values. Quantizing before them gives the same bytes as
/// quantizing after them, because it never reverses the order of two values.
const ORDER_KEEPING: [&str; 14] = [
    "Clip",
    "Concat",
    "Dropout",
    "Flatten",
    "GlobalMaxPool",
    "Identity",
    "MaxPool",
    "Relu",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

pub const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

impl<'a> Importer<'a> {
    /// Notes which steps read each tensor.
    pub fn find_readers(&mut self, results: &[&'a str]) {
        let readers = &mut self.lookahead.readers;
        results.iter().for_each(|name| readers.entry(name).or_default().push(None));
        for (index, step) in self.steps.iter().enumerate() {
            for name in
                graph::reads(&step.node).into_iter().filter(|_| step.node.op_type != "Shape")
            {
                readers.entry(name).or_default().push(Some(index));
            }
        }
    }

    /// Notes the codings that tensors end in, once the scales are known.
    pub fn find_codings(&mut self) {
        for name in self.steps.iter().rev().flat_map(|step| &step.node.output) {
            let readers = self.lookahead.readers.get(name.as_str()).into_iter().flatten();
            let codings =
                readers.map(|&reader| self.coding_through(&self.steps[reader?].node, name));
            if let Some(coding) = common(codings) {
                self.lookahead.codings.insert(name, coding);
            }
        }
    }

    fn coding_through(&self, reader: &NodeProto, name: &str) -> Option<Coding> {
        let operator = reader.op_type.as_str();
        if operator != "Concat" && reader.input.iter().skip(1).any(|other| other == name) {
            None
        } else if operator == "QuantizeLinear" {
            self.coding_of(reader).ok().flatten()
        } else if ORDER_KEEPING.contains(&operator) {
            let outputs = reader.output.iter().map(String::as_str);
            let used = outputs.filter(|output| self.is_read(output));
            common(used.map(|output| self.lookahead.codings.get(output).copied()))
        } else {
            None
        }
    }

    /// The coding that a node may give its result at once, since all its uses quantize it so.
    pub fn destination(&self, node: &NodeProto) -> Option<Coding> {
        self.lookahead.codings.get(graph::result(node)).copied()
    }

    pub fn is_read(&self, name: &str) -> bool {
        !name.is_empty() && (self.depth > 0 || self.lookahead.readers.contains_key(name))
    }

    /// The one step that reads `name`.
    pub fn only_reader(&self, name: &str) -> Option<(usize, &'a NodeProto)> {
        match self.lookahead.readers.get(name)?.as_slice() {
            &[Some(index)] => Some((index, &self.steps[index].node)),
            _ => None,
        }
    }

    /// Takes over the work of a Relu or Clip that alone reads `name`, and returns its bounds.
    pub fn absorb_clamp(&mut self, name: &'a str) -> Result<[f32; 2]> {
        let Some((index, reader)) = self.only_reader(name) else { return Ok(UNBOUNDED) };
        let Some(bounds) = self.clamp_bounds(reader)? else { return Ok(UNBOUNDED) };
        self.absorbed.insert(index, name);
        Ok(bounds)
    }

    /// The bounds of a Relu, or of a Clip whose bounds are constants in rising order.
    pub fn clamp_bounds(&self, node: &NodeProto) -> Result<Option<[f32; 2]>> {
        match node.op_type.as_str() {
            "Relu" => return Ok(Some([0.0, f32::INFINITY])),
            "Clip" => {}
            _ => return Ok(None),
        }
        let mut bounds = UNBOUNDED;
        for (side, attribute) in ["min", "max"].into_iter().enumerate() {
            if let Some(name) = optional_input(node, side + 1) {
                match self.values.get(name).map(Value::constant).transpose()?.flatten() {
                    Some(bound) if bound.len() == 1 => bounds[side] = bound.cast_to_scalar()?,
                    _ => return Ok(None),
                }
            } else if let Some(bound) = node.get_attr_opt(attribute)? {
                bounds[side] = bound;
            }
        }
        Ok((bounds[0] <= bounds[1]).then_some(bounds))
    }
}

/// The coding that all have, if there is one.
pub fn common(mut codings: impl Iterator<Item = Option<Coding>>) -> Option<Coding> {
    let first = codings.next()??;
    codings.all(|other| other == Some(first)).then_some(first)
}
