//! Arithmetic on whole tensors, of which both formats' operators are made.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use tract_onnx::pb::{AttributeProto, NodeProto};
use tract_onnx::prelude::{Tensor, rctensor0};

use crate::model::onnx::rewrite::integers;
use crate::model::onnx::weights::elements;
use crate::onnx::run_node;

/// Floats are always float64.
pub type Array = Arc<Tensor>;

/// The last operator set in which every reduction has its axes as an attribute.
const OPSET: i64 = 12;

/// One of ONNX's operators.
pub fn apply(operator: &str, inputs: &[&Array], attribute: Vec<AttributeProto>) -> Result<Array> {
    let input = (0..inputs.len()).map(|position| position.to_string()).collect_vec();
    let (op_type, output) = (operator.into(), vec!["result".into()]);
    let node = NodeProto { op_type, input, output, attribute, ..NodeProto::default() };
    let inputs = node.input.iter().zip(inputs).map(|(name, &array)| (&**name, array.clone()));
    run_node(&node, OPSET, inputs.collect())?.pop().context("it has no result")
}

pub fn binary(operator: &str, a: &Array, b: &Array) -> Result<Array> {
    apply(operator, &[a, b], Vec::new())
}

pub fn number(value: impl Into<f64>) -> Array {
    rctensor0(value.into())
}

pub fn map(x: &Array, function: impl Fn(f64) -> f64) -> Result<Array> {
    let values = elements(x)?.into_iter().map(function).collect_vec();
    Ok(Tensor::from_shape(x.shape(), &values)?.into())
}

pub fn reals(x: &Array) -> Result<Array> {
    map(x, |value| value)
}

/// NaN stays NaN.
pub fn clamp(x: &Array, [low, high]: [f64; 2]) -> Result<Array> {
    map(x, |value| value.clamp(low, high))
}

pub fn reshape(x: &Array, shape: &[usize]) -> Result<Array> {
    Ok(x.as_ref().clone().into_shape(shape)?.into())
}

pub fn transpose(x: &Array, order: &[i64]) -> Result<Array> {
    apply("Transpose", &[x], vec![integers("perm", order.into())])
}

/// It keeps the reduced axes.
pub fn reduce(operator: &str, x: &Array, axes: &[usize]) -> Result<Array> {
    let axes = axes.iter().map(|&axis| axis as i64).collect_vec();
    if axes.is_empty() {
        Ok(x.clone())
    } else {
        apply(operator, &[x], vec![integers("axes", axes)])
    }
}

/// A list of real numbers, or one, in the shape that meets `axis` of a tensor of this `rank`.
pub fn along(list: &Array, axis: usize, rank: usize) -> Result<Array> {
    let later = vec![1; rank.saturating_sub(axis + 1)];
    let shape = if list.len() == 1 { Vec::new() } else { [vec![list.len()], later].concat() };
    reshape(&reals(list)?, &shape)
}

pub fn dequantize(stored: &Array, scale: &Array, zero_point: &Array) -> Result<Array> {
    binary("Mul", &binary("Sub", &reals(stored)?, zero_point)?, scale)
}
