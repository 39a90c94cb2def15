//! Tells a runtime that was paired with another's model format from one that failed.

use itertools::Itertools;

use crate::record::benchmark::{Row, Status};

/// A sweep over `net.tflite`, `net.vmfb` and a runtime for each tries all four pairs. Of the rows
/// whose runtime `refused` to load the model, marks those as skipped whose model ran elsewhere, and
/// whose runtime ran other formats but never this one.
pub fn skip_mismatches(rows: &mut [Row], refused: &[usize]) {
    let measured = rows.iter().filter(|row| row.measurement.is_some());
    let measured = measured.map(|row| row.configuration.clone()).collect_vec();
    for &index in refused {
        let row = &mut rows[index];
        let own = &row.configuration;
        let ran_here = measured.iter().filter(|other| other.compute == own.compute);
        let formats_read = ran_here.map(|other| other.path.extension()).collect_vec();
        // The engine reads every format whose weights can be counted.
        let is_parsed = row.footprint.is_some_and(|sizes| sizes.weight_bytes.is_some());
        let should_read =
            formats_read.contains(&own.path.extension()) || (own.compute.is_engine() && is_parsed);
        let ran_elsewhere = measured.iter().any(|other| other.path == own.path);
        if ran_elsewhere && !formats_read.is_empty() && !should_read {
            row.status = Status::Skipped;
        }
    }
}
