//! The loop over a setup's cases.

use std::collections::VecDeque;

use anyhow::{Context, Error, Result, bail, ensure};
use boardcheck_settings::VISUALIZE_OPTIMIZED_MODEL;
use boardcheck_settings::{ITERATIONS, JOBS, RESUME, SAVE_OUTPUTS, SHARD, SKIP_UNREADABLE};
use itertools::Itertools;

use super::soak::Soaker;
use super::{Event, Prepared, Recorder, Repeater, Resume, Scored, for_each_in_order};
use crate::dataset::DataKind;
use crate::host::{self, Host, Occupant};
use crate::judge::validation::Validation;
use crate::judge::{Gates, SOAK};
use crate::paths::Paths;
use crate::preprocess::Origin;
use crate::record::{Hash, Header, Record, Settings, Skipped, Tested};
use crate::resolve::{Setup, last_of, storable};
use crate::target::runtime::Queue;

/// More would only hold more decoded images in memory.
const MAX_DECODING_THREADS: usize = 4;

/// A setup that has passed every check that comes before its cases.
pub struct Run {
    pub setup: Setup,
    pub header: Header,
    validation: Option<Validation>,
}

/// A case's result, or why it could not be read.
type Attempt<T = Scored> = Result<T, (usize, Error)>;

impl Run {
    pub fn new(setup: Setup) -> Result<Self> {
        let (spec, classes) = (&setup.plan.spec, setup.classifier().classes.count());
        let path = spec.gates.validation_file.as_deref();
        let validation = path.map(|path| Validation::read(path, classes)).transpose()?;
        for (validation, &id) in validation.iter().cartesian_product(&setup.ids) {
            // A gap may stand for a case that is about to be skipped again.
            let is_skipped = || spec.cases.skip_unreadable && setup.read(id).is_err();
            if let Err(error) = validation.expected(id)
                && !is_skipped()
            {
                return Err(error);
            }
        }
        let header = describe(&setup, validation.as_ref());
        spec.gates.check_fits(&header)?;
        spec.gates.soak.check_fits(&header)?;
        Ok(Self { setup, header, validation })
    }

    /// Notes the test that the assumed normalization has withstood.
    pub fn set_tested(&mut self, tested: Tested) {
        self.setup.plan.tested = Some(tested);
        self.header.choices = self.setup.choices();
    }

    /// Runs all cases, and calls `check_interrupt` after each.
    pub fn record(&self, check_interrupt: &dyn Fn() -> Result<()>) -> Result<Record> {
        let mut recorder = Recorder::default();
        self.execute(None, &mut |event| {
            recorder.add(event);
            check_interrupt()
        })?;
        recorder.finish()
    }

