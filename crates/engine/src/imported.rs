//! What an importer makes of a model file.

use std::collections::HashMap;

use tract_onnx::tract_core::model::{OutletId, TypedModel};

use crate::model::ModelInfo;

/// A graph with concrete shapes, not yet optimized.
pub struct Imported {
    /// Has a source for each of `info.inputs`, in that order. Any further source is state that one
    /// inference hands to the next. For each of those, the graph's own outputs list a constant with
    /// its initial value, and its next value. Other outputs are ignored.
    pub graph: TypedModel,
    pub info: ModelInfo,
    /// Holds `info.output`, as a plain tensor of its element type.
    pub output_outlet: OutletId,
    /// Holds the class index that the model names for each case, as integers.
    pub label_outlet: Option<OutletId>,
    /// One for each of `info.layers`.
    pub layer_outlets: Vec<OutletId>,
    /// With the layers: the most bytes that are alive at once inside a branch or a loop, by the
    /// index of an ONNX model's node or of a TFLite model's subgraph.
    pub body_bytes: HashMap<usize, u64>,
}
