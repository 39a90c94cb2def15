//! A traced model as a graph that reads alike in every format, quantized or not.
//!
//! A tensor and its reshaped, quantized or dequantized copies make one [`Node`]. An operator and
//! the activations and biases after it, which a converter may or may not fuse, make one [`Block`].

use std::collections::HashSet;

use itertools::Itertools;

use crate::model::Intermediate;
use crate::quant::Quantization;
use crate::record::comparison::LayerSide;
use crate::tensor::TensorInfo;

const QUANTIZERS: [&str; 2] = ["quantize", "quantizelinear"];
/// Operators that keep the real values and their order.
const COPIES: [&str; 10] = [
    "dequantize",
    "dequantizelinear",
    "dropout",
    "dynamicquantizelinear",
    "expanddims",
    "flatten",
    "identity",
    "reshape",
    "squeeze",
    "unsqueeze",
];
/// Operators that may be fused into the one before them, if they read nothing else.
const FOLLOWERS: [&str; 16] = [
    "add",
    "batchnormalization",
    "cast",
    "clip",
    "div",
    "hardsigmoid",
    "hardswish",
    "leakyrelu",
    "mul",
    "prelu",
    "relu",
    "relu6",
    "sigmoid",
    "sub",
    "tanh",
    "transpose",
];
/// What quantizers add to a tensor's name.
const NAME_ENDINGS: [&str; 6] = [
    "_quantized",
    "_int8",
    "_QuantizeLinear_Input",
    "_QuantizeLinear_Output",
    "_DequantizeLinear_Output",
    "_QuantizeLinear",
];

/// Nodes and blocks in running order. The first of each is the model's input.
#[derive(Debug)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Node {
    /// Its name, its operator and one case's shape.
    pub shown: LayerSide,
    /// Those of all its copies, without a quantizer's endings.
    pub names: Vec<String>,
    /// The same, as the file has them.
    pub copies: Vec<String>,
    /// The traced layer to measure, which is the quantized copy if there is one. `None` is the input.
    pub layer: Option<usize>,
    pub quantization: Option<Quantization>,
    pub inputs: Vec<usize>,
    pub block: usize,
}

#[derive(Debug)]
pub struct Block {
    /// What its first operator does, in words that all formats share.
    pub kind: String,
    /// Never empty.
    pub nodes: Vec<usize>,
    pub inputs: Vec<usize>,
}

impl Graph {
    pub fn new(input: &TensorInfo, layers: &[Intermediate], batch: usize) -> Self {
        let input = Intermediate {
            name: input.name.clone(),
            operator: "input".into(),
            inputs: Vec::new(),
            shape: input.shape.clone(),
            quantization: input.quantization,
        };
        let mut nodes = vec![Node::new(&input, None, Vec::new(), batch)];
        let readers = layers.iter().flat_map(|layer| &layer.inputs).counts();
        let mut node_of: Vec<Option<usize>> = Vec::with_capacity(layers.len());
        for (index, layer) in layers.iter().enumerate() {
            // Dynamic quantization computes its scales as tensors of one value.
            if layer.shape.iter().product::<usize>() <= 1 {
                node_of.push(None);
                continue;
            }
            let read = layer.inputs.iter().filter_map(|&input| node_of[input]);
            let inputs = read.unique().pad_using(1, |_| 0).collect_vec();
            let kind = kind_of(&layer.operator);
            let quantizes = QUANTIZERS.contains(&&*kind)
                && layer.inputs.iter().all(|input| readers[input] == 1);
            let node = Node::new(layer, Some(index), inputs, batch);
            match node.inputs[..] {
                [source] if quantizes || COPIES.contains(&&*kind) => {
                    let source_node = &mut nodes[source];
                    // A QDQ model may quantize only after a reshape.
                    if node.quantization.is_some()
                        && (quantizes || source_node.quantization.is_none())
                    {
                        (source_node.layer, source_node.quantization) =
                            (node.layer, node.quantization);
                    }
                    source_node.names.extend(node.names);
                    source_node.copies.extend(node.copies);
                    node_of.push(Some(source));
                }
                _ => {
                    node_of.push(Some(nodes.len()));
                    nodes.push(node);
                }
            }
        }
        let blocks = form_blocks(&mut nodes);
        Self { nodes, blocks }
    }

