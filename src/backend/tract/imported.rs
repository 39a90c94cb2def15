//! What an importer makes of a model file.

use tract_onnx::tract_core::model::{OutletId, TypedModel};

use crate::backend::{Layer, Metadata};
use crate::tensor::TensorInfo;

/// A graph with one input and concrete shapes, not yet optimized. Its own list of outputs is ignored.
pub struct Imported {
    pub graph: TypedModel,
    pub input: TensorInfo,
    pub output: TensorInfo,
    /// Holds `output`, as a plain tensor of its element type.
    pub output_outlet: OutletId,
    /// Holds the class index that the model names for each case, as integers.
    pub label_outlet: Option<OutletId>,
    /// See [`crate::backend::ModelInfo::batch`].
    pub batch: usize,
    pub metadata: Metadata,
    /// Empty without [`crate::backend::LoadOptions::trace`].
    pub layers: Vec<(Layer, OutletId)>,
    pub notes: Vec<String>,
}
