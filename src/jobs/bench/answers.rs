//! Runs a model, and holds each answer to the first for that input and to the exact engine's.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::inputs::{BenchInputs, IndexedSpool, KINDS};
use crate::engine::Engine;
use crate::metrics::is_same_answer;
use crate::model::ModelInfo;
use crate::record::Hash;
use crate::record::benchmark::Answers;
use crate::target::runtime::Session;
use crate::tensor::{Tensor, Values};

/// How often the engine tries inputs that are off by a rounding step, to see how far that moves
/// its answers, and by what factor a runtime may go further.
const TRIALS: usize = 8;
const MARGIN: f32 = 3.0;
/// No answer is wrong within this share of the largest exact value, these steps or this distance.
/// Beyond the last two, answers are clearly apart.
const SHARE: f32 = 0.25;
const STEPS: f32 = 8.0;
const DISTANCE: f32 = 0.01;

pub struct AnswerChecker<'a> {
    pub inputs: BenchInputs,
    pub found: Answers,
    info: &'a ModelInfo,
    /// The first answer to each input. With state, to each call, as all before it count too.
    first: IndexedSpool,
    hashes: Vec<Hash>,
    /// Calls since the start, or since the reset.
    position: usize,
}

impl<'a> AnswerChecker<'a> {
    pub fn new(inputs: BenchInputs, info: &'a ModelInfo) -> Self {
        let (found, first, hashes) = (Answers::default(), IndexedSpool::new(), Vec::new());
        Self { inputs, found, info, first, hashes, position: 0 }
    }

    /// Runs the next input, and gives the runtime's own time for it.
    pub fn infer(&mut self, session: &mut dyn Session) -> Result<Duration> {
        // Each later pass starts anywhere, so that a fault with a period keeps to no one input.
        let (count, position) = (self.inputs.count, self.position);
        let pass = (position / count) as u64;
        let start = if pass == 0 { 0 } else { Hash::of(&pass.to_le_bytes()).0 % count as u64 };
        let input = (position + start as usize) % count;
        let inference = session.infer(self.inputs.get(input)?)?;
        self.position += 1;
        self.found.calls += 1;

        let answer = &inference.outputs.output;
        let (key, hash) =
            (if self.info.is_stateful { position } else { input }, Hash::of(answer.bytes()));
        if key == self.hashes.len() {
            self.first.write(key, answer.bytes())?;
            self.hashes.push(hash);
        } else if hash != self.hashes[key] {
            let quantization = self.info.output.quantization;
            let first = self.first_answer(key)?.dequantized(quantization);
            let step = quantization.map_or(0.0, |quantization| quantization.scale);
            if !is_same_answer(&first, &answer.dequantized(quantization), step) {
                self.found.changed += 1;
                self.found.first_changed.get_or_insert(self.found.calls);
            }
        }
        Ok(inference.time)
    }

    /// Repeats a few inputs, however short the timing was. A model with state repeats every call,
    /// since resets between timed calls would change their times.
    pub fn repeat(&mut self, session: &mut dyn Session, in_time: impl Fn() -> bool) -> Result<()> {
        let few = 2 * self.inputs.count.min(KINDS);
        while self.position < few && in_time() {
            self.infer(session)?;
        }
        let calls = if self.info.is_stateful { self.position } else { 1 };
        session.reset()?;
        self.position = 0;
        (0..calls).try_for_each(|_| self.infer(session).map(drop))
    }

