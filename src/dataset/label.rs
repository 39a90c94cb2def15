//! One case's ground truth, as the data gives it.

use std::sync::Arc;

use serde_json::Value;

use super::Classes;
use crate::text::{literal, whole_number};

/// The way forward for cases and labels in a form that is not read.
pub const BY_PYTHON: &str = "pass the cases from Python, as in boardcheck.run(model, data=array_or_iterable, labels=...), which docs/python.md describes";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub given: Given,
    /// The line or the item that it stands at.
    pub place: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Given {
    /// A number, a name, or several with separators between them.
    Text(String),
    List(Vec<String>),
    /// The places of the ones among 0/1 columns, and the headings of all, which may be empty.
    Indicators(Vec<usize>, Arc<[String]>),
    /// No label stands beside this file's name.
    Missing(String),
}

impl Label {
    pub fn of_text(text: impl Into<String>, place: usize) -> Self {
        Self { given: Given::Text(text.into()), place }
    }
}

impl Given {
    /// A name or a number, or a list of them.
    pub fn of_json(value: &Value) -> Option<Self> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        };
        match value {
            Value::Array(items) => items.iter().map(text).collect::<Option<_>>().map(Self::List),
            _ => text(value).map(Self::Text),
        }
    }
}

/// The labels in `text`: itself, unless it is no class and each of its parts is one.
pub fn split(text: &str, classes: &Classes) -> Vec<String> {
    let is_class = |part: &str| whole_number(part).is_some() || classes.has_one_called(part);
    if is_class(text) {
        return vec![text.into()];
    }
    if text.starts_with(['[', '('])
        && let Some(Given::List(items)) = literal(text).ok().as_ref().and_then(Given::of_json)
    {
        return items;
    }
    let parted = [';', '|', ',', '\t', ' '].into_iter().map(|separator| {
        let parts = text.split(separator).map(str::trim).filter(|part| !part.is_empty());
        parts.map(String::from).collect::<Vec<_>>()
    });
    let mut lists = parted.filter(|parts| parts.iter().all(|part| is_class(part)));
    lists.next().unwrap_or_else(|| vec![text.into()])
}
