//! Goes through every combination of model, backend, CPU set, thread count and batch size.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

use super::measure::Task;
use super::worker::Launcher;
use super::{cores, formats, warnings};
use crate::dataset::{DataOptions, Dataset};
use crate::engine::memory;
use crate::host::{self, Host};
use crate::kernels;
use crate::paths::{PathRole, Paths};
use crate::preprocess::PreprocessOptions;
use crate::record::benchmark::{Benchmark, Configuration, Protocol, Row, Status};
use crate::target::runtime::{self, LoadOptions, RuntimeName};

/// What `bench` is asked to do, as plain data. Only `tasksets` may be empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BenchSpec {
    pub models: Vec<PathBuf>,
    pub compute: Vec<RuntimeName>,
    pub threads: Vec<usize>,
    /// Masks and names of clusters.
    pub tasksets: Vec<String>,
    pub batches: Vec<usize>,
    pub protocol: Protocol,
    /// What all configurations share.
    pub load: LoadOptions,
    /// Without data, the input is noise.
    pub data: Option<DataOptions>,
    pub preprocess: PreprocessOptions,
}

impl BenchSpec {
    /// Every file that the plan reads. A model or data that cannot be opened is an error.
    pub fn input_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.models.clone();
        for path in &self.models {
            // A model that cannot be parsed marks its own rows.
            files.extend(
                runtime::read_model(path, &self.compute)?.external_files().unwrap_or_default(),
            );
        }
        if let Some(data) = &self.data {
            files.extend(Dataset::open(data)?.files());
        }
        Ok(files)
    }
}

impl Paths for BenchSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let groups =
            [PathRole::Model.of(&mut self.models), self.load.runtime.paths(), self.data.paths()];
        groups.into_iter().flatten().collect()
    }
}

/// A plan, resolved for this machine.
pub struct Sweep<'a> {
    plan: &'a BenchSpec,
    host: Host,
    /// The configurations with a batch of 1.
    series: Vec<Configuration>,
    batches: Vec<usize>,
}

impl<'a> Sweep<'a> {
    pub fn new(plan: &'a BenchSpec) -> Result<Self> {
        kernels::check_choice().map_err(Error::msg)?;
        ensure!(
            plan.data.is_some() || plan.preprocess == PreprocessOptions::default(),
            "the preprocessing flags need data: give --data-dir, or leave them out to time noise"
        );
        let (clusters, allowed) = (host::clusters(), cores::allowed()?);
        let masks = plan.tasksets.iter().map(|word| cores::masks(word, &clusters, &allowed));
        let mut tasksets: Vec<_> = masks.flatten_ok().map_ok(Some).try_collect()?;
        tasksets.resize(tasksets.len().max(1), None);

        let combinations = iproduct!(&plan.models, &plan.compute, &tasksets, &plan.threads);
        let series = combinations.unique().map(|(path, compute, taskset, &threads)| {
            let (model, path) = (model_name(path, &plan.models), path.clone());
            let (compute, taskset) = (compute.clone(), taskset.clone());
            Configuration { model, path, compute, threads, taskset, batch: 1 }
        });
        let series = series.collect();
        let batches = plan.batches.iter().copied().sorted().dedup().collect();
        Ok(Self { plan, host: Host::detect(), series, batches })
    }

    pub fn rows(&self) -> usize {
        self.series.len() * self.batches.len()
    }

    /// Measures every configuration in turn, and calls `progress` after each.
    pub fn run(
        &self,
        launcher: &Launcher,
        check_interrupt: &dyn Fn() -> Result<()>,
        progress: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Benchmark> {
        let started = host::now();
        let mut rows = Vec::new();
        for series in &self.series {
            let file = runtime::read_model(&series.path, &self.plan.compute)?;
            let footprint = memory::footprint(&file, &self.plan.load.tensors).ok();
            let sha256 = file.sha256().ok();
            drop(file);
            let (mut one_at_a_time_ms, mut too_slow) = (None, None);
            // One row at a time is what every batch size is compared with.
            for batch in [1].iter().chain(&self.batches).copied().dedup() {
                let configuration = Configuration { batch, ..series.clone() };
                let outcome = match too_slow {
                    Some(slow) => {
                        Err((Status::Skipped, format!("batch {slow} was past the time limit")))
                    }
                    None => launcher.run(&self.task(&configuration), check_interrupt)?,
                };
                let (status, reason, measurement) = match outcome {
                    Ok(found) if found.wrong_answers().is_some() => {
                        (Status::WrongAnswers, None, Some(found))
                    }
                    Ok(found) => (Status::Ok, None, Some(found)),
                    Err((status, reason)) => (status, Some(reason), None),
                };
                let measured = measurement.as_ref();
                if batch == 1 {
                    one_at_a_time_ms = measured.map(|measured| measured.latency_ms.median);
                }
                let is_asked = self.batches.contains(&batch);
                if !is_asked && status != Status::WrongAnswers {
                    continue;
                }
                let is_late = measured.is_some_and(|measured| measured.past_time_limit);
                if is_asked && (is_late || status == Status::TimedOut) {
                    too_slow = Some(batch);
                }
                let doubts = |measured| warnings::about(measured, &configuration, &self.host);
                let warnings = measured.map(doubts).unwrap_or_default();
                rows.push(Row {
                    configuration,
                    sha256: sha256.clone(),
                    footprint,
                    status,
                    reason,
                    measurement,
                    one_at_a_time_ms,
                    warnings,
                });
                if is_asked {
                    progress()?;
                }
            }
        }
        formats::skip_mismatches(&mut rows);
        let boardcheck_version = env!("CARGO_PKG_VERSION").into();
        Ok(Benchmark {
            boardcheck_version,
            started,
            tag: None,
            host: self.host.clone(),
            protocol: self.plan.protocol,
            rows,
            checks: Vec::new(),
        })
    }

    fn task(&self, configuration: &Configuration) -> Task {
        let BenchSpec { protocol, load, data, preprocess, .. } = self.plan.clone();
        Task { configuration: configuration.clone(), protocol, load, data, preprocess }
    }
}

/// The first of stem, file name and path that no other of `models` has.
fn model_name(path: &Path, models: &[PathBuf]) -> String {
    let distinct = [Path::file_stem, Path::file_name].into_iter().find_map(|part| {
        models.iter().all(|other| other == path || part(other) != part(path)).then(|| part(path))?
    });
    distinct.unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_models_get_different_names() {
        let models =
            ["a/net.onnx", "a/net.tflite", "a/x.onnx", "b/x.onnx", "b/y.onnx"].map(PathBuf::from);
        let names = models.each_ref().map(|path| model_name(path, &models));
        assert_eq!(names, ["net.onnx", "net.tflite", "a/x.onnx", "b/x.onnx", "y"]);
    }
}