    /// Runs the cases that `resume` has not finished. An error from `emit` ends the run.
    pub fn execute(
        &self,
        resume: Option<&Resume>,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let _occupant = Occupant::enter();
        let finished = resume.map_or(Ok(0), |resume| self.check_resumable(resume))?;
        let (setup, jobs) = (&self.setup, self.header.settings.jobs);
        let (model, extras, ids) =
            (&setup.classifier().model, setup.plan.extras, &setup.ids[finished..]);
        emit(Event::Started(Box::new(self.header.clone())))?;
        if extras.graph {
            let graph = model.dot_graph()?.with_context(|| {
                let name = &model.runtime().name;
                format!("{name} does not show its graph: leave out {VISUALIZE_OPTIMIZED_MODEL}")
            });
            emit(Event::Graph(graph?))?;
        }
        if extras.inputs {
            // A pass of its own, so that a resumed run has the finished cases' too.
            let real = extras.real_inputs.then(|| setup.unquantized()).transpose()?;
            let event = |(): &mut (), &id: &usize| {
                Ok(setup.inputs_of(id, real.as_ref())?.map(|inputs| Event::Inputs(id, inputs)))
            };
            let consume = |event: Option<_>| event.map_or(Ok(()), &mut *emit);
            for_each_in_order(&setup.ids, jobs, || Ok(()), event, consume)?;
        }

        let (mut repeater, mut profile) = (Repeater::new(setup), None);
        let mut soaker = Soaker::new(setup);
        let mut consume = |attempt: Attempt| match attempt {
            Ok(mut scored) => {
                if let Some(file) = &self.validation {
                    scored.case.expected = Some(file.expected(scored.case.id)?);
                }
                repeater.add(&scored, false);
                soaker.iter_mut().for_each(|soaker| soaker.add(&scored));
                let scores = if extras.scores { scored.bytes } else { Vec::new() };
                emit(Event::Case { case: scored.case, scores })
            }
            Err((id, error)) => emit(self.unreadable(id, &error)?),
        };
        if model.has_queue() && !model.info().is_stateful && !extras.warm_up {
            model.with_queue(jobs, &mut |queue| self.run_queued(queue, ids, &mut consume))?;
        } else {
            let start = || {
                let mut session = model.session()?;
                if extras.warm_up
                    && let Ok(first) = setup.read(0)
                {
                    setup.run_case(&mut *session, &first)?;
                }
                Ok(session)
            };
            for_each_in_order(
                ids,
                jobs,
                start,
                |session, &id| {
                    let attempt = match setup.read(id) {
                        Ok(case) => Ok(setup.run_case(&mut **session, &case)?),
                        Err(error) => Err((id, error)),
                    };
                    let is_last = extras.profile && Some(&id) == ids.last();
                    Ok((attempt, if is_last { session.profiler_report()? } else { None }))
                },
                |(attempt, report)| {
                    profile = report;
                    consume(attempt)
                },
            )?;
        }
        profile.map(Event::Profile).into_iter().try_for_each(&mut *emit)?;
        repeater.repeat()?.map(Event::Repeated).into_iter().try_for_each(&mut *emit)?;
        soaker.map_or(Ok(()), |soaker| soaker.soak(emit))
    }

    /// For a model in other processes, which work while the next cases are prepared.
    fn run_queued(
        &self,
        queue: &mut dyn Queue,
        ids: &[usize],
        consume: &mut dyn FnMut(Attempt) -> Result<()>,
    ) -> Result<()> {
        let setup = &self.setup;
        let mut finish = |queue: &mut dyn Queue, sent: Attempt<Prepared>| match sent {
            Ok(case) => {
                let inference = last_of(case.frames.iter().map(|_| queue.receive()));
                let inference = inference.with_context(|| setup.failure_on(case.id))?;
                consume(Ok(setup.score(&case, inference)?))
            }
            Err(unreadable) => consume(Err(unreadable)),
        };
        let is_slow_to_read = setup.feed.dataset.kind() == DataKind::Images;
        let mut sent = VecDeque::new();
        for_each_in_order(
            ids,
            if is_slow_to_read { host::usable_cores().min(MAX_DECODING_THREADS) } else { 1 },
            || Ok(()),
            |(), &id| Ok(setup.read(id).map_err(|error| (id, error))),
            |case| {
                let mut frames = case.iter().flat_map(|case| &case.frames);
                frames.try_for_each(|inputs| queue.send(inputs))?;
                sent.push_back(case);
                while queue.is_full()
                    && let Some(oldest) = sent.pop_front()
                {
                    finish(queue, oldest)?;
                }
                Ok(())
            },
        )?;
        sent.into_iter().try_for_each(|case| finish(queue, case))
    }

    /// The event for case `id`, which could not be read: an error unless it is to be skipped.
    pub fn unreadable(&self, id: usize, error: &Error) -> Result<Event> {
        let reason = format!("{error:#}");
        ensure!(
            self.header.settings.skip_unreadable,
            "case {id}: {reason}. To go on without such cases, add {SKIP_UNREADABLE}"
        );
        Ok(Event::Skipped(Skipped { id, name: self.setup.name(id), reason }))
    }

