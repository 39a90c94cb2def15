//! Carries out a job, and emits its events.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::batch::Outcome;
use super::ordered::for_each_in_order;
use super::setup::storable;
use super::{Event, Recorder, Resume, Setup};
use crate::host::{self, Host};
use crate::judge::Gates;
use crate::judge::validation::Validation;
use crate::paths::Paths;
use crate::record::{Hash, Header, Record, Settings};
use crate::spec::RunSpec;

/// A job that has passed every check that needs no inference.
pub struct Run {
    job: RunSpec,
    setup: Setup,
    ids: Vec<usize>,
    validation: Option<Validation>,
    header: Header,
}

impl Run {
    pub fn prepare(job: &RunSpec) -> Result<Self> {
        Self::new(job, Setup::open(&job.model, &job.data)?)
    }

    /// Takes a `setup` made for the job's model and data.
    pub fn new(job: &RunSpec, mut setup: Setup) -> Result<Self> {
        let ids = job.cases.selection.ids_in(&setup.dataset)?;
        setup.fit_scoring()?;
        setup.match_stored_scores(&ids)?;
        if !job.cases.skip_unreadable {
            setup.check_conversion(&ids)?;
        }
        let classes = setup.classifier.classes.count();
        let validation_file = job.gates.validation_file.as_deref();
        let validation = validation_file.map(|path| Validation::read(path, classes)).transpose()?;
        if let Some(validation) = &validation {
            for &id in &ids {
                // A gap may stand for a case that is about to be skipped again.
                let is_skipped =
                    || job.cases.skip_unreadable && setup.dataset.sample(setup.item(id)).is_err();
                if let Err(error) = validation.expected(id)
                    && !is_skipped()
                {
                    return Err(error);
                }
            }
        }
        let header = describe(job, &setup, &ids, validation.as_ref());
        job.gates.check_fits(&header)?;
        Ok(Self { job: job.clone(), setup, ids, validation, header })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Every file that the run reads.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = self.setup.input_files();
        files.extend(self.job.gates.read_paths());
        files
    }

    /// Runs all cases.
    pub fn record(&self) -> Result<Record> {
        self.record_watching(&mut |_| Ok(()))
    }

    /// Runs all cases, and shows `watch` each event. An error from it ends the run.
    pub fn record_watching(&self, watch: &mut dyn FnMut(&Event) -> Result<()>) -> Result<Record> {
        let mut recorder = Recorder::default();
        self.execute(None, &mut |event| {
            watch(&event)?;
            recorder.add(event);
            Ok(())
        })?;
        recorder.finish()
    }

    /// Runs the cases that `resume` has not finished. An error from `emit` ends the run.
    pub fn execute(
        &self,
        resume: Option<&Resume>,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let finished = resume.map_or(Ok(0), |resume| self.check_resumable(resume))?;
        let model = &self.setup.classifier.model;
        emit(Event::Started(Box::new(self.header.clone())))?;
        if self.job.graph {
            emit(Event::Graph(model.dot_graph()?))?;
        }
        let batches = self.setup.batches(&self.ids[finished..]);
        let jobs = self.header.settings.jobs;
        if self.job.keep_inputs {
            // A pass of its own, so that a resumed run has the finished cases' too.
            let event = |(): &mut (), &id: &usize| {
                Ok(self.setup.inputs_of(id)?.map(|inputs| Event::Inputs(id, inputs)))
            };
            for_each_in_order(
                &self.ids,
                jobs,
                || Ok(()),
                event,
                |event| event.map_or(Ok(()), &mut *emit),
            )?;
        }
        if model.has_queue() && !model.info().is_stateful && !self.job.warm_up {
            return model.with_queue(jobs, &mut |queue| {
                self.setup.run_queued(queue, &batches, |ids, outcomes| {
                    self.events_of(ids, outcomes)?.into_iter().try_for_each(&mut *emit)
                })
            });
        }
        let start = || {
            let mut session = model.session()?;
            if self.job.warm_up {
                self.setup.run_batch(&mut *session, &[0])?;
            }
            Ok(session)
        };
        let last = self.ids.last();
        for_each_in_order(
            &batches,
            jobs,
            start,
            |session, ids| {
                let mut events = self.events_of(ids, self.setup.run_batch(&mut **session, ids)?)?;
                if self.job.profiling && ids.last() == last {
                    events.extend(session.profiler_report()?.map(Event::Profile));
                }
                Ok(events)
            },
            |events| events.into_iter().try_for_each(&mut *emit),
        )
    }

