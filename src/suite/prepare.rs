//! Lists a suite's trials, and finds those that cannot be done before any of them runs.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::iproduct;

use super::execute::{Place, attempt};
use super::file::{Suite, Test};
use crate::backend::Compute;
use crate::board::{Inputs, Task};
use crate::limits;
use crate::record::suite::Trial;
use crate::run::Run;
use crate::validation::Validation;

/// The trials in the suite's order, and every file that they read. One that cannot be done has its
/// error already.
pub fn prepare(suite: &Suite, place: &impl Place) -> Result<(Vec<Trial>, Vec<PathBuf>)> {
    let (mut trials, mut inputs) = (Vec::new(), Vec::new());
    for test in &suite.tests {
        let mut errors = HashMap::new();
        for (board, compute) in iproduct!(&test.boards, &test.backends) {
            place.check_interrupt()?;
            // tract takes the same models everywhere. Another backend may be the board's alone.
            let loads_here = board.is_none() || *compute == Compute::Tract;
            let error = errors.entry((compute.name(), loads_here)).or_insert_with(|| {
                attempt(|| open(test, compute, loads_here).map(|files| inputs.extend(files))).err()
            });
            let (test, board, error) = (test.name.clone(), board.clone(), error.clone());
            trials.push(Trial { error, ..Trial::new(test, compute.clone(), board) });
        }
    }
    Ok((trials, inputs))
}

/// Makes every check that needs no inference and no board, and gives the files that were opened.
fn open(test: &Test, compute: &Compute, loads_here: bool) -> Result<Vec<PathBuf>> {
    let job = test.job_on(compute);
    let mut files = if loads_here {
        Run::prepare(&job)?.input_files()
    } else {
        if let Some(path) = &job.gates.validation_file {
            Validation::read(path, limits::CLASSES)?;
        }
        Inputs::of(&Task::Run(Box::new(job), None))?.files
    };
    if let Some((reference, gates)) = &test.reference {
        let reference = Run::prepare(reference).context("cannot run the reference")?;
        gates.check_usable(reference.setup().labels.is_some())?;
        files.extend(reference.input_files());
    }
    Ok(files)
}
