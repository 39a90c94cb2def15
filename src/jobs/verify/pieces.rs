//! Looks for what single operators hide, such as a bad fusion or a reused buffer.
//!
//! A piece is not compared with the engine, from which sound rounding drifts away layer by layer.
//! It is compared with the same runtime's results for its operators one at a time.

use std::collections::HashSet;
use std::iter::successors;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::Progress;
use super::experiment::{Case, Observed, Subgraph};
use super::runner::{self, select};
use super::verifier::Verifier;
use crate::record::verification::{Pieces, Unit, Verdict};
use crate::target::runtime::compile;

/// A growing piece is run about this often on its way through the model.
const STOPS: usize = 24;
/// In a piece of at most this many operators, each one is tried to be left out.
const MAX_THINNED: usize = 16;

/// Places in the list of operators, in order. Each operator leads to the last.
type Piece = Vec<usize>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    NotJudged,
    Same,
    /// By no more than rounding.
    Differs,
    Fails,
}

impl State {
    fn of(seen: &Observed) -> Self {
        let has_steps = seen.errors.is_some_and(|errors| errors.unit == Unit::Steps);
        match seen.verdict() {
            Verdict::NotJudged => Self::NotJudged,
            Verdict::Rounding if has_steps || seen.exceeds_own_bound => Self::Differs,
            Verdict::Exact | Verdict::Rounding => Self::Same,
            _ => Self::Fails,
        }
    }
}