    /// The number of finished cases, if this run would have given the same results for them.
    fn check_resumable(&self, resume: &Resume) -> Result<usize> {
        let (setup, finished) = (&self.setup, resume.finished);
        let refuse = |what: String| {
            bail!(
                "cannot resume: {what} has changed since the run was interrupted. Change it back, \
                 or leave out {RESUME} to start over"
            )
        };
        if let Some(what) = self.header.difference(&resume.header).filter(|_| !resume.is_retry) {
            return refuse(what);
        } else if self.header.selection != resume.header.selection || finished > setup.ids.len() {
            return refuse(format!("the {SHARD} setting"));
        } else if setup.plan.extras.scores && !resume.has_scores {
            return refuse(format!("the {SAVE_OUTPUTS} setting"));
        }
        let ran =
            setup.ids[..finished].iter().filter(|id| resume.skipped.binary_search(id).is_err());
        let hashes: Vec<u64> =
            ran.map(|&id| setup.feed.dataset.source_hash(setup.item(id))).try_collect()?;
        if Hash::of_numbers(hashes) == resume.sources {
            Ok(finished)
        } else {
            refuse("the data".into())
        }
    }
}

fn describe(setup: &Setup, validation: Option<&Validation>) -> Header {
    let (spec, selection, classifier) =
        (&setup.plan.spec, setup.plan.selection(), setup.classifier());
    let (load, preprocessor, length) =
        (&spec.model.load, &setup.feed.preprocessor, setup.feed.dataset.len());
    let mut notes = setup.notes();
    if setup.plan.extras.profile && spec.cases.jobs.is_some_and(|jobs| jobs > 1) {
        notes.push(format!("{JOBS} is taken as 1, so that the profile covers every case"));
    }
    // A soak holds a process to its own first answers.
    let is_one_process = spec.gates.soak.length.is_some() && classifier.model.has_queue();
    if is_one_process && spec.cases.jobs.is_some_and(|jobs| jobs > 1) {
        notes.push(format!("{JOBS} is taken as 1, since {SOAK} tests one process"));
    }
    if let Some(first) = selection.first.filter(|&first| first > length && !selection.wrap) {
        notes.push(format!("{ITERATIONS} asks for {first} cases, and the data has only {length}"));
    }
    let mut gates = spec.gates.clone();
    gates.paths().into_iter().for_each(|(path, _)| *path = storable(path));
    Header {
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        boardcheck_build: Some(crate::target::BUILD.into()),
        tag: spec.release.tag.clone(),
        started: host::now(),
        host: Host::detect(),
        other_hosts: Vec::new(),
        backend: classifier.model.runtime().clone(),
        model: classifier.facts.clone(),
        data: setup.subject.data_facts.clone(),
        classes: classifier.class_list(),
        preprocessing: preprocessor.preprocessing().clone(),
        scoring: setup.scoring.clone(),
        settings: Settings {
            label_offset: spec.model.classes.offset(),
            class_order: spec.model.classes.class_order.clone(),
            skip_unreadable: spec.cases.skip_unreadable,
            guessed_normalization: preprocessor
                .normalization()
                .is_some_and(|chosen| chosen.origin == Origin::Assumed && chosen.range.is_none()),
            fp16_turbo_mode: load.runtime.fp16_turbo_mode,
            bf16_turbo_mode: load.runtime.bf16_turbo_mode,
            threads: load.threads.unwrap_or(1).max(1),
            jobs: if is_one_process { 1 } else { setup.jobs().clamp(1, setup.ids.len()) },
        },
        choices: setup.choices(),
        planned: setup.ids.len(),
        classes_left_out: selection
            .classes_left_out(setup.subject.labels.as_deref().unwrap_or_default()),
        selection,
        gates: gates.settings(),
        validation_hash: validation.map(|file| Hash::of_numbers(file.entries())),
        validation_entries: validation.map(|file| file.entries().count()),
        chosen_hash: None,
        notes,
    }
}
