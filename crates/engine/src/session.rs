//! Runs an optimized graph on one thread's state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boardcheck_kernels::Aligned;
use boardcheck_settings::THREADS;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tract_onnx::tract_core::internal::{
    IntoTValue, TValue, TVec, Tensor as TractTensor, TypedSimplePlan, TypedSimpleState,
};
use tract_onnx::tract_core::plan;

use super::buffers;
use super::convert::{datum_type, from_tract};
use super::schedule::Schedule;
use crate::model::ModelInfo;
use crate::tensor::Tensor;

/// What a model's sessions share.
pub(super) struct Plan {
    pub info: ModelInfo,
    pub steps: Arc<TypedSimplePlan>,
    /// A quicker way through the steps.
    pub schedule: Option<Schedule>,
    /// Where the label output and each layer are among the plan's outputs. The scores are first.
    pub label_output: Option<usize>,
    pub layer_outputs: Vec<usize>,
    /// The plan's inputs after the model's own.
    pub states: Vec<State>,
}

/// A tensor that each inference hands to the next.
pub(super) struct State {
    pub initial: Arc<TractTensor>,
    /// Where its next value is among the plan's outputs.
    pub next_output: usize,
}

impl Plan {
    fn initial_states(&self) -> Vec<TValue> {
        self.states.iter().map(|state| Arc::clone(&state.initial).into_tvalue()).collect()
    }
}

/// The result of one batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs {
    /// Has the type and shape of [`ModelInfo::output`].
    pub output: Tensor,
    /// The class index that the model itself names for each case, if it has a label output.
    pub labels: Option<Vec<usize>>,
}

/// One node's part in one inference.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeTime {
    pub name: String,
    pub operator: String,
    pub time: Duration,
}

/// The state that one thread needs to run a model.
pub struct Session {
    plan: Arc<Plan>,
    state: TypedSimpleState,
    /// For [`Plan::schedule`].
    arena: Aligned<u8>,
    /// The present value of each of [`Plan::states`].
    carried: Vec<TValue>,
    /// Kernels spread their work over the pool that they are called in.
    pool: Option<ThreadPool>,
}

impl Session {
    pub(super) fn new(plan: Arc<Plan>, threads: usize) -> Result<Self> {
        let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build());
        let pool = pool
            .transpose()
            .with_context(|| format!("cannot start the threads that {THREADS} asks for"))?;
        Ok(Self {
            arena: Aligned::zeroed(0),
            state: plan.steps.spawn()?,
            carried: plan.initial_states(),
            plan,
            pool,
        })
    }

    /// Runs one batch.
    pub fn infer(&mut self, inputs: &[Tensor]) -> Result<Outputs> {
        let outputs = self.run(inputs, None)?;
        self.collect(outputs)
    }

    /// Runs one batch and times each node.
    pub fn profile(&mut self, inputs: &[Tensor]) -> Result<(Outputs, Vec<NodeTime>)> {
        let mut times = Vec::new();
        let outputs = self.run(inputs, Some(&mut times))?;
        Ok((self.collect(outputs)?, times))
    }

    /// Runs one batch and gives a tensor for each of [`ModelInfo::layers`].
    pub fn trace(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let outputs = self.run(inputs, None)?;
        let layers = self.plan.layer_outputs.iter().map(|&index| outputs[index].clone());
        let layers = Vec::from_iter(layers);
        // So each tensor is freed once it is copied.
        drop(outputs);
        layers.into_iter().map(|layer| from_tract(&layer)).collect()
    }

    /// Forgets what earlier inferences left behind.
    pub fn reset(&mut self) -> Result<()> {
        if self.state.op_states.iter().any(Option::is_some) {
            self.state = self.plan.steps.spawn()?;
        }
        self.carried = self.plan.initial_states();
        Ok(())
    }

    fn collect(&self, outputs: TVec<TValue>) -> Result<Outputs> {
        let info = &self.plan.info.output;
        let output = Tensor::from_bytes(info.element_type, &info.shape, outputs[0].as_bytes())?;
        let labels =
            self.plan.label_output.map(|index| class_indices(&outputs[index])).transpose()?;
        outputs.into_iter().for_each(buffers::recycle);
        Ok(Outputs { output, labels })
    }

    /// Runs the plan, and adds each node's time to `times` if that is given.
    fn run(
        &mut self,
        inputs: &[Tensor],
        mut times: Option<&mut Vec<NodeTime>>,
    ) -> Result<TVec<TValue>> {
        self.plan.info.check_inputs(inputs)?;
        // tract's recurrent operators would carry their state into the next inference.
        if !self.plan.info.is_stateful {
            self.reset()?;
        }
        let Self { plan, state, arena, carried, .. } = self;
        let mut run = move || {
            if let Some(schedule) = &plan.schedule {
                let carried = carried.iter().map(|state| state.as_bytes());
                let inputs: TVec<_> = inputs.iter().map(Tensor::bytes).chain(carried).collect();
                return schedule.run(&inputs, arena.at_least(schedule.arena_bytes), times.take());
            }
            let outputs = state.run_plan_with_eval(
                inputs
                    .iter()
                    .map(to_tract)
                    .chain(carried.iter().cloned().map(Ok))
                    .collect::<Result<_>>()?,
                |context, op_state, node, inputs| {
                    let Some(times) = times.as_mut().filter(|_| !node.inputs.is_empty()) else {
                        return plan::eval(context, op_state, node, inputs);
                    };
                    let start = Instant::now();
                    let outputs = plan::eval(context, op_state, node, inputs);
                    let time = start.elapsed();
                    times.push(NodeTime {
                        name: node.name.clone(),
                        operator: node.op.name().into(),
                        time,
                    });
                    outputs
                },
            );
            if outputs.is_err() {
                state.reset_turn()?;
            }
            outputs
        };
        let outputs = match &self.pool {
            Some(pool) => pool.install(run),
            None => run(),
        }?;
        for (value, state) in self.carried.iter_mut().zip(&self.plan.states) {
            buffers::recycle(std::mem::replace(value, outputs[state.next_output].clone()));
        }
        Ok(outputs)
    }
}

fn to_tract(input: &Tensor) -> Result<TValue> {
    let mut tensor = buffers::take(datum_type(input.element_type()), &input.shape)?;
    tensor.as_bytes_mut().copy_from_slice(input.bytes());
    Ok(tensor.into())
}

fn class_indices(labels: &TValue) -> Result<Vec<usize>> {
    let labels = labels.cast_to::<i64>()?;
    let indices =
        labels.to_plain_array_view::<i64>()?.into_iter().map(|&label| usize::try_from(label));
    indices.collect::<Result<_, _>>().context("the model's label output names no class")
}
