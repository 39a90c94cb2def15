//! A suite's `[target.NAME]` tables, and the keys that a test comes to on each of its targets.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use clap::Command;
use itertools::Itertools;
use toml::{Spanned, Table, Value};

use super::keys::{Key, Keys, SuiteText};
use super::settings::{Reader, overriding};
use crate::suggest::did_you_mean;

/// Tables of keys, by a target's name.
pub type ByTarget = BTreeMap<Spanned<String>, Keys>;

/// The key that lists a test's targets.
pub const LIST: &str = "targets";
/// The key of a test's tables for single targets. With a name for its value, it stands for [`LIST`].
pub const ONE: &str = "target";
/// A target needs its entries in these, whichever others a test adds.
const MERGED: [&str; 2] = ["env", "compute-option"];

/// In the file's order.
pub struct Targets<'t>(Vec<TargetTable<'t>>);

struct TargetTable<'t> {
    name: &'t str,
    place: String,
    keys: Vec<Key>,
}

impl<'t> Targets<'t> {
    pub fn read(
        tables: &'t ByTarget,
        source: SuiteText,
        known: &Command,
        reader: &Reader,
    ) -> Result<Self> {
        let read = |(name, table): (&'t Spanned<String>, &'t Keys)| {
            let (place, name) = (source.place(name), name.get_ref().as_str());
            let is_name = !name.trim().is_empty() && !name.contains(char::is_control);
            ensure!(is_name, "{place}: give the target a name, as in [target.pi]");
            let keys = source.keys(table, known)?;
            if let Some(key) = keys.iter().find(|key| ["name", LIST, ONE].contains(&&*key.name)) {
                bail!("{}: a target cannot have this key: give it to a [[test]]", key.place);
            }
            // A mistake counts even where no test takes the key.
            reader.settings(&keys)?;
            Ok(TargetTable { name, place, keys })
        };
        tables.iter().sorted_by_key(|(name, _)| name.span().start).map(read).try_collect().map(Self)
    }

    /// Each target of a test with all the keys that hold there, or no target and its plain keys.
    pub fn expand(
        &self,
        defaults: &[Key],
        own: Vec<Key>,
        single: &Self,
    ) -> Result<Vec<(Option<&'t str>, Vec<Key>)>> {
        if let Some(key) = defaults.iter().find(|key| key.name == ONE && key.value.is_table()) {
            bail!("{}: give a target's keys in its own table, such as [target.pi]", key.place);
        }
        let has = |name: &str| own.iter().find(|key| key.name == name);
        let chosen = match (self.listed_in(&own)?, self.listed_in(defaults)?, has("boards")) {
            (Some(listed), _, Some(boards)) if !listed.is_empty() => bail!(
                "{}: a test with 'targets' runs on their boards: remove one of the two keys",
                boards.place
            ),
            (_, _, Some(_)) => Vec::new(),
            (Some(listed), ..) | (None, Some(listed), _) => listed,
            (None, None, _) if has("backends").is_some() => Vec::new(),
            (None, None, _) => self.0.iter().collect(),
        };
        for TargetTable { name, place, .. } in &single.0 {
            self.find(name).with_context(|| place.clone())?;
            ensure!(
                chosen.iter().any(|target| target.name == *name),
                "{place}: this test does not run on '{name}': add that to its 'targets'"
            );
        }
        let plain = |keys: &[Key]| {
            keys.iter().filter(|key| ![LIST, ONE].contains(&&*key.name)).cloned().collect_vec()
        };
        let (defaults, own) = (plain(defaults), plain(&own));
        if chosen.is_empty() {
            return Ok(vec![(None, overriding(own, &defaults))]);
        }
        let keys_on = |target: &TargetTable<'t>| {
            let single = single.0.iter().filter(|single| single.name == target.name);
            let layers = [&target.keys, &own].into_iter().chain(single.map(|single| &single.keys));
            let keys = layers.fold(defaults.clone(), |behind, layer| {
                overriding(layer.iter().map(|key| merged(key, &behind)).collect(), &behind)
            });
            (Some(target.name), keys)
        };
        Ok(chosen.into_iter().map(keys_on).collect())
    }

    fn listed_in(&self, keys: &[Key]) -> Result<Option<Vec<&TargetTable<'t>>>> {
        let lists =
            keys.iter().filter(|it| it.name == LIST || it.name == ONE && !it.value.is_table());
        let key = match lists.collect_vec()[..] {
            [] => return Ok(None),
            [key] => key,
            [.., second] => bail!("{}: '{LIST}' is given twice: remove one", second.place),
        };
        let find = |name: &Value| {
            self.find(name.as_str().context(
                "give a list of names. A key for one target is written target.NAME.KEY = VALUE",
            )?)
        };
        let found: Result<Vec<_>> = items(&key.value).iter().map(find).collect();
        let found = found.with_context(|| key.place.clone())?;
        Ok(Some(found.into_iter().unique_by(|target| target.name).collect()))
    }

    fn find(&self, name: &str) -> Result<&TargetTable<'t>> {
        let names = || self.0.iter().map(|target| target.name);
        self.0.iter().find(|target| target.name == name).with_context(|| match self.0.len() {
            0 => format!("there is no target '{name}': add a [target.{name}] table"),
            _ => format!(
                "there is no target '{name}'. The targets are {}.{}",
                names().join(", "),
                did_you_mean(name, names())
            ),
        })
    }
}

/// One value may stand for a list of one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// `key`, with the entries that it takes over from its namesake `behind` it.
fn merged(key: &Key, behind: &[Key]) -> Key {
    let entries = |key: &Key| -> Option<Table> {
        let entry = |item: &Value| {
            let (name, value) = item.as_str()?.split_once('=')?;
            Some((name.to_owned(), Value::from(value)))
        };
        key.value.as_table().cloned().or_else(|| items(&key.value).iter().map(entry).collect())
    };
    let earlier = behind.iter().find(|it| it.name == key.name && MERGED.contains(&&*key.name));
    let Some((mut all, own)) = earlier.and_then(entries).zip(entries(key)) else {
        return key.clone();
    };
    all.extend(own);
    Key { value: all.into(), ..key.clone() }
}
