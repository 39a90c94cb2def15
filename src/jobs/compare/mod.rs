//! Compares two sides, each a model or a saved run, case by case and layer by layer.
//!
//! Every side comes down to a run record, and two of those are judged. Two models on one machine
//! run in step, so that each case is decoded once and all of its scores can be compared.

mod in_step;
mod layers;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

pub use self::in_step::in_step;
use super::assumption::{self, Question};
use super::executor::{Executor, Observer, Task};
use super::run::{RunJob, Site};
use crate::judge::Observed;
use crate::judge::{self, ClassMap, ComparisonGates, Gates, has_same_listing};
use crate::metrics::ErrorSums;
use crate::record::comparison::Comparison;
use crate::record::comparison::Proof;
use crate::record::{Header, Record, Selection};
use crate::resolve::{SIDES, Side};
use crate::run::{Run, origin};

/// A comparison that has passed every check that can be made before it starts.
pub struct CompareJob {
    pub sides: [Source; 2],
    gates: ComparisonGates,
}

/// Where one side's record comes from.
pub enum Source {
    Run(Box<RunJob>),
    Record(Box<Record>),
}

impl CompareJob {
    /// Each side comes with where it runs, and with what its errors start, if anything. `chosen` are
    /// the cases to keep of a side that is a record.
    pub fn resolve(
        [a, b]: [Side; 2],
        executors: [&Executor; 2],
        names: [Option<&'static str>; 2],
        chosen: &Selection,
        gates: &ComparisonGates,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let open = |side: Side, index: usize, dataset| {
            let source = match side {
                Side::Model(mut plan) => {
                    // Models on two machines meet as records.
                    plan.spec.model.scoring.all_scores |=
                        gates.shared.drift.max_score_error.is_some();
                    RunJob::open(*plan, executors[index], dataset).map(Box::new).map(Source::Run)
                }
                Side::Record(record) => keep_chosen(record, chosen, gates).map(Source::Record),
            };
            source.map_err(|error| names[index].into_iter().fold(error, anyhow::Error::context))
        };
        let a = open(a, 0, None)?;
        let dataset = a.run_here().map(|run| Arc::clone(&run.setup.feed.dataset));
        let mut sides = [a, open(b, 1, dataset)?];
        // What can be refused is refused before a model spends time.
        if let [Some(a), Some(b)] = sides.each_ref().map(Source::run_here) {
            let [a, b] = [a, b].map(|run| run.setup.feed.dataset.features());
            ensure!(
                a == b || a.is_empty() || b.is_empty(),
                "the two models do not take the same columns in the same order, so their cases cannot \
                 be paired. A model without feature_names metadata takes them in the file's order"
            );
        }
        if let [Some(a), Some(b)] = sides.each_ref().map(Source::header) {
            let is_stored = sides.each_ref().map(|side| side.job().is_none());
            judge::require_same_values([a, b], is_stored)?;
            if is_stored != [true; 2] && has_same_listing(a, b) {
                ClassMap::new(a, b, &sides[0].labels_beside(&sides[1]))?;
            }
            gates.check_fits([a, b])?;
        }
        let mut jobs = sides.each_mut().map(|side| match side {
            Source::Run(job) => Some(&mut **job),
            Source::Record(_) => None,
        });
        assumption::test(&mut jobs, Question::Comparison(gates), observer)?;
        Ok(Self { sides, gates: gates.clone() })
    }

    /// Every file that the models' runs read.
    pub fn input_files(&self) -> Result<Vec<PathBuf>> {
        self.sides.iter().filter_map(Source::job).map(RunJob::input_files).flatten_ok().collect()
    }

    /// One machine makes the whole comparison if it runs both models. Otherwise each gives a record.
    pub fn execute(self, layers: bool, observer: &dyn Observer) -> Result<Comparison> {
        observer.check_inputs(&self.input_files()?)?;
        let Self { sides, gates } = self;
        match sides.each_ref().map(|side| side.job().map(|job| &job.site)) {
            [Some(Site::Here(a)), Some(Site::Here(b))] => {
                let progress = &mut |done, all| {
                    observer.progress(done, all);
                    observer.check_interrupt()
                };
                return in_step([a, b], layers, &gates, progress);
            }
            [Some(Site::Board(board, a)), Some(Site::Board(other, b))] if board == other => {
                let task = Task::Compare { plans: [a.clone(), b.clone()], layers, gates };
                let comparison: Comparison =
                    Executor::Board(board.clone()).perform(task, observer)?;
                return comparison.verify().map(|()| comparison);
            }
            [Some(_), Some(_)] => ensure!(
                !layers,
                "--layers needs both models on one machine: give --board for both sides, or for neither"
            ),
            _ => ensure!(!layers, "--layers needs two models: a record keeps no layers"),
        }
        let borrows = sides.each_ref().map(|side| side.job().map(|job| job.plan().borrows_model));
        let watched = sides[1].job().filter(|_| gates.any());
        let overflow = watched.map_or(Ok(None), |job| overflow(job, observer))?;
        let [a, b] = sides;
        let records =
            [a.record(observer).context(SIDES[0])?, b.record(observer).context(SIDES[1])?];
        judged(records, borrows, &gates, None, overflow.as_ref())
    }
}

/// A tensor of the job's model that does not fit float16. The engine looks for it here, wherever
/// the job runs.
pub fn overflow(job: &RunJob, observer: &dyn Observer) -> Result<Option<Proof>> {
    layers::overflow(job.plan(), job.here().map(|run| &run.setup), &|| observer.check_interrupt())
}

/// The comparison of the `records`. Stored scores that pass are tied to their model and inputs.
/// `borrows` tells of each side that was run whether its model is the other's.
fn judged(
    records: [Record; 2],
    borrows: [Option<bool>; 2],
    gates: &ComparisonGates,
    all_scores: Option<ErrorSums>,
    overflow: Option<&Proof>,
) -> Result<Comparison> {
    let stored = izip!(&records, borrows).filter(|(record, _)| record.header.has_stored_scores());
    let stored =
        stored.filter_map(|(record, borrows)| borrows.map(|it| (record.clone(), it))).collect_vec();
    let [a, b] = records;
    let observed = Observed { is_stored: borrows.map(|run| run.is_none()), all_scores, overflow };
    let comparison = judge::compare(a, b, gates, observed)?;
    if comparison.passed() {
        stored.iter().for_each(|(record, borrows)| origin::note(record, *borrows));
    }
    Ok(comparison)
}

impl Source {
    pub fn job(&self) -> Option<&RunJob> {
        match self {
            Self::Run(job) => Some(job),
            Self::Record(_) => None,
        }
    }

