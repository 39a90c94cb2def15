//! The graphs of a TFLite file, verified, with every index in range.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use flatbuffers::{Vector, VerifierOptions};
use tract_tflite::tflite::{self as schema, BuiltinOperator};

use super::declared::Declared;
use super::table::CheckedTable;
use crate::limits;

// What is newer than the bindings.
pub const STABLEHLO_COMPOSITE: BuiltinOperator = BuiltinOperator(206);
const OPERATOR_NEWER_OPTIONS: usize = 12;
const COMPOSITE_SUBGRAPH: usize = 1;

pub struct Graph<'a> {
    /// Its place in the file. The main graph is the first.
    pub index: usize,
    pub tensors: Vec<Declared<'a>>,
    /// In running order.
    pub nodes: Vec<Node<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub model: schema::Model<'a>,
    buffers: Arc<[&'a [u8]]>,
}

/// One use of an operator.
pub struct Node<'a> {
    pub code: BuiltinOperator,
    /// The operator as LiteRT spells it.
    pub operator: String,
    pub version: i32,
    /// An optional input that is left out is `None`.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    /// Tensors that only carry the scales of values inside the operator.
    pub intermediates: Vec<usize>,
    /// The graphs that it calls: a loop's condition and body, or the two branches of an IF.
    pub subgraphs: Vec<usize>,
    pub options: schema::Operator<'a>,
}

impl<'a> Graph<'a> {
    /// The main graph.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self::read_all(bytes)?.swap_remove(0))
    }

    /// The main graph, and then those that operators call.
    pub fn read_all(bytes: &'a [u8]) -> Result<Vec<Self>> {
        Self::verify(bytes)
            .context("the TFLite model is damaged or cut off (copy or convert it again)")
    }

    fn verify(bytes: &'a [u8]) -> Result<Vec<Self>> {
        let options = VerifierOptions {
            max_depth: limits::NESTING,
            // Tables can share their parts, so a small file could unfold into a huge graph.
            max_apparent_size: bytes.len().saturating_mul(2).saturating_add(8 << 20),
            ..VerifierOptions::default()
        };
        let model = schema::root_as_model_with_opts(&options, bytes)
            .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))?;
        let graphs =
            model.subgraphs().filter(|graphs| !graphs.is_empty()).context("it has no graph")?;
        let buffers: Arc<[_]> =
            model.buffers().into_iter().flatten().map(content).collect::<Result<_>>()?;
        let read = |(index, graph)| Self::from_table(index, graph, model, Arc::clone(&buffers));
        graphs.iter().enumerate().map(read).collect()
    }

    fn from_table(
        index: usize,
        graph: schema::SubGraph<'a>,
        model: schema::Model<'a>,
        buffers: Arc<[&'a [u8]]>,
    ) -> Result<Self> {
        let buffer = |index: u32| match buffers.get(index as usize) {
            Some(&content) => Ok(content),
            None if index == 0 => Ok(&[][..]),
            None => Err(anyhow!("buffer {index} does not exist")),
        };
        let tensors: Vec<_> = (graph.tensors().into_iter().flatten().enumerate())
            .map(|(index, tensor)| Declared::read(index, tensor, buffer(tensor.buffer())?))
            .collect::<Result<_>>()?;
        let nodes = (graph.operators().into_iter().flatten())
            .map(|options| Node::read(options, model, tensors.len()))
            .collect::<Result<_>>()?;
        Ok(Self {
            index,
            inputs: indices(graph.inputs(), tensors.len())?,
            outputs: indices(graph.outputs(), tensors.len())?,
            tensors,
            nodes,
            model,
            buffers,
        })
    }

    /// One of the named buffers that tools attach to a model.
    pub fn entry(&self, name: &str) -> Option<&'a [u8]> {
        let entry = self.model.metadata()?.iter().find(|entry| entry.name() == Some(name))?;
        self.buffers.get(entry.buffer() as usize).copied()
    }

    /// The names that the graph's signature gives to inputs and outputs, by the tensor's index.
    /// They are those of the Keras or PyTorch model, which converters do not give the tensors.
    pub fn signature(&self) -> BTreeMap<usize, &'a str> {
        let mut signatures = self.model.signature_defs().into_iter().flatten();
        let own = signatures.find(|signature| signature.subgraph_index() == 0);
        let lists = own.into_iter().flat_map(|own| [own.inputs(), own.outputs()]).flatten();
        let entries = lists.flatten().map(|entry| (entry.tensor_index() as usize, entry.name()));
        entries
            .filter(|&(index, _)| index < self.tensors.len())
            .filter_map(|(index, name)| Some((index, name?)))
            .collect()
    }

    /// The nodes that the tensors `wanted` are computed by, in running order. If they may read
    /// resource variables, the nodes that may write those are among them.
    pub fn ancestors(&self, wanted: &[usize]) -> Vec<&Node<'a>> {
        let nodes = self.needed_for(wanted, |_| false);
        let mut codes = self.model.operator_codes().into_iter().flatten();
        let may_read = |node: &&Node| {
            node.code == BuiltinOperator::READ_VARIABLE || !node.subgraphs.is_empty()
        };
        if codes.any(|code| code.builtin_code() == BuiltinOperator::VAR_HANDLE)
            && nodes.iter().any(may_read)
        {
            self.needed_for(wanted, |node| {
                node.code == BuiltinOperator::ASSIGN_VARIABLE || !node.subgraphs.is_empty()
            })
        } else {
            nodes
        }
    }

    fn needed_for(&self, wanted: &[usize], has_effect: fn(&Node) -> bool) -> Vec<&Node<'a>> {
        let mut needed = vec![false; self.tensors.len()];
        wanted.iter().for_each(|&index| needed[index] = true);
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if has_effect(node) || node.outputs.iter().any(|&index| needed[index]) {
                node.inputs.iter().flatten().for_each(|&index| needed[index] = true);
                nodes.push(node);
            }
        }
        nodes.reverse();
        nodes
    }
}

