//! Receives a run's events: keeps the finished cases, and writes the output files at the end.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::RESUME;
use itertools::Itertools;

use super::Reports;
use super::resuming::{chosen_hash, journal_path};
use super::spool::{Spool, input_file};
use crate::files::{Content, OutputFile, claim, refuse_overlap};
use crate::interrupt;
use crate::jobs::executor::Observer;
use crate::jobs::run::RunJob;
use crate::record::{Header, Record};
use crate::run::{Event, Journal, Recorder, origin};
use crate::spec::{OutputOptions, RunSpec};

/// The outputs of one run, found writable.
pub struct Recording {
    reports: Reports,
    journal: PathBuf,
    resume: bool,
    names_its_cases: bool,
}

impl Recording {
    pub fn check(options: &OutputOptions, job: &RunSpec) -> Result<Self> {
        let mut reports = Reports::of_run(&options.record, &job.gates, &job.data)?;
        reports = reports.with_data(Content::SCORES, &options.save_outputs, &job.data)?;
        let journal = journal_path(reports.files.iter().find_map(OutputFile::regular_path), job);
        if let Some((content, path)) = options.save_inputs.as_deref().map(input_file).transpose()? {
            reports = reports.with_data(content, &Some(path), &job.data)?;
        }
        let graph = options.visualize_optimized_model.then(|| job.model.path.with_extension("dot"));
        reports = reports.with(Content::Graph, &graph)?;
        refuse_overlap(&reports.files, [&job.model.path])?;
        let names_its_cases = job.cases.ids.is_some();
        Ok(Self { reports, journal, resume: options.resume, names_its_cases })
    }

    pub fn files(&self) -> &[OutputFile] {
        &self.reports.files
    }

    /// Claims the outputs for a run that reads `inputs`.
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        claim(self.files(), inputs)
    }

    /// Does `job`, here or on a board, and writes the files.
    ///
    /// `watch` sees each new event, and the number of cases finished before it.
    pub fn record(
        &self,
        job: &RunJob,
        observer: &dyn Observer,
        mut watch: impl FnMut(&Event, usize) -> Result<()>,
    ) -> Result<Record> {
        let mut spools: Vec<_> = self.files().iter().map(Spool::of).flatten_ok().try_collect()?;
        let mut recorder = Recorder::default();
        // Gives the number of finished cases.
        let mut collect = |event| -> Result<usize> {
            for spool in &mut spools {
                spool.add(&event).map_err(|error| spool.file.failure(error))?;
            }
            recorder.add(event);
            Ok(recorder.finished())
        };
        let mut replay = |event| collect(event).map(drop);
        let found = self.resume.then(|| Journal::resume(&self.journal, &mut replay)).transpose();
        let (mut journal, resume) = found.context("cannot resume")?.flatten().unzip();
        let mut finished = resume.as_ref().map_or(0, |resume| resume.finished);
        if let Some(resume) = &resume {
            log::info!("resuming after {finished} of {} cases", resume.header.planned);
        } else if self.resume {
            log::info!("there is no interrupted run to resume: starting from the first case");
        }

        let chosen = chosen_hash(job.plan())?;
        let chosen_before = resume.as_ref().and_then(|resume| resume.header.chosen_hash);
        let executed = job.execute(resume.as_ref(), observer, &mut |mut event| {
            if let Event::Started(header) = &mut event {
                self.refuse_shortening(header)?;
                header.chosen_hash = chosen;
                ensure!(
                    chosen_before.is_none() || chosen_before == chosen,
                    "cannot resume: the data has changed since the run was interrupted. Change \
                     it back, or leave out {RESUME} to start over"
                );
            }
            watch(&event, finished)?;
            self.write_at_once(&event, &mut journal)?;
            finished = collect(event)?;
            Ok(())
        });

        let recorded = executed.and_then(|()| recorder.finish());
        // Finished cases outlive an interruption, a refusal to resume, and a failure to write.
        let can_resume =
            finished > 0 && recorded.as_ref().err().is_none_or(interrupt::can_resume_after);
        let written = recorded.and_then(|mut record| {
            if let Some(begun) = resume.as_ref().filter(|resume| resume.finished > 0) {
                record.header.add_hosts_of(&begun.header);
            }
            let record = job.judge.judge(record);
            self.reports.write_run(&record, spools)?;
            if record.passed() {
                origin::remember(&record);
            }
            Ok(record)
        });
        match (&written, journal) {
            (Err(error), Some(journal)) if can_resume && journal.behind().is_none() => {
                if let Ok(path) = journal.keep() {
                    bail!(
                        "{error:#}\n{finished} finished cases are kept in {}: run the same command \
                         with {RESUME} to go on",
                        path.display()
                    );
                }
            }
            (Err(_), _) if resume.is_some() => {}
            (_, journal) => journal.into_iter().for_each(Journal::remove),
        }
        written
    }

    /// A trial on part of the data must not cost the tensors of a longer run.
    fn refuse_shortening(&self, header: &Header) -> Result<()> {
        let planned = header.planned;
        // Rows of scores belong to a record's cases, and so are replaced along with it.
        let replaces_record =
            self.files().iter().any(|it| matches!(it.content, Content::Json(_)) && it.is_filled());
        let may_shrink = |file: &OutputFile| {
            self.names_its_cases || replaces_record && file.content == Content::SCORES
        };
        for file in self.files().iter().filter(|file| !may_shrink(file)) {
            let earlier = file.earlier_cases();
            ensure!(
                planned >= earlier.min(header.data.cases),
                "{} holds {earlier} cases, and this run has only {planned}: give another name, or \
                 remove the earlier output first",
                file.path().display()
            );
        }
        Ok(())
    }

    /// Writes the journal and the graph, which are of use even if the run never ends.
    fn write_at_once(&self, event: &Event, journal: &mut Option<Journal>) -> Result<()> {
        let path = self.journal.display();
        if let (Event::Started(header), None) = (event, &journal) {
            // A run that cannot be resumed is still worth doing.
            let created = Journal::create(&self.journal, header);
            *journal = created.inspect_err(|error| log::debug!("{error:#}")).ok();
            if let Some(finished) = journal.as_ref().and_then(Journal::behind) {
                log::warn!(
                    "{path} holds {finished} cases of an unfinished run, and this run starts over. \
                     They stay until it has finished as many: to go on from them, press Ctrl-C \
                     and give that run's command with {RESUME}"
                );
            }
        }
        if let Event::Graph(graph) = event
            && let Some(file) = self.files().iter().find(|file| file.content == Content::Graph)
        {
            file.write(|out| Ok(out.write_all(graph.as_bytes())?))?;
            log::info!("the optimized graph is in {}", file.path().display());
        }
        if let Some(Err(error)) = journal.as_mut().map(|journal| journal.add(event)) {
            log::warn!("cannot write {path}, so {RESUME} will not work: {error}");
            journal.take().into_iter().for_each(Journal::remove);
        }
        Ok(())
    }
}
