//! The files that are written from a run's record.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::spool::Spool;
use super::{Reports, failures, pictures};
use crate::dataset::DataOptions;
use crate::files::{CASES_HEADER, Content, OutputFile, Staged, refuse_overlap, same_file};
use crate::judge::{RunGates, validation};
use crate::record::Record;
use crate::report::cases_csv::CaseTable;
use crate::report::html::Page;
use crate::run::origin;
use crate::spec::RecordOptions;

impl Reports {
    pub fn of_run(options: &RecordOptions, gates: &RunGates, data: &DataOptions) -> Result<Self> {
        // A run that passes against a file has nothing to change in it, and a run of fewer cases
        // must not shorten it.
        let mut predictions = options.validation_file_out.clone();
        predictions.take_if(|out| gates.validation_file.iter().any(|file| same_file(file, out)));
        let mut reports = Self { files: Vec::new(), pictures: options.pictures.clone() }
            .with(Content::Json(Record::KIND.name), &options.json)?
            .with_data(Content::Predictions, &predictions, data)?
            .with(Content::Times, &options.inference_times_file)?
            .with(Content::Page, &options.html)?
            .with(Content::Csv(CASES_HEADER), &options.cases_csv)?;
        if let Some(folder) = &options.save_failures {
            reports.files.push(failures::index(folder, [data], &[])?);
        }
        refuse_overlap(&reports.files, &gates.validation_file)?;
        Ok(reports)
    }

    /// [`Self::with`], for a file that only a job on the same `data` may replace.
    pub(super) fn with_data(
        mut self,
        content: Content,
        path: &Option<PathBuf>,
        data: &DataOptions,
    ) -> Result<Self> {
        if let Some(path) = path {
            let file = OutputFile::new(content, path)?;
            self.files.push(file.of_data(|folder| origin::data_names(data, folder)));
        }
        Ok(self)
    }

    /// `spools` have what the record does not keep.
    pub fn write_run<'a>(&'a self, record: &Record, mut spools: Vec<Spool<'a>>) -> Result<()> {
        self.replace(|file| {
            let staged = match file.content {
                Content::Predictions => return stage_predictions(file, record),
                Content::Index(_) => failures::stage(file, &[(String::new(), record)]),
                Content::Json(_) => file.stage(|out| record.write(out)),
                Content::Page => {
                    let page = Page { runs: vec![record], ..Page::default() };
                    file.stage(|out| page.write(out, pictures(&self.pictures)))
                }
                Content::Times => file.stage(|out| {
                    let mut cases = record.cases.iter();
                    Ok(cases
                        .try_for_each(|case| writeln!(out, "{} {:.6}", case.id, case.time_ms))?)
                }),
                Content::Csv(_) => file.stage(|out| {
                    let mut table = CaseTable::new(out, &[])?;
                    table.add_all(record, &[])?;
                    table.finish()
                }),
                other => match spools.iter().position(|spool| spool.file.content == other) {
                    Some(at) => spools.remove(at).stage(record),
                    None => return Ok(None),
                },
            };
            staged.map(Some)
        })
    }
}

fn stage_predictions<'a>(file: &'a OutputFile, record: &Record) -> Result<Option<Staged<'a>>> {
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
