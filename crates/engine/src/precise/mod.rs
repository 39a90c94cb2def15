//! Computes a small model in float64, to tell which of two float32 results is nearer to the truth.
//!
//! Each operator becomes a few of ONNX's, which tract computes one at a time, with no optimizer and
//! none of the float32 kernels. Quantized values keep their fractions, and are only clamped.

mod algebra;
mod onnx;
mod tflite;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use tract_onnx::prelude::Tensor as TractTensor;

use crate::convert::datum_type;
use crate::model::onnx::weights::elements;
use crate::model::{Format, ModelFile};
use crate::tensor::Tensor;

/// The tensor `output` in its stored units: for a quantized one, steps that are not rounded.
/// It is an error if an operator has no float64 form.
pub fn evaluate(file: &ModelFile, inputs: &[(&str, &Tensor)], output: &str) -> Result<Vec<f64>> {
    let mut given = HashMap::new();
    for &(name, input) in inputs {
        let mut tensor = TractTensor::zero_dt(datum_type(input.element_type()), &input.shape)?;
        tensor.as_bytes_mut().copy_from_slice(input.bytes());
        given.insert(name, Arc::new(tensor));
    }
    let result = match file.format {
        Format::Tflite => tflite::evaluate(file, &given, output)?,
        Format::Onnx => onnx::evaluate(file, &given, output)?,
        _ => return Err(file.unknown_format()),
    };
    elements(&result)
}
