//! Hands single nodes to tract's ONNX loader.

use std::borrow::Cow;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use tract_onnx::model::{ParseResult, ParsingContext};
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, ValueInfoProto};
use tract_onnx::prelude::{
    DatumType, InferenceFact, InferenceModel, InferenceModelExt, IntoArcTensor, IntoRunnable,
    OutletId, Tensor, TypedFact, TypedModel, tvec,
};
use tract_onnx::tract_core::model::SpecialOps;
use tract_onnx::tract_core::ops::konst::Const;

use super::importer::Importer;
use super::value::{Value, Wire};
use crate::ops::folding;
use crate::tensor::byte_size;

/// Names, which no file can sensibly hold, for values that the importer itself hands to tract.
const OPERANDS: [&str; 3] = ["\0first", "\0second", "\0third"];
const INDICES: &str = "\0indices";

impl Importer<'_> {
    /// Lets tract compute an operator that is a part of the current step's work.
    pub fn apply(
        &mut self,
        operator: &str,
        operands: &[Value],
        attribute: Vec<AttributeProto>,
    ) -> Result<Wire> {
        self.values.extend(OPERANDS.into_iter().zip(operands.iter().cloned()));
        let input = OPERANDS[..operands.len()].iter().map(|&name| name.into()).collect();
        let (op_type, output) = (operator.into(), vec!["result".into()]);
        let node = NodeProto { op_type, input, output, attribute, ..NodeProto::default() };
        let result = self.delegate(&node)?.pop().context("it has no result")?;
        self.computed(&result)
    }

    /// Lets tract run a node on its inputs as the file means them.
    pub fn delegate(&mut self, node: &NodeProto) -> Result<Vec<Value>> {
        let mut node = Cow::Borrowed(node);
        if let Some(indices) = self.checked_indices(&node)? {
            self.values.insert(INDICES, indices);
            node.to_mut().input[1] = INDICES.into();
        }
        self.delegate_with(&node, &|importer, value| {
            let rank = value.shape().len();
            importer.as_stored(value, &(0..rank).collect_vec())
        })
    }

    /// Lets tract run a node on what `prepare` makes of each input.
    pub fn delegate_with(
        &mut self,
        node: &NodeProto,
        prepare: &dyn Fn(&mut Self, &Value) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        ensure!(
            self.loader.op_register.0.contains_key(&node.op_type),
            "inputs of these types or shapes are not supported"
        );
        self.check_operands(node)?;
        // tract's loader trusts a node's attributes. The import ends here if they are wrong.
        catch_unwind(AssertUnwindSafe(|| self.load_node(node, prepare))).unwrap_or_else(|_| {
            bail!(
                "its attributes do not fit its inputs, so the file seems damaged: export it again"
            )
        })
    }

    fn load_node(
        &mut self,
        node: &NodeProto,
        prepare: &dyn Fn(&mut Self, &Value) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        let ParseResult { mut model, unresolved_inputs, outlets_by_name } = self.parse(node)?;
        let (mut sources, mut feeds) = (Vec::new(), Vec::new());
        for name in &unresolved_inputs {
            let source = outlets_by_name[name];
            let value = self.value(name)?;
            let value = match prepare(self, &value)? {
                Value::Computed(wire) => Value::Computed(self.real(&wire)?),
                constant => constant,
            };
            if let Value::Computed(wire) = &value {
                model.set_outlet_fact(
                    source,
                    TypedFact::dt_shape(wire.datum_type, &wire.shape).into(),
                )?;
                sources.push(source);
                feeds.push(self.shaped(wire, &wire.shape)?);
            } else if let Some(tensor) = value.constant()? {
                model.set_outlet_fact(source, InferenceFact::try_from(tensor.clone())?)?;
                model.node_mut(source.node).op = Box::new(Const::new(tensor)?);
            }
        }
        model.set_input_outlets(&sources)?;
        if feeds.is_empty()
            && let Some(&first) = node.input.first().and_then(|name| outlets_by_name.get(name))
        {
            self.allowance.spend(foreseen_work(&model, first).unwrap_or(0))?;
        }
        let model = model.into_typed().map_err(cause)?;
        if feeds.is_empty() { evaluate(model) } else { self.splice(&model, &feeds) }
    }

    /// Parses a graph of this node alone.
    fn parse(&self, node: &NodeProto) -> Result<ParseResult> {
        let mut node = node.clone();
        node.name = "node".into();
        // tract counts optional inputs and outputs, even those that are left blank.
        for names in [&mut node.input, &mut node.output] {
            while names.pop_if(|name| name.is_empty()).is_some() {}
        }
        let outputs = node.output.iter().filter(|name| !name.is_empty()).cloned();
        let output = outputs.map(|name| ValueInfoProto { name, ..Default::default() }).collect();
        let context = ParsingContext {
            onnx_operator_set_version: self.step().opset,
            framework: self.loader,
            model: &self.graph.header,
            parent_graphs: Vec::new(),
            model_dir: self.path.parent().and_then(|folder| folder.to_str()),
            template: InferenceModel::default(),
        };
        let graph = GraphProto { node: vec![node], output, ..GraphProto::default() };
        context.parse_graph(&graph).map_err(cause)
    }

    /// Copies the nodes of `part` into the model, with `feeds` for its inputs.
    fn splice(&mut self, part: &TypedModel, feeds: &[OutletId]) -> Result<Vec<Value>> {
        let mut outlets: HashMap<_, _> =
            part.inputs.iter().copied().zip(feeds.iter().copied()).collect();
        for id in part.eval_order()? {
            let node = part.node(id);
            if !outlets.contains_key(&id.into()) {
                let inputs = node.inputs.iter().map(|input| outlets[input]).collect_vec();
                let name = self.model.unique_name(&self.node_name).into_owned();
                let outputs = folding::wire_node(&mut self.model, name, node.op.clone(), &inputs)
                    .map_err(cause)?;
                outlets.extend((0..).map(|slot| OutletId::new(id, slot)).zip(outputs));
            }
        }
        part.outputs.iter().map(|output| self.adopt(outlets[output])).collect()
    }

    fn adopt(&mut self, outlet: OutletId) -> Result<Value> {
        let fact = self.model.outlet_fact(outlet)?;
        if let Some(tensor) = &fact.konst {
            return constant(tensor.clone());
        }
        let wire = Wire::plain(outlet, fact.datum_type, concrete_shape(fact)?);
        Ok(Value::Computed(match wire.datum_type {
            DatumType::TDim => self.cast(&wire, DatumType::I64)?,
            DatumType::String => bail!("it computes text, which is not supported"),
            _ => wire,
        }))
    }
}

