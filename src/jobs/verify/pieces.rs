//! Looks for what single operators hide, such as a bad fusion or a reused buffer.
//!
//! A piece is not compared with the engine, from which sound rounding drifts away layer by layer.
//! It is compared with the same runtime's results for its operators one at a time.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;

use super::bounds::{BIAS, BiasBound, Largest};
use super::errors::{Finding, Tally};
use super::runner::{self, Runner, select};
use super::subject::{Subject, channel_axis};
use crate::record::verification::{Pieces, Unit};
use crate::target::runtime::WorkerFault;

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

struct Search<'a, 'b> {
    subject: &'a mut Subject<'b>,
    states: HashMap<Piece, State>,
    /// For each piece that fails, the output that shows it.
    findings: HashMap<Piece, (String, Finding)>,
}

impl Subject<'_> {
    /// `sound` tells which operators passed alone. `progress` hears how many are behind.
    pub fn judge_pieces(
        &mut self,
        mut sound: Vec<bool>,
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Pieces> {
        let mut search = Search { subject: self, states: HashMap::new(), findings: HashMap::new() };
        // Rounding can hide much in a long piece, so each difference is first traced to its source.
        search.grow(State::Differs, &mut sound, progress)?;
        search.grow(State::Fails, &mut sound, progress)?;
        let count = |state| search.states.values().filter(|&&other| other >= state).count();
        Ok(Pieces {
            judged: count(State::Same),
            differing: count(State::Differs),
            not_judged: search.states.len() - count(State::Same),
        })
    }
}

impl Search<'_, '_> {
    /// Runs ever longer pieces, and shrinks each that is as bad as `alarm`.
    fn grow(
        &mut self,
        alarm: State,
        sound: &mut [bool],
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let operators = &self.subject.cutter.operators;
        let read: HashSet<_> = operators.iter().flat_map(|operator| &operator.inputs).collect();
        let is_last = |end: usize| !operators[end].outputs.iter().any(|name| read.contains(name));
        let stride = sound.len().div_ceil(STOPS);
        let mut usable = sound.to_vec();
        let mut passed = 0;
        for end in 1..sound.len() {
            // No later piece would hold this operator's result, or would show it less well.
            let is_interrupted =
                is_last(end) || !usable.get(end + 1).is_some_and(|&next| next) || is_last(end + 1);
            if end - passed < stride && !is_interrupted {
                continue;
            }
            loop {
                progress(end)?;
                let pieces = (passed + 1..=end).map(|end| {
                    self.leading_to(end, (0..end).filter(|&place| usable[end] && usable[place]))
                });
                let pieces = pieces.collect_vec();
                if pieces.last().is_none_or(|longest| self.state(longest) < alarm) {
                    break;
                }
                let Some(first) = pieces.into_iter().find(|piece| self.state(piece) >= alarm)
                else {
                    break;
                };
                let smallest = self.shrink(first, alarm);
                // Later pieces leave it out, so that they show what else there is.
                usable[smallest[0]] = false;
                if let Some((output, finding)) = self.findings.remove(&smallest) {
                    self.subject.blame(&smallest, &output, finding)?;
                    smallest
                        .iter()
                        .for_each(|&place| (usable[place], sound[place]) = (false, false));
                }
            }
            passed = end;
        }
        Ok(())
    }

    /// `end`, and those of `earlier` that lead to it.
    fn leading_to(&self, end: usize, earlier: impl DoubleEndedIterator<Item = usize>) -> Piece {
        let operators = &self.subject.cutter.operators;
        let mut needed: HashSet<_> = operators[end].inputs.iter().collect();
        let mut piece = vec![end];
        for place in earlier.rev() {
            if operators[place].outputs.iter().any(|name| needed.contains(name)) {
                needed.extend(&operators[place].inputs);
                piece.push(place);
            }
        }
        piece.reverse();
        piece
    }

