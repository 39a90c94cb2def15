//! Live firmware at the end of a serial line, as a runtime. `firmware/` has the device's end.

mod device;
mod frame;
mod identity;
mod link;
mod port;
mod requests;
mod tensors;
mod window;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use boardcheck_settings::Setting;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use self::device::{Device, FedInputs, TimeLimits};
use self::identity::Identity;
use self::port::PortSettings;
use super::compile::SourceModel;
use super::traits::{Inference, Model, Runtime, Session};
use super::worker::interface::Interface;
use super::{LoadOptions, RuntimeFacts};
use crate::interrupt::{Interrupted, NotStarted, WorkerFault};
use crate::model::{self, ModelFile};
use crate::target::runtime::traits::Executable;
use crate::target::shared::lock;
use crate::tensor::Tensor;

const NAME: &str = "serial";
const COMPILE: Setting = Setting::named("compile");
/// Longer than a boot loader waits, and short enough for one who has the wrong port.
const DEFAULT_START_LIMIT: Duration = Duration::from_secs(10);
/// A slower clock is worth a note.
const FINE_CLOCK_HZ: u32 = 100_000;

pub struct Serial;

impl Runtime for Serial {
    fn name(&self) -> &'static str {
        NAME
    }

    fn argument(&self) -> Option<&'static str> {
        Some("PORT")
    }

    fn reads_any_format(&self) -> bool {
        true
    }

    fn load(
        &self,
        source: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        ensure!(!options.tensors.trace, "firmware shows no layers: leave --layers out");
        let mut device = connect(file, options)?;
        let identity = device.identity.clone();
        if !identity.refusal.is_empty() {
            return Err(Error::msg(device.report(&format!("refuses it: {}", identity.refusal))));
        }
        let tensors = model::with_tensor_names(file, &options.tensors);
        let loaded = tensors::describe(file, &tensors, &identity)
            .with_context(|| format!("{} does not fit the model", device.name()))?;
        let mut interface = match source {
            Some(source) => source.interface(&loaded)?,
            None => Interface::new(file, &tensors, &loaded)?,
        };
        interface.info.notes.extend(notes(&identity, options));
        let Identity { version, arena_bytes, .. } = identity;
        // The line's settings change no result, so a run may be resumed with others.
        let runtime = RuntimeFacts {
            name: NAME.into(),
            version: if version.is_empty() { "firmware".into() } else { version },
            compute: options.compute[..1].into(),
            arena_bytes: (arena_bytes > 0).then_some(arena_bytes.into()),
            ..RuntimeFacts::default()
        };
        let info = interface.info.clone();
        Ok(Model::new(info, runtime, SerialModel { device: Mutex::new(device), interface }))
    }
}

/// The device, if it holds `file`.
fn connect(file: &ModelFile, options: &LoadOptions) -> Result<Device> {
    let (path, runtime) = (options.compute[0].argument().unwrap_or_default(), &options.runtime);
    let line = PortSettings::new(path, &runtime.compute_options)?;
    let answer = runtime.time_limit();
    let start = runtime.compute_timeout.map_or(DEFAULT_START_LIMIT, |_| answer);
    let was_flashed = runtime.compile.compile.is_some();
    let not_started = |why: String| Error::new(WorkerFault(why)).context(NotStarted);
    let device =
        Device::connect(line, TimeLimits { start, answer }, was_flashed).map_err(|error| {
            if error.is::<Interrupted>() { error } else { not_started(format!("{error:#}")) }
        })?;

    let sha256 = Sha256::digest(&file.bytes);
    if device.identity.sha256 != *sha256 {
        let remedy = match was_flashed {
            true => {
                format!("check that {COMPILE} builds its {{model}} in, and flashes this device")
            }
            false => format!("flash it with this one, or give {COMPILE} a command that does"),
        };
        return Err(not_started(format!(
            "{} holds another model: {}, and this one has {} bytes with {:.12}. To go on, {remedy}",
            device.name(),
            device.identity.model(),
            file.bytes.len(),
            format!("{:02x}", sha256.iter().format("")),
        )));
    }
    Ok(device)
}

fn notes(device: &Identity, options: &LoadOptions) -> Vec<String> {
    let tick = Duration::from_secs(1) / device.clock_hz;
    let threads = options.threads.filter(|&threads| threads > 1);
    let own = [
        (device.is_hash_stated).then(|| {
            "the firmware holds no model file, so the hash is the one that it states".into()
        }),
        (device.clock_hz < FINE_CLOCK_HZ).then(|| {
            format!("the device's clock ticks every {tick:.1?}, so each time may be that far off")
        }),
        threads.map(|count| format!("a thread count of {count} is not honoured by firmware")),
        options.profiling.then(|| "firmware gives no time for each operator".into()),
    ];
    own.into_iter().flatten().chain(options.runtime.idle_armnn_flags(NAME)).collect()
}

struct SerialModel {
    device: Mutex<Device>,
    interface: Interface,
}

impl Executable for SerialModel {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let history = self.interface.info.is_stateful.then(FedInputs::default);
        Ok(Box::new(SerialSession { model: self, answer: 0, history }))
    }

    fn runs_one_at_a_time(&self) -> bool {
        true
    }
}

struct SerialSession<'a> {
    model: &'a SerialModel,
    history: Option<FedInputs>,
    /// The hash of the last result.
    answer: u64,
}

impl Session for SerialSession<'_> {
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference> {
        let SerialModel { device, interface, .. } = self.model;
        let inputs = interface.inputs(inputs)?.concat();
        let mut device = lock(device);
        let (outputs, time) = device.infer(inputs, self.history.as_mut())?;
        self.answer = xxhash_rust::xxh3::xxh3_64(&outputs);
        interface.inference(&outputs, time)
    }

    fn reset(&mut self) -> Result<()> {
        self.history.iter_mut().for_each(|history| *history = FedInputs::default());
        Ok(())
    }

    fn hash_of_outputs(&self) -> u64 {
        self.answer
    }

    fn peak_memory_kb(&mut self) -> Option<u64> {
        None
    }
}

/// Reads `bytes` as all that a device sends, and as the description that it gives.
#[cfg(any(fuzzing, test))]
pub fn read_device(bytes: &[u8]) -> Result<()> {
    let mut decoder = frame::Decoder::default();
    bytes.iter().for_each(|&byte| drop(decoder.push(byte)));
    decoder.take_log();
    let (identity, _) = Identity::parse(bytes)?;
    let file = ModelFile { path: "model".into(), format: model::Format::Other, bytes: Vec::new() };
    let loaded = tensors::describe(&file, &Default::default(), &identity)?;
    notes(&identity, &Default::default());
    identity.model();
    Interface::new(&file, &Default::default(), &loaded).map(drop)
}
