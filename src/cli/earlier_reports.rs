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

use anyhow::Error;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files::{Content, OutputFile, Overlap, same_file};
use crate::record::comparison::Comparison;
use crate::record::{Record, benchmark, suite, verification};
use crate::report::cases_csv::HEADER_START;

/// The files that the report flags name, as they were when the command started.
pub struct EarlierReports(Vec<(Content, PathBuf, Version)>);

type Version = (u64, i64, i64);

impl EarlierReports {
    pub fn named_in(arguments: &[OsString]) -> Self {
        let command = arguments.first().and_then(|word| word.to_str()).unwrap_or_default();
        let words = Vec::from_iter(arguments.iter().flat_map(|word| {
            let parts = if word.as_bytes().starts_with(b"-") { 2 } else { 1 };
            word.as_bytes().splitn(parts, |&byte| byte == b'=').map(OsStr::from_bytes)
        }));
        let mut reports = Vec::new();
        for pair in words.windows(2) {
            let path = Path::new(pair[1]);
            // A file that is named twice may be an input.
            let is_alone =
                || words.iter().filter(|word| same_file(word.as_ref(), path)).count() == 1;
            for content in contents(command, pair[0].to_str().unwrap_or_default()) {
                let version = version(path).filter(|_| is_alone());
                reports.extend(version.map(|version| (content, path.into(), version)));
            }
        }
        Self(reports)
    }

    /// Renames those that the command has not written anew. `error` is what ended it.
    pub fn set_aside(self, error: Option<&Error>) {
        for (content, path, before) in self.0 {
            if version(&path) == Some(before)
                && !error.is_some_and(|error| Overlap::concerns(error, &path))
                && may_show_pass(content, &path)
                && let Ok(aside) = OutputFile::new(content, &path).and_then(|file| file.set_aside())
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
fn contents(command: &str, flag: &str) -> Vec<Content> {
    let json = |kinds: &[&'static str]| kinds.iter().copied().map(Content::Json).collect();
    match (command, flag) {
        ("run" | "merge" | "armnn-test", "--json") => json(&[Record::KIND.name]),
        ("compare", "--json") => json(&[Comparison::KIND.name, benchmark::comparison::KIND.name]),
        ("verify", "--json") => json(&[verification::KIND.name]),
        ("bench", "--json") => json(&[benchmark::KIND.name]),
        ("inspect", "--json") => json(&[super::inspect::KIND.name]),
        (_, "--json") => json(&[suite::KIND.name]),
        (_, "--html") | ("report", "--output" | "-o") => vec![Content::Page],
        (_, "--junit") => vec![Content::JUnit],
        (_, "--markdown") => vec![Content::Markdown],
        ("check", "--cases-csv") => vec![Content::Csv(HEADER_START)],
        _ => Vec::new(),
    }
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
        return std::fs::read_to_string(path).is_ok_and(|page| page.contains(">PASS"));
    }
    let json = File::open(path).ok().map(BufReader::new).map(serde_json::from_reader);
    let Some(Ok(Verdicts { passed, checks })) = json else { return true };
    passed != Some(false) && checks.is_none_or(|checks| !checks.is_empty())
}
