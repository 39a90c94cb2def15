//! Ends a run on another runtime by giving it a few of its cases again, in another order.

use anyhow::Result;

use super::Scored;
use crate::metrics::is_same_answer;
use crate::record::Repeats;
use crate::resolve::Setup;

/// Why a case is worth repeating, and the most cases for each reason.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    /// Its prediction is not the reference's, so a verdict is about to blame it on something.
    Changed,
    /// A runtime that returns an earlier output shows only between unlike answers.
    NewClass,
    Wrong,
    First,
}

const MOST: [(Reason, usize); 4] =
    [(Reason::Changed, 8), (Reason::NewClass, 6), (Reason::Wrong, 4), (Reason::First, 2)];

struct Answer {
    id: usize,
    class: Option<usize>,
    scores: Vec<f32>,
}

/// The answers that will be asked for again.
pub struct Repeater<'a> {
    setup: &'a Setup,
    is_needed: bool,
    kept: Vec<(Reason, Answer)>,
    /// A runtime that wears out shows it here.
    last: Option<Answer>,
}

impl<'a> Repeater<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let classifier = setup.classifier();
        let is_needed = !classifier.is_on_engine() && classifier.model.stored_scores().is_none();
        Self { setup, is_needed, kept: Vec::new(), last: None }
    }

    /// Takes each case in turn. `has_changed` tells of a change that the plan does not show.
    pub fn add(&mut self, Scored { case, dequantized, .. }: &Scored, has_changed: bool) {
        if !self.is_needed {
            return;
        }
        let (class, earlier) = (case.best_class(), self.setup.plan.earlier.get(&case.source_hash));
        let applies = |reason| match reason {
            Reason::Changed => {
                has_changed
                    || case.misses_expected()
                    || earlier.is_some_and(|earlier| Some(earlier) != case.predicted().as_ref())
            }
            Reason::NewClass => self.kept.iter().all(|(_, kept)| kept.class != class),
            Reason::Wrong => case.misses_label(),
            Reason::First => true,
        };
        let count = |reason| self.kept.iter().filter(|(kept, _)| *kept == reason).count();
        let reason =
            MOST.into_iter().find(|&(reason, most)| count(reason) < most && applies(reason));
        let answer = Answer { id: case.id, class, scores: dequantized.clone() };
        match reason {
            Some((reason, _)) => self.kept.push((reason, answer)),
            None => self.last = Some(answer),
        }
    }

    /// `None` if no case needed it.
    pub fn repeat(self) -> Result<Option<Repeats>> {
        let kept = self.kept.into_iter().map(|(_, answer)| answer);
        let answers = Vec::from_iter(kept.chain(self.last));
        if answers.is_empty() {
            return Ok(None);
        }
        let (setup, mut differing) = (self.setup, Vec::new());
        let mut session = setup.classifier().model.session()?;
        for Answer { id, scores, .. } in answers.iter().rev() {
            let again = setup.run_case(&mut *session, &setup.read(*id)?)?;
            if !is_same_answer(scores, &again.dequantized, setup.classifier().facts.step()) {
                differing.push(*id);
            }
        }
        drop(session);
        setup.classifier().model.confirm_results()?;
        differing.sort_unstable();
        Ok(Some(Repeats { cases: answers.len(), differing }))
    }
}
