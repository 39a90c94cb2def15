//! Takes the steps in turn, and those of branches and loops as often as they run.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::{NodeProto, TensorProto};
use tract_onnx::prelude::{Tensor, TypedFact, tensor0};

use super::importer::Importer;
use super::operators::scan::Scan;
use super::value::{Value, Wire};
use crate::limits;
use crate::model::onnx::graph;
use crate::model::onnx::rewrite::name_in_file;
use crate::model::onnx::steps::{Body, Step};
use crate::model::onnx::weights;

/// Bounds the time that unrolling loops can take.
const MAX_STEPS: usize = 1 << 18;

impl<'a> Importer<'a> {
    /// Takes all steps: first those on constants, so that every scale is known in time.
    pub fn import(&mut self, results: &[&'a str]) -> Result<()> {
        let steps = self.steps;
        let read = steps.iter().flat_map(|step| graph::reads(&step.node));
        let read = read.chain(results.iter().copied()).unique();
        self.load(read.filter_map(|name| self.graph.initializers.get(name)).collect(), steps)?;
        self.find_readers(results);
        let mut remaining = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let is_constant =
                |name| self.values.get(name).is_some_and(|known| known.wire().is_none());
            if graph::reads(&step.node).into_iter().all(is_constant) {
                self.take_listed(index)?;
            } else {
                remaining.push(index);
            }
        }
        self.find_codings();
        let quantizers = remaining.iter().map(|&index| &*steps[index].node);
        self.is_portable = quantizers
            .filter(|node| node.op_type == "QuantizeLinear")
            .any(|node| self.quantized_type(node).is_ok_and(|stored| stored.size_of() == 2));
        remaining.into_iter().try_for_each(|index| self.take_listed(index))?;
        self.node_name = "output".into();
        Ok(())
    }

    /// Loads the constants that `steps` read.
    fn load(&mut self, constants: Vec<&'a TensorProto>, steps: &[Step]) -> Result<()> {
        for tensor in constants {
            // They get a byte each, which would mislead any other operator.
            let misreads = |step: &Step| {
                step.node.op_type != "DequantizeLinear"
                    && graph::reads(&step.node).contains(&&*tensor.name)
            };
            ensure!(
                !weights::is_four_bit(tensor) || !steps.iter().any(misreads),
                "the constant '{}' has four bits, which only DequantizeLinear can read",
                tensor.name
            );
            let constant =
                self.widened(Value::Constant(weights::load(tensor, self.path)?.into()))?;
            self.values.insert(&tensor.name, constant);
        }
        Ok(())
    }

    fn take_listed(&mut self, index: usize) -> Result<()> {
        let step = &self.steps[index];
        let taken = match self.absorbed.get(&index) {
            Some(input) => self.value(input).and_then(|value| self.keep(&step.node, vec![value])),
            None => self.take_step(step),
        };
        if let Some(peak @ 1..) = self.body_peak.as_mut().map(take) {
            self.body_bytes.insert(step.origin, peak);
        }
        taken.with_context(|| graph::label(&self.graph.nodes[step.origin]))
    }

    fn take_step(&mut self, step: &'a Step<'a>) -> Result<()> {
        self.taken += 1;
        ensure!(
            self.depth == 0
                || (self.taken <= MAX_STEPS && self.model.nodes.len() <= limits::OPERATORS),
            "its loop is too long to unroll"
        );
        self.current = Some(step);
        self.node_name = name_in_file(graph::result(&step.node)).into();
        if self.depth > 0 {
            self.node_name += &format!(".{}", self.taken);
        }
        let body =
            |name| step.bodies.iter().find(|body| body.name == name).context("it lacks a graph");
        let node = &*step.node;
        let results = match node.op_type.as_str() {
            "If" => self.branch(node, [body("then_branch")?, body("else_branch")?])?,
            "Loop" => self.unroll(node, body("body")?)?,
            "Scan" => self.scan(node, body("body")?)?,
            _ => return self.compute(node).and_then(|results| self.keep(node, results)),
        };
        let named = results.into_iter().zip(&node.output).filter(|(_, name)| !name.is_empty());
        self.keep(node, named.map(|(result, _)| result).collect())
    }

