//! One test of a suite: what its keys come to.

mod needs;

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::{Itertools, iproduct};

use super::keys::Key;
use super::settings::{Purpose, Reader};
use crate::files::real_path;
use crate::jobs::verify::VerifyOptions;
use crate::judge::baseline::FigureGates;
use crate::judge::{ComparisonGates, CostGates, Gates, RunGates};
use crate::record::Check;
use crate::record::suite::{LOCAL, Trial};
use crate::spec::{ModelSpec, OutputOptions, RunSpec};
use crate::target::board::{Board, Lab, LabOptions};
use crate::target::runtime::{RuntimeList, RuntimeName};

/// Advice that follows it names a key without its prefix.
pub const OF_REFERENCE: &str = "cannot run the reference, whose own keys start with 'reference-'";

/// A run with its gates, to be done on one target, or else on each of its own runtimes and boards.
#[derive(Debug)]
pub struct Test {
    pub name: String,
    pub target: Option<String>,
    pub job: RunSpec,
    /// Without data, the model is only measured or verified.
    pub has_data: bool,
    /// While this file and the next are being accepted, `job` is not held to them.
    pub validation_file: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub backends: Vec<RuntimeName>,
    /// `None` is this machine.
    pub boards: Vec<Option<Board>>,
    is_pool: bool,
    /// A pool that does not runs as twins.
    shares_cases: bool,
    lab: LabOptions,
    pub reference: Option<Reference>,
    pub cost: CostGates,
    pub figures: FigureGates,
    pub verify: Option<VerifyOptions>,
    /// Only a test of one trial has files among them.
    pub outputs: OutputOptions,
    /// The suite's.
    folder: PathBuf,
}

/// What a test's model is compared with.
#[derive(Debug)]
pub struct Reference {
    /// It may be a saved record.
    pub model: ModelSpec,
    pub gates: ComparisonGates,
}

