//! Keeps a run's events on disk as they come, one JSON line each, so that it can be resumed.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Event;
use crate::files::Content;
use crate::record::stored::{Document, Kind};
use crate::record::{Field, Hash, Header, Storable};

const KIND: Kind = Kind { name: "unfinished run", version: 1 };
/// A run that is killed outright loses about this much work.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);

/// What a run must know to go on where another stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub header: Header,
    /// How many of the chosen cases, from the first on, need not run again.
    pub finished: usize,
    /// The ids among those that were skipped.
    pub skipped: Vec<usize>,
    /// Over the source hashes of the others.
    pub sources: Hash,
    pub has_scores: bool,
    /// After a board's drop, the user's machine compares the headers, and has other advice.
    pub is_retry: bool,
}

/// The first line.
#[derive(Serialize, Deserialize)]
struct Opening {
    header: Header,
}

impl Storable for Opening {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.header.fields()
    }
}

/// An open journal, locked against other runs. It stays on disk until [`Self::remove`].
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: BufWriter<File>,
    flushed: Instant,
    /// The cases added since it was opened.
    added: usize,
    ahead: Option<Earlier>,
}

/// The journal of an earlier run that got further. It keeps its place until it is overtaken.
#[derive(Debug)]
struct Earlier {
    path: PathBuf,
    finished: usize,
    _locked: File,
}

impl Journal {
    /// Starts a journal. An older one at `path` stays until this one holds as many cases.
    pub fn create(path: &Path, header: &Header) -> Result<Self> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        ensure!(Content::Json(KIND.name).may_replace(path)?, "{} is no journal", path.display());
        let mut journal = Self::open(path)?;
        let lines = BufReader::new(journal.file.get_ref()).split(b'\n').map_while(Result::ok);
        if let finished @ 1.. = lines.skip(1).count() {
            let (_locked, _) = journal.file.into_parts();
            journal = Self::open(&path.with_added_extension("new"))?;
            journal.ahead = Some(Earlier { path: path.into(), finished, _locked });
        }
        journal.file.get_ref().set_len(0)?;
        journal.file.rewind()?;
        KIND.write_as_is(&mut journal.file, &Opening { header: header.without_home() })?;
        journal.file.flush()?;
        Ok(journal)
    }

    /// Opens an earlier run's journal to add to it, and gives each finished case to `replay`.
    /// `None` if there is nothing to go on from.
    pub fn resume(
        path: &Path,
        replay: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<Option<(Self, Resume)>> {
        if !path.exists() {
            return Ok(None);
        }
        let mut journal = Self::open(path)?;
        let mut reader = BufReader::new(journal.file.get_ref());
        // Whatever follows the last whole line was cut short by a kill or a power failure.
        let mut next_line = || {
            let mut line = String::new();
            reader.read_line(&mut line).ok().and(line.ends_with('\n').then_some(line))
        };
        let Some(opening) = next_line() else { return Ok(None) };
        let mut length = opening.len() as u64;
        let Opening { header } = Document::new(path, opening)?.parse(KIND)?;

        let (mut sources, mut skipped, mut has_scores) = (Vec::new(), Vec::new(), true);
        while let Some(line) = next_line() {
            let Ok(event) = serde_json::from_str(&line) else { break };
            match &event {
                Event::Case { case, scores } => {
                    sources.push(case.source_hash.0);
                    has_scores &= !scores.is_empty();
                }
                Event::Skipped(case) => skipped.push(case.id),
                _ => break,
            }
            replay(event)?;
            length += line.len() as u64;
        }
        journal.file.get_ref().set_len(length)?;
        journal.file.seek(SeekFrom::Start(length))?;
        let finished = sources.len() + skipped.len();
        let sources = Hash::of_numbers(sources);
        Ok(Some((
            journal,
            Resume { header, finished, skipped, sources, has_scores, is_retry: false },
        )))
    }

    fn open(path: &Path) -> Result<Self> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        // A file system without locks is no reason to refuse.
        let in_use = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
        ensure!(!in_use, "another run is writing {}", path.display());
        let file = BufWriter::with_capacity(1 << 16, file);
        Ok(Self { path: path.into(), file, flushed: Instant::now(), added: 0, ahead: None })
    }

    /// Stores `event` if it finishes a case.
    pub fn add(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Case { .. } => serde_json::to_writer(&mut self.file, event)?,
            Event::Skipped(case) => {
                serde_json::to_writer(&mut self.file, &Event::Skipped(case.without_home()))?
            }
            _ => return Ok(()),
        }
        writeln!(self.file)?;
        if self.flushed.elapsed() >= FLUSH_INTERVAL {
            self.file.flush()?;
            self.flushed = Instant::now();
        }
        self.added += 1;
        if let Some(earlier) = self.ahead.take_if(|earlier| self.added >= earlier.finished) {
            self.file.flush()?;
            fs::rename(&self.path, &earlier.path)?;
            self.path = earlier.path;
        }
        Ok(())
    }

    /// How many cases an earlier run finished, while that is more than this one has.
    pub fn behind(&self) -> Option<usize> {
        self.ahead.as_ref().map(|earlier| earlier.finished)
    }

    /// Closes the journal for a later run to resume, and gives its path.
    pub fn keep(mut self) -> Result<PathBuf> {
        self.file.flush().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.path)
    }

    pub fn remove(self) {
        // At worst a file stays, which the next run replaces.
        fs::remove_file(&self.path).ok();
    }
}
