//! Optimizes an imported graph and runs it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tract_onnx::tract_core::internal::{TValue, TVec, TypedSimplePlan, TypedSimpleState, tvec};
use tract_onnx::tract_core::plan;

use super::convert::{datum_type, from_tract};
use super::imported::Imported;
use super::{VERSION, buffers, dot, memory};
use crate::backend::{
    Compute, Inference, LoadOptions, Model, ModelInfo, NodeTime, Runtime, Session,
};
use crate::kernels;
use crate::tensor::Tensor;

pub struct TractModel {
    info: ModelInfo,
    plan: Arc<TypedSimplePlan>,
    /// Where the label output and each layer are among the plan's outputs. The scores are first.
    label_output: Option<usize>,
    layer_outputs: Vec<usize>,
    threads: usize,
    profiling: bool,
}

impl TractModel {
    pub fn new(imported: Imported, options: &LoadOptions) -> Result<Self> {
        let Imported { mut graph, input, output, batch, metadata, mut notes, .. } = imported;
        let (layers, layer_outlets): (Vec<_>, Vec<_>) = imported.layers.into_iter().unzip();
        let mut outlets = vec![imported.output_outlet];
        let mut position = |outlet| {
            outlets.iter().position(|known| *known == outlet).unwrap_or_else(|| {
                outlets.push(outlet);
                outlets.len() - 1
            })
        };
        let label_output = imported.label_outlet.map(&mut position);
        let layer_outputs = layer_outlets.into_iter().map(position).collect();
        graph.select_output_outlets(&outlets)?;
        let plan = TypedSimplePlan::new(
            graph.into_optimized().context("tract cannot optimize the graph")?,
        )?;
        memory::check(&plan)?;

        let ignored = [
            ("--fp16-turbo-mode", options.fp16_turbo_mode),
            ("--bf16-turbo-mode", options.bf16_turbo_mode),
            ("--dynamic-backends-path", options.dynamic_backends_path.is_some()),
        ];
        for (flag, _) in ignored.into_iter().filter(|(_, given)| *given) {
            notes.push(format!("{flag} is an option of Arm NN, and has no effect on tract"));
        }
        let runtime = Runtime {
            name: "tract".into(),
            version: VERSION.into(),
            compute: vec![Compute::Tract],
            kernels: Some(kernels::active().name.into()),
        };
        Ok(Self {
            info: ModelInfo { runtime, input, output, batch, metadata, layers, notes },
            plan,
            label_output,
            layer_outputs,
            threads: options.threads.unwrap_or(1),
            profiling: options.profiling,
        })
    }
}

impl Model for TractModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let pool =
            (self.threads > 1).then(|| ThreadPoolBuilder::new().num_threads(self.threads).build());
        let pool = pool.transpose().context("cannot start the threads that --threads asks for")?;
        let state = self.plan.spawn()?;
        Ok(Box::new(TractSession { model: self, state, pool, totals: Vec::new(), profiled: 0 }))
    }

    fn dot_graph(&self) -> Result<String> {
        dot::draw(self.plan.model())
    }
}

struct TractSession<'a> {
    model: &'a TractModel,
    state: TypedSimpleState,
    /// Kernels spread their work over the pool that they are called in.
    pool: Option<ThreadPool>,
    /// Each node's time over the `profiled` inferences.
    totals: Vec<NodeTime>,
    profiled: u32,
}

impl TractSession<'_> {
    /// Runs the plan, and adds each node's time to `times` if that is given.
    fn run(
        &mut self,
        input: &Tensor,
        mut times: Option<&mut Vec<NodeTime>>,
    ) -> Result<TVec<TValue>> {
        let expected = &self.model.info.input;
        ensure!(
            input.element_type() == expected.element_type
                && input.shape == expected.shape
                && input.bytes().len()
                    == expected.shape.iter().product::<usize>() * expected.element_type.size(),
            "the model takes {} {:?}, but got {} {:?}",
            expected.element_type,
            expected.shape,
            input.element_type(),
            input.shape
        );
        // tract's recurrent operators would carry their state into the next case.
        if self.state.op_states.iter().any(Option::is_some) {
            self.state = self.model.plan.spawn()?;
        }
        let state = &mut self.state;
        let mut run = move || {
            let mut tensor = buffers::take(datum_type(expected.element_type), &expected.shape)?;
            tensor.as_bytes_mut().copy_from_slice(input.bytes());
            let outputs = state.run_plan_with_eval(
                tvec![tensor.into()],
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
        match &self.pool {
            Some(pool) => pool.install(run),
            None => run(),
        }
    }

    fn add_to_totals(&mut self, times: Vec<NodeTime>) {
        self.totals.iter_mut().zip(&times).for_each(|(total, node)| total.time += node.time);
        if self.totals.is_empty() {
            self.totals = times;
        }
        self.profiled += 1;
    }
}

impl Session for TractSession<'_> {
    fn infer(&mut self, input: &Tensor) -> Result<Inference> {
        let mut times = self.model.profiling.then(Vec::new);
        let outputs = self.run(input, times.as_mut())?;
        if let Some(times) = times {
            self.add_to_totals(times);
        }
        let info = &self.model.info.output;
        let output = Tensor::from_bytes(info.element_type, &info.shape, outputs[0].as_bytes())?;
        let labels =
            self.model.label_output.map(|index| class_indices(&outputs[index])).transpose()?;
        outputs.into_iter().for_each(buffers::recycle);
        Ok(Inference { output, labels })
    }

    fn profile(&mut self, input: &Tensor) -> Result<Vec<NodeTime>> {
        let mut times = Vec::new();
        self.run(input, Some(&mut times))?;
        Ok(times)
    }

    fn trace(&mut self, input: &Tensor) -> Result<Vec<Tensor>> {
        let outputs = self.run(input, None)?;
        self.model.layer_outputs.iter().map(|&index| from_tract(&outputs[index])).collect()
    }

    fn profiler_report(&mut self) -> Result<Option<String>> {
        let mut lines = self.totals.iter().map(|node| {
            let mean = node.time.as_secs_f64() * 1e3 / f64::from(self.profiled);
            format!("{mean:10.4} ms  {:<20} {}\n", node.operator, node.name.escape_debug())
        });
        let heading = format!("Mean time of each node over {} inferences:\n", self.profiled);
        Ok((self.profiled > 0).then(|| heading + &lines.join("")))
    }
}

fn class_indices(labels: &TValue) -> Result<Vec<usize>> {
    let labels = labels.cast_to::<i64>()?;
    let indices =
        labels.to_plain_array_view::<i64>()?.into_iter().map(|&label| usize::try_from(label));
    indices.collect::<Result<_, _>>().context("the model's label output names no class")
}
