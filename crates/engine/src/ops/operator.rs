//! Our operator, as tract sees it.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::{
    Cost, DatumType, EvalContext, EvalOp, Op, StaticName, TDim, TValue, TVec, TypedFact, TypedOp,
    tvec,
};

use super::chain::Chain;
use super::convolution::Convolution;
use super::folding;
use super::rearrange::{Padding, Transposition};
use crate::buffers;
use crate::tensor::aligned;

/// Writes the output's bytes, given those of the inputs.
pub type Compute<T = ()> = Arc<dyn Fn(&[&[u8]], &mut [u8]) -> T + Send + Sync>;

/// What an operator does, as far as fusion must know.
pub enum Work {
    Opaque(Compute<Result<()>>),
    Elementwise(Chain),
    /// Its readers among our operators can do without it, since they never look at a shape.
    Reshape,
    Transpose(Transposition),
    Pad(Padding),
    Convolve(Convolution),
}

#[derive(Clone)]
pub struct Operator {
    pub name: &'static str,
    /// Of the output.
    pub datum_type: DatumType,
    pub shape: TVec<usize>,
    pub multiply_accumulates: u64,
    /// Values that each element of the output is made from, apart from those.
    pub terms: u64,
    pub work: Arc<Work>,
}

impl Operator {
    /// Elements of the output.
    pub fn length(&self) -> usize {
        self.shape.iter().product()
    }

    /// `output` is not empty.
    pub fn compute(&self, inputs: &[&[u8]], output: &mut [u8]) -> Result<()> {
        match &*self.work {
            Work::Opaque(compute) => compute(inputs, output)?,
            Work::Elementwise(chain) => chain.run(inputs, 0, &[], output),
            Work::Reshape => output.copy_from_slice(inputs[0]),
            Work::Transpose(transposition) => {
                transposition.run(self.datum_type.size_of(), inputs[0], output);
            }
            Work::Pad(padding) => padding.run(&self.shape, inputs[0], output),
            Work::Convolve(convolution) => convolution.run(inputs, output),
        }
        Ok(())
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Operator {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.work, &other.work)
    }
}

impl Eq for Operator {}

impl Op for Operator {
    fn name(&self) -> StaticName {
        self.name.into()
    }

    fn as_typed(&self) -> Option<&dyn TypedOp> {
        Some(self)
    }
}

impl EvalOp for Operator {
    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> Result<TVec<TValue>> {
        let mut output = buffers::take(self.datum_type, &self.shape)?;
        if output.len() > 0 {
            let bytes: TVec<&[u8]> = inputs.iter().map(|input| aligned(input.as_bytes())).collect();
            self.compute(&bytes, output.as_bytes_mut())?;
        }
        inputs.into_iter().for_each(buffers::recycle);
        Ok(tvec![output.into()])
    }

    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> Result<Option<TVec<TValue>>> {
        self.eval(&EvalContext::out_of_plan(), inputs).map(Some)
    }
}

impl TypedOp for Operator {
    fn as_op(&self) -> &dyn Op {
        self
    }

    fn as_op_mut(&mut self) -> &mut dyn Op {
        self
    }

    fn output_facts(&self, _: &[&TypedFact]) -> Result<TVec<TypedFact>> {
        Ok(tvec![TypedFact::dt_shape(self.datum_type, &self.shape[..])])
    }

    fn cost(&self, inputs: &[&TypedFact]) -> Result<TVec<(Cost, TDim)>> {
        let arithmetic = inputs.first().map_or(self.datum_type, |input| input.datum_type);
        Ok(tvec![
            (Cost::FMA(arithmetic), TDim::Val(self.multiply_accumulates as i64)),
            folding::other_work(folding::product(&self.shape).saturating_mul(self.terms)),
        ])
    }
}