    pub fn is_quantized(&self) -> bool {
        self.nodes.iter().any(|node| node.quantization.is_some())
    }

    /// The nodes that are computed from `node`.
    pub fn descendants(&self, node: usize) -> HashSet<usize> {
        let mut found = HashSet::new();
        for (index, later) in self.nodes.iter().enumerate().skip(node + 1) {
            if later.inputs.iter().any(|input| *input == node || found.contains(input)) {
                found.insert(index);
            }
        }
        found
    }

    /// Whether `node` is, or follows from, a convolution or a matrix product.
    pub fn is_weighted(&self, node: &Node) -> bool {
        self.blocks[node.block].kind == "weighted"
    }

    /// The node that holds the block's result.
    pub fn end(&self, block: usize) -> &Node {
        let members = &self.blocks[block].nodes;
        &self.nodes[members[members.len() - 1]]
    }
}

impl Node {
    fn new(layer: &Intermediate, index: Option<usize>, inputs: Vec<usize>, batch: usize) -> Self {
        let Intermediate { name, operator, mut shape, quantization, .. } = layer.clone();
        if let Some(cases) = shape.first_mut().filter(|cases| cases.is_multiple_of(batch)) {
            *cases /= batch;
        }
        let bare =
            NAME_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
        let names = vec![bare.to_owned()];
        let copies = vec![name.clone()];
        let shown = LayerSide { name, operator, shape, range: None };
        Self { shown, names, copies, layer: index, quantization, inputs, block: 0 }
    }

    /// The values that one case has in it.
    pub fn size(&self) -> usize {
        self.shown.shape.iter().product()
    }

    pub fn is_softmax(&self) -> bool {
        self.kind() == "softmax"
    }

    pub fn is_pooling(&self) -> bool {
        matches!(&*self.kind(), "maxpool" | "mean")
    }

    pub fn kind(&self) -> String {
        kind_of(&self.shown.operator)
    }
}

fn form_blocks(nodes: &mut [Node]) -> Vec<Block> {
    let readers = nodes.iter().flat_map(|node| node.inputs.clone()).counts();
    let mut blocks: Vec<Block> = Vec::new();
    for index in 0..nodes.len() {
        let (kind, inputs) = (nodes[index].kind(), &nodes[index].inputs);
        let block = match inputs[..] {
            [source] if FOLLOWERS.contains(&&*kind) && readers[&source] == 1 => nodes[source].block,
            _ => {
                let inputs = inputs.iter().map(|&input| nodes[input].block).collect();
                blocks.push(Block { kind, nodes: Vec::new(), inputs });
                blocks.len() - 1
            }
        };
        blocks[block].nodes.push(index);
        nodes[index].block = block;
    }
    blocks
}

/// One word for TFLite's, ONNX's and the quantized spellings of an operator.
fn kind_of(operator: &str) -> String {
    let spelled = operator.to_lowercase().replace('_', "");
    let kind = match spelled.strip_prefix("qlinear").unwrap_or(&spelled) {
        // A converter may turn any of these into any other.
        name if ["conv", "gemm", "matmul", "fullyconnected"]
            .iter()
            .any(|part| name.contains(part)) =>
        {
            "weighted"
        }
        "averagepool" | "averagepool2d" | "globalaveragepool" | "reducemean" => "mean",
        "maxpool2d" | "globalmaxpool" | "reducemax" => "maxpool",
        "concatenation" => "concat",
        "logistic" => "sigmoid",
        "padv2" => "pad",
        name => name,
    };
    kind.to_owned()
}
