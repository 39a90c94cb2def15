//! What an operator's importer works with: its inputs, and the output to compute.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{Datum, DatumType, Tensor};
use tract_tflite::tflite::{self as schema, BuiltinOperator as Code};

use super::builder::Builder;
pub use super::builder::Value;
use super::variables::Variable;
use crate::limits;
use crate::model::tflite::declared::Declared;
use crate::model::tflite::graph::{Graph, Node};

/// One output of one node of the file.
pub struct OpContext<'a, 'b> {
    pub graph: &'a Graph<'a>,
    pub node: &'a Node<'a>,
    /// Which of the node's outputs.
    pub position: usize,
    pub builder: &'b mut Builder,
}

impl<'a> OpContext<'a, '_> {
    pub fn options(&self) -> schema::Operator<'a> {
        self.node.options
    }

    pub fn output(&self) -> &'a Declared<'a> {
        &self.graph.tensors[self.node.outputs[self.position]]
    }

    pub fn has_input(&self, input: usize) -> bool {
        self.tensor_index(input).is_ok()
    }

    fn tensor_index(&self, input: usize) -> Result<usize> {
        self.node
            .inputs
            .get(input)
            .copied()
            .flatten()
            .with_context(|| format!("it lacks input {input}"))
    }

    pub fn declared(&self, input: usize) -> Result<&'a Declared<'a>> {
        Ok(&self.graph.tensors[self.tensor_index(input)?])
    }

    pub fn input(&mut self, input: usize) -> Result<Value> {
        let value = self.builder.tensor(self.graph, self.tensor_index(input)?)?;
        self.unless_empty(value)
    }

    /// Loops collect their results by slicing and joining, and start with nothing. Elsewhere only a
    /// list of indices may be empty.
    pub fn unless_empty(&self, value: Value) -> Result<Value> {
        ensure!(
            value.length() > 0
                || matches!(value.datum_type, DatumType::I32 | DatumType::I64)
                || matches!(self.node.code, Code::SLICE | Code::CONCATENATION | Code::SHAPE),
            "a tensor of shape {:?} is empty",
            value.shape
        );
        Ok(value)
    }

    pub fn expect_shape(&mut self, input: usize, shape: &[usize]) -> Result<()> {
        let found = self.input(input)?.shape;
        ensure!(found == shape, "input {input} has the shape {found:?}, not {shape:?}");
        Ok(())
    }

    /// An input that holds the operator's state. Its shape follows the batch, not the file.
    pub fn state(&mut self, input: usize, datum_type: DatumType, shape: &[usize]) -> Result<Value> {
        let declared = self.declared(input)?;
        ensure!(
            declared.is_variable() && declared.datum_type()? == datum_type,
            "its state '{}' is no variable of type {datum_type:?}",
            declared.name
        );
        let state = self.builder.read_tensor(self.graph, self.tensor_index(input)?, shape)?;
        self.reshape(&state, shape)
    }

    pub fn set_state(&mut self, input: usize, value: Value) -> Result<()> {
        let variable =
            Variable::Tensor { graph: self.graph.index, index: self.tensor_index(input)? };
        self.builder.write(variable, value);
        Ok(())
    }

    /// The first input, if this is the operator's float form.
    pub fn float_input(&mut self) -> Result<Option<Value>> {
        Ok(Some(self.input(0)?).filter(|x| x.datum_type == DatumType::F32))
    }

    pub fn constant(&mut self, input: usize) -> Result<Arc<Tensor>> {
        let name = &self.declared(input)?.name;
        self.input(input)?.constant.with_context(|| {
            format!("'{name}' depends on the model's input, and only a constant is supported there")
        })
    }

    /// The `length` elements of a constant of type `T`.
    pub fn list<T: Pod + Datum>(&mut self, input: usize, length: usize) -> Result<Vec<T>> {
        let tensor = self.constant(input)?;
        ensure!(
            (tensor.datum_type(), tensor.len()) == (T::datum_type(), length),
            "input {input} does not hold {length} values of type {:?}",
            T::datum_type()
        );
        Ok(bytemuck::pod_collect_to_vec(tensor.as_bytes()))
    }

    pub fn optional_list<T: Pod + Datum>(
        &mut self,
        input: usize,
        length: usize,
    ) -> Result<Option<Vec<T>>> {
        self.has_input(input).then(|| self.list(input, length)).transpose()
    }

    /// A constant list, such as a shape.
    pub fn integers(&mut self, input: usize) -> Result<Vec<i64>> {
        let tensor = self.constant(input)?;
        ensure!(
            matches!(tensor.datum_type(), DatumType::I32 | DatumType::I64),
            "input {input} holds no indices"
        );
        ensure!(tensor.len() <= limits::CLASSES, "input {input} holds too many indices");
        Ok(tensor.cast_to::<i64>()?.to_plain_array_view()?.iter().copied().collect())
    }

    pub fn integer(&mut self, input: usize) -> Result<i64> {
        let only = self.integers(input)?.into_iter().exactly_one().ok();
        only.with_context(|| format!("input {input} is not a single number"))
    }

    /// A constant list of numbers that are so small that a few can be added anywhere.
    pub fn sizes(&mut self, input: usize) -> Result<Vec<usize>> {
        let size = |size: i64| {
            ensure!((0..=limits::TENSOR_BYTES as i64).contains(&size), "{size} is no size");
            Ok(size as usize)
        };
        self.integers(input)?.into_iter().map(size).collect()
    }

    pub fn size(&mut self, input: usize) -> Result<usize> {
        sides(&self.sizes(input)?).map(|[size]| size).context("it needs a single number")
    }

    pub fn axes(&mut self, input: usize, rank: usize) -> Result<Vec<usize>> {
        self.integers(input)?.into_iter().map(|index| axis(index, rank)).collect()
    }
}

/// The position of an axis that may be counted from the end.
pub fn axis(index: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&index), "there is no axis {index} among {rank}");
    Ok(index.rem_euclid(rank) as usize)
}

/// The sizes of a tensor that must have `N` axes.
pub fn sides<const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
    shape.try_into().with_context(|| format!("the shape {shape:?} does not have {N} axes"))
}
