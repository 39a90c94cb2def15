//! The files that are written from a suite's results.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::{FailureFolder, pictures};
use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, Staged, refuse_overlap, stage_all};
use crate::record::suite::{self, SuiteResults};
use crate::report::cases_csv::{CaseTable, HEADER_START};
use crate::report::html::Thumbnails;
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

/// The files of [`SuiteOutputs`], found writable.
pub struct SuiteFiles {
    json: Option<OutputFile>,
    junit: Option<OutputFile>,
    markdown: Option<OutputFile>,
    html: Option<OutputFile>,
    cases: Option<OutputFile>,
    pictures: Thumbnails,
}

impl SuiteOutputs {
    pub fn check(&self) -> Result<SuiteFiles> {
        let files = SuiteFiles {
            json: OutputFile::if_asked(Content::Json(suite::KIND.name), &self.json)?,
            junit: OutputFile::if_asked(Content::JUnit, &self.junit)?,
            markdown: OutputFile::if_asked(Content::Markdown, &self.markdown)?,
            html: OutputFile::if_asked(Content::Page, &self.html)?,
            cases: OutputFile::if_asked(Content::Csv(HEADER_START), &self.cases_csv)?,
            pictures: pictures(&self.pictures),
        };
        refuse_overlap(files.all(), None::<&str>)?;
        Ok(files)
    }

    /// The files that may hold an earlier run's results, and can be written.
    pub fn earlier_files(&self) -> SuiteFiles {
        fn earlier(content: Content, path: Option<&Path>) -> Option<OutputFile> {
            let is_filled = |path: &&Path| path.metadata().is_ok_and(|file| file.len() > 0);
            let file = OutputFile::new(content, path.filter(is_filled)?).ok();
            file.filter(|file| file.regular_path().is_some())
        }
        SuiteFiles {
            json: earlier(Content::Json(suite::KIND.name), self.json.as_deref()),
            junit: earlier(Content::JUnit, self.junit.as_deref()),
            markdown: earlier(Content::Markdown, self.markdown.as_deref()),
            html: earlier(Content::Page, self.html.as_deref()),
            cases: None,
            pictures: pictures(&self.pictures),
        }
    }

    /// The folder for the failed cases of a suite that reads `data`.
    pub fn failure_folder<'a>(
        &self,
        data: impl IntoIterator<Item = &'a DataOptions>,
        files: &SuiteFiles,
    ) -> Result<Option<FailureFolder>> {
        let check = |path| FailureFolder::check(path, data, &files.all().collect_vec());
        self.save_failures.as_deref().map(check).transpose()
    }
}

impl SuiteFiles {
    pub fn all(&self) -> impl Iterator<Item = &OutputFile> + Clone {
        [&self.json, &self.junit, &self.markdown, &self.html, &self.cases].into_iter().flatten()
    }

    pub fn write(&self, results: &SuiteResults, failures: Option<&FailureFolder>) -> Result<()> {
        let runs =
            || results.trials.iter().filter_map(|trial| Some((trial, trial.record.as_ref()?)));
        let subfolders = runs().map(|(trial, _)| trial.title().replace('/', "_")).collect_vec();
        let placed = subfolders.iter().zip(runs()).map(|(name, (_, record))| (&**name, record));
        let placed = placed.collect_vec();
        let failures = failures.map(|folder| folder.stage(&placed)).transpose()?;
        let cases = stage_all(&[(&self.cases, &|out| {
            let mut table = CaseTable::new(out, &["test", "backend", "board"])?;
            for (trial, record) in runs() {
                table.add_all(record, &[&trial.test, trial.compute.name(), trial.place()])?;
            }
            table.finish()
        })])?;
        let verdicts: Vec<_> = self.stage_verdicts(results).try_collect()?;
        verdicts.into_iter().chain(cases).chain(failures).try_for_each(Staged::commit)
    }

    /// Tells of a suite that could not be done in every file that can be written.
    pub fn write_failure(&self, results: &SuiteResults) {
        self.stage_verdicts(results).for_each(|staged| drop(staged.and_then(Staged::commit)));
    }

    fn stage_verdicts(
        &self,
        results: &SuiteResults,
    ) -> impl Iterator<Item = Result<Staged<'_>>> + use<'_> {
        let Self { json, junit, markdown, html, pictures, .. } = self;
        let staged = [
            json.as_ref().map(|file| file.stage(|out| summary::write_json(out, results))),
            junit.as_ref().map(|file| file.stage(|out| junit::write(out, results))),
            markdown
                .as_ref()
                .map(|file| file.stage(|out| Ok(summary::write_markdown(out, results)?))),
            html.as_ref()
                .map(|file| file.stage(|out| summary::write_html(out, results, *pictures))),
        ];
        staged.into_iter().flatten()
    }
}
