//! Which of a data set's cases a run covers.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{CASES, ITERATIONS, SAMPLE};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::dataset::Dataset;
use crate::sample::stratified;
use crate::suggest::did_you_mean;

/// A choice of cases: `ids`, then the `first` or a `sample` of those, then one `shard` of what is left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub ids: Option<CaseList>,
    pub first: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<usize>,
    pub shard: Option<Shard>,
    /// Start the data over when `first` exceeds it: case `id` is then item `id % length`.
    pub wrap: bool,
}

impl Selection {
    /// Bounds the ids that a record or a wrapping run can make the program hold.
    pub const MAX_CASES: usize = 100_000_000;

    /// Whether a run would take the case `id`, if the data had one.
    pub fn would_reach(&self, id: usize) -> bool {
        let is_part =
            self.ids.is_some() || self.sample.is_some() || self.shard.is_some() || self.wrap;
        !is_part && self.first.is_none_or(|first| id < first)
    }

    /// The chosen ids in `dataset`, ascending. Choosing none is an error.
    pub fn ids_in(&self, dataset: &Dataset) -> Result<Vec<usize>> {
        self.ids_among(dataset.len(), |id| dataset.name(id), || dataset.groups())
    }

    /// As [`Self::ids_in`], for `length` cases with these names, and a number for each one's label.
    pub fn ids_among(
        &self,
        length: usize,
        name_of: impl Fn(usize) -> String,
        groups: impl FnOnce() -> Vec<usize>,
    ) -> Result<Vec<usize>> {
        let mut ids = match (&self.ids, self.first) {
            (Some(list), _) => list.ids(length, name_of)?.into_iter().sorted().dedup().collect(),
            (None, Some(count)) if self.wrap => {
                ensure!(count <= Self::MAX_CASES, "a run has at most {} cases", Self::MAX_CASES);
                (0..count).collect()
            }
            (None, _) => (0..length).collect_vec(),
        };
        ids.truncate(self.first.unwrap_or(usize::MAX));
        if let Some(count) = self.sample {
            ids = stratified(ids, &groups()).into_iter().take(count).sorted().collect();
        }
        ensure!(
            !ids.is_empty(),
            "no cases are chosen: {ITERATIONS} and {SAMPLE} must be at least 1"
        );
        if let Some(Shard { index, count }) = self.shard {
            let total = ids.len();
            ensure!(count <= total, "{total} cases cannot fill {count} shards: use fewer shards");
            let bound = |part: usize| (total as u64 * part as u64 / count as u64) as usize;
            ids = ids[bound(index - 1)..bound(index)].to_vec();
        }
        Ok(ids)
    }

    /// How many classes the first cases miss because equal `labels` come in stretches, and that a
    /// sample of their size would hold.
    pub fn classes_left_out(&self, labels: &[usize]) -> usize {
        let Some(first) = self.first.filter(|&first| first < labels.len() && self.ids.is_none())
        else {
            return 0;
        };
        let [classes, held] =
            [labels, &labels[..first]].map(|labels| labels.iter().unique().count());
        let stretches = labels.iter().dedup().count();
        let is_sorted = stretches * if stretches < 2 * classes { 2 } else { 3 } <= labels.len();
        if is_sorted { classes.min(first) - held } else { 0 }
    }
}

/// Case ids, inclusive ranges of them and names, written as `0-9,15,cat/3.jpg`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CaseList {
    ranges: Vec<(usize, usize)>,
    names: Vec<String>,
}

impl CaseList {
    /// The ids, in any order.
    fn ids(&self, length: usize, name_of: impl Fn(usize) -> String) -> Result<Vec<usize>> {
        let mut ids = Vec::new();
        for &(first, last) in &self.ranges {
            ensure!(
                last < length,
                "{CASES} names case {last}, but the data has {length} cases, with ids from 0 to {}",
                length.saturating_sub(1)
            );
            ids.extend(first..=last);
        }
        if self.names.is_empty() {
            return Ok(ids);
        }
        let all = (0..length).map(name_of).collect_vec();
        for name in &self.names {
            ids.extend(ids_named(name, &all)?);
        }
        Ok(ids)
    }
}

