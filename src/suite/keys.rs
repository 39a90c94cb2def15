//! Reads the keys of a suite's tables, and names the line of each mistake.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::suggest::did_you_mean;

pub type Table = BTreeMap<Spanned<String>, Value>;

/// A suite file's text.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl Source<'_> {
    /// `FILE, line N` of something that was read from the text.
    pub fn place<T>(&self, spanned: &Spanned<T>) -> String {
        let line =
            1 + self.text.bytes().take(spanned.span().start).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.path.display())
    }

    /// Refuses the first key of `table` that is not `known`, or that stands in two spellings.
    pub fn refuse_unknown(&self, table: &Table, known: &[&str]) -> Result<()> {
        let mut seen = Vec::new();
        for key in table.keys().sorted_by_key(|key| key.span().start) {
            let (place, name) = (self.place(key), canonical(key));
            if !known.contains(&name.as_str()) {
                // The one flag whose key is too unlike it for a spelling hint to find.
                let meant = if name == "compute" { "backends" } else { &name };
                let hint = match did_you_mean(meant, known.iter().copied()) {
                    hint if hint.is_empty() => format!(" The keys here are {}.", known.join(", ")),
                    hint => hint,
                };
                bail!("{place}: unknown key '{}'.{hint}", key.get_ref());
            }
            ensure!(!seen.contains(&name), "{place}: '{name}' is given twice: remove one");
            seen.push(name);
        }
        Ok(())
    }
}

/// Keys are spelled like flags, and an underscore counts as a dash.
fn canonical(key: &Spanned<String>) -> String {
    key.get_ref().replace('_', "-")
}

/// One test's keys, with the defaults behind them.
#[derive(Clone)]
pub struct Keys<'a> {
    source: Source<'a>,
    tables: [&'a Table; 2],
    /// The keys that were asked for are the known ones, so no list of them can go stale.
    asked: Rc<RefCell<Vec<String>>>,
}

impl<'a> Keys<'a> {
    pub fn new(source: Source<'a>, own: &'a Table, defaults: &'a Table) -> Self {
        Self { source, tables: [own, defaults], asked: Rc::default() }
    }

    /// Call this after asking for every key.
    pub fn refuse_unknown(&self) -> Result<()> {
        let asked = self.asked.borrow();
        let known = asked.iter().map(String::as_str).unique().collect_vec();
        self.tables.iter().rev().try_for_each(|table| self.source.refuse_unknown(table, &known))
    }

    /// The test's own keys if one of `names` is among them, or else the defaults if one is there.
    pub fn first_table_with(&self, names: &[String]) -> Option<Self> {
        self.asked.borrow_mut().extend_from_slice(names);
        let has_one = |table: &&Table| table.keys().any(|key| names.contains(&canonical(key)));
        Some(Self { tables: [self.tables.into_iter().find(has_one)?; 2], ..self.clone() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn find(&self, name: &str) -> Option<(&Spanned<String>, &Value)> {
        self.asked.borrow_mut().push(name.into());
        self.tables.iter().flat_map(|table| table.iter()).find(|(key, _)| canonical(key) == name)
    }

    fn read<T>(&self, name: &str, read: impl FnOnce(Value) -> Result<T>) -> Result<Option<T>> {
        let read = |(key, value): (&Spanned<String>, &Value)| {
            read(value.clone())
                .with_context(|| format!("{}: {}", self.source.place(key), key.get_ref()))
        };
        self.find(name).map(read).transpose()
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, convert)
    }

    /// A value that `is_good`, or else a request for what is `wanted`.
    pub fn checked<T: DeserializeOwned>(
        &self,
        name: &str,
        wanted: &str,
        is_good: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>> {
        self.read(name, |value| {
            convert(value).ok().filter(is_good).with_context(|| format!("give {wanted}"))
        })
    }

    /// A list, or one value that stands for a list of one.
    pub fn list<T: DeserializeOwned>(&self, name: &str) -> Result<Option<Vec<T>>> {
        self.list_of(name, Ok)
    }

    /// As [`Self::list`], with what `parse` makes of each value.
    pub fn list_of<T: DeserializeOwned, U>(
        &self,
        name: &str,
        parse: impl Fn(T) -> Result<U>,
    ) -> Result<Option<Vec<U>>> {
        self.read(name, |value| {
            let values = value.as_array().cloned().unwrap_or_else(|| vec![value]);
            ensure!(!values.is_empty(), "give at least one value");
            values.into_iter().map(|value| parse(convert(value)?)).collect()
        })
    }

    /// A path from the suite's folder. If it is not there, `remedy` goes into the error; without a
    /// remedy it may be missing.
    pub fn path(&self, name: &str, remedy: Option<&str>) -> Result<Option<PathBuf>> {
        self.read(name, |value| {
            let written: String = convert(value)?;
            ensure!(
                !written.contains(char::is_control),
                "a backslash between double quotes starts an escape: use / or single quotes"
            );
            let folder = self.source.path.parent().unwrap_or(Path::new(""));
            let path = folder.join(written.replace('\\', "/"));
            match remedy {
                Some(remedy) if !path.exists() => bail!("there is no {}: {remedy}", path.display()),
                _ => Ok(path),
            }
        })
    }
}

fn convert<T: DeserializeOwned>(value: Value) -> Result<T> {
    value.try_into().map_err(|error| anyhow!("{}", error.message()))
}
