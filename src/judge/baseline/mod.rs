//! Baselines: the accepted answer for each case, known by its name and content, and what the
//! runtime that gave it took and cost.

mod changes;
mod facts;
mod figures;
mod format;
mod placement;
mod update;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

pub use self::changes::{Changes, GATE};
use self::facts::RunFacts;
pub use self::figures::FigureGates;
pub use self::format::KIND;
pub use self::placement::share_taken;
use super::near_ties::explain_changes;
use crate::record::benchmark::SteadyFigures;
use crate::record::suite::{Costs, SinceAccepted, Trial};
use crate::record::{Case, Check, Hash, Header, Prediction, Record};
use crate::text;

/// The content of a baseline file.
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    path: PathBuf,
    /// By their titles.
    runs: BTreeMap<String, AcceptedRun>,
    /// Whether the file holds values that are hidden here, as those of earlier releases do.
    holds_secrets: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct AcceptedRun {
    facts: RunFacts,
    /// By name.
    cases: BTreeMap<String, Answer>,
}

/// One case's accepted answer.
#[derive(Clone, Debug, PartialEq)]
struct Answer {
    content_hash: Hash,
    input_hash: Hash,
    prediction: Prediction,
    scores: BTreeMap<usize, f32>,
}

/// A new run, and the accepted one that it is held to.
pub struct Held<'a> {
    now: RunFacts,
    /// `None` in an empty baseline.
    accepted: Option<&'a AcceptedRun>,
    /// Whether the new run's accelerator took no operator.
    is_idle: bool,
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
        let answers = self.runs.values().flat_map(|run| run.cases.values());
        answers.map(|answer| (answer.content_hash, answer.prediction.clone())).collect()
    }

    pub fn holds_placement(&self) -> bool {
        self.runs.values().any(|run| run.facts.placement.is_some())
    }

    /// Holds a run to its own accepted one or, if it has none yet, to the one most like it.
    pub fn hold(&self, header: &Header, board: Option<&str>, target: Option<&str>) -> Held<'_> {
        let now = RunFacts::new(header, board, target, &self.path);
        let accepted = self.runs.values().min_by_key(|run| now.distance(&run.facts));
        Held { accepted, now, is_idle: header.backend.is_idle_accelerator() }
    }

    /// `None` for a trial without a run.
    pub fn hold_trial(&self, trial: &Trial) -> Option<Held<'_>> {
        let header = &trial.record.as_ref()?.header;
        Some(self.hold(header, trial.board.as_deref(), trial.target.as_deref()))
    }

    /// Tells `trial` what is accepted for it.
    pub fn recall(&self, trial: &mut Trial) {
        let Some(held) = self.hold_trial(trial) else { return };
        trial.since_accepted = held.since(trial.figures.as_ref());
        if let (None, Some(run)) = (&trial.comparison, held.accepted) {
            let RunFacts { model_bytes, activation_bytes, .. } = run.facts;
            trial.sizes_before = Costs { model_bytes, activation_bytes, ..Costs::default() };
        }
    }
}

