//! What a model file holds, whether or not a runtime can run it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use boardcheck_kernels::quant::Quantization;

/// A model file's interface and content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// How often each operator occurs, as the format spells it.
    pub operators: BTreeMap<String, usize>,
    /// Elements of the constant tensors.
    pub parameters: u64,
    /// What the file says about itself, such as its producer.
    pub properties: BTreeMap<String, String>,
}

/// An input or an output as the file declares it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// Such as `float32`, or a type that is no tensor of numbers.
    pub element_type: String,
    /// `None` for an axis whose size is open.
    pub shape: Vec<Option<usize>>,
    pub quantization: Option<Quantization>,
}
