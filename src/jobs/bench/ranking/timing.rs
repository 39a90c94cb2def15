//! One configuration's latency and memory, from our benchmark or from another tool's.

use std::fmt;

use itertools::Itertools;

use super::identity::Provenance;
use crate::host::Host;
use crate::record::benchmark::{Benchmark, Measurement, Row, Status};

/// How the drivers' names start, in lower case: `CpuAcc` and `CUDAExecutionProvider` are among them.
const CPU_DRIVERS: [&str; 7] =
    ["cpu", "local-task", "local-sync", "xnnpack", "reference", "builtin", WORKER_DRIVER];
/// A worker does not say what it runs on. Users set it against the CPU's runtimes.
pub(super) const WORKER_DRIVER: &str = "worker:";
const GPU_DRIVERS: [&str; 6] = ["gpu", "cuda", "vulkan", "adreno", "opencl", "metal"];

/// A configuration and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub machine: Machine,
    /// Without the ending that `variant` stands for.
    pub model: String,
    pub provenance: Provenance,
    pub variant: Option<&'static str>,
    pub data_type: Option<String>,
    pub runtime: String,
    pub version: Option<String>,
    pub driver: String,
    /// Those of the runtime, as `KEY=VALUE`.
    pub options: Option<String>,
    /// In lower case, without `0x` and leading zeros.
    pub taskset: Option<String>,
    pub threads: Option<usize>,
    pub batch: usize,
    /// The figures, or a few words on why there are none.
    pub result: Result<Figures, String>,
}

/// A measurement. Its latency and its memory are above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    /// Of a call with one batch.
    pub latency_ms: f64,
    pub memory_kb: Option<f64>,
    /// The part of that memory that the model added to its process.
    pub model_memory_kb: Option<f64>,
}

/// Where a timing was taken. What a file does not state is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Machine {
    pub name: String,
    pub cpu: String,
    pub emulated: bool,
}

/// The kinds of processor that do not compete with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum DeviceKind {
    Cpu,
    Gpu,
    #[strum(to_string = "Other devices")]
    Other,
}

impl Timing {
    pub fn all_of(benchmark: &Benchmark) -> impl Iterator<Item = Self> {
        // A runtime that was skipped for a model's format has no place in that model's table.
        benchmark
            .rows
            .iter()
            .filter(|row| benchmark.has_tried(row))
            .map(|row| Self::of(row, benchmark))
    }

    fn of(row: &Row, benchmark: &Benchmark) -> Self {
        let (configuration, measured) = (&row.configuration, row.measurement.as_ref());
        let figures = measured.filter(|_| row.status == Status::Ok).map(|measured| Figures {
            latency_ms: measured.latency_ms.median,
            memory_kb: measured.vmhwm_kb.filter(|&kb| kb > 0).map(|kb| kb as f64),
            model_memory_kb: measured.model_memory_kb.map(|kb| kb as f64),
        });
        Self {
            machine: (&benchmark.host).into(),
            model: configuration.model.clone(),
            provenance: Provenance {
                sha256: row.sha256.clone(),
                path: Some(configuration.path.clone()),
                tag: benchmark.tag.clone(),
                started: Some(benchmark.started.clone()),
            },
            variant: None,
            data_type: measured.map(|measured| data_type(&measured.data_type)),
            runtime: benchmark.runtime_name(&configuration.compute).into(),
            version: measured.map(|measured| measured.backend.version.clone()),
            driver: configuration.compute.driver(),
            options: measured.and_then(Measurement::options),
            taskset: configuration.taskset.as_deref().and_then(mask),
            threads: Some(configuration.threads),
            batch: configuration.batch,
            result: match figures {
                Some(figures) if figures.latency_ms > 0.0 => Ok(figures),
                Some(_) => Err("failed: latency of 0".into()),
                None => Err(row.status.to_string()),
            },
        }
    }

    pub fn figures(&self) -> Option<Figures> {
        self.result.as_ref().ok().copied()
    }

    pub fn device_kind(&self) -> DeviceKind {
        let driver = self.driver.to_lowercase();
        let kinds = [(DeviceKind::Cpu, &CPU_DRIVERS[..]), (DeviceKind::Gpu, &GPU_DRIVERS)];
        let found = kinds.iter().find(|(_, starts)| starts.iter().any(|it| driver.starts_with(it)));
        found.map_or(DeviceKind::Other, |&(kind, _)| kind)
    }

    /// The driver, the variant and the options, such as `cpu, no XNNPACK`.
    pub fn configuration(&self) -> String {
        [Some(&*self.driver), self.variant, self.options.as_deref()].iter().flatten().join(", ")
    }
}

impl From<&Host> for Machine {
    fn from(host: &Host) -> Self {
        Self { name: host.name.clone(), cpu: host.cpu.clone(), emulated: host.emulated }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "an unnamed host" } else { &self.name };
        let details = [self.cpu.as_str(), if self.emulated { "emulated" } else { "" }];
        match details.iter().filter(|detail| !detail.is_empty()).join(", ").as_str() {
            "" => write!(formatter, "{name}"),
            details => write!(formatter, "{name} ({details})"),
        }
    }
}

/// One spelling for each set of cores. A mask of 0 stands for no taskset.
pub(super) fn mask(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    // pandas takes a column of masks such as 80, with gaps in it, for floats.
    let whole = text.strip_suffix(".0").unwrap_or(&text);
    let digits = whole.strip_prefix("0x").unwrap_or(whole).trim_start_matches('0');
    let is_mask = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    (!digits.is_empty()).then(|| if is_mask { digits } else { &text }.into())
}

/// One spelling for each data type.
pub(super) fn data_type(text: &str) -> String {
    let text = text.to_lowercase();
    let usual = match text.as_str() {
        "float32" | "float" | "f32" => "fp32",
        "float16" | "half" | "f16" => "fp16",
        "float64" | "double" | "f64" => "fp64",
        "i8" => "int8",
        "u8" => "uint8",
        "quant" | "ptq" | "qdq" => "quantized",
        other => other,
    };
    usual.into()
}
