//! A model that workers have loaded. Each session has a worker to itself.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use boardcheck_settings::{COMPUTE_OPTION, JOBS};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use super::interface::Interface;
use super::memory::Gauge;
use super::process::{Launch, Process};
use super::protocol::{self, Loaded, Reply};
use super::queue::WorkerQueue;
use super::trace::Traced;
use super::{caches, placement, reuse};
use crate::engine::NodeTime;
use crate::host::Memory;
use crate::interrupt::{NotStarted, OutOfStep, WorkerFault};
use crate::model::{self, ModelFile};
use crate::target::runtime::compile::{SourceModel, extension};
use crate::target::runtime::traits::Executable;
use crate::target::runtime::{Inference, LoadOptions, Model, Queue, RuntimeFacts, Session};
use crate::target::shared::lock;
use crate::tensor::Tensor;

pub(super) struct WorkerModel {
    launch: Launch,
    load_request: Vec<u8>,
    loaded: Loaded,
    pub interface: Interface,
    is_on_accelerator: bool,
    /// What the first worker took to start and load the model.
    pub load_time: Duration,
    /// Workers that have the model and no session.
    idle: Mutex<Vec<Process>>,
    /// Holds a model that is not on disk as it is.
    _copy: Option<NamedTempFile>,
}

/// Loads `file`, which may be compiled from a `source`, on the worker that `launch` starts.
/// `delegate` takes operators from the CPU.
pub fn load(
    source: Option<&SourceModel>,
    file: &ModelFile,
    options: &LoadOptions,
    launch: Launch,
    delegate: &str,
) -> Result<Model> {
    let start = Instant::now();
    let (chosen, secrets) = (&options.compute[0], options.secrets());
    let mut tensors = model::with_tensor_names(file, &options.tensors);
    let traced = Traced::if_asked(file, &mut tensors)?;
    let (path, copy) = on_disk(traced.as_ref().map_or(file, |traced| &traced.file))?;
    let (options, withheld) = &caches::own_to(file, copy.is_some(), options)?;
    let load_request =
        protocol::load_request(&path, options, tensors.input_name.as_deref(), source);
    let launch = Launch { secrets, variables: options.runtime.env.clone(), ..launch };
    let (mut process, loaded) = start_and_load(&launch, &load_request)?;
    let name = process.greeting.name.clone();

    let mut interface = match source {
        Some(source) => source.interface(&loaded)?,
        None => Interface::new(file, &tensors, &loaded)?,
    };
    if let Some(Traced { file, layers }) = traced {
        interface.trace(&file, layers, &loaded.outputs)?;
    }
    let notes = &mut interface.info.notes;
    notes.extend(withheld.clone());
    notes.extend(options.runtime.idle_armnn_flags(&name));
    notes.extend(options.profiling.then(|| format!("{name} gives no time for each operator")));
    let placement = placement::of_own_operators(file, &loaded.nodes).or(loaded.placement.clone());
    if let Some(placement) = &placement {
        ensure!(
            !chosen.is_accelerator() || options.allow_fallback || !placement.delegated.is_empty(),
            process.with_log(format!(
                "{chosen} takes no operator of this model, so the CPU would be tested in its place. \
                 {}{}, or check its {COMPUTE_OPTION}{}",
                if placement::is_quantized(file) { "Keep the model and " } else { "Give a quantized model, " },
                options.runtime.compile.advice(),
                loaded.notes.iter().map(|note| format!("\nIt says: {note}")).join("")
            ))
        );
        notes.push(format!("{delegate} {placement}"));
    }
    let library_sha256 = loaded.library.as_ref().map(|path| {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok(format!("{:02x}", Sha256::digest(bytes).iter().format("")))
    });
    let runtime = RuntimeFacts {
        name,
        version: process.greeting.version.clone(),
        compute: vec![chosen.clone()],
        options: options.runtime.concealed(),
        library_sha256: library_sha256.transpose()?,
        env: options.runtime.concealed_env(),
        versions: loaded.versions.clone(),
        placement,
        arena_bytes: loaded.arena_bytes,
        ..RuntimeFacts::default()
    };
    let (idle, load_time, _copy) = (Mutex::new(vec![process]), start.elapsed(), copy);
    let (info, is_on_accelerator) = (interface.info.clone(), chosen.is_accelerator());
    let model = WorkerModel {
        launch,
        load_request,
        loaded,
        interface,
        is_on_accelerator,
        load_time,
        idle,
        _copy,
    };
    Ok(Model::new(info, runtime, model))
}