    fn events_of(&self, ids: &[usize], outcomes: Vec<Outcome>) -> Result<Vec<Event>> {
        let events = ids.iter().zip(outcomes).map(|(&id, outcome)| match outcome {
            Ok(scored) => {
                let mut case = scored.case;
                case.expected =
                    self.validation.as_ref().map(|file| file.expected(id)).transpose()?;
                let scores = if self.job.keep_scores { scored.bytes } else { Vec::new() };
                Ok(Event::Case { case, scores })
            }
            Err(error) => self.setup.unreadable(id, error, self.job.cases.skip_unreadable),
        });
        events.collect()
    }

    /// The number of finished cases, if this run would have given the same results for them.
    fn check_resumable(&self, resume: &Resume) -> Result<usize> {
        let refusal = |what: &str| {
            format!(
                "cannot resume: {what} has changed since the run was interrupted. Change it back, \
                 or leave out --resume to start over"
            )
        };
        if let Some(what) = self.header.difference(&resume.header) {
            bail!(refusal(what));
        }
        ensure!(
            self.header.selection == resume.header.selection && resume.finished <= self.ids.len(),
            refusal("the --shard setting")
        );
        ensure!(resume.has_scores || !self.job.keep_scores, refusal("the --save-outputs setting"));
        let ran = self.ids[..resume.finished]
            .iter()
            .filter(|id| resume.skipped.binary_search(id).is_err());
        let hashes: Vec<u64> =
            ran.map(|&id| self.setup.dataset.source_hash(self.setup.item(id))).try_collect()?;
        ensure!(Hash::of_numbers(hashes) == resume.sources, refusal("the data"));
        Ok(resume.finished)
    }
}

fn describe(
    job: &RunSpec,
    setup: &Setup,
    ids: &[usize],
    validation: Option<&Validation>,
) -> Header {
    let load = &job.model.load.options();
    let threads = load.threads.unwrap_or(1).max(1);
    let mut notes = setup.notes();
    if load.profiling && job.cases.jobs.is_some_and(|jobs| jobs > 1) {
        notes.push("--jobs is taken as 1, so that the profile covers every case".into());
    }
    let default_jobs = setup.classifier.jobs_for(load, setup.case_bytes);
    let jobs = if load.profiling { 1 } else { job.cases.jobs.unwrap_or(default_jobs) };
    let length = setup.dataset.len();
    if let Some(first) =
        job.cases.selection.first.filter(|&first| first > length && !job.cases.selection.wrap)
    {
        notes.push(format!("--iterations asks for {first} cases, and the data has only {length}"));
    }
    let mut gates = job.gates.clone();
    gates.paths().into_iter().for_each(|(path, _)| *path = storable(path));
    Header {
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        tag: job.release.tag.clone(),
        started: host::now(),
        host: Host::detect(),
        other_hosts: Vec::new(),
        backend: setup.classifier.model.runtime().clone(),
        model: setup.classifier.facts.clone(),
        data: setup.data_facts.clone(),
        classes: setup.classifier.class_list(),
        preprocessing: setup.preprocessor.preprocessing().clone(),
        scoring: setup.classifier.scoring.clone(),
        settings: Settings {
            label_offset: job.model.classes.label_offset,
            class_order: job.model.classes.class_order.clone(),
            skip_unreadable: job.cases.skip_unreadable,
            guessed_normalization: setup.preprocessor.is_guessed(),
            fp16_turbo_mode: load.runtime.fp16_turbo_mode,
            bf16_turbo_mode: load.runtime.bf16_turbo_mode,
            threads,
            jobs: jobs.clamp(1, ids.len()),
        },
        selection: job.cases.selection.clone(),
        planned: ids.len(),
        gates: gates.settings(),
        validation_hash: validation.map(|file| Hash::of_numbers(file.entries())),
        validation_entries: validation.map(|file| file.entries().count()),
        chosen_hash: None,
        notes,
    }
}