    /// Finds the first answers that lie far beyond what rounding does to the engine's own, and those
    /// that repeat another input's where the engine tells the two clearly apart.
    pub fn hold_to(&mut self, engine: &Engine) -> Result<()> {
        let (own, exact) = (&self.info.output, &engine.info().output);
        ensure!(
            (own.element_type, &own.shape) == (exact.element_type, &exact.shape),
            "the runtime's output has another type or shape"
        );
        let count = self.inputs.count.min(self.hashes.len());
        // Without state, any inputs will do, and those from different places tell most.
        let stride = if self.info.is_stateful { 1 } else { count.div_ceil(KINDS) };
        let chosen = Vec::from_iter((0..count).step_by(stride).take(KINDS));
        let given = chosen.iter().map(|&key| self.first_answer(key));
        let given = given.collect::<Result<Vec<_>>>()?;
        let mut session = engine.session(1)?;
        let mut run = |trial: usize| -> Result<Vec<Vec<f32>>> {
            session.reset()?;
            let answer = |&input: &usize| {
                let tensors = self.inputs.get(input)?;
                engine.info().check_inputs(tensors)?;
                tensors.iter_mut().filter(|_| trial > 0).for_each(|tensor| nudge(tensor, trial));
                Ok(session.infer(tensors)?.output.dequantized(exact.quantization))
            };
            chosen.iter().map(answer).collect()
        };

        let expected = run(0)?;
        let largest = expected.iter().flatten().fold(0.0, |most, value| value.abs().max(most));
        let step = exact.quantization.map_or(0.0, |quantization| quantization.scale);
        let apart = (STEPS * step).max(DISTANCE);
        let floor = (SHARE * largest).max(apart);
        let off = |(at, given): (usize, &Tensor)| {
            (at, distance(&expected[at], &given.dequantized(exact.quantization)))
        };
        let mut wrong = Vec::from_iter(given.iter().enumerate().map(off));
        wrong.retain(|&(_, off)| off > floor);
        let mut alike = Vec::from_iter((0..given.len()).array_combinations::<2>());
        let gap = |a: usize, b: usize| distance(&expected[a], &expected[b]);
        // A runtime with 8 bits inside cannot tell closer answers apart, whatever its output's type.
        let apart = apart.max(STEPS * largest / 256.0);
        alike.retain(|&[a, b]| given[a].bytes() == given[b].bytes() && gap(a, b) > apart);
        for trial in 1..=TRIALS {
            let moved = if wrong.is_empty() && alike.is_empty() { break } else { run(trial)? };
            let rounding = |at: usize| MARGIN * distance(&expected[at], &moved[at]);
            wrong.retain(|&(at, off)| off > rounding(at));
            alike.retain(|&[a, b]| gap(a, b) > rounding(a).max(rounding(b)));
        }
        // Of two equal answers, the wrong one is that further from the engine's.
        let error = |at: usize| off((at, &given[at])).1;
        let repeated = alike.iter().map(|&[a, b]| if error(a) > error(b) { a } else { b });
        let wrong = wrong.iter().map(|&(at, _)| at).chain(repeated).sorted().dedup();
        self.found.held_to_engine = chosen.len();
        self.found.unlike_engine = wrong.map(|at| chosen[at] + 1).collect();
        Ok(())
    }

    fn first_answer(&mut self, key: usize) -> Result<Tensor> {
        let mut answer = Tensor::zeros(self.info.output.element_type, &self.info.output.shape)?;
        self.first.read(key, &mut answer)?;
        Ok(answer)
    }
}

/// The largest difference. Where the exact value is no finite number, any other will do.
fn distance(exact: &[f32], other: &[f32]) -> f32 {
    let pairs = exact.iter().zip(other).filter(|(exact, _)| exact.is_finite());
    pairs.map(|(a, b)| if b.is_nan() { f32::INFINITY } else { (a - b).abs() }).fold(0.0, f32::max)
}

/// Moves each value up or down by about a step of 8 bits. Wide integers are indices, and stay.
fn nudge(tensor: &mut Tensor, trial: usize) {
    fn each<T: Copy>(values: &mut [T], trial: usize, moved: impl Fn(T, i8) -> T) {
        for (index, value) in (0u64..).zip(values) {
            let is_up = Hash::of(&(index << 8 | trial as u64).to_le_bytes()).0 & 1 == 1;
            *value = moved(*value, if is_up { 1 } else { -1 });
        }
    }
    match &mut tensor.values {
        Values::Float32(all) => each(all, trial, |it, by| it + it * f32::from(by) / 128.0),
        Values::Float64(all) => each(all, trial, |it, by| it + it * f64::from(by) / 128.0),
        Values::Uint8(all) => each(all, trial, u8::saturating_add_signed),
        Values::Int8(all) => each(all, trial, i8::saturating_add),
        Values::Int16(all) => each(all, trial, |it, by| it.saturating_add(i16::from(by) << 8)),
        Values::Uint16(all) => {
            each(all, trial, |it, by| it.saturating_add_signed(i16::from(by) << 8))
        }
        Values::Int32(_) | Values::Int64(_) | Values::Bool(_) => {}
    }
}
