//! The files that are written from a run's record.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{OutputFile, Staged, refuse_overlap, same_file};
use crate::record::{Gates, Record};
use crate::report::html::Page;
use crate::validation;

/// Where to write a record and its extracts.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct RecordFlags {
    /// Write the run record
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the results as one HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the predictions, for --validation-file-in, unless a check fails
    #[arg(long, value_name = "FILE")]
    pub validation_file_out: Option<PathBuf>,
    /// Write `ID MILLISECONDS` lines: the time of each inference alone
    #[arg(long, value_name = "FILE")]
    pub inference_times_file: Option<PathBuf>,
}

/// The files of [`RecordFlags`], found writable.
pub struct RecordFiles {
    json: Option<OutputFile>,
    html: Option<OutputFile>,
    validation: Option<OutputFile>,
    times: Option<OutputFile>,
}

impl RecordFiles {
    pub fn check(flags: &RecordFlags, gates: &Gates) -> Result<Self> {
        // A run that passes against a file has nothing to change in it, and a run of fewer cases
        // must not shorten it.
        let is_checked_against =
            |out: &Path| gates.validation_file.as_ref().is_some_and(|file| same_file(file, out));
        let validation =
            flags.validation_file_out.as_deref().filter(|out| !is_checked_against(out));
        let files = Self {
            json: OutputFile::optional(flags.json.as_deref())?,
            html: OutputFile::optional(flags.html.as_deref())?,
            validation: OutputFile::optional(validation)?,
            times: OutputFile::optional(flags.inference_times_file.as_deref())?,
        };
        refuse_overlap(files.all(), &gates.validation_file)?;
        Ok(files)
    }

    pub fn all(&self) -> impl Iterator<Item = &OutputFile> {
        [&self.json, &self.validation, &self.times, &self.html].into_iter().flatten()
    }

    /// Writes each file aside, for the caller to commit.
    pub fn stage(&self, record: &Record) -> Result<Vec<Staged<'_>>> {
        let mut staged = Vec::new();
        if let Some(file) = &self.json {
            staged.push(file.stage(|out| record.write(out))?);
        }
        if let Some(file) = &self.html {
            let page = Page { runs: vec![record], ..Page::default() };
            staged.push(file.stage(|out| page.write(out))?);
        }
        if let Some(file) = &self.times {
            let mut cases = record.cases.iter();
            staged.push(file.stage(|out| {
                Ok(cases.try_for_each(|case| writeln!(out, "{} {:.6}", case.id, case.time_ms))?)
            })?);
        }
        match &self.validation {
            Some(file) if record.passed() => {
                let predictions =
                    record.cases.iter().filter_map(|case| Some((case.id, case.prediction()?)));
                staged.push(file.stage(|out| Ok(validation::write(out, predictions)?))?);
            }
            Some(file) => {
                log::warn!("{} is not written, because a check failed", file.path().display());
            }
            None => {}
        }
        Ok(staged)
    }
}
