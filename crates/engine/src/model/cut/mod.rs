//! Rewrites model files: cuts operators out as a model of their own, or adds outputs.

pub(super) mod flatbuffer;
mod onnx;
mod onnx_declare;
pub(super) mod onnx_raw;
mod onnx_types;
mod operators;
mod tflite;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use itertools::Itertools;

pub use self::onnx_declare::declare_layers;
pub use self::operators::Operator;
use self::operators::Outline;
use super::{Format, Intermediate, ModelFile};
use crate::tensor::TensorInfo;

/// The types and shapes of computed tensors, by name. A file need not state them.
pub type Known = HashMap<String, TensorInfo>;

/// The model with `layers` as further outputs, and each layer's position among all its outputs.
pub fn with_outputs(file: &ModelFile, layers: &[Intermediate]) -> Result<(ModelFile, Vec<usize>)> {
    let (bytes, positions) = match file.format {
        Format::Tflite => tflite::with_outputs(file, layers)?,
        _ => onnx::with_outputs(file, layers)?,
    };
    Ok((ModelFile { path: file.path.clone(), format: file.format, bytes }, positions))
}

/// The place of `item` in `list`, to whose end it is added if it is new.
fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// A model that is ready to be cut.
pub struct Cutter<'a> {
    file: &'a ModelFile,
    model: Box<dyn Cuttable + 'a>,
    /// In running order.
    pub operators: Vec<Operator>,
}

/// What a cut model holds.
struct Selection<'a> {
    /// The file's indices, in running order.
    nodes: Vec<usize>,
    inputs: Vec<&'a str>,
    outputs: Vec<&'a str>,
}

/// A model in one of the formats.
trait Cuttable {
    /// What the file itself says about a computed tensor.
    fn declared(&self, tensor: &str) -> Option<TensorInfo>;

    fn write(&self, selection: &Selection, known: &Known) -> Result<Vec<u8>>;
}

impl<'a> Cutter<'a> {
    pub fn new(file: &'a ModelFile) -> Result<Self> {
        fn boxed<'a>(
            (model, outline): (impl Cuttable + 'a, Outline),
        ) -> (Box<dyn Cuttable + 'a>, Outline) {
            (Box::new(model), outline)
        }
        let (model, outline) = match file.format {
            Format::Tflite => boxed(tflite::Tflite::read(file)?),
            _ => boxed(onnx::Onnx::read(file)?),
        };
        let operators = outline.operators();
        if operators.is_empty() {
            bail!("none of its operators depends on an input");
        }
        Ok(Self { file, model, operators })
    }

    /// What the file itself says about a computed tensor.
    pub fn declared(&self, tensor: &str) -> Option<TensorInfo> {
        self.model.declared(tensor)
    }

    /// The tensors that `piece`, a list of places in [`Self::operators`], reads and does not compute.
    pub fn inputs(&self, piece: &[usize]) -> Vec<&str> {
        let operators = || piece.iter().map(|&place| &self.operators[place]);
        let computed: HashSet<_> = operators().flat_map(|operator| &operator.outputs).collect();
        let read = operators().flat_map(|operator| &operator.inputs).unique();
        read.filter(|name| !computed.contains(name)).map(String::as_str).collect()
    }

    /// The tensors that `piece` computes and does not read.
    pub fn outputs(&self, piece: &[usize]) -> Vec<&str> {
        let operators = || piece.iter().map(|&place| &self.operators[place]);
        let read: HashSet<_> = operators().flat_map(|operator| &operator.inputs).collect();
        let computed = operators().flat_map(|operator| &operator.outputs);
        computed.filter(|name| !read.contains(name)).map(String::as_str).collect()
    }

    /// A model of the operators of `piece` alone, with their weights.
    pub fn cut(&self, piece: &[usize], known: &Known) -> Result<ModelFile> {
        let nodes = piece.iter().flat_map(|&place| &self.operators[place].nodes);
        let nodes = nodes.copied().unique().collect();
        let selection =
            Selection { nodes, inputs: self.inputs(piece), outputs: self.outputs(piece) };
        let bytes = self.model.write(&selection, known)?;
        Ok(ModelFile { path: self.file.path.clone(), format: self.file.format, bytes })
    }
}
