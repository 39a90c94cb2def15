//! Finds the reports that a suite's tests write, also in a suite that has mistakes.

use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::files::{Content, same_file};
use crate::record::Record;
use crate::text;

/// A larger file on the command line is taken to be no suite, and is not read.
const MAX_SUITE_BYTES: u64 = 1 << 20;

/// The records and pages of the tests that `only` selects, if `path` is a suite. A file that
/// another key names too may be an input, and is left out.
pub fn reports_in(path: &Path, only: &[&str]) -> Vec<(Content, PathBuf)> {
    let may_be_suite = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SUITE_BYTES);
    let Some(Ok(source)) = may_be_suite.then(|| text::read(path)) else { return Vec::new() };
    let document = DeValue::Table(DeTable::parse_recoverable(&source).0.into_inner());
    let defaults = document.get("defaults").map(Spanned::get_ref);
    let tests = document.get("test").and_then(|tests| tests.get_ref().as_array());
    let tests = || tests.into_iter().flat_map(|tests| tests.iter()).map(Spanned::get_ref);
    let in_folder = |name: &str| path.parent().unwrap_or(path).join(name);
    let tables = || {
        let of_targets = tests().chain([&document]).flat_map(targets_in);
        tests().chain(defaults).chain(of_targets).filter_map(DeValue::as_table)
    };
    let has_other_use = |key: &str, file: &Path| {
        let keys = tables().flat_map(DeTable::iter);
        keys.filter(|(other, _)| other.get_ref() != key)
            .filter_map(|(_, value)| value.get_ref().as_str())
            .any(|name| same_file(&in_folder(name), file))
    };
    let mut reports = Vec::new();
    for test in tests() {
        let value = |key: &str| test.get(key).or_else(|| defaults?.get(key))?.get_ref().as_str();
        let name = value("name").or_else(|| Path::new(value("model")?).file_stem()?.to_str());
        if only.is_empty() || only.iter().any(|part| name.is_none_or(|name| name.contains(part))) {
            for (key, content) in
                [("json", Content::Json(Record::KIND.name)), ("html", Content::Page)]
            {
                let targets = targets_in(test).chain(targets_in(&document));
                let of_targets = targets.filter_map(|keys| keys.get(key)?.get_ref().as_str());
                let files = value(key).into_iter().chain(of_targets).map(in_folder);
                let files = files.filter(|file| !has_other_use(key, file));
                reports.extend(files.map(|file| (content, file)));
            }
        }
    }
    reports
}

fn targets_in<'a, 't>(table: &'a DeValue<'t>) -> impl Iterator<Item = &'a DeValue<'t>> {
    let targets = table.get("target").and_then(|targets| targets.get_ref().as_table());
    targets.into_iter().flat_map(DeTable::values).map(Spanned::get_ref)
}
