//! Labels in JSON: Hugging Face's `metadata.jsonl` and Edge Impulse's `info.labels`.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::label::{Given, Label};
use super::label_choice::{self, Candidate};
use super::label_columns::HEADINGS;
use super::label_headings::may_list_labels;
use super::labels_file::ListedFile;
use super::{ModelNeeds, Request};
use crate::text::{self, excerpt};

/// A map would take several times the memory.
type Object = Vec<(String, Value)>;

const FILE_KEYS: [&str; 6] = ["file_name", "filename", "file", "path", "image", "audio"];

/// An object a line, with a file's name and its label. `None` if the objects hold no labels.
pub fn parse_lines(text: &str, request: &Request) -> Result<Option<Vec<ListedFile>>> {
    let is_stated = |key: &str| request.label_column.iter().any(|it| it.eq_ignore_ascii_case(key));
    let slim = |(place, mut object): (usize, Object)| {
        object.retain(|(key, value)| {
            !(value.is_array() || value.is_object()) || is_stated(key) || may_list_labels(key)
        });
        (place, object)
    };
    let objects: Vec<_> = objects(text).map_ok(slim).try_collect()?;
    let chosen = match &request.label_column {
        Some(key) => Some(key.as_str()),
        None => label_key(&objects, &request.model)?,
    };
    let (mut entries, mut has_labels) = (Vec::new(), false);
    for &(place, ref object) in &objects {
        let file = FILE_KEYS.iter().find_map(|key| field(object, key)).and_then(Value::as_str);
        let file = file.with_context(|| format!("line {place} has no \"file_name\""))?.to_owned();
        let label = chosen.and_then(|key| field(object, key));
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

/// Whether some line has a usual key of labels.
pub fn heads_labels(text: &str) -> Result<bool> {
    let is_headed =
        |(_, object): (_, Object)| HEADINGS.iter().any(|key| field(&object, key).is_some());
    objects(text).process_results(|mut all| all.any(is_headed))
}

/// Each line's object, with its number.
fn objects(text: &str) -> impl Iterator<Item = Result<(usize, Object)>> {
    text::lines(text).map(|(place, line)| {
        let object = serde_json::from_str::<Map<String, Value>>(line);
        let object = object.with_context(|| format!("line {place} is no JSON object"))?;
        Ok((place, object.into_iter().collect()))
    })
}

fn field<'a>(object: &'a Object, name: &str) -> Option<&'a Value> {
    let named = object.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    named.min_by_key(|(key, _)| key != name).map(|(_, value)| value)
}

fn label_key<'a>(objects: &'a [(usize, Object)], model: &ModelNeeds) -> Result<Option<&'a str>> {
    let keys = objects.iter().flat_map(|(_, object)| object).map(|(key, _)| key.as_str()).unique();
    let keys = keys.filter(|key| !FILE_KEYS.contains(&&*key.to_lowercase())).collect_vec();
    let columns = keys.iter().enumerate().map(|(at, key)| Candidate::new(at, key)).collect_vec();
    let column = |&at: &usize| {
        let given =
            objects.iter().map(|(_, object)| field(object, keys[at]).and_then(Given::of_json));
        given.map(|given| given.unwrap_or(Given::List(Vec::new()))).collect()
    };
    let read = |places: &[usize]| Ok(places.iter().map(column).collect());
    Ok(label_choice::choose(&columns, model, read)?.map(|at| keys[at]))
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
