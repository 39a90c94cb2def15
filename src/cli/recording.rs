//! Receives a run's events: keeps the finished cases, and writes the output files at the end.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::console;
use super::record_files::{RecordFiles, RecordFlags};
use crate::files::{OutputFile, Staged, refuse_overlap, user_folder};
use crate::record::{Hash, Record};
use crate::run::{Event, Interrupted, Job, Journal, Recorder, Resume, ScoreSpool};

/// What a run writes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    #[command(flatten)]
    pub record: RecordFlags,
    /// Write the scores as the model gave them, as an array of shape [cases, classes]
    #[arg(long, value_name = "FILE.npy")]
    pub save_outputs: Option<PathBuf>,
    /// Print the backend's profiler report
    #[arg(short, long)]
    pub event_based_profiling: bool,
    /// Write the optimized graph beside the model, as a .dot file
    #[arg(short, long)]
    pub visualize_optimized_model: bool,
    /// Go on from the finished cases of the same command, which was interrupted
    #[arg(long)]
    pub resume: bool,
}

impl OutputFlags {
    /// `job`, asking for the events that these outputs need.
    pub fn complete(&self, mut job: Job) -> Job {
        job.keep_scores = self.save_outputs.is_some();
        job.graph = self.visualize_optimized_model;
        job.model.load.profiling = self.event_based_profiling;
        job
    }
}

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
    pub fn check(flags: &OutputFlags, job: &Job) -> Result<Self> {
        let graph = job.graph.then(|| job.model.path.with_extension("dot"));
        let mut recording = Self {
            record: RecordFiles::check(&flags.record, &job.gates)?,
            scores: OutputFile::optional(flags.save_outputs.as_deref())?,
            graph: OutputFile::optional(graph.as_deref())?,
            journal: PathBuf::new(),
            resume: flags.resume,
        };
        let first_file = recording.record.all().chain(&recording.scores);
        recording.journal =
            journal_path(first_file.filter_map(OutputFile::regular_path).next(), job);
        recording.protect([&job.model.path])?;
        Ok(recording)
    }

    pub fn files(&self) -> impl Iterator<Item = &OutputFile> {
        self.record.all().chain(&self.scores).chain(&self.graph)
    }

    /// Refuses outputs that are among `inputs`.
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        refuse_overlap(self.files(), inputs)
    }

    /// Prints results where they do not mix with an output file.
    pub fn print(&self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
        console::print_beside(self.files(), write)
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
            self.receive(event, &mut received)?;
            console::check_interrupt()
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
                let keep = error.is::<Interrupted>();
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
            (Event::Profile(report), _) => self.print(|out| writeln!(out, "{report}"))?,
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
            spool.add(scores).with_context(|| format!("cannot write {}", file.path().display()))?;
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
    let name = Hash::of(format!("{:?}", (model, data, job.selection.shard)).as_bytes());
    cache.join("boardcheck").join(format!("{name}.unfinished"))
}
