//! The files that are written from a run's record.

use std::path::PathBuf;

use anyhow::Result;

use super::pictures;
use crate::files::{Content, OutputFile, Staged, refuse_overlap, same_file};
use crate::gates::{RunGates, validation};
use crate::options::RecordOptions;
use crate::record::Record;
use crate::report::html::{Page, Thumbnails};

/// The files of [`RecordOptions`], found writable.
pub struct RecordFiles {
    json: Option<OutputFile>,
    html: Option<OutputFile>,
    pictures: Thumbnails,
    validation: Option<OutputFile>,
    times: Option<OutputFile>,
}

impl RecordFiles {
    pub fn check(options: &RecordOptions, gates: &RunGates) -> Result<Self> {
        // A run that passes against a file has nothing to change in it, and a run of fewer cases
        // must not shorten it.
        let is_checked_against =
            |out: &PathBuf| gates.validation_file.as_ref().is_some_and(|file| same_file(file, out));
        let validation = options.validation_file_out.clone().filter(|out| !is_checked_against(out));
        let files = Self {
            json: OutputFile::if_asked(Content::Json(Record::KIND.name), &options.json)?,
            html: OutputFile::if_asked(Content::Page, &options.html)?,
            pictures: pictures(&options.pictures),
            validation: OutputFile::if_asked(Content::Predictions, &validation)?,
            times: OutputFile::if_asked(Content::Times, &options.inference_times_file)?,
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
            staged.push(file.stage(|out| page.write(out, self.pictures))?);
        }
        if let Some(file) = &self.times {
            let mut cases = record.cases.iter();
            staged.push(file.stage(|out| {
                Ok(cases.try_for_each(|case| writeln!(out, "{} {:.6}", case.id, case.time_ms))?)
            })?);
        }
        match &self.validation {
            Some(file) if record.passed() => {
                let mut predictions = validation::earlier(file)?;
                validation::update(&mut predictions, &[record]);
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