impl Held<'_> {
    /// Whether the accepted run is this one's own, and not just the nearest.
    pub fn is_own(&self) -> bool {
        self.accepted.is_some_and(|run| self.now.is_same_run(&run.facts))
    }

    /// Gives each case of `record` its accepted answer, and tells what differs.
    pub fn compare(&self, record: &mut Record) -> Changes {
        let nothing = AcceptedRun { facts: self.now.clone(), cases: BTreeMap::new() };
        Changes::between(self.accepted.unwrap_or(&nothing), &self.now, record)
    }

    /// As [`Self::compare`], with the verdict.
    pub fn judge_answers(&self, record: &mut Record) -> Check {
        let mut check = self.compare(record).check();
        check.message += &self.runtime_change();
        if matches!(self.placements().map(|since| since.placement), Some([None, Some(_)])) {
            check.message += "; --accept adds the operators that the accelerator takes";
        }
        check.message += &explain_changes(record).unwrap_or_default();
        check
    }

    /// `None` if the baseline does not say what this accelerator took.
    pub fn judge_placement(&self) -> Option<Check> {
        let check = self.placements().and_then(|since| placement::check(&since));
        let is_only_idle = self.is_idle && check.iter().all(|check| check.passed);
        let idle =
            is_only_idle.then(|| Check::none_allowed(placement::GATE, 1, placement::IDLE.into()));
        Some(self.explained(idle.or(check)?))
    }

    fn placements(&self) -> Option<SinceAccepted> {
        let run = self.accepted.filter(|run| self.now.has_accelerator_of(&run.facts))?;
        let mut since = self.since(None)?;
        // What a CPU runtime calls delegated, as XNNPACK does, is on the CPU too.
        if let Some(now) = since.placement[1].as_mut().filter(|_| self.now.has_left(&run.facts)) {
            for (kind, count) in std::mem::take(&mut now.delegated) {
                *now.fallback.entry(kind).or_default() += count;
            }
        }
        Some(since)
    }

    /// A verdict without a value is that of a gate with no accepted figure.
    pub fn judge_figures(&self, gates: &FigureGates, trial: &Trial) -> Vec<Check> {
        let Some(now) = &trial.figures else { return Vec::new() };
        let mut checks = gates.judge(now, self.figures());
        // Another runtime's figures cannot pass this one, but they can show why it must not pass.
        if let Some(run) = self.accepted.filter(|run| self.now.may_replace(&run.facts)) {
            for (own, lent) in checks.iter_mut().zip(gates.judge(now, &run.facts.figures)) {
                if !lent.passed {
                    *own = lent;
                }
            }
        }
        checks.into_iter().map(|check| self.explained(check)).collect_vec()
    }

    /// `now` has the figures that were measured for the gates, if any.
    fn since(&self, now: Option<&SteadyFigures>) -> Option<SinceAccepted> {
        let runs = [&self.accepted?.facts, &self.now];
        let figures = [now.and_then(|now| figures::on_machine_of(now, self.figures())), now];
        Some(SinceAccepted {
            held_to: runs[0].title(),
            runtime: runs.map(|run| run.runtime.clone()),
            model_sha256: runs.map(|run| run.model_sha256.clone()),
            placement: runs.map(|run| run.placement.clone()),
            median_ms: figures.map(|side| side?.median_ms()),
            memory_mb: figures.map(|side| side?.memory_mb()),
        })
    }

    /// Another run's figures say nothing of this one.
    pub fn figures(&self) -> &[SteadyFigures] {
        self.accepted.filter(|_| self.is_own()).map_or(&[], |run| &run.facts.figures)
    }

    fn explained(&self, mut check: Check) -> Check {
        if !check.passed {
            check.message += &self.runtime_change();
        }
        check
    }

    /// The end of a verdict.
    fn runtime_change(&self) -> String {
        let Some(since) = self.since(None) else { return String::new() };
        let lender = (!self.is_own()).then(|| format!("it is held to {}", since.held_to));
        lender.into_iter().chain(since.runtime_change()).map(|part| format!("; {part}")).join("")
    }
}

impl Answer {
    /// `None` for a case without a prediction, which fails its run.
    fn of(case: &Case) -> Option<Self> {
        Some(Self {
            content_hash: case.source_hash,
            input_hash: case.input_hash,
            prediction: case.predicted()?,
            scores: case.known_scores().into_iter().collect(),
        })
    }

    fn has_scores_of(&self, case: &Case) -> bool {
        Self::of(case).is_some_and(|new| new.scores == self.scores)
    }
}

/// Whether a case that the run lacks is gone from the data, and not just left out by a flag.
fn covers_all_data(header: &Header) -> bool {
    let last = header.data.cases.saturating_sub(1);
    header.selection.would_reach(last) && header.data.options.range.is_none()
}
