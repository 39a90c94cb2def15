//! Replaces each call of one of a model's own functions with the function's nodes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use prost::Message;
use tract_onnx::pb::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto};

use crate::limits;

/// Calls within calls can multiply a small file's nodes without end.
const MAX_BYTES: usize = 256 << 20;
const MAX_NODES: usize = 1 << 18;

/// The defaults of the functions' attributes, which tract's form of the file lacks.
#[derive(Message)]
struct Functions {
    #[prost(message, repeated, tag = "25")]
    functions: Vec<Defaults>,
}

#[derive(Message)]
struct Defaults {
    #[prost(message, repeated, tag = "11")]
    attributes: Vec<AttributeProto>,
}

/// Inlines the functions of `model`, which was decoded from `bytes`, into `graph`.
pub fn inline(model: &ModelProto, bytes: &[u8], graph: &mut GraphProto) -> Result<()> {
    if model.functions.is_empty() {
        return Ok(());
    }
    let mut inliner = Inliner { functions: HashMap::new(), calls: 0, nodes: 0, bytes: 0 };
    for (function, defaults) in model.functions.iter().zip(Functions::decode(bytes)?.functions) {
        let name = (function.domain().to_owned(), function.name().to_owned());
        // Overloads cannot be told apart here. Their calls stay, and are refused by name.
        let known = inliner.functions.entry(name).and_modify(|overloaded| *overloaded = None);
        known.or_insert(Some((function, defaults.attributes)));
    }
    graph.node = inliner.expand(std::mem::take(&mut graph.node), 0)?;
    Ok(())
}

type Function<'a> = (&'a FunctionProto, Vec<AttributeProto>);

struct Inliner<'a> {
    /// By domain and name.
    functions: HashMap<(String, String), Option<Function<'a>>>,
    calls: usize,
    nodes: usize,
    bytes: usize,
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: Vec<NodeProto>, depth: usize) -> Result<Vec<NodeProto>> {
        ensure!(depth < limits::NESTING, "its functions call each other deeper than the limit");
        let mut expanded = Vec::new();
        for mut node in nodes {
            let name = (node.domain.clone(), node.op_type.clone());
            let Some(Some((function, defaults))) = self.functions.get(&name) else {
                for body in node.attribute.iter_mut().filter_map(|each| each.g.as_mut()) {
                    body.node = self.expand(std::mem::take(&mut body.node), depth + 1)?;
                }
                expanded.push(node);
                continue;
            };
            self.calls += 1;
            let prefix = format!("{}.{}/", node.op_type, self.calls);
            let call = Call { node: &node, function, defaults, prefix };
            let mut body = function.node.clone();
            for inner in &mut body {
                call.bind(inner);
                (self.nodes, self.bytes) = (self.nodes + 1, self.bytes + inner.encoded_len());
                let fits = self.nodes <= MAX_NODES && self.bytes <= MAX_BYTES;
                fits.then_some(()).context("its functions make more nodes than the limit")?;
            }
            expanded.extend(self.expand(body, depth + 1)?);
        }
        Ok(expanded)
    }
}

struct Call<'a> {
    node: &'a NodeProto,
    function: &'a FunctionProto,
    defaults: &'a [AttributeProto],
    /// Keeps the names inside this call apart from all others.
    prefix: String,
}

impl Call<'_> {
    /// Gives a node of the function the call's tensors and attributes.
    fn bind(&self, inner: &mut NodeProto) {
        inner.input.iter_mut().chain(&mut inner.output).for_each(|name| self.rename(name));
        inner.attribute.retain_mut(|attribute| {
            if attribute.ref_attr_name.is_empty() {
                attribute.g.iter_mut().for_each(|body| self.bind_graph(body));
                return true;
            }
            let mut given = self.node.attribute.iter().chain(self.defaults);
            let Some(given) = given.find(|given| given.name == attribute.ref_attr_name) else {
                return false;
            };
            *attribute = AttributeProto { name: attribute.name.clone(), ..given.clone() };
            true
        });
    }

    fn bind_graph(&self, body: &mut GraphProto) {
        body.input.iter_mut().chain(&mut body.output).for_each(|info| self.rename(&mut info.name));
        body.initializer.iter_mut().for_each(|tensor| self.rename(&mut tensor.name));
        body.value_info.clear();
        body.node.iter_mut().for_each(|inner| self.bind(inner));
    }

    fn rename(&self, name: &mut String) {
        let given = |formal: &[String], actual: &[String]| {
            let position = formal.iter().position(|formal| formal == name)?;
            Some(actual.get(position).cloned().unwrap_or_default())
        };
        let output = given(&self.function.output, &self.node.output).filter(|to| !to.is_empty());
        match given(&self.function.input, &self.node.input).or(output) {
            Some(actual) => *name = actual,
            None if name.is_empty() => {}
            None => name.insert_str(0, &self.prefix),
        }
    }
}
