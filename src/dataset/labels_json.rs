//! Labels in JSON: Hugging Face's `metadata.jsonl` and Edge Impulse's `info.labels`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::label::{Given, Label};
use super::label_columns::HEADINGS;
use super::labels_file::Entry;
use crate::text::{self, excerpt};

const FILE_KEYS: [&str; 6] = ["file_name", "filename", "file", "path", "image", "audio"];

/// An object a line, with a file's name and its label under `key` or a usual one. `None` if the
/// objects hold no labels.
pub fn parse_lines(text: &str, key: Option<&str>) -> Result<Option<Vec<Entry>>> {
    let (mut entries, mut has_labels) = (Vec::new(), false);
    for (place, line) in text::lines(text) {
        let object: Map<String, Value> = serde_json::from_str(line)
            .with_context(|| format!("line {place} is no JSON object"))?;
        let field = |names: &[&str]| {
            let named = |name: &&str| object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            names.iter().find_map(named).map(|(_, value)| value)
        };
        let file = field(&FILE_KEYS).and_then(Value::as_str);
        let file = file.with_context(|| format!("line {place} has no \"file_name\""))?.to_owned();
        let label = key.map_or_else(|| field(&HEADINGS), |key| field(&[key]));
        has_labels |= label.is_some();
        let given = match label {
            None | Some(Value::Null) => Given::Missing(file.clone()),
            Some(label) => Given::of_json(label).with_context(|| {
                format!(
                    "line {place}: {} is not a name, a number or a list of them",
                    excerpt(&label.to_string())
                )
            })?,
        };
        entries.push(Entry { file, label: Label { given, place } });
    }
    Ok(has_labels.then_some(entries))
}

#[derive(Deserialize)]
struct Export {
    files: Vec<ExportedFile>,
}

#[derive(Deserialize)]
struct ExportedFile {
    path: String,
    category: Option<String>,
    label: ExportedLabel,
}

impl ExportedFile {
    fn is_test(&self) -> Result<bool> {
        let category = self.category.as_deref().unwrap_or_default();
        match &*category.trim().to_lowercase() {
            "testing" => Ok(true),
            "" | "training" | "validation" | "split" | "anomaly" | "post-processing" => Ok(false),
            _ => bail!(
                "{} has the category {}: make it \"testing\" or \"training\"",
                excerpt(&self.path),
                excerpt(category)
            ),
        }
    }
}

#[derive(Deserialize)]
struct ExportedLabel {
    label: Option<Value>,
}

/// The files of an Edge Impulse export. Of training and test files, only the latter count.
pub fn parse_edge_impulse(text: &str) -> Result<Vec<Entry>> {
    let export: Export =
        serde_json::from_str(text).context("it is not Edge Impulse's list of files")?;
    let categorized: Vec<_> =
        export.files.into_iter().map(|file| file.is_test().map(|is| (is, file))).try_collect()?;
    let has_tests = categorized.iter().any(|(is_test, _)| *is_test);
    let chosen =
        categorized.into_iter().filter_map(|(is, file)| (is || !has_tests).then_some(file));
    // The file is often one line, so each label's place is the line on which its path stands.
    let (mut unread, mut place) = (text, 1);
    let entry = |ExportedFile { path, label, .. }| {
        if let Some(at) = unread.find(&format!("\"{path}\"")) {
            place += unread[..at].matches('\n').count();
            unread = &unread[at..];
        }
        match label.label.as_ref().and_then(Given::of_json) {
            Some(given) => Ok(Entry { file: path, label: Label { given, place } }),
            None => bail!("line {place}: {} has no label for the whole file", excerpt(&path)),
        }
    };
    chosen.map(entry).collect()
}

/// The files that [`parse_edge_impulse`] leaves out, if `path` is such an export.
pub fn training_files(path: &Path) -> Vec<String> {
    let text = (super::extension(path) == "labels").then(|| text::read(path).ok()).flatten();
    let export = text.and_then(|text| serde_json::from_str::<Export>(&text).ok());
    let (tests, others): (Vec<_>, Vec<_>) =
        export.into_iter().flat_map(|all| all.files).partition(|it| it.is_test().unwrap_or(false));
    others.into_iter().filter(|_| !tests.is_empty()).map(|file| file.path).collect()
}
