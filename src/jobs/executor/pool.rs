//! Shares a run's cases among the boards of a pool, and gives the events that one board would.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

use super::resuming;
use super::{Emit, Observer, Task};
use crate::dataset::Dataset;
use crate::record::{Header, Repeats, Shard};
use crate::resolve::Plan;
use crate::run::{Event, Resume};
use crate::target::board::Board;

const POLL: Duration = Duration::from_millis(10);

/// As [`crate::run::Run::execute`], on `board` and its spares.
pub fn run_on(
    board: &Board,
    plan: &Plan,
    begun: Option<&Resume>,
    observer: &dyn Observer,
    emit: Emit,
) -> Result<()> {
    let mut boards = Vec::new();
    if !board.spares.is_empty() && begun.is_none() {
        boards = board.living();
        boards.truncate(count_cases(plan).unwrap_or(usize::MAX));
    }
    if boards.len() < 2 {
        return resuming::run(boards.first().unwrap_or(board), plan, begun, observer, emit);
    }
    observer.check_inputs(&Task::Run(Box::new(plan.clone()), None).inputs()?.files)?;
    let whole = plan.spec.cases.shard.unwrap_or(Shard { index: 1, count: 1 });
    let failure = FirstFailure::default();
    let share = |at: usize| {
        let (mut plan, mut events) = (plan.clone(), Vec::new());
        let index = (whole.index - 1) * boards.len() + at + 1;
        plan.spec.cases.shard = Some(Shard { index, count: whole.count * boards.len() });
        failure.add(resuming::run(&boards[at], &plan, None, &failure, &mut |event| {
            events.push(event);
            Ok(())
        }));
        events
    };
    let shares = thread::scope(|scope| {
        let threads = (0..boards.len()).map(|at| scope.spawn(move || share(at))).collect_vec();
        while !threads.iter().all(|thread| thread.is_finished()) {
            failure.add(observer.check_interrupt());
            thread::sleep(POLL);
        }
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|share| share.unwrap_or_else(|panic| resume_unwind(panic))).collect_vec()
    });
    failure.0.into_inner().map_or(Ok(()), Err)?;
    join(shares, &boards, plan.spec.cases.shard)?.into_iter().try_for_each(emit)
}

/// `None` for a table that only the model tells how to read.
fn count_cases(plan: &Plan) -> Option<usize> {
    let ids = plan.selection().ids_in(&Dataset::open(&plan.spec.data).ok()?).ok()?;
    // A shard may have one case more than its fellows, into which the whole must be cut as finely.
    Some(ids.len() - usize::from(plan.spec.cases.shard.is_some()))
}

/// It ends the other shares.
#[derive(Default)]
struct FirstFailure(OnceLock<Error>);

impl FirstFailure {
    fn add(&self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| drop(self.0.set(error)));
    }
}

impl Observer for FirstFailure {
    fn check_interrupt(&self) -> Result<()> {
        ensure!(self.0.get().is_none(), "another share has failed");
        Ok(())
    }
}

fn join(shares: Vec<Vec<Event>>, boards: &[Board], shard: Option<Shard>) -> Result<Vec<Event>> {
    let (mut whole, mut repeats) = (None::<Box<Header>>, None::<Repeats>);
    let (mut graph, mut inputs, mut results, mut profile) = (None, Vec::new(), Vec::new(), None);
    for (events, board) in shares.into_iter().zip(boards) {
        for event in events {
            match (event, &mut whole) {
                (Event::Started(header), None) => whole = Some(header),
                (Event::Started(header), Some(whole)) => {
                    if let Some(what) = whole.difference(&header) {
                        let [first, other] = [&**whole, &*header].map(|it| it.backend.title());
                        bail!(
                            "the boards of a pool must be alike, and {what} differs between {} \
                             ({first}) and {} ({other})",
                            boards[0].host(),
                            board.host()
                        );
                    }
                    whole.add_hosts_of(&header);
                    whole.planned += header.planned;
                    whole.notes = whole.notes.drain(..).chain(header.notes).unique().collect();
                }
                (Event::Repeated(own), _) => {
                    let all = repeats.get_or_insert_default();
                    all.cases += own.cases;
                    all.differing.extend(own.differing);
                }
                (event @ Event::Graph(_), _) => graph = Some(event),
                (event @ Event::Profile(_), _) => profile = Some(event),
                (event @ Event::Inputs(..), _) => inputs.push(event),
                (event, _) => results.push(event),
            }
        }
    }
    let mut whole = whole.context("the run never started")?;
    whole.selection.shard = shard;
    let start = [Event::Started(whole)].into_iter().chain(graph).chain(inputs);
    Ok(start.chain(results).chain(profile).chain(repeats.map(Event::Repeated)).collect())
}
