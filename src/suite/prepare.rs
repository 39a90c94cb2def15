//! Lists a suite's trials, and finds those that cannot be done before any of them runs.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::iproduct;

use super::execute::{Place, attempt};
use super::file::Suite;
use super::test::Test;
use crate::jobs::compare::{SideInput, require_sound_range};
use crate::jobs::executor::Executor;
use crate::judge::baseline::Baseline;
use crate::judge::validation::Validation;
use crate::limits;
use crate::record::suite::Trial;
use crate::run::Run;
use crate::target::board::Board;
use crate::target::runtime::{self, RuntimeName};

/// The trials in the suite's order, and every file that they read. One that cannot be done has its
/// error already.
pub fn prepare(suite: &Suite, place: &impl Place) -> Result<(Vec<Trial>, Vec<PathBuf>)> {
    let (mut trials, mut inputs) = (Vec::new(), Vec::new());
    for test in &suite.tests {
        let mut errors = HashMap::new();
        for (board, compute) in iproduct!(&test.boards, &test.backends) {
            place.check_interrupt()?;
            // The engine takes the same models everywhere. Another backend may be the board's alone.
            let loads_on = board.as_ref().filter(|_| !compute.is_engine());
            let error = errors.entry((compute, loads_on.is_some())).or_insert_with(|| {
                attempt(|| open(test, compute, loads_on).map(|files| inputs.extend(files))).err()
            });
            let board = board.as_ref().map(|board| board.host().to_owned());
            let (test, error) = (test.name.clone(), error.clone());
            trials.push(Trial { error, ..Trial::new(test, compute.clone(), board) });
        }
    }
    Ok((trials, inputs))
}

/// Makes every check that needs no board and no run of the test, and gives the files that were opened.
fn open(test: &Test, compute: &RuntimeName, loads_on: Option<&Board>) -> Result<Vec<PathBuf>> {
    let job = test.job_on(compute, loads_on);
    if !test.has_data {
        return Ok(runtime::read_model(&job.model.path, &job.model.load.compute)?
            .external_files()
            .unwrap_or_default());
    }
    let mut files = Executor::from(loads_on.cloned()).check(&job)?;
    if let Some(path) = &job.gates.validation_file {
        Validation::read(path, limits::CLASSES)?;
    }
    if let Some(path) = &job.gates.baseline {
        Baseline::read(path)?;
    }
    if let Some((reference, gates)) = &test.reference
        && SideInput::open(reference.model.clone())?.model().is_some()
    {
        if !job.model.preprocess.has_normalization() {
            require_sound_range(reference)?;
        }
        let reference = Run::prepare(reference).context("cannot run the reference")?;
        gates.check_usable(reference.setup().labels.is_some())?;
        files.extend(reference.input_files());
    }
    Ok(files)
}
