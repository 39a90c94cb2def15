//! A benchmark as CSV: the seven columns that other tools share, then ours.

use anyhow::Result;

use crate::paths::Destination;
use crate::record::Storable;
use crate::record::benchmark::{Benchmark, FORMULA_STARTS, Measurement, Row, Status};

/// How every such file starts.
pub const START: &str =
    "model,runtime,taskset,threads,driver/delegate,latency (ms),vmhwm (KB),data type,batch,";

pub fn write(out: &mut Destination, benchmark: &Benchmark) -> Result<()> {
    let benchmark = &benchmark.stored_in(out.folder);
    let mut csv = csv::Writer::from_writer(out);
    for (index, row) in benchmark.rows.iter().enumerate() {
        let (names, values): (Vec<_>, Vec<_>) = cells(benchmark, row).into_iter().unzip();
        if index == 0 {
            csv.write_record(names)?;
        }
        csv.write_record(values)?;
    }
    Ok(csv.flush()?)
}

fn cells(benchmark: &Benchmark, row: &Row) -> Vec<(&'static str, String)> {
    let (configuration, measured) = (&row.configuration, row.measurement.as_ref());
    let sound = measured.filter(|_| row.status == Status::Ok);
    let optional = |time: Option<f64>| time.map(|time| format!("{time:.6}")).unwrap_or_default();
    let time = |pick: fn(&Measurement) -> f64| optional(measured.map(pick));
    let count = |count: Option<u64>| count.map(|count| count.to_string()).unwrap_or_default();
    vec![
        ("model", as_text(&configuration.model)),
        ("runtime", as_text(benchmark.runtime_name(&configuration.compute))),
        ("taskset", configuration.taskset.clone().unwrap_or_default()),
        ("threads", configuration.threads.to_string()),
        ("driver/delegate", as_text(&configuration.compute.driver())),
        // In these two, 0 marks a failed measurement.
        ("latency (ms)", optional(sound.map(|measured| measured.latency_ms.median).or(Some(0.0)))),
        ("vmhwm (KB)", measured.and_then(|measured| measured.vmhwm_kb).unwrap_or(0).to_string()),
        ("data type", measured.map(|measured| measured.data_type.clone()).unwrap_or_default()),
        ("batch", configuration.batch.to_string()),
        ("runtime version", as_text(measured.map_or("", |measured| &measured.backend.version))),
        ("status", row.status.to_string()),
        ("load (ms)", time(|measured| measured.load_ms)),
        ("first inference (ms)", time(|measured| measured.first_inference_ms)),
        ("min (ms)", time(|measured| measured.latency_ms.min)),
        ("mean (ms)", time(|measured| measured.latency_ms.mean)),
        ("p90 (ms)", time(|measured| measured.latency_ms.p90)),
        ("p99 (ms)", time(|measured| measured.latency_ms.p99)),
        ("max (ms)", time(|measured| measured.latency_ms.max)),
        ("deviation (ms)", time(|measured| measured.latency_ms.deviation)),
        ("per row (ms)", optional(row.per_row_ms())),
        ("one at a time (ms)", optional(row.one_at_a_time_ms)),
        ("host", as_text(&benchmark.host.name)),
        ("cpu", as_text(&benchmark.host.cpu)),
        ("emulated", benchmark.host.emulated.to_string()),
        ("date", benchmark.started.clone()),
        ("tag", as_text(benchmark.tag.as_deref().unwrap_or_default())),
        ("path", as_text(&configuration.path.to_string_lossy())),
        ("sha256", row.sha256.clone().unwrap_or_default()),
        ("runtime options", as_text(&measured.and_then(Measurement::options).unwrap_or_default())),
        ("model memory (KB)", count(measured.and_then(|measured| measured.model_memory_kb))),
        ("file (bytes)", count(row.footprint.map(|sizes| sizes.file_bytes))),
        ("weights (bytes)", count(row.footprint.and_then(|sizes| sizes.weight_bytes))),
        ("activations (bytes)", count(row.footprint.and_then(|sizes| sizes.activation_bytes))),
        ("arena (bytes)", count(measured.and_then(|measured| measured.backend.arena_bytes))),
    ]
}

fn as_text(cell: &str) -> String {
    if cell.starts_with(FORMULA_STARTS) { format!("'{cell}") } else { cell.into() }
}
