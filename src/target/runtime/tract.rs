//! The built-in engine as a runtime. It takes its name from tract, whose graphs it runs.

use std::time::Instant;

use anyhow::{Error, Result};
use itertools::Itertools;

use super::facts::RuntimeFacts;
use super::name::RuntimeName;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{FoundRuntime, Inference, Installation, Model, Runtime, Session};
use crate::engine::{self, Engine, NodeTime};
use crate::kernels;
use crate::model::{Format, ModelFile};
use crate::target::runtime::compile::SourceModel;
use crate::target::runtime::traits::Executable;
use crate::tensor::Tensor;

const NAME: &str = "tract";
pub const ENGINE: RuntimeName = RuntimeName::named(NAME);

pub struct Tract;

impl Runtime for Tract {
    fn name(&self) -> &'static str {
        NAME
    }

    fn survey(&self, _: &RuntimeOptions) -> Result<Option<Installation>> {
        kernels::check_choice().map_err(Error::msg)?;
        let formats = vec![Format::Tflite, Format::Onnx];
        Ok(Some(Ok(FoundRuntime { runtime: runtime(), formats })))
    }

    fn load(
        &self,
        _: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        let engine = Engine::load(file, &options.tensors)?;
        let mut info = engine.info().clone();
        info.notes.extend(options.runtime.idle_armnn_flags(NAME));
        info.notes.extend(options.runtime.idle_compute_options(NAME));
        let (threads, profiling) = (options.threads.unwrap_or(1), options.profiling);
        Ok(Model::new(info, runtime(), TractModel { engine, threads, profiling }))
    }
}

fn runtime() -> RuntimeFacts {
    RuntimeFacts {
        name: NAME.into(),
        version: engine::TRACT_VERSION.into(),
        build: Some(env!("BOARDCHECK_ENGINE_BUILD").into()),
        compute: vec![ENGINE],
        kernels: Some(kernels::active().name.into()),
        ..RuntimeFacts::default()
    }
}

struct TractModel {
    engine: Engine,
    threads: usize,
    profiling: bool,
}

impl Executable for TractModel {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let (session, profiling) = (self.engine.session(self.threads)?, self.profiling);
        Ok(Box::new(TractSession { session, profiling, totals: Vec::new(), profiled: 0 }))
    }

    fn dot_graph(&self) -> Result<Option<String>> {
        self.engine.dot_graph().map(Some)
    }
}

struct TractSession {
    session: engine::Session,
    profiling: bool,
    /// Each node's time over the `profiled` inferences.
    totals: Vec<NodeTime>,
    profiled: u32,
}

impl Session for TractSession {
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference> {
        let start = Instant::now();
        if !self.profiling {
            return Ok(Inference { outputs: self.session.infer(inputs)?, time: start.elapsed() });
        }
        let (outputs, mut times) = self.session.profile(inputs)?;
        times.iter_mut().zip(&self.totals).for_each(|(node, earlier)| node.time += earlier.time);
        (self.totals, self.profiled) = (times, self.profiled + 1);
        Ok(Inference { outputs, time: start.elapsed() })
    }

    fn reset(&mut self) -> Result<()> {
        self.session.reset()
    }

    fn profile(&mut self, inputs: &[Tensor], times: usize) -> Result<Vec<Vec<NodeTime>>> {
        (0..times).map(|_| Ok(self.session.profile(inputs)?.1)).collect()
    }

    fn trace(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.session.trace(inputs)
    }

    fn profiler_report(&mut self) -> Result<Option<String>> {
        let count = self.profiled;
        let mut lines = self.totals.iter().map(|node| {
            let mean = node.time.as_secs_f64() * 1e3 / f64::from(count);
            format!("{mean:10.4} ms  {:<20} {}\n", node.operator, node.name.escape_debug())
        });
        let report = format!("Mean time of each node over {count} inferences:\n{}", lines.join(""));
        Ok((count > 0).then_some(report))
    }
}
