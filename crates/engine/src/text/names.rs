//! Lists of names that are kept as JSON or as a Python literal.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{excerpt, literal};

/// Keys under which a configuration keeps its class names.
const NAME_KEYS: [&str; 6] = ["id2label", "names", "class_names", "labels", "classes", "label2id"];

/// The names that an exporter attached to a model as `text`, in class order.
pub fn attached_names(text: &str) -> Option<Vec<String>> {
    let names = listed_names(&literal(text).ok()?).ok()?;
    let is_whole = names.first().is_some_and(|(index, _)| index.unwrap_or(0) == 0);
    is_whole.then(|| names.into_iter().map(|(_, name)| name).collect())
}

/// The names in a list or a dictionary, in class order, each with the index that it is given.
pub fn listed_names(value: &Value) -> Result<Vec<(Option<usize>, String)>> {
    let name = |value: &Value| match (value, value.as_array().map(Vec::as_slice)) {
        (Value::String(name), _) => Ok(name.clone()),
        (Value::Number(name), _) => Ok(name.to_string()),
        (_, Some([Value::String(synset), Value::String(name)])) => Ok(format!("{synset}:{name}")),
        _ => bail!("{} is not a class name", excerpt(&value.to_string())),
    };
    let entry = |(key, value): (&String, &Value)| match (value.as_u64(), key.parse()) {
        (Some(index), _) => Ok((usize::try_from(index)?, key.clone())),
        (None, Ok(index)) => Ok((index, name(value)?)),
        (None, Err(_)) => bail!(
            "the key {} is not a class index: give a list of names, a dictionary of indices and \
             names, or one of these under a key such as id2label or names",
            excerpt(key)
        ),
    };
    let mut nested = NAME_KEYS.iter().filter_map(|key| value.get(key));
    match nested.find(|inner| inner.is_array() || inner.is_object()).unwrap_or(value) {
        Value::Array(names) => names.iter().map(|one| Ok((None, name(one)?))).collect(),
        Value::Object(names) => in_index_order(names.iter().map(entry).try_collect()?),
        _ => bail!("it is neither a list nor a dictionary"),
    }
}

/// Orders names by indices that run from 0 or 1 without a gap.
pub fn in_index_order(mut entries: Vec<(usize, String)>) -> Result<Vec<(Option<usize>, String)>> {
    entries.sort_by_key(|(index, _)| *index);
    let first = entries.first().map_or(0, |(index, _)| (*index).min(1));
    for (expected, (index, name)) in (first..).zip(&entries) {
        ensure!(*index >= expected, "index {index} has a second name, {}", excerpt(name));
        ensure!(*index == expected, "index {expected} has no name");
    }
    Ok(entries.into_iter().map(|(index, name)| (Some(index), name)).collect())
}
