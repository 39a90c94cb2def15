//! Writes a small model of either format from a list of tensors and nodes.

mod onnx;
mod tflite;

use anyhow::Result;
use boardcheck_kernels::quant::Quantization;

use super::{Format, ModelFile};

/// A model under construction. Its nodes are in running order, and the last one gives the output.
#[derive(Default)]
pub struct Draft {
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
}

/// One that has no values, and that no node computes, is an input.
#[derive(Clone, Default)]
pub struct Tensor {
    pub element: Element,
    /// `None` leaves it to the runtime.
    pub shape: Option<Vec<usize>>,
    /// A constant's stored numbers.
    pub values: Vec<f64>,
    /// One for the tensor, or one for each place along `axis`. Only TFLite keeps it here.
    pub quantization: Vec<Quantization>,
    pub axis: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Element {
    #[default]
    Float32,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Int64,
}

#[derive(Clone, Default)]
pub struct Node {
    /// As the format spells it.
    pub kind: String,
    /// TFLite's version of the operator, or the oldest ONNX operator set that will do.
    pub version: i32,
    /// Places in the list of tensors. `None` leaves an optional one out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    /// By their names in the format's schema.
    pub options: Vec<(&'static str, Attribute)>,
}

#[derive(Clone)]
pub enum Attribute {
    /// Also a truth value, or a member of one of TFLite's enumerations.
    Int(i64),
    Float(f32),
    Ints(Vec<i64>),
    Text(&'static str),
}

impl Draft {
    /// Gives the tensor's place.
    pub fn add(&mut self, tensor: Tensor) -> usize {
        self.tensors.push(tensor);
        self.tensors.len() - 1
    }

    /// `name` gets the format's ending, and stands for the model in messages.
    pub fn write(&self, format: Format, name: &str) -> Result<ModelFile> {
        let (bytes, ending) = match format {
            Format::Tflite => (tflite::write(self)?, "tflite"),
            _ => (onnx::write(self), "onnx"),
        };
        Ok(ModelFile { path: format!("{name}.{ending}").into(), format, bytes })
    }

    fn inputs(&self) -> impl Iterator<Item = usize> {
        let is_computed = |place| self.nodes.iter().any(|node| node.outputs.contains(&place));
        (0..self.tensors.len())
            .filter(move |&place| self.tensors[place].values.is_empty() && !is_computed(place))
    }

    fn outputs(&self) -> &[usize] {
        self.nodes.last().map_or(&[], |node| &node.outputs)
    }

    fn name(&self, place: usize) -> String {
        match self.inputs().position(|input| input == place) {
            Some(number) => format!("input{number}"),
            None if self.outputs() == [place] => "output".into(),
            None => format!("tensor{place}"),
        }
    }
}

impl Tensor {
    /// Both formats store numbers with the low byte first.
    fn bytes(&self) -> Vec<u8> {
        let size = match self.element {
            Element::Int8 | Element::Uint8 => 1,
            Element::Int16 | Element::Uint16 => 2,
            Element::Float32 | Element::Int32 => 4,
            Element::Int64 => 8,
        };
        let bits = |&value: &f64| match self.element {
            Element::Float32 => (value as f32).to_bits().into(),
            _ => value as i64,
        };
        self.values.iter().flat_map(|one| bits(one).to_le_bytes().into_iter().take(size)).collect()
    }
}