    /// The smallest part of `piece` with the same end that is still as bad as `alarm`.
    fn shrink(&mut self, mut piece: Piece, alarm: State) -> Piece {
        let end = piece.pop().unwrap_or_default();
        let mut is_bad = |earlier: &[usize]| {
            let part = self.leading_to(end, earlier.iter().copied());
            (self.state(&part) >= alarm).then(|| part[..part.len() - 1].to_vec())
        };
        // Most such faults are between neighbours, so the short tails come first.
        let (mut good, mut bad) = (0, piece.len());
        while good + 1 < bad {
            let length = (2 * good).max(1).min((good + bad) / 2);
            match is_bad(&piece[piece.len() - length..]) {
                Some(_) => bad = length,
                None => good = length,
            }
        }
        piece = is_bad(&piece[piece.len() - bad..]).unwrap_or(piece);
        let dispensable = if piece.len() <= MAX_THINNED { piece.clone() } else { Vec::new() };
        for place in dispensable {
            let others = piece.iter().copied().filter(|&other| other != place).collect_vec();
            piece = is_bad(&others).unwrap_or(piece);
        }
        piece.push(end);
        piece
    }

    fn state(&mut self, piece: &Piece) -> State {
        let [.., _, last] = piece[..] else { return State::Same };
        if let Some(&state) = self.states.get(piece) {
            return state;
        }
        let mut worst = State::NotJudged;
        for output in &self.subject.cutter.operators[last].outputs {
            match self.run(piece, last, output) {
                Ok(state) => worst = worst.max(state),
                Err(finding) => {
                    self.findings.insert(piece.clone(), (output.clone(), *finding));
                    worst = State::Fails;
                    break;
                }
            }
        }
        self.states.insert(piece.clone(), worst);
        worst
    }

    fn run(&self, piece: &[usize], last: usize, output: &str) -> Result<State, Box<Finding>> {
        let Subject { cutter, known, stepwise, borrowed, references, job, .. } = &*self.subject;
        let computed = || piece.iter().flat_map(|&place| &cutter.operators[place].outputs);
        let names = cutter.inputs(piece);
        let cases = stepwise.iter().enumerate().filter_map(|(number, case)| {
            let is_own = !computed().any(|name| borrowed.contains(&(number, name.clone())));
            Some((select(case, &names).filter(|_| is_own)?, case.get(output)?.clone()))
        });
        let cases = cases.collect_vec();
        let Some((first, _)) = cases.first() else { return Ok(State::NotJudged) };
        let failure = |error| Finding::failure(&error, first.clone(), None);
        let file = cutter.cut(piece, known);
        let model =
            match file.and_then(|file| runner::load(&file, output, job.cut_options(piece.len()))) {
                Ok(model) => model,
                Err(error) if error.is::<WorkerFault>() => return Err(failure(error).into()),
                Err(error) => {
                    log::debug!("the piece {piece:?} is refused: {error:#}");
                    return Ok(State::NotJudged);
                }
            };
        let mut runner = Runner::new(&*model).map_err(failure)?;
        let largest = match references[output].1.largest {
            Largest::Steps { steps, bias } => Largest::Steps {
                steps,
                bias: bias.map(|own| BiasBound { steps: own.steps.max(BIAS), ..own }),
            },
            relative => relative,
        };
        let info = &known[output];
        let mut tally = Tally::new(largest, info, channel_axis(&cutter.operators[last], info));
        for (inputs, expected) in cases {
            match runner.run(&inputs) {
                Ok(actual) => tally.add(inputs, expected, actual, |inputs| {
                    self.subject.spread(piece, output, inputs)
                }),
                Err(error) => return Err(Finding::failure(&error, inputs, Some(expected)).into()),
            }
        }
        let is_beyond_floats = tally.exceeds_own_bound;
        match tally.finish() {
            Some((_, Some(finding))) => Err(finding.into()),
            Some((errors, None))
                if is_beyond_floats || (errors.unit == Unit::Steps && errors.differing > 0) =>
            {
                Ok(State::Differs)
            }
            _ => Ok(State::Same),
        }
    }
}
