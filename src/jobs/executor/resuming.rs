//! Makes one stream of events of a run on a board, however often the board drops.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};

use anyhow::{Result, bail};

use super::{Emit, Observer, Task, try_on};
use crate::record::{Hash, Header};
use crate::resolve::Plan;
use crate::run::{Event, Resume};
use crate::target::board::Board;

/// A run tests that its runtime repeats its answers only on cases that it has run itself, so one
/// that goes on gets at least these.
const LEAST_CASES: usize = 32;

/// As [`crate::run::Run::execute`].
pub fn run(
    board: &Board,
    plan: &Plan,
    begun: Option<&Resume>,
    observer: &dyn Observer,
    emit: Emit,
) -> Result<()> {
    let seen = RefCell::new(Seen::default());
    // Another process would not show what the first had come to.
    let repeatable = || !seen.borrow().is_soaking;
    board.persist(observer, &repeatable, &mut |board| {
        let resume = begun.cloned().or_else(|| seen.borrow().resume());
        let task = Task::Run(Box::new(plan.clone()), resume.map(Box::new));
        try_on(board, task, observer, &mut |event| {
            let is_new = seen.borrow_mut().add(&event, board)?;
            if is_new { emit(event) } else { Ok(()) }
        })
    })
}

/// What has been passed on. An answer stays, whatever the same case gets after a drop.
#[derive(Default)]
struct Seen {
    header: Option<Header>,
    /// The id of each finished case, and its source hash unless it was skipped.
    cases: Vec<(usize, Option<u64>)>,
    last_inputs: Option<usize>,
    /// The kinds of event that a run has once.
    singles: HashSet<Discriminant<Event>>,
    is_soaking: bool,
}

impl Seen {
    /// Whether `event` is news.
    fn add(&mut self, event: &Event, board: &Board) -> Result<bool> {
        let mut finish = |id, source| {
            let is_new = self.cases.last().is_none_or(|&(last, _)| last < id);
            self.cases.extend(is_new.then_some((id, source)));
            is_new
        };
        Ok(match event {
            Event::Case { case, .. } => finish(case.id, Some(case.source_hash.0)),
            Event::Skipped(case) => finish(case.id, None),
            Event::Inputs(id, _) => {
                let is_new = self.last_inputs < Some(*id);
                self.last_inputs = self.last_inputs.max(Some(*id));
                is_new
            }
            Event::Started(header) => {
                let Some(first) = &self.header else {
                    self.header = Some(Header::clone(header));
                    return Ok(true);
                };
                if let Some(what) = first.difference(header) {
                    let host = board.host();
                    bail!("the run cannot go on after the drop: {what} differs on {host} now");
                }
                false
            }
            Event::Soak(_) => {
                self.is_soaking = true;
                true
            }
            Event::Graph(_) | Event::Repeated(_) | Event::Profile(_) => {
                self.singles.insert(discriminant(event))
            }
        })
    }

    fn resume(&self) -> Option<Resume> {
        let header = self.header.clone()?;
        let finished = self.cases.len().min(header.planned.saturating_sub(LEAST_CASES));
        let cases = &self.cases[..finished];
        let skipped = cases.iter().filter(|case| case.1.is_none()).map(|case| case.0).collect();
        let sources = Hash::of_numbers(cases.iter().filter_map(|case| case.1));
        Some(Resume { header, finished, skipped, sources, has_scores: true, is_retry: true })
    }
}
