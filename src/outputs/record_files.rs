//! The files that are written from a run's record.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::{FailureFolder, pictures};
use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, Staged, refuse_overlap, same_file};
use crate::judge::{RunGates, validation};
use crate::record::Record;
use crate::report::cases_csv::{CaseTable, HEADER_START};
use crate::report::html::{Page, Thumbnails};
use crate::spec::RecordOptions;

/// The files of [`RecordOptions`], found writable.
pub struct RecordFiles {
    json: Option<OutputFile>,
    html: Option<OutputFile>,
    pictures: Thumbnails,
    validation: Option<OutputFile>,
    times: Option<OutputFile>,
    cases: Option<OutputFile>,
    failures: Option<FailureFolder>,
}

impl RecordFiles {
    pub fn check(options: &RecordOptions, gates: &RunGates, data: &DataOptions) -> Result<Self> {
        // A run that passes against a file has nothing to change in it, and a run of fewer cases
        // must not shorten it.
        let is_checked_against =
            |out: &PathBuf| gates.validation_file.as_ref().is_some_and(|file| same_file(file, out));
        let validation = options.validation_file_out.clone().filter(|out| !is_checked_against(out));
        let failures = options.save_failures.as_deref();
        let files = Self {
            json: OutputFile::if_asked(Content::Json(Record::KIND.name), &options.json)?,
            html: OutputFile::if_asked(Content::Page, &options.html)?,
            pictures: pictures(&options.pictures),
            validation: OutputFile::if_asked(Content::Predictions, &validation)?,
            times: OutputFile::if_asked(Content::Times, &options.inference_times_file)?,
            cases: OutputFile::if_asked(Content::Csv(HEADER_START), &options.cases_csv)?,
            failures: failures.map(|path| FailureFolder::check(path, [data], &[])).transpose()?,
        };
        refuse_overlap(files.all(), &gates.validation_file)?;
        Ok(files)
    }

    pub fn all(&self) -> impl Iterator<Item = &OutputFile> {
        let files = [&self.json, &self.validation, &self.times, &self.html, &self.cases];
        files.into_iter().flatten().chain(self.failures.iter().map(FailureFolder::index))
    }

    /// Writes the files, and commits the `others` along with them.
    pub fn write(&self, record: &Record, others: Vec<Staged>) -> Result<()> {
        self.stage(record)?.into_iter().chain(others).try_for_each(Staged::commit)?;
        self.failures.iter().try_for_each(|folder| folder.write(&[("", record)]))
    }

    fn stage(&self, record: &Record) -> Result<Vec<Staged<'_>>> {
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
        if let Some(file) = &self.cases {
            staged.push(file.stage(|out| {
                let mut table = CaseTable::new(out, &[])?;
                table.add_all(record, &[])?;
                table.finish()
            })?);
        }
        match &self.validation {
            Some(file) if record.passed() => {
                let mut predictions = validation::earlier(file)?;
                let earlier = predictions.keys().copied().collect_vec();
                validation::update(&mut predictions, &[record])?;
                if let gone @ 1.. =
                    earlier.iter().filter(|id| !predictions.contains_key(id)).count()
                {
                    let (path, cases) = (file.path().display(), record.header.data.cases);
                    log::warn!(
                        "{path} loses {gone} entries, since the data has only {cases} cases"
                    );
                }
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
