//! A traced model as a graph that reads alike in every format, quantized or not.
//!
//! A tensor and its reshaped, quantized or dequantized copies make one [`Node`]. An operator and
//! the activations and biases after it, which a converter may or may not fuse, make one [`Block`].

use itertools::Itertools;

use crate::model::Intermediate;
use crate::quant::Quantization;
use crate::record::comparison::LayerSide;
use crate::tensor::TensorInfo;

/// Operators that keep the real values and their order.
const COPIES: &str = "dequantize dequantizelinear dynamicquantizelinear dropout identity \
                      expanddims flatten reshape squeeze unsqueeze";
/// Operators that may be fused into the one before them, if they read nothing else.
const FOLLOWERS: &str = "add sub mul div batchnormalization cast transpose \
                         clip relu relu6 leakyrelu prelu hardsigmoid hardswish sigmoid tanh";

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
    /// What its operator does, in words that all formats share.
    pub kind: String,
    /// Those of all its copies.
    pub names: Vec<String>,
    /// The traced layer to measure, which is the quantized copy if there is one. `None` is the input.
    pub layer: Option<usize>,
    pub quantization: Option<Quantization>,
    pub inputs: Vec<usize>,
    pub block: usize,
}

#[derive(Debug)]
pub struct Block {
    /// That of its first node.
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
            let node = Node::new(layer, Some(index), inputs, batch);
            let quantizes = node.is_one_of("quantize quantizelinear")
                && layer.inputs.iter().all(|input| readers[input] == 1);
            match node.inputs[..] {
                [source] if quantizes || node.is_one_of(COPIES) => {
                    let original = &mut nodes[source];
                    // A QDQ model may quantize only after a reshape.
                    if node.quantization.is_some() && (quantizes || original.quantization.is_none())
                    {
                        (original.layer, original.quantization) = (node.layer, node.quantization);
                    }
                    original.names.extend(node.names);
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

    /// Each tensor's name, and its node.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.flat_map(|(index, node)| node.names.iter().map(move |name| (&**name, index)))
    }

    pub fn is_quantized(&self) -> bool {
        self.nodes.iter().any(|node| node.quantization.is_some())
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
        let (kind, names) = (kind_of(&operator), vec![name.clone()]);
        let shown = LayerSide { name, operator, shape, ..LayerSide::default() };
        Self { shown, kind, names, layer: index, quantization, inputs, block: 0 }
    }

    /// The values that one case has in it.
    pub fn size(&self) -> usize {
        self.shown.shape.iter().product()
    }

    pub fn is_softmax(&self) -> bool {
        self.kind == "softmax"
    }

    /// `kinds` have spaces between them.
    pub fn is_one_of(&self, kinds: &str) -> bool {
        kinds.split(' ').any(|kind| kind == self.kind)
    }
}

fn form_blocks(nodes: &mut [Node]) -> Vec<Block> {
    let readers = nodes.iter().flat_map(|node| node.inputs.clone()).counts();
    let mut blocks: Vec<Block> = Vec::new();
    for index in 0..nodes.len() {
        let node = &nodes[index];
        let block = match node.inputs[..] {
            [source] if node.is_one_of(FOLLOWERS) && readers[&source] == 1 => nodes[source].block,
            _ => {
                let inputs = node.inputs.iter().map(|&input| nodes[input].block).collect();
                blocks.push(Block { kind: node.kind.clone(), nodes: Vec::new(), inputs });
                blocks.len() - 1
            }
        };
        blocks[block].nodes.push(index);
        nodes[index].block = block;
    }
    blocks
}

/// One word for TFLite's, ONNX's and the quantized spellings of an operator.
pub fn kind_of(operator: &str) -> String {
    let spelled = operator.to_lowercase().replace('_', "");
    // A converter may turn any of these into any other.
    let weighted = ["conv", "gemm", "matmul", "fullyconnected"];
    let kind = match spelled.strip_prefix("qlinear").unwrap_or(&spelled) {
        name if weighted.iter().any(|part| name.contains(part)) => "weighted",
        "averagepool" | "averagepool2d" | "globalaveragepool" | "reducemean" => "mean",
        "maxpool2d" | "globalmaxpool" | "reducemax" => "maxpool",
        "concatenation" => "concat",
        "logistic" => "sigmoid",
        "padv2" => "pad",
        name => name,
    };
    kind.to_owned()
}
