//! Goes through a graph's nodes and into its subgraphs. Loops are unrolled: their counters are
//! constants then, and so are the indices and shapes that follow from them.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_tflite::tflite::BuiltinOperator as Code;

use super::builder::{Builder, Value};
use super::context::OpContext;
use super::operators;
use super::variables::resource;
use crate::limits;
use crate::memory::tflite::schedule;
use crate::model::tflite::graph::{Graph, Node, STABLEHLO_COMPOSITE};
use crate::ops::folding;

/// Operators and calls of subgraphs in a model whose loops are unrolled.
const MAX_UNROLLED: usize = 2 * limits::OPERATORS;

pub struct Walk<'a> {
    pub builder: Builder,
    graphs: &'a [Graph<'a>],
    /// Each subgraph's constants, which all its calls share.
    constants: HashMap<usize, HashMap<usize, Value>>,
    /// By subgraph and tensor: the inputs that it was last computed from, and the result.
    earlier: HashMap<(usize, usize), (Vec<Value>, Value)>,
    depth: usize,
    steps: usize,
}

/// The subgraphs that `nodes` call, directly or not, through the nodes that `follows` accepts.
pub fn callees<'a>(
    graphs: &'a [Graph<'a>],
    nodes: &[&'a Node<'a>],
    follows: fn(&Node) -> bool,
) -> Vec<&'a Graph<'a>> {
    let (mut found, mut pending) = (BTreeSet::new(), nodes.to_vec());
    while let Some(node) = pending.pop() {
        let new = node.subgraphs.iter().filter(|&&index| follows(node) && found.insert(index));
        pending.extend(new.flat_map(|&index| &graphs[index].nodes));
    }
    found.into_iter().map(|index| &graphs[index]).collect()
}

