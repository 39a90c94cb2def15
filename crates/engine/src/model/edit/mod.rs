//! Changes how a model is quantized, and writes it again.
//!
//! A [`Network`] is a model's layers and the real numbers between them, alike in both formats. How a
//! tensor is stored is its [`Form`], and that is all that an edit changes. The writers add whatever
//! conversions follow from the forms.

mod balance;
mod coding;
mod layer;
mod onnx_read;
mod onnx_write;
mod precision;
mod spread;
mod tflite_file;
mod tflite_read;
mod tflite_write;
mod unrounded;
mod weights;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

pub use self::balance::Region;
pub use self::coding::{Coding, Constant, Integers, Scales};
pub use self::layer::{Kind, Layer, Weights};
pub use self::precision::Width;
pub use self::spread::{Channel, Spread};
pub use self::tflite_read::without_memory_plan;
pub use self::unrounded::source_name;
pub use self::weights::ClippedBiases;
use super::{Format, ModelFile};

/// A model with its edits. A clone shares all but the list of forms.
#[derive(Clone)]
pub struct Network {
    structure: Arc<Structure>,
    forms: Vec<Form>,
    /// The unrounded values of quantized constants, where they are known.
    exact: Vec<Option<Arc<Constant>>>,
    /// Activations that the file leaves to a tensor's range, and that another form must compute.
    clamps: Arc<HashMap<usize, [f32; 2]>>,
}