impl Test {
    /// `namesake` is the key of the model that names the test, if no key does.
    pub(super) fn new(
        keys: &[Key],
        target: Option<&str>,
        namesake: Option<&Key>,
        reader: &Reader,
    ) -> Result<Self> {
        let mut settings = reader.settings(keys)?;
        settings.board_options.are_general =
            keys.iter().any(|key| key.name == "board-binary" && key.is_default);
        let (mut job, change) = (settings.job, settings.against_reference);
        let is_compared = settings.reference.is_some() || change.any();
        let path = settings.reference.unwrap_or_default();
        let mut model = ModelSpec { path, ..reader.reference(keys)? };
        for load in [&mut job.model.load, &mut model.load] {
            load.runtime.compile.start_in(reader.folder);
        }
        let reference = is_compared
            .then(|| Reference { model, gates: ComparisonGates::beside(change, &mut job.gates) });
        let RunGates { validation_file, baseline, .. } = job.gates.clone();
        let accepting = reader.purpose == Purpose::Accepting
            && (validation_file.is_some() || baseline.is_some());
        if accepting {
            job.gates.without_baseline();
        }
        // A device's scores in the model's place are the only runtime that there is to test.
        let path = std::path::absolute(&job.model.path).unwrap_or_default();
        if let Some(scores) = RuntimeName::of_scores(&path) {
            job.model.load.compute = scores.into();
        }
        job.model.load.runtime.require_runtime(&job.model.load.compute)?;
        let mut backends = job.model.load.compute.iter().unique().cloned().collect_vec();
        backends.resize(backends.len().max(1), RuntimeName::default());
        let boards = settings.boards.into_iter().unique_by(|board| board.host().to_owned());
        let mut boards = boards
            .map(|board| (board.host() != LOCAL).then(|| settings.board_options.apply(board)))
            .collect_vec();
        boards.resize(boards.len().max(1), None);
        let is_pool = settings.pool && boards.len() > 1;
        // No board's answers are accepted unless the others have given them too, and a soak tests
        // the board itself.
        let shares_cases = is_pool && !accepting && job.gates.soak.length.is_none();
        let namesake = namesake.and_then(|key| key.value.as_str()).map(|it| it.replace('\\', "/"));
        let namesake = namesake.as_ref().map_or(&*job.model.path, Path::new);
        let stem = || namesake.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: settings.name.unwrap_or_else(stem),
            target: target.map(Into::into),
            job,
            has_data: keys.iter().any(|key| key.name == "data"),
            validation_file,
            baseline,
            backends,
            boards,
            is_pool,
            shares_cases,
            lab: settings.lab,
            reference,
            cost: settings.cost,
            figures: settings.figures,
            verify: settings.verify.then_some(settings.verify_options),
            outputs: settings.outputs,
            folder: reader.folder.into(),
        })
    }

    /// None of them has run.
    pub(super) fn trials(&self) -> Vec<Trial> {
        let boards = self.boards.iter().map(|board| board.as_ref().map(Board::host));
        let names = boards.clone().map(|board| board.unwrap_or(LOCAL).to_owned()).collect_vec();
        let (runs, pool, twins) = match self.shares_cases {
            true => (1, names, Vec::new()),
            false if self.is_pool || self.target.is_some() => (names.len(), Vec::new(), names),
            false => (names.len(), Vec::new(), Vec::new()),
        };
        let trial = |(board, compute): (Option<&str>, &RuntimeName)| Trial {
            test: self.name.clone(),
            compute: compute.clone(),
            board: board.map(Into::into),
            target: self.target.clone(),
            pool: pool.clone(),
            twins: twins.clone(),
            ..Trial::default()
        };
        iproduct!(boards.take(runs), &self.backends).map(trial).collect()
    }

    pub(super) fn has(&self, trial: &Trial) -> bool {
        self.name == trial.test && self.target == trial.target
    }

    pub(super) fn is_measured(&self) -> bool {
        self.cost.any() || self.figures.any()
    }

    /// The runtime `compute`, as it is named on `board`.
    pub fn runtime_on(&self, compute: &RuntimeName, board: Option<&Board>) -> RuntimeList {
        let in_folder = |word: &str, is_whole: bool| {
            let path = std::path::absolute(self.folder.join(word)).ok()?;
            // In a command, a word that is also a folder's name more likely means a module.
            (path.is_file() || is_whole && path.is_dir()).then_some(path)
        };
        match board.is_none() && compute.is_custom() {
            true => compute.reached_as(&compute.with_paths(in_folder)).into(),
            false => compute.clone().into(),
        }
    }

    /// Whether `trial` has the test's own outputs to write, which a pool's first board does.
    pub(super) fn writes(&self, trial: &Trial) -> bool {
        self.outputs != OutputOptions::default()
            && self.boards[0].as_ref().map(Board::host) == trial.board.as_deref()
    }

    /// `None` for this machine.
    pub fn board_named(&self, name: &str) -> Option<&Board> {
        self.boards.iter().flatten().find(|board| board.host() == name)
    }

    pub(super) fn lab_of(&self, board: &str) -> Lab {
        self.lab.for_board(board, self.target.as_deref().unwrap_or_default(), &self.folder)
    }

    pub(super) fn accepted_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.validation_file.iter().chain(&self.baseline)
    }

    pub(super) fn shares_a_file_with(&self, other: &Self) -> bool {
        let real =
            |test: &Self| test.accepted_files().flat_map(|path| real_path(path)).collect_vec();
        let others = real(other);
        real(self).iter().any(|file| others.contains(file))
    }

    /// Fails a trial whose model is guessing, unless a gate says what accuracy is enough.
    pub(super) fn refuse_guessing(&self, trial: &mut Trial) {
        let is_gated = self.job.gates.shared.quality.any()
            || self.job.gates.require_correct
            || self.accepted_files().count() > 0
            || self.reference.iter().any(|reference| reference.gates.change.any());
        if let Some(record) = trial.record.as_ref().filter(|run| !is_gated && run.is_near_chance())
        {
            let message = format!(
                "this test has no gate on its answers, and its accuracy of {:.2}% is near chance: find the right \
preprocessing with `boardcheck diagnose`, or say what is enough with 'min-accuracy'",
                record.accuracy().unwrap_or(0.0) * 100.0
            );
            trial.checks.push(Check::new("above-chance", false, message));
        }
    }
}
