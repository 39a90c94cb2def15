//! Counts the different answers that each input has got.

use std::iter::zip;

use crate::metrics::top_classes;
use crate::record::Hash;
use crate::record::soak::{Answers, Moment, Onset};

/// The answers that are told apart for one input. Any further ones are counted as one.
const KEPT: usize = 3;

pub struct Answer {
    /// Of the case's own scores.
    pub output: Hash,
    /// Of every output. The run's own answer lacks it.
    pub all: Option<Hash>,
    pub scores: Vec<f32>,
}

struct Variant {
    /// `None` stands for all those that were not kept.
    answer: Option<Answer>,
    count: u64,
    /// `None` for the first answer.
    onset: Option<Onset>,
}

struct Input {
    id: usize,
    /// In the order of their coming.
    variants: Vec<Variant>,
}

impl Input {
    /// The place of the answer that the others are held to.
    fn usual(&self) -> usize {
        let repeated = |variant: &Variant| variant.count > 1 && variant.answer.is_some();
        self.variants.iter().position(repeated).unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Tally {
    /// Without one, answers must have the same bytes.
    tolerance: Option<f64>,
    inputs: Vec<Input>,
    /// Without the counts of odd answers, which a later answer can change.
    running: Answers,
}

impl Tally {
    pub fn new(tolerance: Option<f64>) -> Self {
        Self { tolerance, ..Self::default() }
    }

    /// The most that it keeps for one input.
    pub fn bytes_a_case(classes: usize) -> usize {
        (KEPT + 1) * size_of::<Variant>() + KEPT * classes * size_of::<f32>()
    }

    pub fn add_case(&mut self, id: usize, first: Option<Answer>) {
        let first = first.map(|answer| Variant { answer: Some(answer), count: 1, onset: None });
        self.inputs.push(Input { id, variants: Vec::from_iter(first) });
    }

    /// Takes an answer to the case at `place`, and tells whether it is not the usual one so far.
    pub fn add(&mut self, place: usize, answer: Answer, at: Moment) -> bool {
        let (input, running) = (&mut self.inputs[place], &mut self.running);
        let Some(Variant { answer: Some(first), .. }) = input.variants.first() else {
            input.variants.push(Variant { answer: Some(answer), count: 1, onset: None });
            return false;
        };
        running.compared += 1;
        let is_it = |known: &Answer| match self.tolerance {
            Some(tolerance) => f64::from(difference(known, &answer)) <= tolerance,
            None => {
                known.output == answer.output && known.all.is_none_or(|it| answer.all == Some(it))
            }
        };
        let found = input.variants.iter().position(|it| it.answer.as_ref().is_none_or(is_it));
        running.largest_difference = running.largest_difference.max(difference(first, &answer));
        running.changes_predictions |=
            found != Some(0) && top_classes(&first.scores, 1) != top_classes(&answer.scores, 1);
        match found.map(|found| &mut input.variants[found]) {
            Some(variant) => {
                variant.count += 1;
                variant.answer.iter_mut().for_each(|known| known.all = answer.all);
            }
            None => {
                let onset = Some(Onset { at, answer: running.compared, case: input.id });
                let answer = (input.variants.len() < KEPT).then_some(answer);
                input.variants.push(Variant { answer, count: 1, onset });
            }
        }
        found != Some(input.usual())
    }

    pub fn answers(&self) -> Answers {
        let mut answers = self.running.clone();
        for input in &self.inputs {
            let usual = input.usual();
            for (_, variant) in input.variants.iter().enumerate().filter(|(at, _)| *at != usual) {
                let Some(onset) = variant.onset else {
                    answers.odd_firsts += 1;
                    answers.odd_first_case.get_or_insert(input.id);
                    continue;
                };
                answers.odd += variant.count;
                answers.began = answers.began.filter(|it| it.answer < onset.answer).or(Some(onset));
            }
        }
        answers
    }
}

/// The largest between two scores. It is finite, since JSON has no infinity.
fn difference(one: &Answer, other: &Answer) -> f32 {
    let between = |(a, b): (&f32, &f32)| match a == b || a.is_nan() && b.is_nan() {
        true => 0.0,
        false => (a - b).abs().min(f32::MAX),
    };
    match one.scores.len() == other.scores.len() {
        true => zip(&one.scores, &other.scores).map(between).fold(0.0, f32::max),
        false => f32::MAX,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(score: f32, all: Option<u64>) -> Answer {
        let output = Hash(score.to_bits().into());
        Answer { output, all: all.map(Hash), scores: vec![score, 2.5] }
    }

    /// One input gets `first` in the run, and then the `later` scores.
    fn tally(tolerance: Option<f64>, first: Option<f32>, later: &[f32]) -> Answers {
        let mut tally = Tally::new(tolerance);
        tally.add_case(7, first.map(|score| answer(score, None)));
        for (inferences, &score) in (1..).zip(later) {
            tally.add(0, answer(score, Some(0)), Moment { inferences, seconds: 0.0 });
        }
        tally.answers()
    }

    fn counts(answers: Answers) -> (u64, Option<u64>, usize) {
        (answers.odd, answers.began.map(|onset| onset.at.inferences), answers.odd_firsts)
    }

    #[test]
    fn the_odd_answer_is_told_from_the_usual_one() {
        let of = |later: &[f32]| counts(tally(None, Some(1.0), later));
        assert_eq!(of(&[1.0, 1.0, 1.0]), (0, None, 0));
        assert_eq!(of(&[2.0, 1.0, 1.0]), (1, Some(1), 0));
        assert_eq!(of(&[2.0, 2.0, 2.0, 1.0]), (3, Some(1), 0));
        assert_eq!(of(&[1.0, 2.0, 2.0, 2.0]), (3, Some(2), 0));
        assert_eq!(of(&[2.0, 2.0, 2.0]), (0, None, 1));
        assert_eq!(of(&[2.0, 2.0, 3.0]), (1, Some(3), 1));
        assert_eq!(of(&[2.0, 3.0, 4.0, 5.0, 6.0, 7.0]), (6, Some(1), 0));
    }

    #[test]
    fn a_resumed_run_takes_the_soak_s_first_answer() {
        let answers = tally(None, None, &[1.0, 1.0, 3.0]);
        assert_eq!((answers.compared, answers.largest_difference), (2, 2.0));
        assert!(answers.changes_predictions);
        assert_eq!(counts(answers), (1, Some(3), 0));
    }

    #[test]
    fn a_tolerance_is_from_the_first_answer_and_never_covers_a_nan() {
        let of = |later: &[f32]| counts(tally(Some(0.5), Some(1.0), later));
        assert_eq!(of(&[1.25, 0.5, 1.5]), (0, None, 0));
        assert_eq!(of(&[1.25, 1.5, 1.75]), (1, Some(3), 0));
        assert_eq!(of(&[1.0, f32::NAN]), (1, Some(2), 0));
    }

    #[test]
    fn another_output_counts_too() {
        let mut tally = Tally::new(None);
        tally.add_case(0, Some(answer(1.0, None)));
        let odd = [5, 5, 6].map(|all| tally.add(0, answer(1.0, Some(all)), Moment::default()));
        assert_eq!((odd, tally.answers().odd), ([false, false, true], 1));
    }
}
