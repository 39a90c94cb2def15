//! Keeps one session busy with a run's cases, over and over, once the run has done them all.

mod tally;
mod timeline;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use itertools::Itertools;

use self::tally::{Answer, Tally};
use self::timeline::Timeline;
use super::{Event, Prepared, Scored};
use crate::host::{self, Conditions, MemorySource, PrivateMemory};
use crate::interrupt::Interrupted;
use crate::record::Hash;
use crate::record::soak::{COLD_SECONDS, Ending, Length, Moment, Soak, latency_quartiles};
use crate::resolve::Setup;
use crate::target::runtime::{Inference, Session};

/// The cases are held as tensors, so that the runtime never waits for a decoder. These bound them.
const MAX_BYTES: u64 = 64 << 20;
const MAX_CASES: usize = 10_000;
/// It takes this many more answers to tell whether a case's first was the odd one.
const FEWEST_ROUNDS: f64 = 4.0;
/// Between two reports, and two readings of the sensors.
const TICK: Duration = Duration::from_millis(500);

/// A soak to come, which hears the run's answers meanwhile.
pub struct Soaker<'a> {
    setup: &'a Setup,
    length: Length,
    /// The cases that fit in memory, each with its input's hash and its answer in the run.
    candidates: HashMap<usize, Option<(Hash, Answer)>>,
    created: Instant,
    /// The cases that the run has done, and their time in all.
    heard: (usize, f64),
}

/// A soak under way.
struct Rounds<'a> {
    setup: &'a Setup,
    soak: Soak,
    cases: Vec<Prepared>,
    tally: Tally,
    timeline: Timeline,
    reported: Instant,
    emit: &'a mut dyn FnMut(Event) -> Result<()>,
}

/// A number for `item` that is the same on every run, and unrelated to its neighbours'.
fn shuffled(item: u64, round: u64) -> u64 {
    Hash::of_numbers([item, round]).0
}

impl<'a> Soaker<'a> {
    /// `None` if the run has no soak.
    pub fn new(setup: &'a Setup) -> Option<Self> {
        let length = setup.plan.spec.gates.soak.length?;
        let case = setup.ids.iter().find_map(|&id| setup.read(id).ok())?;
        let tensors: usize = case.frames.iter().flatten().map(|input| input.bytes().len()).sum();
        let bytes = (tensors + Tally::bytes_a_case(setup.classifier().classes.count())) as u64;
        // The runtime must keep most of a small board's memory.
        let most = host::jobs_that_fit(MAX_CASES.min((MAX_BYTES / bytes) as usize), 4 * bytes);
        let ids = setup.ids.iter().k_smallest_by_key(most, |&&id| shuffled(id as u64, 0));
        let candidates = ids.map(|&id| (id, None)).collect();
        Some(Self { setup, length, candidates, created: Instant::now(), heard: (0, 0.0) })
    }

    /// Takes each case of the run in turn.
    pub fn add(&mut self, Scored { case, dequantized, .. }: &Scored) {
        self.heard = (self.heard.0 + 1, self.heard.1 + case.time_ms / 1e3);
        if let Some(first) = self.candidates.get_mut(&case.id) {
            let answer =
                Answer { output: case.output_hash, all: None, scores: dequantized.clone() };
            *first = Some((case.input_hash, answer));
        }
    }

    /// Emits the soak so far after every [`TICK`], and at its end. A runtime that fails is a finding,
    /// and no error.
    pub fn soak(self, emit: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let Self { setup, length, candidates, created, heard } = self;
        let soak = Soak {
            length,
            reached: Moment::default(),
            ending: None,
            cases: 0,
            lead_in_seconds: created.elapsed().as_secs_f64(),
            answers: Default::default(),
            memory_source: MemorySource::Unknown,
            opening_ms: None,
            clock_is_requested: false,
            firmware_limits: Vec::new(),
            points: Vec::new(),
        };
        let (tally, timeline) = (Tally::new(setup.plan.spec.gates.soak.tolerance), Timeline::new());
        let mut rounds =
            Rounds { setup, soak, cases: Vec::new(), tally, timeline, reported: created, emit };
        rounds.report()?;
        for (id, first) in candidates.into_iter().sorted_by_key(|(id, _)| shuffled(*id as u64, 0)) {
            let frames = rounds.cases.first().map_or(1, |case| case.frames.len());
            let turns = match length {
                Length::Inferences(count) => count as f64 / frames as f64,
                Length::Seconds(time) => time * heard.0 as f64 / heard.1,
            };
            if !rounds.cases.is_empty() && (rounds.cases.len() + 1) as f64 * FEWEST_ROUNDS > turns {
                break;
            }
            rounds.hold(id, first)?;
        }
        rounds.soak.ending = Some(rounds.repeat()?);
        rounds.report()
    }
}

