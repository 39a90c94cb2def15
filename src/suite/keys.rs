//! Turns the keys of a suite's tables into flags, and names the line of each mistake.
//!
//! So a key is whatever a flag is: it has the flag's name, values and checks.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command};
use itertools::Itertools;
use toml::{Spanned, Value};

use crate::suggest::did_you_mean;

pub type Keys = BTreeMap<Spanned<String>, Value>;

/// A suite file's text.
#[derive(Clone, Copy)]
pub struct SuiteText<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

/// One key of a table.
#[derive(Clone)]
pub struct Key {
    /// The name of the flag that it stands for.
    pub name: String,
    pub value: Value,
    /// `FILE, line N: KEY`.
    pub place: String,
    pub is_default: bool,
}

impl SuiteText<'_> {
    /// `FILE, line N` of something that was read from the text.
    pub fn place<T>(&self, spanned: &Spanned<T>) -> String {
        let line =
            1 + self.text.bytes().take(spanned.span().start).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.path.display())
    }

    /// The keys of `table`, each of which must name one of the flags of `known`, and only once.
    pub fn keys(&self, table: &Keys, known: &Command) -> Result<Vec<Key>> {
        let mut keys: Vec<Key> = Vec::new();
        for (key, value) in table.iter().sorted_by_key(|(key, _)| key.span().start) {
            let (place, typed) = (self.place(key), key.get_ref().replace('_', "-"));
            let Some(name) = flag_named(known, &typed).and_then(Arg::get_long) else {
                bail!("{place}: unknown key '{}'.{}", key.get_ref(), hint(&typed, known));
            };
            let is_new = keys.iter().all(|other| other.name != name);
            ensure!(is_new, "{place}: '{name}' is given twice: remove one");
            let place = format!("{place}: {}", key.get_ref());
            keys.push(Key { name: name.into(), value: value.clone(), place, is_default: false });
        }
        Ok(keys)
    }
}

pub fn flag_named<'c>(command: &'c Command, name: &str) -> Option<&'c Arg> {
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(name)
            || flag.get_all_aliases().is_some_and(|all| all.contains(&name))
    })
}

fn hint(typed: &str, known: &Command) -> String {
    let names = || known.get_arguments().filter_map(Arg::get_long);
    // The one flag whose key is too unlike it for a spelling hint to find.
    let meant = if typed == "compute" { "backends" } else { typed };
    match did_you_mean(meant, names()) {
        hint if !hint.is_empty() => hint,
        _ if names().count() <= 4 => format!(" The keys here are {}.", names().join(", ")),
        _ => " A key is the name of a flag of `boardcheck run`, such as 'min-accuracy': \
              docs/suites.md has the others."
            .into(),
    }
}

impl Key {
    /// The words that say the same to `command`.
    pub fn words(&self, command: &Command) -> Result<Vec<String>> {
        let name = &self.name;
        let action = flag_named(command, name).map(Arg::get_action);
        let values: Vec<String> = match (&self.value, action) {
            (Value::Boolean(is_set), Some(ArgAction::SetTrue)) => {
                return Ok(Vec::from_iter(is_set.then(|| format!("--{name}"))));
            }
            (_, Some(ArgAction::SetTrue)) => bail!("give true or false"),
            (Value::Table(pairs), Some(ArgAction::Append)) => {
                let pair = |(key, value)| text(value).map(|value| format!("{key}={value}"));
                pairs.iter().map(pair).try_collect()?
            }
            (Value::Array(items), Some(ArgAction::Append)) => {
                items.iter().map(text).try_collect()?
            }
            (Value::Array(items), _) if items.iter().all(Value::is_integer) => {
                vec![items.iter().join(",")]
            }
            (value, _) => vec![text(value)?],
        };
        ensure!(!values.is_empty(), "give at least one value");
        Ok(values.iter().map(|value| format!("--{name}={value}")).collect())
    }
}

fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        _ => bail!("give text or a number, not this {}", value.type_str()),
    }
}

/// What is wrong with a value, without the advice that is meant for a command line.
pub fn explain(error: clap::Error) -> anyhow::Error {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    // As in `--sample <N>`.
    let key =
        |kind| context(kind).split([' ', '=']).next().unwrap_or_default().replacen("--", "", 1);
    match (error.source(), error.kind()) {
        (Some(cause), _) => anyhow!("{cause}"),
        (None, ErrorKind::InvalidValue) if !context(ContextKind::ValidValue).is_empty() => anyhow!(
            "unknown variant `{}`, expected one of {}",
            context(ContextKind::InvalidValue),
            context(ContextKind::ValidValue)
        ),
        (None, ErrorKind::InvalidValue) => anyhow!("give a value that is not empty"),
        (None, ErrorKind::ArgumentConflict) => {
            let [one, other] = [ContextKind::InvalidArg, ContextKind::PriorArg].map(key);
            anyhow!("'{one}' and '{other}' exclude each other: remove one")
        }
        (None, ErrorKind::MissingRequiredArgument) => {
            anyhow!("it needs '{}' too", key(ContextKind::InvalidArg))
        }
        _ => {
            let message = error.render().to_string();
            anyhow!("{}", message.lines().next().unwrap_or_default().trim_start_matches("error: "))
        }
    }
}