impl<'a> Node<'a> {
    fn read(options: schema::Operator<'a>, model: schema::Model, tensors: usize) -> Result<Self> {
        let position = options.opcode_index() as usize;
        let entry = (model.operator_codes().filter(|codes| position < codes.len()))
            .with_context(|| format!("operator code {position} does not exist"))?
            .get(position);
        // Old files fill in only the first field, which ends at 127.
        let code =
            BuiltinOperator(entry.builtin_code().0.max(entry.deprecated_builtin_code().into()));
        let operator = match code.variant_name() {
            Some("CUSTOM") => format!("{:.100}", entry.custom_code().unwrap_or("CUSTOM")),
            Some(name) => name.into(),
            None if code == STABLEHLO_COMPOSITE => "STABLEHLO_COMPOSITE".into(),
            None => format!("BUILTIN_{}", code.0),
        };
        let inputs = (options.inputs().into_iter().flatten())
            .map(|input| (input != -1).then(|| index(input, tensors)).transpose())
            .collect::<Result<_>>()?;
        let graphs = model.subgraphs().map_or(0, |graphs| graphs.len());
        let subgraph = |index: i32| {
            (usize::try_from(index).ok().filter(|&index| index < graphs))
                .with_context(|| format!("subgraph {index} does not exist"))
        };
        Ok(Self {
            code,
            operator,
            version: entry.version(),
            inputs,
            outputs: indices(options.outputs(), tensors)?,
            intermediates: indices(options.intermediates(), tensors)?,
            subgraphs: called(code, options)?.into_iter().map(subgraph).collect::<Result<_>>()?,
            options,
        })
    }
}

/// The numbers of the subgraphs that an operator's options name.
fn called(code: BuiltinOperator, operator: schema::Operator) -> Result<Vec<i32>> {
    Ok(if let Some(options) = operator.builtin_options_as_while_options() {
        vec![options.cond_subgraph_index(), options.body_subgraph_index()]
    } else if let Some(options) = operator.builtin_options_as_if_options() {
        vec![options.then_subgraph_index(), options.else_subgraph_index()]
    } else if let Some(options) = operator.builtin_options_as_call_once_options() {
        vec![options.init_subgraph_index()]
    } else if code == STABLEHLO_COMPOSITE
        && let Some(options) = CheckedTable::from(operator._tab).table(OPERATOR_NEWER_OPTIONS)?
    {
        vec![i32::from_le_bytes(options.number(COMPOSITE_SUBGRAPH)?)]
    } else {
        Vec::new()
    })
}

/// A buffer's bytes. Newer converters can put them behind the flatbuffer.
fn content(buffer: schema::Buffer<'_>) -> Result<&[u8]> {
    let table = CheckedTable::from(buffer._tab);
    let [offset, size] = [table.number(1)?, table.number(2)?].map(u64::from_le_bytes);
    // An offset of 1 is the converter's placeholder.
    if offset <= 1 {
        return Ok(buffer.data().map_or(&[], |data| data.bytes()));
    }
    let file = buffer._tab.buf();
    ensure!(offset.saturating_add(size) <= file.len() as u64, "weights lie past the file's end");
    Ok(&file[offset as usize..][..size as usize])
}

fn index(index: i32, tensors: usize) -> Result<usize> {
    (usize::try_from(index).ok().filter(|&index| index < tensors))
        .with_context(|| format!("tensor {index} does not exist"))
}

fn indices(list: Option<Vector<i32>>, tensors: usize) -> Result<Vec<usize>> {
    list.into_iter().flatten().map(|entry| index(entry, tensors)).collect()
}