/// A path at which a worker finds the model, which may have come from a pipe or been made in memory.
fn on_disk(file: &ModelFile) -> Result<(PathBuf, Option<NamedTempFile>)> {
    let path = path::absolute(&file.path)?;
    // A name such as /dev/stdin means another file to the worker.
    let is_usable = path.is_file()
        && !["/dev", "/proc"].iter().any(|folder| path.starts_with(folder))
        && !path.as_os_str().as_bytes().contains(&b'\n');
    if is_usable && fs::read(&path).is_ok_and(|bytes| bytes == file.bytes) {
        return Ok((path, None));
    }
    // The path may be that of C source, and some runtimes go by a file's ending.
    let suffix = extension(file.format).or_else(|| path.extension()?.to_str()).unwrap_or("model");
    let copy = NamedTempFile::with_suffix(format!(".{}", suffix.replace('\n', "")))
        .and_then(|mut copy| copy.write_all(&file.bytes).map(|()| copy))
        .context("cannot write a copy of the model for the worker: check TMPDIR")?;
    Ok((copy.path().into(), Some(copy)))
}

fn start_and_load(launch: &Launch, request: &[u8]) -> Result<(Process, Loaded)> {
    let started = reuse::take(launch).map_or_else(|| Process::start(launch), Ok);
    let mut process = started.map_err(|error| match error.is::<WorkerFault>() {
        true => error.context(NotStarted),
        false => error,
    })?;
    match process.ask(request)? {
        Reply::Ready(loaded) => Ok((process, *loaded)),
        Reply::Error(reason) => {
            let refusal = process.with_log(format!("{} refuses it: {reason}", launch.name));
            reuse::release(process);
            Err(Error::msg(refusal))
        }
        other => Err(process.unexpected(&other, "ready")),
    }
}

impl WorkerModel {
    pub fn start_session(&self) -> Result<WorkerSession<'_>> {
        let session =
            |process| WorkerSession { model: self, process, gauge: Gauge::default(), answer: 0 };
        if let process @ Some(_) = lock(&self.idle).pop() {
            return Ok(session(process));
        }
        let (process, loaded) = start_and_load(&self.launch, &self.load_request)?;
        ensure!(
            loaded == self.loaded,
            "a second worker runs the model otherwise than the first, as when a device has room \
             for one: use {JOBS} 1"
        );
        Ok(session(Some(process)))
    }
}

impl Drop for WorkerModel {
    fn drop(&mut self) {
        lock(&self.idle).drain(..).for_each(reuse::release);
    }
}

impl Executable for WorkerModel {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self.start_session()?))
    }

    fn has_queue(&self) -> bool {
        true
    }

    fn with_queue(
        &self,
        jobs: usize,
        work: &mut dyn FnMut(&mut dyn Queue) -> Result<()>,
    ) -> Result<()> {
        std::thread::scope(|scope| work(&mut WorkerQueue::new(self, jobs, scope)?))?;
        self.confirm_results()
    }

    /// In version 1 of the protocol, `load` is the only other request that every worker answers.
    fn confirm_results(&self) -> Result<()> {
        let mut idle = lock(&self.idle);
        for mut process in idle.extract_if(.., |process| process.is_unconfirmed).collect_vec() {
            match process.ask(&self.load_request) {
                Ok(Reply::Result { .. }) => return Err(process.extra_reply()),
                Ok(Reply::Ready(loaded)) if *loaded == self.loaded => idle.push(process),
                Err(error) if !error.is::<WorkerFault>() || error.is::<OutOfStep>() => {
                    return Err(error);
                }
                // It had no result left over, and the next session starts another worker.
                _ => {}
            }
        }
        Ok(())
    }

    /// Workers would compete for one accelerator.
    fn runs_one_at_a_time(&self) -> bool {
        self.is_on_accelerator
    }
}

