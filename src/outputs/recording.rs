//! Receives a run's events: keeps the finished cases, and writes the output files at the end.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::inputs::{InputFiles, InputSpool};
use super::record_files::RecordFiles;
use super::resuming::{chosen_hash, journal_path};
use crate::files::{Content, OutputFile, claim, refuse_overlap};
use crate::interrupt;
use crate::jobs::executor::Observer;
use crate::jobs::run::RunJob;
use crate::record::Record;
use crate::run::{ArraySpool, Event, Journal, Recorder, Resume};
use crate::spec::{OutputOptions, RunSpec};
use crate::target::runtime::scores;

/// The outputs of one run, found writable.
pub struct Recording {
    record: RecordFiles,
    scores: Option<OutputFile>,
    inputs: Option<InputFiles>,
    graph: Option<OutputFile>,
    journal: PathBuf,
    resume: bool,
}

/// What has come in so far.
#[derive(Default)]
struct Received {
    recorder: Recorder,
    spool: Option<ArraySpool>,
    inputs: Option<InputSpool>,
    journal: Option<Journal>,
}

impl Recording {
    pub fn check(options: &OutputOptions, job: &RunSpec) -> Result<Self> {
        let graph = options.visualize_optimized_model.then(|| job.model.path.with_extension("dot"));
        let mut recording = Self {
            record: RecordFiles::check(&options.record, &job.gates, &job.data)?,
            scores: OutputFile::if_asked(Content::Array("scores"), &options.save_outputs)?
                .map(|file| file.of_data(&job.data)),
            inputs: options
                .save_inputs
                .as_deref()
                .map(|path| InputFiles::check(path, &job.data))
                .transpose()?,
            graph: OutputFile::if_asked(Content::Graph, &graph)?,
            journal: PathBuf::new(),
            resume: options.resume,
        };
        let first_file = recording.record.all().chain(&recording.scores);
        recording.journal =
            journal_path(first_file.filter_map(OutputFile::regular_path).next(), job);
        refuse_overlap(recording.files(), [&job.model.path])?;
        Ok(recording)
    }

    pub fn files(&self) -> impl Iterator<Item = &OutputFile> {
        self.record
            .all()
            .chain(&self.scores)
            .chain(self.inputs.iter().map(InputFiles::file))
            .chain(&self.graph)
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
        let scratch = self.scores.as_ref().map(OutputFile::scratch).transpose()?;
        let inputs = self.inputs.as_ref().map(InputFiles::spool).transpose()?;
        let mut received =
            Received { spool: scratch.map(ArraySpool::new), inputs, ..Received::default() };
        let resume = if self.resume { self.replay(&mut received)? } else { None };
        let chosen = chosen_hash(job.plan())?;
        let executed = job.execute(resume.as_ref(), observer, &mut |mut event| {
            if let Event::Started(header) = &mut event {
                header.chosen_hash = chosen;
                ensure!(
                    resume.as_ref().is_none_or(|resume| resume
                        .header
                        .chosen_hash
                        .is_none_or(|hash| Some(hash) == chosen)),
                    "cannot resume: the data has changed since the run was interrupted. Change \
                     it back, or leave out --resume to start over"
                );
            }
            watch(&event, received.recorder.finished())?;
            self.receive(event, &mut received)
        });

        let Received { recorder, spool, inputs, journal } = received;
        let finished = recorder.finished();
        // Finished cases outlive an interruption, a refusal to resume, and a failure to write.
        let outcome = match executed.and_then(|()| recorder.finish()) {
            Ok(mut record) => {
                if let Some(begun) = resume.as_ref().filter(|resume| resume.finished > 0) {
                    record.header.add_hosts_of(&begun.header);
                }
                let record = job.judge.judge(record);
                self.write(&record, spool, inputs).map(|()| record).map_err(|error| (error, true))
            }
            Err(error) => {
                let keep = interrupt::can_resume_after(&error);
                Err((error, keep))
            }
        };
        match (outcome, journal) {
            (Err((error, true)), Some(journal)) if finished > 0 && journal.behind().is_none() => {
                Err(match journal.keep() {
                    Ok(path) => anyhow!(
                        "{error:#}\n{finished} finished cases are kept in {}: run the same command \
 with --resume to go on",
                        path.display()
                    ),
                    Err(_) => error,
                })
            }
            (Err((error, _)), _) if resume.is_some() => Err(error),
            (outcome, journal) => {
                journal.into_iter().for_each(Journal::remove);
                outcome.map_err(|(error, _)| error)
            }
        }
    }

    fn replay(&self, received: &mut Received) -> Result<Option<Resume>> {
        let found = Journal::resume(&self.journal, &mut |event| self.collect(event, received));
        let Some((journal, resume)) = found.context("cannot resume")? else {
            log::info!("there is no interrupted run to resume: starting from the first case");
            return Ok(None);
        };
        log::info!("resuming after {} of {} cases", resume.finished, resume.header.planned);
        received.journal = Some(journal);
        Ok(Some(resume))
    }

    fn receive(&self, event: Event, received: &mut Received) -> Result<()> {
        match (&event, &self.graph) {
            // A run that cannot be resumed is still worth doing.
            (Event::Started(header), _) if received.journal.is_none() => {
                let created = Journal::create(&self.journal, header);
                received.journal = created.inspect_err(|error| log::debug!("{error:#}")).ok();
                if let Some(finished) = received.journal.as_ref().and_then(Journal::behind) {
                    log::warn!(
                        "{} holds {finished} cases of an unfinished run, and this run starts over. \
                         They stay until it has finished as many: to go on from them, press \
                         Ctrl-C and give that run's command with --resume",
                        self.journal.display()
                    );
                }
            }
            (Event::Graph(graph), Some(file)) => {
                file.write(|out| Ok(out.write_all(graph.as_bytes())?))?;
                log::info!("the optimized graph is in {}", file.path().display());
            }
            _ => {}
        }
        if let Some(Err(error)) = received.journal.as_mut().map(|journal| journal.add(&event)) {
            log::warn!(
                "cannot write {}, so --resume will not work: {error}",
                self.journal.display()
            );
            received.journal.take().into_iter().for_each(Journal::remove);
        }
        self.collect(event, received)
    }

    fn collect(&self, event: Event, received: &mut Received) -> Result<()> {
        if let (Event::Case { scores, .. }, Some(spool), Some(file)) =
            (&event, &mut received.spool, &self.scores)
        {
            spool.add(scores).map_err(|error| file.failure(error))?;
        }
        if let (Event::Inputs(id, inputs), Some(spool), Some(files)) =
            (&event, &mut received.inputs, &self.inputs)
        {
            files.add(spool, *id, inputs)?;
        }
        received.recorder.add(event);
        Ok(())
    }

    fn write(
        &self,
        record: &Record,
        spool: Option<ArraySpool>,
        inputs: Option<InputSpool>,
    ) -> Result<()> {
        let mut staged = Vec::new();
        if let Some((file, spool)) = self.scores.as_ref().zip(spool) {
            let element_type = record.header.model.output.element_type;
            staged
                .push(file.stage(|out| spool.write_npy(element_type, None, out))?.made_by(record));
        }
        if let Some((files, spool)) = self.inputs.as_ref().zip(inputs) {
            staged.push(files.stage(spool)?.made_by(record));
        }
        self.record.write(record, staged)?;
        if record.passed() {
            scores::origin::remember(record);
        }
        Ok(())
    }
}
