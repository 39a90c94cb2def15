//! Compares two sides that may run on different machines.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{Executor, Observer};
use crate::jobs::compare::{CompareSpec, SIDES, SideInput};
use crate::record::comparison::Comparison;

/// One machine makes the whole comparison if it runs both models. Otherwise each model that is for
/// a board runs there, and its record is compared here.
pub fn compare_sides(
    mut job: CompareSpec,
    executors: &[Executor; 2],
    observer: &dyn Observer,
) -> Result<Comparison> {
    if executors[0] == executors[1]
        && (executors[0] == Executor::Local || job.models().count() == 2)
    {
        return executors[0].compare(job, observer);
    }
    ensure!(
        !job.layers,
        "--layers needs both models on one machine: give --board for both sides, or for neither"
    );
    let runs = job.sides.iter().enumerate().filter_map(|(side, input)| {
        input.model().map(|model| job.run_of(model).map(|run| (side, run)))
    });
    let runs: Vec<_> = runs.try_collect()?;
    // What can be refused here is refused before a board spends time.
    for (side, run) in &runs {
        observer.check_inputs(&executors[*side].check(run)?)?;
    }
    for (side, run) in runs.into_iter().filter(|(side, _)| executors[*side] != Executor::Local) {
        let record = executors[side].record(&run, observer).context(SIDES[side])?;
        job.sides[side] = SideInput::Record(Box::new(record));
    }
    Executor::Local.compare(job, observer)
}