pub(super) struct WorkerSession<'a> {
    model: &'a WorkerModel,
    /// `None` only while it is dropped.
    process: Option<Process>,
    gauge: Gauge,
    /// The hash of the last result.
    answer: u64,
}

impl WorkerSession<'_> {
    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a session has its worker until it is dropped")
    }

    pub fn send(&mut self, inputs: &[Tensor]) -> Result<()> {
        let inputs = self.model.interface.inputs(inputs)?;
        self.process().send(protocol::request_on("infer", &inputs))
    }

    pub fn receive(&mut self) -> Result<Inference> {
        let (time, outputs) = self.receive_all_outputs()?;
        self.answer = xxh3_64(&outputs);
        self.model.interface.inference(&outputs, time)
    }

    fn receive_all_outputs(&mut self) -> Result<(Duration, Vec<u8>)> {
        let expected = self.model.interface.output_bytes;
        let process = self.process();
        match process.receive()? {
            Reply::Result { time, outputs } if outputs.len() == expected => Ok((time, outputs)),
            Reply::Result { outputs, .. } => Err(process.broke_protocol(&format!(
                "a result of {} bytes, where the outputs that it described have {expected}",
                outputs.len()
            ))),
            Reply::Error(reason) => Err(process.declined(reason)),
            other => Err(process.unexpected(&other, "result")),
        }
    }
}

impl Drop for WorkerSession<'_> {
    fn drop(&mut self) {
        let process = self.process.take().filter(Process::is_idle);
        lock(&self.model.idle).extend(process);
    }
}

impl Session for WorkerSession<'_> {
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference> {
        self.send(inputs)?;
        self.receive()
    }

    fn reset(&mut self) -> Result<()> {
        if !self.model.loaded.is_stateful {
            return Ok(());
        }
        let process = self.process();
        match process.ask(protocol::RESET)? {
            Reply::Ready(_) => Ok(()),
            Reply::Error(reason) => {
                Err(process.fault(&format!("cannot reset the model: {reason}")))
            }
            other => Err(process.unexpected(&other, "ready")),
        }
    }

    fn profile(&mut self, inputs: &[Tensor], times: usize) -> Result<Vec<Vec<NodeTime>>> {
        if !self.model.loaded.has_profiler {
            return Ok(Vec::new());
        }
        let inputs = self.model.interface.inputs(inputs)?;
        let process = self.process();
        match process.ask(&protocol::request_on(&format!("profile {times}"), &inputs))? {
            Reply::Profiled(runs) => Ok(runs),
            Reply::Error(reason) => Err(process.declined(reason)),
            other => Err(process.unexpected(&other, "profiled")),
        }
    }

    fn peak_memory_kb(&mut self) -> Option<u64> {
        self.process().peak_memory_kb().inspect_err(|error| log::warn!("{error:#}")).ok()?
    }

    fn memory(&mut self) -> Result<Memory> {
        self.process.as_mut().map_or(Ok(Memory::default()), |process| self.gauge.read(process))
    }

    fn hash_of_outputs(&self) -> u64 {
        self.answer
    }

    fn idle_memory_kb(&mut self) -> Option<u64> {
        self.process().idle_memory_kb
    }

    fn trace(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.send(inputs)?;
        self.model.interface.layers(&self.receive_all_outputs()?.1)
    }
}
