//! Goes through every combination of model, runtime, CPU set, thread count and batch size.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};
use boardcheck_settings::DATA_DIR;
use itertools::{Itertools, concat, iproduct};
use serde::{Deserialize, Serialize};

use super::measure::Unmeasured;
use super::{cores, formats, warnings, worker};
use crate::dataset::{DataOptions, Dataset};
use crate::engine::memory;
use crate::host::{self, Host};
use crate::kernels;
use crate::paths::{PathRole, Paths};
use crate::preprocess::{PreprocessOptions, StatedSteps};
use crate::record::benchmark::{Benchmark, Configuration, Protocol, Row, Status};
use crate::resolve::Config;
use crate::spec::config_paths;
use crate::target::runtime::{self, LoadOptions, RuntimeList};

/// What `bench` is asked to do, as plain data. Only `tasksets` may be empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BenchSpec {
    pub models: Vec<PathBuf>,
    pub compute: RuntimeList,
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
    /// Also tries what other work on the machine does to a call of at most this length.
    pub crowding_up_to_ms: Option<f64>,
    pub model_config: Option<PathBuf>,
    /// What the files of the model that is measured state. Reading them there would count as its memory.
    pub steps: StatedSteps,
}

impl BenchSpec {
    /// Every file that it reads. A model or data that cannot be opened is an error.
    pub fn input_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.models.clone();
        for path in &self.models {
            // A model that cannot be parsed marks its own rows.
            files.extend(
                runtime::read_model(path, &self.compute)?.external_files().unwrap_or_default(),
            );
            files.extend(self.config(path)?.files);
        }
        if let Some(data) = &self.data {
            files.extend(Dataset::open(data)?.files());
        }
        Ok(files)
    }

    fn config(&self, model: &Path) -> Result<Config> {
        let named = self.model_config.as_deref();
        let found = Config::of_path(model, named, &self.load.tensors);
        Config::if_needed(found, named, self.data.is_some())
    }
}

impl Paths for BenchSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        concat([
            PathRole::Model.of(&mut self.models),
            config_paths(&mut self.model_config),
            self.load.runtime.paths(),
            self.data.paths(),
        ])
    }
}

/// Measures every configuration in turn, and tells `progress` how many of all are done.
pub fn sweep(
    spec: &BenchSpec,
    check_interrupt: &dyn Fn() -> Result<()>,
    progress: &mut dyn FnMut(usize, usize) -> Result<()>,
) -> Result<Benchmark> {
    kernels::check_choice().map_err(Error::msg)?;
    ensure!(
        spec.data.is_some() || spec.preprocess == PreprocessOptions::default(),
        "the preprocessing flags need data: give {DATA_DIR}, or leave them out to time noise"
    );
    let (host, started, all_series) = (Host::detect(), host::now(), series(spec)?);
    let batches = spec.batches.iter().copied().sorted().dedup().collect_vec();
    let (mut rows, mut refused, mut done) = (Vec::new(), Vec::new(), 0);
    let all = all_series.len() * batches.len();
    progress(0, all)?;
    for series in all_series {
        let file = runtime::read_model(&series.path, &spec.compute)?;
        let config = spec.config(&series.path)?;
        let configured = |batch| {
            let mut spec = BenchSpec { steps: config.steps.clone(), ..spec.clone() };
            let tensors = &mut spec.load.tensors;
            tensors.batch = batch;
            tensors.input_shape = config.input_shape(tensors);
            spec
        };
        let footprint = memory::footprint(&file, &configured(None).load.tensors).ok();
        let sha256 = file.sha256().ok();
        drop(file);
        let (mut one_at_a_time_ms, mut too_slow, mut never_loaded) = (None, None, true);
        // One row at a time is what every batch size is compared with.
        for batch in [1].iter().chain(&batches).copied().dedup() {
            let configuration = Configuration { batch, ..series.clone() };
            let result = match too_slow {
                Some(slow) => Err(Unmeasured::Other(
                    Status::Skipped,
                    format!("batch {slow} was past the time limit"),
                )),
                None => {
                    worker::measure_apart(configured(Some(batch)), &configuration, check_interrupt)?
                }
            };
            never_loaded &= matches!(result, Err(Unmeasured::Refused(_)));
            let (status, reason, measurement) = match result {
                Ok(found) if found.wrong_answers().is_some() => {
                    (Status::WrongAnswers, None, Some(found))
                }
                Ok(found) => (Status::Ok, None, Some(found)),
                Err(Unmeasured::Refused(reason)) => (Status::Failed, Some(reason), None),
                Err(Unmeasured::Other(status, reason)) => (status, Some(reason), None),
            };
            let measured = measurement.as_ref();
            if batch == 1 {
                one_at_a_time_ms = measured.map(|measured| measured.latency_ms.median);
            }
            if batches.contains(&batch) {
                if status == Status::TimedOut || measured.is_some_and(|it| it.past_time_limit) {
                    too_slow = Some(batch);
                }
                done += 1;
                progress(done, all)?;
            } else if status != Status::WrongAnswers {
                continue;
            }
            refused.extend(never_loaded.then_some(rows.len()));
            let doubts = |measured| warnings::about(measured, &configuration, &host);
            rows.push(Row {
                warnings: measured.map(doubts).unwrap_or_default(),
                configuration,
                sha256: sha256.clone(),
                footprint,
                status,
                reason,
                measurement,
                one_at_a_time_ms,
            });
        }
    }
    formats::skip_mismatches(&mut rows, &refused);
    let (boardcheck_version, protocol) = (env!("CARGO_PKG_VERSION").into(), spec.protocol);
    Ok(Benchmark { boardcheck_version, started, tag: None, host, protocol, rows, checks: vec![] })
}

/// The configurations with a batch of 1.
fn series(spec: &BenchSpec) -> Result<Vec<Configuration>> {
    let (clusters, allowed) = (host::clusters(), cores::allowed()?);
    let masks = spec.tasksets.iter().map(|word| cores::masks(word, &clusters, &allowed));
    let mut tasksets: Vec<_> = masks.flatten_ok().map_ok(Some).try_collect()?;
    tasksets.resize(tasksets.len().max(1), None);

    let combinations = iproduct!(&spec.models, spec.compute.iter(), &tasksets, &spec.threads);
    let series = combinations.unique().map(|(path, compute, taskset, &threads)| {
        let (model, path) = (model_name(path, &spec.models), path.clone());
        let (compute, taskset) = (compute.clone(), taskset.clone());
        Configuration { model, path, compute, threads, taskset, batch: 1 }
    });
    Ok(series.collect())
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
