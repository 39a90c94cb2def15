//! The files that are written from a suite's results.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::{Reports, failures, pictures};
use crate::dataset::DataOptions;
use crate::files::{CASES_HEADER, Content, OutputFile, Staged};
use crate::record::suite::{self, SuiteResults};
use crate::report::cases_csv::CaseTable;
use crate::report::{junit, suite as summary};
use crate::spec::PictureOptions;

/// Where to write a suite's results.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct SuiteOutputs {
    /// Write the results as JSON. Here and in every output, - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the summary as Markdown, fit for a comment on a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    pictures: PictureOptions,
    /// Write a row for each case of each test, as CSV
    #[arg(long, value_name = "FILE")]
    cases_csv: Option<PathBuf>,
    /// Copy the cases that failed into this folder, a subfolder for each test
    #[arg(long, value_name = "DIR")]
    save_failures: Option<PathBuf>,
}

impl SuiteOutputs {
    /// The files that tell whether the suite passed.
    fn verdicts(&self) -> [(Content, &Option<PathBuf>); 4] {
        [
            (Content::Json(suite::KIND.name), &self.json),
            (Content::JUnit, &self.junit),
            (Content::Markdown, &self.markdown),
            (Content::Page, &self.html),
        ]
    }

    /// Whether one of the files is standard output, which must then hold nothing else.
    pub fn takes_stdout(&self) -> bool {
        let all =
            self.verdicts().into_iter().chain([(Content::Csv(CASES_HEADER), &self.cases_csv)]);
        all.filter_map(|(content, path)| OutputFile::new(content, path.as_ref()?).ok())
            .any(|file| file.is_stdout())
    }

    /// For a suite that reads `data`.
    pub fn check<'a>(&self, data: impl IntoIterator<Item = &'a DataOptions>) -> Result<Reports> {
        let mut reports = Reports::default().with(Content::Csv(CASES_HEADER), &self.cases_csv)?;
        for (content, path) in self.verdicts() {
            reports = reports.with(content, path)?;
        }
        if let Some(folder) = &self.save_failures {
            reports.files.push(failures::index(folder, data, &reports.files)?);
        }
        Ok(reports)
    }

    pub fn write(&self, reports: &Reports, results: &SuiteResults) -> Result<()> {
        reports.replace(|file| self.stage(file, results).map(Some))
    }

    /// Tells of a suite that is not done, in each of the `chosen` files that can be written.
    pub fn write_unfinished(&self, results: &SuiteResults, chosen: impl Fn(&OutputFile) -> bool) {
        for (content, path) in self.verdicts() {
            let file = path.as_ref().and_then(|path| OutputFile::new(content, path).ok());
            if let Some(file) = file.filter(&chosen) {
                self.stage(&file, results).and_then(Staged::commit).ok();
            }
        }
    }

    fn stage<'a>(&self, file: &'a OutputFile, results: &SuiteResults) -> Result<Staged<'a>> {
        let runs = results.trials.iter().filter_map(|trial| Some((trial, trial.record.as_ref()?)));
        if let Content::Index(_) = file.content {
            let placed = runs.map(|(trial, record)| (trial.title().replace('/', "_"), record));
            return failures::stage(file, &placed.collect_vec());
        }
        file.stage(|out| match file.content {
            Content::Json(_) => summary::write_json(out, results),
            Content::JUnit => junit::write(out, results),
            Content::Markdown => Ok(summary::write_markdown(out, results)?),
            Content::Page => summary::write_html(out, results, pictures(&self.pictures)),
            _ => {
                let mut table = CaseTable::new(out, &["test", "backend", "board"])?;
                for (trial, record) in runs {
                    table.add_all(record, &[&trial.test, trial.compute.name(), trial.place()])?;
                }
                table.finish()
            }
        })
    }
}
