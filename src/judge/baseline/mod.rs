//! Baselines: the accepted answer for each case, known by its name and content.

mod changes;
mod format;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::changes::{Changes, GATE};
pub use self::format::KIND;

use crate::record::suite::{LOCAL, Sizes};
use crate::record::{Accepted, Case, Hash, Header, Prediction, Record};
use crate::target::runtime::RuntimeName;
use crate::{files, paths, text};

/// The content of a baseline file.
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    path: PathBuf,
    /// By `BACKEND on BOARD`.
    runs: BTreeMap<String, AcceptedRun>,
    /// Whether the file holds values that are hidden here, as those of earlier releases do.
    holds_secrets: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct AcceptedRun {
    facts: RunFacts,
    /// By name.
    cases: BTreeMap<String, Entry>,
}

/// What gave the accepted answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RunFacts {
    backend: String,
    board: String,
    architecture: String,
    runtime: String,
    model: String,
    model_sha256: String,
    model_bytes: Option<u64>,
    activation_bytes: Option<u64>,
    classes: usize,
    preprocessing: String,
}

/// One case's accepted answer.
#[derive(Clone, Debug, PartialEq)]
struct Entry {
    content: Hash,
    input: Hash,
    prediction: Prediction,
    scores: BTreeMap<usize, f32>,
}

impl Baseline {
    /// One that holds nothing yet.
    pub fn empty(path: &Path) -> Self {
        Self { path: path.into(), runs: BTreeMap::new(), holds_secrets: false }
    }

    pub fn read(path: &Path) -> Result<Self> {
        ensure!(
            path.exists(),
            "there is no baseline {}: `boardcheck check --accept` writes one",
            path.display()
        );
        Self::parse(path, text::read(path)?)
    }

    /// What each content is predicted as, by any of the runs.
    pub fn predictions(&self) -> HashMap<Hash, Prediction> {
        let entries = self.runs.values().flat_map(|run| run.cases.values());
        entries.map(|entry| (entry.content, entry.prediction.clone())).collect()
    }

    /// Gives each case of `record` its accepted answer, and tells what differs.
    pub fn compare(&self, record: &mut Record, board: Option<&str>) -> Changes {
        let facts = self.facts_of(&record.header, board);
        let nothing = AcceptedRun { facts: facts.clone(), cases: BTreeMap::new() };
        let run = self.nearest(&facts).unwrap_or(&nothing);
        let (changes, entries) = Changes::between(run, &facts, record);
        // Another list of classes gives the accepted indices no meaning.
        let is_comparable = run.facts.classes == facts.classes;
        for (case, entry) in record.cases.iter_mut().zip(entries) {
            case.accepted = entry.filter(|_| is_comparable).map(|entry| {
                let scores = entry.scores.iter().map(|(&class, &score)| (class, score)).collect();
                Box::new(Accepted { predicted: entry.prediction.clone(), scores })
            });
        }
        changes
    }

    /// Makes the answers of `record` the accepted ones for its runtime and board. Cases that it
    /// skipped, or that its flags left out, keep theirs.
    pub fn accept(&mut self, record: &Record, board: Option<&str>) {
        let facts = self.facts_of(&record.header, board);
        let earlier =
            self.runs.get(&facts.title()).filter(|run| run.facts.classes == facts.classes);
        let mut cases = earlier.map(|run| run.cases.clone()).unwrap_or_default();
        if covers_all_data(&record.header) {
            cases =
                record.skipped.iter().filter_map(|case| cases.remove_entry(&case.name)).collect();
        }
        let entry = |case: &Case| Some((case.name.clone(), Entry::of(case)?));
        cases.extend(record.cases.iter().filter_map(entry));
        self.runs.insert(facts.title(), AcceptedRun { facts, cases });
        self.holds_secrets = false;
    }

    /// Those of the model whose answers such a run is held to.
    pub fn sizes(&self, header: &Header, board: Option<&str>) -> Sizes {
        let Some(run) = self.nearest(&self.facts_of(header, board)) else {
            return Sizes::default();
        };
        Sizes { model_bytes: run.facts.model_bytes, activation_bytes: run.facts.activation_bytes }
    }

    /// The run's own answers or, if it has none yet, those of the run that is most like it.
    fn nearest(&self, facts: &RunFacts) -> Option<&AcceptedRun> {
        self.runs.values().min_by_key(|AcceptedRun { facts: other, .. }| {
            let differs = |part: fn(&RunFacts) -> &str| part(facts) != part(other);
            // `local` may be any machine, but a board's name is that board.
            let is_own_board = facts.board != LOCAL && facts.board == other.board;
            (
                differs(|facts| &facts.backend),
                !is_own_board,
                differs(|facts| &facts.architecture),
                differs(|facts| &facts.board),
            )
        })
    }

    fn facts_of(&self, header: &Header, board: Option<&str>) -> RunFacts {
        let Header { backend, model, .. } = header;
        let options = backend.options.iter().chain(&backend.env);
        let options = options.map(|(key, value)| format!("{key}={value}"));
        let library = backend.library_sha256.iter().map(|hash| format!("library {hash:.12}"));
        let runtime = [backend.title()].into_iter();
        let runtime = runtime.chain(backend.compiled.iter().map(|step| step.label()));
        RunFacts {
            backend: backend.compute.iter().map(|name| self.title_of(name, board)).join(","),
            board: board.unwrap_or(LOCAL).into(),
            architecture: header.host.architecture.to_string(),
            runtime: runtime.chain(library).chain(options).join(", "),
            model: model.name().into(),
            model_sha256: model.sha256.clone(),
            model_bytes: model.bytes,
            activation_bytes: Sizes::of(header).activation_bytes,
            classes: header.classes.count,
            preprocessing: header.preprocessing.to_string(),
        }
    }

    /// Its files on this machine are named from the baseline's folder, the same in any checkout.
    fn title_of(&self, name: &RuntimeName, board: Option<&str>) -> RuntimeName {
        let real = files::real_path(&self.path).unwrap_or_default();
        let folder = real.parent().unwrap_or(&real);
        let moved =
            |word: &str, _| word.starts_with('/').then(|| paths::relative(word.as_ref(), folder));
        match board {
            Some(_) => name.clone(),
            None => RuntimeName::stored(&paths::without_home(&name.with_paths(moved))),
        }
    }
}

impl RunFacts {
    fn title(&self) -> String {
        format!("{} on {}", self.backend, self.board)
    }
}

impl Entry {
    /// `None` for a case without a prediction, which fails its run.
    fn of(case: &Case) -> Option<Self> {
        Some(Self {
            content: case.source_hash,
            input: case.input_hash,
            prediction: case.predicted()?,
            scores: case.known_scores().into_iter().collect(),
        })
    }
}

/// Whether a case that the run lacks is gone from the data, and not just left out by a flag.
fn covers_all_data(header: &Header) -> bool {
    let last = header.data.cases.saturating_sub(1);
    header.selection.would_reach(last) && header.data.options.range.is_none()
}