/// The work of a node on constants. tract does that work as soon as it looks at the shapes, so this
/// hides the values of the `first` input from it. `None` if those values settle the result's shape:
/// such operators only fill or filter a tensor.
fn foreseen_work(model: &InferenceModel, first: OutletId) -> Option<u64> {
    let mut model = model.clone();
    let fact = model.outlet_fact(first).ok()?.clone().without_value();
    model.node_mut(first.node).op = model.create_source(fact.clone());
    model.set_outlet_fact(first, fact).ok()?;
    model.set_input_outlets(&[first]).ok()?;
    let typed = catch_unwind(AssertUnwindSafe(|| model.into_typed())).ok()?.ok()?;
    Some(folding::graph_work(&typed))
}

/// Runs a graph without inputs.
pub fn evaluate(model: TypedModel) -> Result<Vec<Value>> {
    for &output in &model.outputs {
        let fact = model.outlet_fact(output)?;
        byte_size(concrete_shape(fact)?, fact.datum_type.size_of())?;
    }
    let outputs = model.into_runnable()?.run(tvec![]).map_err(cause)?;
    outputs.into_iter().map(|output| constant(output.into_arc_tensor())).collect()
}

/// tract has a type of its own for sizes, where the file has int64.
fn constant(tensor: Arc<Tensor>) -> Result<Value> {
    Ok(Value::Constant(match tensor.datum_type() {
        DatumType::TDim => tensor.cast_to::<i64>()?.into_owned().into(),
        _ => tensor,
    }))
}

fn concrete_shape(fact: &TypedFact) -> Result<&[usize]> {
    fact.shape
        .as_concrete()
        .context("the shape of its result depends on the data, which is not supported")
}

/// tract's outer messages describe its own graph, at great length.
fn cause(error: anyhow::Error) -> anyhow::Error {
    anyhow!("{}", error.root_cause())
}
