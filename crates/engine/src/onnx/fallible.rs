//! Makes a tract operator out of a function that can fail, or that has several results.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::{
    Cost, EvalContext, EvalOp, Op, StaticName, TDim, TValue, TVec, TypedFact, TypedOp, tvec,
};

use crate::ops::folding;

type Compute = dyn Fn(TVec<TValue>) -> Result<TVec<TValue>> + Send + Sync;

#[derive(Clone)]
pub struct Fallible {
    pub name: &'static str,
    pub results: TVec<TypedFact>,
    /// What it does beyond reading its inputs and writing its results.
    pub work: u64,
    pub compute: Arc<Compute>,
}

impl fmt::Debug for Fallible {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Fallible {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.compute, &other.compute)
    }
}

impl Eq for Fallible {}

impl Op for Fallible {
    fn name(&self) -> StaticName {
        self.name.into()
    }

    fn as_typed(&self) -> Option<&dyn TypedOp> {
        Some(self)
    }
}

impl EvalOp for Fallible {
    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> Result<TVec<TValue>> {
        (self.compute)(inputs)
    }

    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> Result<Option<TVec<TValue>>> {
        (self.compute)(inputs).map(Some)
    }
}

impl TypedOp for Fallible {
    fn as_op(&self) -> &dyn Op {
        self
    }

    fn as_op_mut(&mut self) -> &mut dyn Op {
        self
    }

    fn output_facts(&self, _: &[&TypedFact]) -> Result<TVec<TypedFact>> {
        Ok(self.results.clone())
    }

    fn cost(&self, _: &[&TypedFact]) -> Result<TVec<(Cost, TDim)>> {
        Ok(tvec![folding::other_work(self.work)])
    }
}