/// The case that has this `name`, the cases in this folder, or the one case whose path ends so.
fn ids_named(name: &str, all: &[String]) -> Result<Vec<usize>> {
    let wanted: String = name.trim_start_matches("./").nfc().collect();
    let wanted = Path::new(&wanted);
    let within = all.iter().positions(|case| Path::new(case).starts_with(wanted)).collect_vec();
    if !within.is_empty() {
        return Ok(within);
    }
    match all.iter().positions(|case| Path::new(case).ends_with(wanted)).collect_vec()[..] {
        [only] => Ok(vec![only]),
        [first, second, ..] => bail!(
            "{CASES} names '{name}', which may be {} or {}: give the whole name",
            all[first],
            all[second]
        ),
        [] => bail!(
            "{CASES} names '{name}', and the data has no such case or folder. Its first case is \
             named '{}'.{}",
            all.first().map_or("", String::as_str),
            did_you_mean(name, all.iter().map(String::as_str))
        ),
    }
}

impl FromStr for CaseList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut list = Self { ranges: Vec::new(), names: Vec::new() };
        // No path holds a NUL, so it can stand for an escaped comma.
        for part in text.replace("\\,", "\0").split(',').map(str::trim) {
            if part.contains(|letter: char| !letter.is_ascii_digit() && !"- ".contains(letter)) {
                list.names.push(part.replace('\0', ","));
                continue;
            }
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last => list.ranges.push((first, last)),
                _ => {
                    return Err(format!(
                        "'{part}' is no id or rising range: write them as in 0-9,15"
                    ));
                }
            }
        }
        Ok(list)
    }
}

impl fmt::Display for CaseList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.ranges.iter().map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        });
        let names = self.names.iter().map(|name| name.replace(',', "\\,"));
        write!(formatter, "{}", ranges.chain(names).format(","))
    }
}

/// One of `count` runs of consecutive cases, written as `K/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    /// From 1 to `count`.
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split('/').map(|part| part.trim().parse()).collect_tuple() {
            Some((Ok(index), Ok(count))) if (1..=count).contains(&index) => {
                Ok(Self { index, count })
            }
            _ => Err("a shard is K/N with K from 1 to N, such as 2/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

/// Stores the types as the text that users type, so that reading them back checks them.
macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )+};
}

stored_as_text!(CaseList, Shard);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_are_chosen_by_id_name_or_folder() {
        let names = ["1/a.png", "1/b.png", "10/a.png", "10/c, d.png", "t.csv#4"];
        let choose = |text: &str| {
            let list: CaseList = text.parse().unwrap();
            assert_eq!(list.to_string().parse(), Ok(list.clone()));
            Selection { ids: Some(list), ..<_>::default() }.ids_among(
                5,
                |id| names[id].into(),
                Vec::new,
            )
        };
        for (text, ids) in [
            ("1", &[1][..]),
            ("1/", &[0, 1]),
            ("t.csv#4, 10/a.png,0-1,b.png", &[0, 1, 2, 4]),
            ("./10/c\\, d.png", &[3]),
        ] {
            assert_eq!(choose(text).unwrap(), ids, "{text}");
        }
        for (text, message) in [("a.png", "may be 1/a.png or 10/a.png"), ("e.png", "no such case")]
        {
            assert!(choose(text).unwrap_err().to_string().contains(message));
        }
    }

    #[test]
    fn shards_split_the_cases_evenly_and_in_order() {
        for (length, count) in (1..30).flat_map(|length| (1..=length).map(move |n| (length, n))) {
            let shard = |index| Selection { shard: Some(Shard { index, count }), ..<_>::default() };
            let parts = (1..=count)
                .map(|index| shard(index).ids_among(length, |id| id.to_string(), Vec::new).unwrap())
                .collect_vec();
            assert_eq!(parts.concat(), (0..length).collect_vec());
            assert!(parts.iter().all(|part| part.len().abs_diff(length / count) <= 1));
        }
    }
}
