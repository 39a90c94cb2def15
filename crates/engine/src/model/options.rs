//! The choices that a model file may leave open.

use serde::{Deserialize, Serialize};

/// Which of a model's tensors to use, and their open sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TensorOptions {
    pub input_name: Option<String>,
    pub output_name: Option<String>,
    pub input_shape: Option<Vec<usize>>,
    /// Cases per inference where the model leaves that open; 1 by default.
    pub batch: Option<usize>,
    /// Keep the intermediate tensors apart, so that a session can trace them.
    pub trace: bool,
}
