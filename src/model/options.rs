//! The choices that a model file may leave open.

use serde::{Deserialize, Serialize};

/// Under a name of its own, since clap takes a `Vec` for a repeated flag.
type Shape = Vec<usize>;

/// Which of a model's tensors to use, and their open sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct TensorOptions {
    /// The input to feed, for a model with several
    #[arg(long, value_name = "NAME")]
    pub input_name: Option<String>,
    /// The output that holds the scores, for a model with several
    #[arg(long, value_name = "NAME")]
    pub output_name: Option<String>,
    /// The input's whole shape, such as 1,224,224,3, for a model that leaves it open
    #[arg(long, value_name = "SHAPE", value_parser = shape)]
    pub input_shape: Option<Shape>,
    /// Cases per inference where the model leaves that open; 1 by default.
    #[arg(skip)]
    pub batch: Option<usize>,
    /// Keep the intermediate tensors apart, so that a session can trace them.
    #[arg(skip)]
    pub trace: bool,
}

fn shape(text: &str) -> Result<Shape, String> {
    let axes = text.trim_matches(['[', ']', '(', ')']).split([',', 'x']);
    let shape: Option<Shape> =
        axes.map(|axis| axis.trim().parse().ok().filter(|&size| size > 0)).collect();
    shape.ok_or_else(|| "give the size of every axis, such as 1,224,224,3".into())
}
