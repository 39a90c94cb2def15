//! What the classifiers and regressors of `ai.onnx.ml` have in common.

use anyhow::{Result, bail};
use tract_onnx::pb::NodeProto;

/// Writes a row's scores as they are before the node's transform, and gives its class.
pub type Score = Box<dyn Fn(&[f64], &mut [f64]) -> usize + Send + Sync>;

pub struct Estimator {
    /// Scores for each row.
    pub width: usize,
    pub multiply_accumulates: usize,
    pub score: Score,
}

pub fn transform(node: &NodeProto) -> Result<&str> {
    Ok(node.get_attr_opt("post_transform")?.unwrap_or("NONE"))
}

/// What two classes' scores add up to before the transform, if the model gives only the second's.
pub fn total_of_two(node: &NodeProto, is_probability: bool) -> Result<f64> {
    match transform(node)? {
        "NONE" => Ok(f64::from(is_probability)),
        "LOGISTIC" => Ok(0.0),
        other => bail!("the transform {other} of one score for two classes is not supported"),
    }
}

/// The first of the highest scores, as they are in float32.
pub fn best(scores: &[f64]) -> usize {
    let better = |best: usize, class: usize| {
        if scores[class] as f32 > scores[best] as f32 { class } else { best }
    };
    (1..scores.len()).fold(0, better)
}