    /// The side as it was resolved, to run it later.
    pub fn into_side(self) -> Side {
        match self {
            Self::Run(job) => Side::Model(Box::new(job.plan().clone())),
            Self::Record(record) => Side::Record(record),
        }
    }

    fn record(self, observer: &dyn Observer) -> Result<Record> {
        match self {
            Self::Run(job) => job.record(observer),
            Self::Record(record) => Ok(*record),
        }
    }

    fn run_here(&self) -> Option<&Run> {
        self.job()?.here()
    }

    /// Unknown until a board has started.
    fn header(&self) -> Option<&Header> {
        match self {
            Self::Run(job) => Some(&job.here()?.header),
            Self::Record(record) => Some(&record.header),
        }
    }

    /// Both sides' labels of each case id that has both.
    fn labels_beside(&self, other: &Self) -> Vec<(usize, usize)> {
        let [a, b] = [self, other].map(|side| match side {
            Self::Run(_) => {
                let labels = side.run_here().and_then(|run| run.setup.subject.labels.clone());
                labels.into_iter().flatten().enumerate().collect_vec()
            }
            Self::Record(record) => {
                record.cases.iter().filter_map(|case| Some((case.id, case.label?))).collect()
            }
        });
        let joined = a.into_iter().merge_join_by(b, |a, b| a.0.cmp(&b.0));
        joined.filter_map(|case| case.both()).map(|((_, a), (_, b))| (a, b)).collect()
    }
}

/// Leaves `record` with the cases that the user chose, if any.
fn keep_chosen(
    mut record: Box<Record>,
    selection: &Selection,
    gates: &ComparisonGates,
) -> Result<Box<Record>> {
    if *selection == Selection::default() || *selection == record.header.selection {
        return Ok(record);
    }
    let all = record.header.data.cases;
    let place_of = |id| record.cases.binary_search_by_key(&id, |case| case.id);
    let case_of = |id| Some(&record.cases[place_of(id).ok()?]);
    let name_of = |id| case_of(id).map(|case| case.name.clone()).unwrap_or_default();
    let label_of = |id| case_of(id).and_then(|case| case.label).unwrap_or(usize::MAX);
    let labels = (0..all).map(label_of).collect_vec();
    let ids = selection.ids_among(all, name_of, || labels.clone())?;
    record.cases.retain(|case| ids.binary_search(&case.id).is_ok());
    record.skipped.retain(|case| ids.binary_search(&case.id).is_ok());
    let held = record.cases.len() + record.skipped.len();
    ensure!(
        held == ids.len() || !gates.any(),
        "the record holds {held} of the {} cases chosen, and a gate must judge them all: choose \
         cases that it holds, or run it again",
        ids.len()
    );
    record.header.classes_left_out = selection.classes_left_out(&labels);
    (record.header.selection, record.header.planned) = (selection.clone(), held);
    Ok(record)
}
