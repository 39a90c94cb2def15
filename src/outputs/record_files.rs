//! The files that are written from a run's record.

use std::path::PathBuf;

use anyhow::Result;

use super::{FailureFolder, pictures};
use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, Staged, refuse_overlap, same_file, stage_all};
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
            validation: OutputFile::if_asked(Content::Predictions, &validation)?
                .map(|file| file.of_data(data)),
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
        let page = Page { runs: vec![record], ..Page::default() };
        let mut staged = stage_all(&[
            (&self.json, &|out| record.write(out)),
            (&self.html, &|out| page.write(out, self.pictures)),
            (&self.times, &|out| {
                let mut cases = record.cases.iter();
                Ok(cases.try_for_each(|case| writeln!(out, "{} {:.6}", case.id, case.time_ms))?)
            }),
            (&self.cases, &|out| {
                let mut table = CaseTable::new(out, &[])?;
                table.add_all(record, &[])?;
                table.finish()
            }),
        ])?;
        staged.extend(self.stage_predictions(record)?);
        staged.extend(
            self.failures.as_ref().map(|folder| folder.stage(&[("", record)])).transpose()?,
        );
        staged.into_iter().chain(others).try_for_each(Staged::commit)
    }

    fn stage_predictions(&self, record: &Record) -> Result<Option<Staged<'_>>> {
        let Some(file) = &self.validation else { return Ok(None) };
        let (path, cases) = (file.path().display(), record.header.data.cases);
        if !record.passed() {
            log::warn!("{path} is not written, because a check failed");
            return Ok(None);
        }
        let earlier = validation::earlier(file)?;
        let mut predictions = earlier.clone();
        validation::update(&mut predictions, &[record])?;
        // Ground truth that a model happens to match does not become ours.
        if !earlier.is_empty() && predictions == earlier {
            return Ok(None);
        }
        let gone = earlier.keys().filter(|id| !predictions.contains_key(id)).count();
        let staged = file.stage(|out| Ok(validation::write(out, predictions)?))?;
        if gone > 0 {
            log::warn!("{path} loses {gone} entries, since the data has only {cases} cases");
        }
        Ok(Some(staged))
    }
}
