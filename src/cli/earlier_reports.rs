//! Keeps a command that could not be done from leaving an earlier pass under its reports' names.
//!
//! It reads the words of the command line itself, since they may be what was wrong. A report is
//! renamed: that needs no room on the disk, and spares what may be the only copy of a reference.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use clap::Subcommand;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files::{CASES_HEADER, Content, OutputFile, Overlap, same_file};
use crate::jobs::diagnose;
use crate::record::comparison::Comparison;
use crate::record::stored::Kind;
use crate::record::{Record, benchmark, qualification, recovery, suite, verification};

/// The files that the report flags and a suite's tests name, as they were when the command started.
#[derive(Clone)]
pub struct EarlierReports(Vec<(Content, PathBuf, Version)>);

type Version = (u64, i64, i64);

impl EarlierReports {
    pub fn named_in(arguments: &[OsString]) -> Self {
        let command = arguments.first().and_then(|word| word.to_str()).unwrap_or_default();
        let command = Some(command).filter(|name| super::Command::has_subcommand(name));
        let words = Vec::from_iter(arguments.iter().flat_map(|word| {
            let parts = if word.as_bytes().starts_with(b"-") { 2 } else { 1 };
            word.as_bytes().splitn(parts, |&byte| byte == b'=').map(OsStr::from_bytes)
        }));
        let pairs = || words.windows(2).map(|pair| (pair[0], Path::new(pair[1])));
        let mut reports = Vec::new();
        for (flag, path) in pairs() {
            // A file that is also named in another way may be an input.
            let is_alone = || pairs().all(|other| other.0 == flag || !same_file(other.1, path));
            let contents = contents(command, flag.to_str().unwrap_or_default());
            reports.extend(contents.into_iter().filter(|_| is_alone()).map(|it| (it, path.into())));
        }
        if command.is_none_or(|command| command == "check") {
            let only = pairs().filter(|pair| pair.0 == "--only").filter_map(|pair| pair.1.to_str());
            let only = Vec::from_iter(only);
            reports.extend(pairs().flat_map(|(_, path)| crate::suite::reports_in(path, &only)));
        }
        let existing = |(content, path): (_, PathBuf)| version(&path).map(|it| (content, path, it));
        Self(reports.into_iter().filter_map(existing).collect())
    }

    /// Renames those that the command has not written anew. `error` is what ended it.
    pub fn set_aside(self, error: Option<&Error>) {
        self.rename(error, OutputFile::set_aside);
    }

    /// A signal may end the process while the job is in no state to notice it.
    pub fn set_aside_on_signal(&self) {
        if !self.0.is_empty() {
            let reports = self.clone();
            super::console::end_on_signal(|| reports.rename(None, OutputFile::set_aside_unclaimed));
        }
    }

    fn rename(self, error: Option<&Error>, rename: fn(&OutputFile) -> Result<PathBuf>) {
        for (content, path, before) in self.0 {
            if version(&path) == Some(before)
                && !error.is_some_and(|error| Overlap::concerns(error, &path))
                && may_show_pass(content, &path)
                && let Ok(aside) = OutputFile::new(content, &path).and_then(|file| rename(&file))
            {
                log::info!(
                    "{} was from an earlier run, and is now {}",
                    path.display(),
                    aside.display()
                );
            }
        }
    }
}

/// What `command` may write to the file after `flag`, if that tells of a verdict.
/// A mistyped command is `None`, and may be any.
fn contents(command: Option<&str>, flag: &str) -> Vec<Content> {
    let json = |commands, kind: Kind| (commands, "--json", Content::Json(kind.name));
    let (any, report): (&[&str], &[&str]) = (&[], &["report"]);
    let all = [
        json(&["run", "merge", "armnn-test"][..], Record::KIND),
        json(&["compare"], Comparison::KIND),
        json(&["compare"], benchmark::comparison::KIND),
        json(&["recover"], recovery::KIND),
        json(&["verify"], verification::KIND),
        json(&["verify"], qualification::KIND),
        json(&["diagnose"], diagnose::KIND),
        json(&["diagnose"], diagnose::application::KIND),
        json(&["bench"], benchmark::KIND),
        json(&["inspect"], super::inspect::KIND),
        json(&["check"], suite::KIND),
        (any, "--html", Content::Page),
        (report, "--output", Content::Page),
        (report, "-o", Content::Page),
        (any, "--junit", Content::JUnit),
        (any, "--markdown", Content::Markdown),
        (&["check"], "--cases-csv", Content::Csv(CASES_HEADER)),
    ];
    let fits =
        |commands: &[&str]| command.is_none_or(|it| commands == any || commands.contains(&it));
    all.into_iter().filter(|row| row.1 == flag && fits(row.0)).map(|row| row.2).collect()
}

/// Changes when the file is replaced. `None` for anything but a file with content.
fn version(path: &Path) -> Option<Version> {
    let file = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
    Some((file.ino(), file.mtime(), file.mtime_nsec()))
}

/// A record or a page that failed, or in which nothing was checked, misleads nobody.
fn may_show_pass(content: Content, path: &Path) -> bool {
    #[derive(Deserialize)]
    struct Verdicts {
        passed: Option<bool>,
        checks: Option<Vec<IgnoredAny>>,
    }
    if content == Content::Page {
        // As a verdict, or as a cell of a history's grid.
        let has_pass = |page: String| page.contains(">PASS") || page.contains("passed</td>");
        return std::fs::read_to_string(path).is_ok_and(has_pass);
    }
    let json = File::open(path).ok().map(BufReader::new).map(serde_json::from_reader);
    let Some(Ok(Verdicts { passed, checks })) = json else { return true };
    passed != Some(false) && checks.is_none_or(|checks| !checks.is_empty())
}