/// How a tensor is stored.
#[derive(Clone, Debug)]
pub enum Form {
    /// Computed floats, or what stands for no real numbers, such as a shape.
    Plain,
    Coded(Coding),
    Constant(Arc<Constant>),
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain, Self::Plain) => true,
            (Self::Coded(one), Self::Coded(other)) => one == other,
            (Self::Constant(one), Self::Constant(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

/// Each use of a constant is a tensor of its own, so that one layer can change alone.
#[derive(Clone, Debug, Default)]
pub struct Tensor {
    /// No two computed tensors share one.
    pub name: String,
    pub producer: Option<usize>,
    pub readers: Vec<usize>,
    /// Whether it depends on the model's inputs.
    pub varies: bool,
    /// Whether its channels are its second axis, and not its last.
    pub channels_first: bool,
}

/// What a reader finds in a file.
#[derive(Default)]
struct Outline {
    tensors: Vec<Tensor>,
    /// As the file has them.
    forms: Vec<Form>,
    /// In running order.
    layers: Vec<Layer>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

/// An input or an output of the model.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub tensor: usize,
    /// Whether the caller exchanges the tensor's integers, and not real numbers.
    pub is_coded: bool,
}

struct Structure {
    outline: Outline,
    /// For each tensor, the first of those that must share its coding.
    ties: Vec<usize>,
    path: PathBuf,
    source: Source,
}

enum Source {
    Onnx(Box<onnx_read::Source>),
    Tflite(tflite_read::Source),
}

/// A part of a network as a model of its own, which takes and gives real numbers as floats.
pub struct Piece<'a> {
    /// With their shapes.
    pub inputs: &'a [(usize, Vec<usize>)],
    pub output: usize,
}

impl Outline {
    fn add_tensor(&mut self, name: String, form: Form) -> usize {
        self.tensors.push(Tensor { name, ..Tensor::default() });
        self.forms.push(form);
        self.tensors.len() - 1
    }

    fn connect(&mut self) {
        self.inputs.iter().for_each(|port| self.tensors[port.tensor].varies = true);
        for (place, layer) in self.layers.iter().enumerate() {
            let first = layer.read().find(|&input| self.tensors[input].varies);
            layer.read().unique().for_each(|input| self.tensors[input].readers.push(place));
            let inherited = first.is_some_and(|first| self.tensors[first].channels_first);
            let channels_first = match layer.weights {
                Some(weights) => weights.channels_first,
                None => inherited && layer.kind != Kind::Transposes,
            };
            if let Some(first) = first.filter(|_| layer.weights.is_some()) {
                self.tensors[first].channels_first |= channels_first;
            }
            for &output in &layer.outputs {
                let tensor = &mut self.tensors[output];
                (tensor.producer, tensor.varies) = (Some(place), first.is_some());
                tensor.channels_first = channels_first;
            }
        }
    }
}

impl Network {
    pub fn read(file: &ModelFile) -> Result<Self> {
        let (mut outline, source) = match file.format {
            Format::Onnx => onnx_read::read(file)?,
            Format::Tflite => tflite_read::read(file)?,
            Format::Other => return Err(file.unknown_format()),
        };
        outline.connect();
        let (forms, ties) = (outline.forms.clone(), precision::ties(&outline));
        let structure = Arc::new(Structure { outline, ties, path: file.path.clone(), source });
        Ok(Self { structure, exact: vec![None; forms.len()], forms, clamps: Arc::default() })
    }

    /// The whole model, with its metadata and with ports of the types that their forms have.
    pub fn write(&self) -> Result<ModelFile> {
        self.write_part(None)
    }

    pub fn write_piece(&self, piece: &Piece) -> Result<ModelFile> {
        self.write_part(Some(piece))
    }

    fn write_part(&self, piece: Option<&Piece>) -> Result<ModelFile> {
        let layers = match piece {
            Some(Piece { inputs, output }) => {
                self.leading_to(&[*output], |tensor| inputs.iter().any(|input| input.0 == tensor))
            }
            None => (0..self.layers().len()).collect(),
        };
        let bytes = match &self.structure.source {
            Source::Onnx(source) => onnx_write::write(self, source, &layers, piece)?,
            Source::Tflite(source) => tflite_write::write(self, source, &layers, piece)?,
        };
        Ok(ModelFile { path: self.structure.path.clone(), format: self.format(), bytes })
    }

    /// The layers that compute `results` from tensors that are given, in running order.
    pub fn leading_to(&self, results: &[usize], is_given: impl Fn(usize) -> bool) -> Vec<usize> {
        let (mut needed, mut pending) = (vec![false; self.layers().len()], results.to_vec());
        while let Some(tensor) = pending.pop() {
            if let Some(layer) = self.tensors()[tensor].producer
                && !std::mem::replace(&mut needed[layer], true)
            {
                pending.extend(self.layers()[layer].read().filter(|&input| !is_given(input)));
            }
        }
        needed.into_iter().positions(|is_needed| is_needed).collect()
    }

    pub fn format(&self) -> Format {
        match self.structure.source {
            Source::Onnx(_) => Format::Onnx,
            Source::Tflite(_) => Format::Tflite,
        }
    }

    pub fn tensors(&self) -> &[Tensor] {
        &self.structure.outline.tensors
    }

    pub fn layers(&self) -> &[Layer] {
        &self.structure.outline.layers
    }

    pub fn inputs(&self) -> &[Port] {
        &self.structure.outline.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.structure.outline.outputs
    }

    pub fn form(&self, tensor: usize) -> &Form {
        &self.forms[tensor]
    }

    pub fn form_in_file(&self, tensor: usize) -> &Form {
        &self.structure.outline.forms[tensor]
    }

    pub fn coding(&self, tensor: usize) -> Option<Coding> {
        if let Form::Coded(coding) = self.forms[tensor] { Some(coding) } else { None }
    }

    pub fn constant(&self, tensor: usize) -> Option<&Arc<Constant>> {
        if let Form::Constant(constant) = &self.forms[tensor] { Some(constant) } else { None }
    }

    /// A copy in which `tensors` have the forms that they have in `other`.
    pub fn with_forms_of(&self, other: &Self, tensors: &[usize]) -> Self {
        let mut copy = self.clone();
        tensors.iter().for_each(|&tensor| copy.forms[tensor] = other.forms[tensor].clone());
        copy
    }
}
