//! Receives a run's events: keeps the finished cases, and writes the output files at the end.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::record_files::RecordFiles;
use crate::files::{Content, OutputFile, Staged, claim, refuse_overlap, user_folder};
use crate::interrupt;
use crate::options::{Job, OutputOptions};
use crate::record::{Hash, Record};
use crate::run::{Event, Journal, Recorder, Resume, ScoreSpool};

/// Takes a run's events.
pub type Sink<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// The outputs of one run, found writable.
pub struct Recording {
    record: RecordFiles,
    scores: Option<OutputFile>,
    graph: Option<OutputFile>,
    journal: PathBuf,
    resume: bool,
}

/// What has come in so far.
#[derive(Default)]
struct Received {
    recorder: Recorder,
    spool: Option<ScoreSpool>,
    journal: Option<Journal>,
}

impl Recording {
    pub fn check(options: &OutputOptions, job: &Job) -> Result<Self> {
        let graph = job.graph.then(|| job.model.path.with_extension("dot"));
        let mut recording = Self {
            record: RecordFiles::check(&options.record, &job.gates)?,
            scores: OutputFile::if_asked(Content::Array, &options.save_outputs)?,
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
        self.record.all().chain(&self.scores).chain(&self.graph)
    }

    /// Claims the outputs for a run that reads `inputs`.
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        claim(self.files(), inputs)
    }

    /// Records the events that `execute` emits, here or on a board, and writes the files.
    ///
    /// `watch` sees each new event, and the number of cases finished before it.
    pub fn record(
        &self,
        execute: impl FnOnce(Option<&Resume>, Sink) -> Result<()>,
        mut watch: impl FnMut(&Event, usize) -> Result<()>,
    ) -> Result<Record> {
        let scratch = self.scores.as_ref().map(OutputFile::scratch).transpose()?;
        let mut received = Received { spool: scratch.map(ScoreSpool::new), ..Received::default() };
        let resume = if self.resume { self.replay(&mut received)? } else { None };
        let executed = execute(resume.as_ref(), &mut |event| {
            watch(&event, received.recorder.finished())?;
            self.receive(event, &mut received)
        });

        let Received { recorder, spool, journal } = received;
        let finished = recorder.finished();
        // Finished cases outlive an interruption, a refusal to resume, and a failure to write.
        let outcome = match executed.and_then(|()| recorder.finish()) {
            Ok(mut record) => {
                if let Some(begun) = resume.as_ref().filter(|resume| resume.finished > 0) {
                    record.header.add_hosts_of(&begun.header);
                }
                self.write(&record, spool).map(|()| record).map_err(|error| (error, true))
            }
            Err(error) => {
                let keep = interrupt::can_resume_after(&error);
                Err((error, keep))
            }
        };
        match (outcome, journal) {
            (Err((error, true)), Some(journal)) if finished > 0 => Err(match journal.keep() {
                Ok(path) => anyhow!(
                    "{error:#}. {finished} finished cases are kept in {}: run the same command \
                     with --resume to go on",
                    path.display()
                ),
                Err(_) => error,
            }),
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
        received.recorder.add(event);
        Ok(())
    }

    fn write(&self, record: &Record, spool: Option<ScoreSpool>) -> Result<()> {
        let mut staged = self.record.stage(record)?;
        if let Some((file, spool)) = self.scores.as_ref().zip(spool) {
            staged.push(file.stage(|out| spool.write_npy(record, out))?);
        }
        staged.into_iter().try_for_each(Staged::commit)
    }
}

/// Beside the run's first output, or else in the user's cache under a name for what it runs.
fn journal_path(output: Option<&Path>, job: &Job) -> PathBuf {
    if let Some(output) = output {
        return output.with_added_extension("unfinished");
    }
    let cache = user_folder("XDG_CACHE_HOME", ".cache").unwrap_or_default();
    let [model, data] =
        [&job.model.path, &job.data.path].map(|path| std::path::absolute(path).ok());
    let name = Hash::of(format!("{:?}", (model, data, job.cases.selection.shard)).as_bytes());
    cache.join("boardcheck").join(format!("{name}.unfinished"))
}