    /// Notes a value for each output that the node names.
    fn keep(&mut self, node: &'a NodeProto, results: Vec<Value>) -> Result<()> {
        let mut results = results.into_iter();
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            let Some(mut result) = results.next() else {
                let is_needed = self.depth == 0 && self.is_read(name);
                ensure!(!is_needed, "its output '{name}' is not supported");
                continue;
            };
            // An empty tensor has nothing that could vary.
            if result.wire().is_some() && result.shape().contains(&0) {
                result =
                    Value::Constant(Tensor::zero_dt(result.datum_type(), result.shape())?.into());
            }
            let result = self.widened(result)?;
            if let Value::Constant(tensor) = &result
                && Arc::strong_count(tensor) == 1
            {
                self.made += (tensor.len() * tensor.datum_type().size_of()) as u64;
            }
            self.values.insert(name, result);
        }
        weights::ensure_within_limit(self.made)?;
        self.charge()
    }

    /// Takes the steps of a subgraph, and gives its outputs.
    fn enter(&mut self, body: &'a Body<'a>, inputs: Vec<Value>) -> Result<Vec<Value>> {
        ensure!(inputs.len() == body.graph.input.len(), "its inputs do not fit those of its graph");
        let outer =
            (self.values.clone(), take(&mut self.lookahead), self.current, self.node_name.clone());
        self.depth += 1;
        self.load(body.graph.initializer.iter().collect(), &body.steps)?;
        self.values.extend(body.graph.input.iter().map(|input| input.name.as_str()).zip(inputs));
        let (earlier, mut nested) = (self.body_peak.as_mut().map(take), Vec::new());
        for step in &body.steps {
            self.take_step(step)
                .with_context(|| name_in_file(&graph::label(&step.node)).to_owned())?;
            nested.extend(self.body_peak.as_mut().map(take));
        }
        self.body_peak = earlier.map(|earlier| earlier.max(self.peak_of(body, &nested)));
        let outputs = body.graph.output.iter().map(|output| self.tensor_or_sequence(&output.name));
        let outputs = outputs.try_collect()?;
        self.depth -= 1;
        (self.values, self.lookahead, self.current, self.node_name) = outer;
        Ok(outputs)
    }

    /// If. Where the condition depends on the data, both branches run and it picks their results.
    fn branch(
        &mut self,
        node: &NodeProto,
        [then, otherwise]: [&'a Body<'a>; 2],
    ) -> Result<Vec<Value>> {
        let condition = self.input(node, 0)?;
        if let Some(known) = condition.constant()? {
            return self.enter(if known.cast_to_scalar()? { then } else { otherwise }, Vec::new());
        }
        let condition = self.computed(&condition)?;
        let condition = Value::Computed(self.reshaped(&condition, &[])?);
        let pairs =
            self.enter(then, Vec::new())?.into_iter().zip(self.enter(otherwise, Vec::new())?);
        let picked = pairs.map(|(a, b)| {
            ensure!(
                a.shape() == b.shape(),
                "the shape of its result depends on the data, which is not supported"
            );
            Ok(Value::Computed(self.apply("Where", &[condition.clone(), a, b], Vec::new())?))
        });
        picked.collect()
    }

    /// Loop, whose number of rounds must not depend on the data.
    fn unroll(&mut self, node: &NodeProto, body: &'a Body<'a>) -> Result<Vec<Value>> {
        let known = |value: &Value| {
            let known = value.constant()?;
            known.context("the number of its rounds depends on the data, which is not supported")
        };
        let rounds = self.optional(node, 0)?.map(|rounds| known(&rounds)?.cast_to_scalar::<i64>());
        let rounds = rounds.transpose()?.unwrap_or(i64::MAX);
        let first_condition = self.optional(node, 1)?;
        let has_condition = first_condition.is_some();
        let mut condition = first_condition.unwrap_or(Value::Constant(tensor0(true).into()));
        let carried = node.input.iter().skip(2).map(|name| self.tensor_or_sequence(name));
        let mut carried: Vec<_> = carried.try_collect()?;
        let stacked = body.graph.output.len().checked_sub(1 + carried.len());
        let mut stacks = vec![Vec::new(); stacked.context("its graph lacks an output")?];
        for round in 0..rounds {
            if has_condition && !known(&condition)?.cast_to_scalar::<bool>()? {
                break;
            }
            self.taken += 1;
            // Each round copies the list of values.
            self.allowance.spend(16 * self.values.len() as u64)?;
            ensure!(self.taken <= MAX_STEPS, "it is too long to unroll");
            let count = carried.len();
            let inputs =
                [vec![Value::Constant(tensor0(round).into()), condition], carried].concat();
            carried = self.enter(body, inputs)?;
            condition = carried.remove(0);
            stacks
                .iter_mut()
                .zip(carried.split_off(count))
                .for_each(|(stack, item)| stack.push(item));
        }
        for stack in stacks {
            carried.push(Value::Computed(self.stacked(&stack, 0)?));
        }
        Ok(carried)
    }

    /// Scan. Its graph is imported once, and run for each position.
    fn scan(&mut self, node: &NodeProto, body: &'a Body<'a>) -> Result<Vec<Value>> {
        let scan = Scan::new(self, node)?;
        let read = body.steps.iter().flat_map(|step| graph::reads(&step.node));
        let read = read.chain(body.graph.output.iter().map(|output| output.name.as_str())).unique();
        let outer = read.filter_map(|name| Some((name, self.tensor_or_sequence(name).ok()?)));
        let outer =
            outer.filter(|(_, value)| matches!(value, Value::Computed(_) | Value::Sequence(_)));
        let (names, captured): (Vec<_>, Vec<_>) = outer.unzip();
        let (model, outputs) = self.apart(|importer| {
            let mut inputs = Vec::new();
            let captured =
                captured.iter().map(|value| (value.datum_type(), value.shape().to_vec()));
            for (position, (datum_type, shape)) in scan.inputs().chain(captured).enumerate() {
                let fact = TypedFact::dt_shape(datum_type, &shape);
                let outlet = importer.model.add_source(format!("input {position}"), fact)?;
                inputs.push(Value::Computed(Wire::plain(outlet, datum_type, &shape)));
            }
            let captured = inputs.split_off(inputs.len() - names.len());
            importer.values.extend(names.iter().copied().zip(captured));
            let outputs = importer.enter(body, inputs)?;
            outputs.iter().map(|output| importer.materialized(output)).collect::<Result<Vec<_>>>()
        })?;
        self.values.extend(names.into_iter().zip(captured.iter().cloned()));
        scan.wire(self, node, model, &outputs, &captured)
    }
}