impl Verifier<'_> {
    /// This is the second half of the steps that `progress` hears.
    pub fn judge_pieces(&mut self, progress: Progress) -> Result<()> {
        let count = self.operators.len();
        for place in 0..count {
            progress(count, 2 * count)?;
            self.judge_in_company(place)?;
        }
        // Rounding can hide much in a long piece, so each difference is first traced to its source.
        let mut sound =
            self.operators.iter().map(|one| one.verdict <= Verdict::Imprecise).collect_vec();
        self.grow(State::Differs, &mut sound, progress)?;
        self.grow(State::Fails, &mut sound, progress)
    }

    pub fn pieces(&self) -> Pieces {
        let count = |state| self.tried.values().filter(|seen| State::of(seen) >= state).count();
        let judged = count(State::Same);
        Pieces { judged, differing: count(State::Differs), not_judged: self.tried.len() - judged }
    }

    /// `end`, and those of `earlier` that lead to it.
    pub fn leading_to(&self, end: usize, earlier: impl DoubleEndedIterator<Item = usize>) -> Piece {
        runner::leading_to(self.cutter, end, earlier, |_| false)
    }

    /// What the operators of `part` gave one at a time. `whole` keeps all of the model's inputs.
    pub fn stepwise_cases(&self, part: &Subgraph, whole: bool) -> Vec<Case> {
        let names = self.cutter.inputs(&part.piece);
        let computed = part.piece.iter().flat_map(|&place| &self.cutter.operators[place].outputs);
        let case = |(number, case)| {
            let is_borrowed = |name: &String| self.borrowed.contains(&(number, name.clone()));
            let inputs = select(case, &names).filter(|_| !computed.clone().any(is_borrowed))?;
            let expected = case.get(&part.output)?.clone();
            Some((if whole { case.clone() } else { inputs }, Some(expected)))
        };
        self.stepwise.iter().enumerate().filter_map(case).collect()
    }

    /// Judges an operator that does not load alone inside the smallest piece that does.
    fn judge_in_company(&mut self, place: usize) -> Result<()> {
        let Verifier { cutter, operators: rows, references, .. } = &*self;
        let is_usable = |&other: &usize| {
            let mut outputs = cutter.operators[other].outputs.iter();
            rows[other].verdict != Verdict::Fault
                && outputs.all(|name| references.contains_key(name))
        };
        if rows[place].verdict != Verdict::NotJudged || !self.chosen[place] || !is_usable(&place) {
            return Ok(());
        }
        let reader = |&source: &usize| {
            let outputs = &cutter.operators[source].outputs;
            let reads = |&next: &usize| {
                outputs.iter().any(|name| cutter.operators[next].inputs.contains(name))
            };
            (source + 1..rows.len()).filter(is_usable).find(reads)
        };
        let ends = successors(Some(place), reader).collect_vec();
        let reaches = successors(Some(1), |&reach| (reach < rows.len()).then_some(2 * reach));
        let pieces = reaches.flat_map(|far| [(far, 0), (0, far), (far, far)]).map(|(back, on)| {
            let end = ends[on.min(ends.len() - 1)];
            self.leading_to(end, (place.saturating_sub(back)..end).filter(is_usable))
        });
        for piece in pieces.filter(|piece| piece.len() > 1).sorted_by_key(Vec::len) {
            if self.state(&piece)? == State::NotJudged {
                continue;
            }
            let seen = Rc::clone(&self.tried[&piece]);
            let (runtime, errors) = (seen.runtime.clone(), seen.errors);
            let output = self.operators[place].output.clone();
            self.note(place, &output, Observed { runtime, errors, ..Observed::default() });
            self.operators[place].judged_in =
                piece.iter().map(|&place| self.operators[place].operator).collect();
            return self.blame(place, &seen);
        }
        Ok(())
    }

    /// Runs ever longer pieces, and shrinks each that is as bad as `alarm`.
    fn grow(&mut self, alarm: State, sound: &mut [bool], progress: Progress) -> Result<()> {
        let operators = &self.cutter.operators;
        let read: HashSet<_> = operators.iter().flat_map(|operator| &operator.inputs).collect();
        let is_last = |end: usize| !operators[end].outputs.iter().any(|name| read.contains(name));
        let stride = sound.len().div_ceil(STOPS);
        let mut usable = sound.to_vec();
        let is_stop = |end: usize, passed: usize, usable: &[bool]| {
            // No later piece would hold this operator's result, or would show it less well.
            let is_interrupted =
                is_last(end) || !usable.get(end + 1).is_some_and(|&next| next) || is_last(end + 1);
            end - passed >= stride || is_interrupted
        };
        // These are the pieces to come, unless one is bad.
        let stops = successors(Some(0), |&last| {
            (last + 1..sound.len()).find(|&end| is_stop(end, last, sound))
        });
        let coming = stops
            .map(|end| self.leading_to(end, (0..end).filter(|&one| sound[end] && sound[one])))
            .filter(|piece| piece.len() > 1 && !self.tried.contains_key(piece))
            .filter_map(|piece| self.cutter.cut(&piece, &self.known).ok());
        let _ahead = compile::ahead(coming, &self.job.model.load.options());
        let mut passed = 0;
        for end in 1..sound.len() {
            if !is_stop(end, passed, &usable) {
                continue;
            }
            loop {
                progress(sound.len() + end, 2 * sound.len())?;
                let piece =
                    |end| self.leading_to(end, (0..end).filter(|&one| usable[end] && usable[one]));
                let pieces = (passed + 1..=end).map(piece).collect_vec();
                if self.state(&pieces[pieces.len() - 1])? < alarm {
                    break;
                }
                let mut first = 0;
                while self.state(&pieces[first])? < alarm {
                    first += 1;
                }
                let smallest = self.shrink(pieces[first].clone(), alarm)?;
                // Later pieces leave it out, so that they show what else there is.
                usable[smallest[0]] = false;
                let seen = Rc::clone(&self.tried[&smallest]);
                if seen.finding.is_some() {
                    self.blame(smallest[smallest.len() - 1], &seen)?;
                    // Small errors are still to be tried as a part of longer pieces.
                    for place in smallest.into_iter().filter(|_| seen.verdict() == Verdict::Fault) {
                        (usable[place], sound[place]) = (false, false);
                    }
                }
            }
            passed = end;
        }
        Ok(())
    }

    /// The smallest part of `piece` with the same end that is still as bad as `alarm`.
    fn shrink(&mut self, mut piece: Piece, alarm: State) -> Result<Piece> {
        let end = piece.pop().unwrap_or_default();
        let mut is_bad = |earlier: &[usize]| {
            let part = self.leading_to(end, earlier.iter().copied());
            anyhow::Ok((self.state(&part)? >= alarm).then(|| part[..part.len() - 1].to_vec()))
        };
        // Most such faults are between neighbours, so the short tails come first.
        let (mut good, mut bad) = (0, piece.len());
        while good + 1 < bad {
            let length = (2 * good).max(1).min((good + bad) / 2);
            match is_bad(&piece[piece.len() - length..])? {
                Some(_) => bad = length,
                None => good = length,
            }
        }
        piece = is_bad(&piece[piece.len() - bad..])?.unwrap_or(piece);
        let dispensable = if piece.len() <= MAX_THINNED { piece.clone() } else { Vec::new() };
        for place in dispensable {
            let others = piece.iter().copied().filter(|&other| other != place).collect_vec();
            piece = is_bad(&others)?.unwrap_or(piece);
        }
        piece.push(end);
        Ok(piece)
    }

    fn state(&mut self, piece: &Piece) -> Result<State> {
        let [.., _, last] = piece[..] else { return Ok(State::Same) };
        if !self.tried.contains_key(piece) {
            let mut results = Vec::new();
            for output in &self.cutter.operators[last].outputs {
                let part = Subgraph::cut(piece, output);
                let seen = self.observe(&part, &self.stepwise_cases(&part, false))?;
                let answers =
                    if seen.finding.is_some() { seen.answers.clone() } else { Vec::new() };
                results.push(Rc::new(Observed { answers, ..seen }));
            }
            let worst = results.into_iter().rev().max_by_key(|seen| State::of(seen));
            self.tried.extend(worst.map(|worst| (piece.clone(), worst)));
        }
        Ok(self.tried.get(piece).map_or(State::NotJudged, |seen| State::of(seen)))
    }
}
