//! Labels in JSON: Hugging Face's `metadata.jsonl` and Edge Impulse's `info.labels`.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::label::{Given, Label};
use super::label_columns::HEADINGS;
use super::labels_file::ListedFile;
use crate::text::{self, excerpt};

const FILE_KEYS: [&str; 6] = ["file_name", "filename", "file", "path", "image", "audio"];

/// An object a line, with a file's name and its label under `key` or a usual one. `None` if the
/// objects hold no labels.
pub fn parse_lines(text: &str, key: Option<&str>) -> Result<Option<Vec<ListedFile>>> {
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
                let label = excerpt(&label.to_string());
                format!("line {place}: {label} is not a name, a number or a list of them")
            })?,
        };
        entries.push(ListedFile::new(file, Label { given, place }));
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
    label: Value,
}

/// The files of an Edge Impulse export. If some are for testing, the others are for training.
pub fn parse_edge_impulse(text: &str) -> Result<Vec<ListedFile>> {
    let Export { files } =
        serde_json::from_str(text).context("it is not Edge Impulse's list of files")?;
    let category =
        |file: &ExportedFile| file.category.as_deref().unwrap_or("").trim().to_lowercase();
    let has_tests = files.iter().any(|file| category(file) == "testing");
    // The file is often one line, so each label's place is the line on which its path stands.
    let (mut unread, mut place) = (text, 1);
    let entry = |file: &ExportedFile| {
        if let Some(at) = unread.find(&format!("\"{}\"", file.path)) {
            place += unread[..at].matches('\n').count();
            unread = &unread[at..];
        }
        let name = excerpt(&file.path);
        let is_training = match &*category(file) {
            "testing" => false,
            "" | "training" | "validation" | "split" | "anomaly" | "post-processing" => has_tests,
            other => {
                bail!("{name} has the category '{other}': make it \"testing\" or \"training\"")
            }
        };
        let given = match file.label.get("label").and_then(Given::of_json) {
            Some(given) => given,
            None if is_training => Given::Missing(file.path.clone()),
            None => bail!("line {place}: {name} has no label for the whole file"),
        };
        Ok(ListedFile { file: file.path.clone(), label: Label { given, place }, is_training })
    };
    files.iter().map(entry).collect()
}