impl<'a> Walk<'a> {
    pub fn new(graphs: &'a [Graph<'a>], builder: Builder) -> Self {
        Self {
            builder,
            graphs,
            constants: HashMap::new(),
            earlier: HashMap::new(),
            depth: 0,
            steps: 0,
        }
    }

    /// Defines the outputs of `nodes`, which belong to `graph`.
    pub fn run(&mut self, graph: &'a Graph<'a>, nodes: &[&'a Node<'a>]) -> Result<()> {
        let mut last_uses = HashMap::new();
        for (step, node) in nodes.iter().enumerate() {
            last_uses.extend(node.inputs.iter().flatten().map(|&index| (index, step)));
        }
        for (step, node) in nodes.iter().enumerate() {
            self.node(graph, node).with_context(|| match node.outputs.first() {
                Some(&output) => format!(
                    "cannot run the {} that computes '{}'",
                    node.operator, graph.tensors[output].name
                ),
                None => format!("cannot run its {}", node.operator),
            })?;
            let finished =
                node.inputs.iter().flatten().unique().filter(|index| last_uses[index] == step);
            finished.for_each(|&index| self.builder.release(index));
        }
        Ok(())
    }

    fn node(&mut self, graph: &'a Graph<'a>, node: &'a Node<'a>) -> Result<()> {
        self.count(node.outputs.len())?;
        let define = |builder: &mut Builder, index: usize, value: Value| {
            let declared = &graph.tensors[index];
            ensure!(
                value.datum_type == declared.datum_type()?,
                "its inputs do not give the declared type, {}",
                declared.type_name()
            );
            builder.define(index, value)
        };
        let Some(import) = operators::importer(node) else {
            let values = self.control(graph, node)?;
            ensure!(values.len() == node.outputs.len(), "it has the wrong number of outputs");
            let mut outputs = node.outputs.iter().zip(values);
            return outputs.try_for_each(|(&index, value)| define(&mut self.builder, index, value));
        };
        for (position, &index) in node.outputs.iter().enumerate() {
            let import =
                |builder: &mut Builder| import(&mut OpContext { graph, node, position, builder });
            let value = if self.depth == 0 {
                import(&mut self.builder)?
            } else {
                let (key, inputs) = ((graph.index, index), self.inputs(graph, node)?);
                let value =
                    self.repeat(key, &inputs)?.map_or_else(|| import(&mut self.builder), Ok)?;
                if !node.inputs.iter().flatten().any(|&input| graph.tensors[input].is_variable()) {
                    self.earlier.insert(key, (inputs, value.clone()));
                }
                value
            };
            define(&mut self.builder, index, value)?;
        }
        Ok(())
    }

    /// Reuses the work of a subgraph's last call: its result if the inputs are the same, or its
    /// node if only the first input differs, so that all steps of a loop share their packed weights.
    fn repeat(&mut self, key: (usize, usize), inputs: &[Value]) -> Result<Option<Value>> {
        let Some((before, result)) = self.earlier.get(&key) else { return Ok(None) };
        let (Some((x, rest)), Some((old, old_rest))) = (inputs.split_first(), before.split_first())
        else {
            return Ok(None);
        };
        if rest.iter().map(|value| value.outlet).ne(old_rest.iter().map(|value| value.outlet)) {
            return Ok(None);
        }
        if x.outlet == old.outlet {
            return Ok(Some(result.clone()));
        }
        let node = self.builder.model.node(result.outlet.node);
        if node.inputs != [old.outlet] || (x.datum_type, &x.shape) != (old.datum_type, &old.shape) {
            return Ok(None);
        }
        let (operator, name) = (node.op.clone(), format!("{}.{}", node.op.name(), self.steps));
        let name = self.builder.node_name(&name);
        let outlet = folding::wire_node(&mut self.builder.model, name, operator, &[x.outlet])?[0];
        self.builder.value(outlet).map(Some)
    }

    /// The outputs of an operator that calls subgraphs or works on variables.
    fn control(&mut self, graph: &'a Graph<'a>, node: &'a Node<'a>) -> Result<Vec<Value>> {
        let mut inputs = self.inputs(graph, node)?;
        Ok(match (node.code, &node.subgraphs[..], &inputs[..]) {
            (Code::WHILE, &[condition, body], _) => {
                while is_true(self.call(condition, inputs.clone())?.first())? {
                    inputs = self.call(body, inputs)?;
                }
                inputs
            }
            (Code::IF, &[then, otherwise], [condition, rest @ ..]) => {
                self.call(if is_true(Some(condition))? { then } else { otherwise }, rest.to_vec())?
            }
            (STABLEHLO_COMPOSITE, &[decomposition], _) => self.call(decomposition, inputs)?,
            (Code::CALL_ONCE, &[initializer], []) => {
                let before = self.builder.start_initializer();
                self.call(initializer, Vec::new())?;
                let (graphs, main) = (self.graphs, &self.graphs[0]);
                let repeats = |node: &Node| node.code != Code::CALL_ONCE;
                let called = callees(graphs, &main.nodes.iter().collect_vec(), repeats);
                self.builder.finish_initializer(before, &[&[main], &called[..]].concat());
                Vec::new()
            }
            (Code::VAR_HANDLE, ..) => vec![self.builder.handle(node)?],
            (Code::READ_VARIABLE, _, [handle]) => vec![self.builder.read_resource(handle)?],
            (Code::ASSIGN_VARIABLE, _, [handle, value]) => {
                self.builder.write(resource(handle)?, value.clone());
                Vec::new()
            }
            _ => bail!("it has the wrong inputs or options"),
        })
    }

    fn call(&mut self, index: usize, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let graphs = self.graphs;
        let graph = &graphs[index];
        self.count(1)?;
        ensure!(self.depth < limits::NESTING, "its subgraphs call each other without end");
        ensure!(arguments.len() == graph.inputs.len(), "subgraph {index} takes other inputs");
        let constants = self.constants.remove(&index).unwrap_or_default();
        let (outer, live) = (mem::replace(&mut self.builder.values, constants), self.builder.live);
        for (&input, value) in graph.inputs.iter().zip(arguments) {
            ensure!(
                graph.tensors[input].datum_type()? == value.datum_type,
                "subgraph {index} takes other types"
            );
            self.builder.define(input, value)?;
        }
        self.depth += 1;
        self.run(graph, &graph.nodes.iter().collect_vec())?;
        self.depth -= 1;
        let results =
            graph.outputs.iter().map(|&output| self.builder.tensor(graph, output)).try_collect()?;
        if let Builder { body_bytes: Some(peaks), values, .. } = &mut self.builder {
            let sizes = (0..graph.tensors.len()).map(|at| values.get(&at).map_or(0, Value::size));
            let schedule = schedule(graph, sizes.collect(), peaks);
            let peak = schedule.expect("each of its operators has just run").peak();
            peaks.entry(index).and_modify(|most| *most = peak.max(*most)).or_insert(peak);
        }

        let mut constants = mem::replace(&mut self.builder.values, outer);
        constants.retain(|index, _| {
            !graph.tensors[*index].data.is_empty() && !graph.inputs.contains(index)
        });
        self.constants.insert(index, constants);
        self.builder.live = live;
        Ok(results)
    }

    fn inputs(&mut self, graph: &Graph, node: &Node) -> Result<Vec<Value>> {
        node.inputs.iter().flatten().map(|&index| self.builder.tensor(graph, index)).collect()
    }

    fn count(&mut self, steps: usize) -> Result<()> {
        self.steps += steps.max(1);
        ensure!(
            self.steps <= MAX_UNROLLED,
            "with its loops unrolled, the model has more operators than the limit of {MAX_UNROLLED}: \
             use a shorter sequence"
        );
        Ok(())
    }
}

fn is_true(condition: Option<&Value>) -> Result<bool> {
    let known = condition.context("it has no condition")?.constant.as_ref().context(
        "its condition depends on the values of the model's input, which is not supported: \
         convert the model with a fixed number of steps",
    )?;
    ensure!(known.len() == 1, "its condition is not a single value");
    Ok(known.as_bytes().iter().any(|&byte| byte != 0))
}
