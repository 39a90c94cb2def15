//! Takes the steps in turn, and gives each to the code for its operator.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;

use super::importer::{Folded, Importer, one};
use super::operators::{elementwise, tabular};
use super::value::Value;
use crate::model::onnx::steps::Step;
use crate::model::onnx::{graph, weights};

impl<'a> Importer<'a> {
    /// Takes all steps: first those on constants, so that every scale is known in time.
    pub fn import(&mut self, results: &[&'a str]) -> Result<()> {
        let steps = self.steps;
        let read = steps.iter().flat_map(|step| graph::reads(&step.node));
        for name in read.chain(results.iter().copied()) {
            if let Some(tensor) = self.graph.initializers.get(name)
                && !self.values.contains_key(name)
            {
                let constant = Value::Constant(weights::load(tensor, self.path)?.into());
                let constant = self.widened(constant)?;
                self.values.insert(name, constant);
            }
        }
        let mut remaining = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let is_constant =
                |name| self.values.get(name).is_some_and(|known| known.wire().is_none());
            if graph::reads(&step.node).into_iter().all(is_constant) {
                self.take_step(index)?;
            } else {
                remaining.push(index);
            }
        }
        self.look_ahead(results);
        remaining.into_iter().try_for_each(|index| self.take_step(index))
    }

    fn take_step(&mut self, index: usize) -> Result<()> {
        self.current = index;
        let Step { node, origin, .. } = self.step();
        let results = match self.absorbed.get(&index) {
            Some(input) => self.value(input).map(|value| vec![value]),
            None => {
                self.fold(node).and_then(|folded| folded.map_or_else(|| self.delegate(node), Ok))
            }
        };
        let results = results.with_context(|| graph::label(&self.graph.nodes[*origin]))?;
        let results: Vec<_> = results.into_iter().map(|value| self.widened(value)).try_collect()?;
        for result in &results {
            if let Value::Constant(tensor) = result
                && Arc::strong_count(tensor) == 1
            {
                self.made += (tensor.len() * tensor.datum_type().size_of()) as u64;
            }
        }
        weights::ensure_within_limit(self.made)?;
        let names = node.output.iter().filter(|name| !name.is_empty());
        self.values.extend(names.map(String::as_str).zip(results));
        Ok(())
    }

    fn fold(&mut self, node: &'a NodeProto) -> Folded {
        let operator = node.op_type.as_str();
        if matches!(operator, "Sigmoid" | "Tanh" | "Softmax")
            && let Some(results) = self.float64_activation(node)?
        {
            return Ok(Some(results));
        }
        match operator {
            "Constant" => {
                let tensor =
                    node.get_attr_opt("value")?.map(|value| weights::load(value, self.path));
                return Ok(tensor.transpose()?.map(|tensor| vec![Value::Constant(tensor.into())]));
            }
            "Identity" => return Ok(Some(vec![self.input(node, 0)?])),
            "Shape" => return self.shape_of(node),
            "QuantizeLinear" => return self.quantize(node),
            "DequantizeLinear" => return self.dequantize(node),
            "Transpose" => return self.transpose(node),
            "Concat" => return self.concat(node),
            _ if elementwise::OPERATORS.contains(&operator) => return self.elementwise(node),
            _ => {}
        }
        let Some(Value::Computed(x)) = node.input.first().and_then(|name| self.values.get(&**name))
        else {
            ensure!(
                self.loader.op_register.0.contains_key(operator),
                "its first input does not depend on the model's input, which is not supported"
            );
            return Ok(None);
        };
        let x = &x.clone();
        match operator {
            "Dropout" if node.output.iter().skip(1).all(|mask| !self.is_read(mask)) => {
                one(x.clone())
            }
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.reshape(node, x),
            "Split" => self.split(node, x),
            "Slice" => self.slice(node, x),
            "Pad" => self.pad(node, x),
            "Conv" => self.convolution(node, x),
            "DynamicQuantizeLinear" => self.quantize_dynamically(node, x),
            "ConvInteger" | "MatMulInteger" => self.multiply_integers(node, x),
            "Gemm" | "MatMul" => self.matrix_product(node, x),
            "BatchNormalization" => self.batch_normalization(node, x),
            "MaxPool" | "AveragePool" => self.pool(node, x),
            "GlobalMaxPool" | "GlobalAveragePool" | "ReduceMean" => self.reduce(node, x),
            "LRN" => self.normalize_locally(node, x),
            "Softmax" => self.softmax(node, x),
            "LogSoftmax" => self.log_softmax(node, x),
            "ReduceLogSumExp" => self.reduce_log_sum_exp(node, x),
            _ if tabular::OPERATORS.contains(&operator) => self.tabular(node, x),
            _ => Ok(None),
        }
    }
}