impl Rounds<'_> {
    fn hold(&mut self, id: usize, first: Option<(Hash, Answer)>) -> Result<()> {
        match self.setup.read(id) {
            Ok(case) => {
                // A file may have changed since the run read it.
                let first = first.filter(|(input, _)| *input == case.input_hash);
                self.tally.add_case(id, first.map(|(_, answer)| answer));
                self.cases.push(case);
            }
            Err(_) if self.setup.plan.spec.cases.skip_unreadable => {}
            Err(error) => return Err(error.context(format!("case {id}"))),
        }
        self.report_if_due()
    }

    fn repeat(&mut self) -> Result<Ending> {
        let failed = |error: anyhow::Error| match error.is::<Interrupted>() {
            true => Err(error),
            false => Ok(Ending::Failed(format!("{error:#}"))),
        };
        if self.cases.is_empty() {
            return Ok(Ending::Failed("none of its cases can be read".into()));
        }
        let model = &self.setup.classifier().model;
        let mut session = model.session()?;
        let mut order = Vec::from_iter(0..self.cases.len());
        // Pages that the run has freed would hide the start of a leak.
        PrivateMemory::baseline();
        self.report()?;
        let began = Instant::now();
        for turn in 0_u64.. {
            let step = (turn % order.len() as u64) as usize;
            if step == 0 {
                // In a fixed order, a periodic fault could always hit the same case.
                order.sort_by_cached_key(|&place| shuffled(place as u64, turn + 1));
            }
            if let Err(error) = self.take_turn(&mut *session, order[step], began) {
                self.soak.reached.seconds = began.elapsed().as_secs_f64();
                return failed(error);
            } else if self.soak.share_done() >= 1.0 {
                break;
            }
            self.report_if_due()?;
        }
        drop(session);
        model.confirm_results().map_or_else(failed, |()| Ok(Ending::Finished))
    }

    /// Runs the case at `place` from a fresh state.
    fn take_turn(&mut self, session: &mut dyn Session, place: usize, began: Instant) -> Result<()> {
        let (setup, case) = (self.setup, &self.cases[place]);
        let classifier = setup.classifier();
        let (info, failure) = (classifier.info(), || setup.failure_on(case.id));
        if info.is_stateful {
            session.reset().with_context(failure)?;
        }
        let (mut all, mut spent, mut last) = (Hash(0), Duration::ZERO, None);
        for inputs in &case.frames {
            let Inference { outputs, time } = session.infer(inputs).with_context(failure)?;
            let hashes = [all.0, Hash::of(outputs.output.bytes()).0, session.hash_of_outputs()];
            let labels = outputs.labels.iter().flatten().map(|&label| label as u64);
            all = Hash::of_numbers(hashes.into_iter().chain(labels));
            (spent, last) = (spent + time, Some(outputs.output));
            self.soak.reached.inferences += 1;
        }
        self.soak.reached.seconds = began.elapsed().as_secs_f64();
        let output = last.context("a case has no frames")?;
        let answer = Answer {
            output: Hash::of(&output.bytes()[..output.bytes().len() / info.batch]),
            all: Some(all),
            scores: classifier.scores(&output, setup.scoring.options.score_kind),
        };
        let is_odd = self.tally.add(place, answer, self.soak.reached);
        if self.timeline.wants_memory() {
            self.timeline.add_memory(session.memory()?);
        }
        self.timeline.add(self.soak.reached, spent.as_secs_f32() * 1e3 / info.batch as f32, is_odd);
        Ok(())
    }

    fn report_if_due(&mut self) -> Result<()> {
        if self.reported.elapsed() < TICK { Ok(()) } else { self.report() }
    }

    fn report(&mut self) -> Result<()> {
        let (soak, conditions) = (&mut self.soak, Conditions::of_usable_cores());
        self.timeline.add_conditions(&conditions);
        soak.clock_is_requested |= conditions.frequency_is_requested;
        let limits = soak.firmware_limits.drain(..).chain(conditions.firmware_limits);
        soak.firmware_limits = limits.unique().collect();
        (soak.cases, soak.answers) = (self.cases.len(), self.tally.answers());
        (soak.points, soak.memory_source) = (self.timeline.points(), self.timeline.memory_source());
        if soak.opening_ms.is_none() && soak.reached.seconds >= COLD_SECONDS {
            soak.opening_ms = latency_quartiles(&soak.points);
        }
        (self.emit)(Event::Soak(Box::new(soak.clone())))?;
        self.reported = Instant::now();
        Ok(())
    }
}
