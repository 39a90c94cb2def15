//! Which of a data set's cases a run covers.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A choice of cases: `ids`, then the `first` of those, then one `shard` of what is left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
pub struct Selection {
    /// Only these ids and ranges, counted from 0, such as 0-9,15
    #[arg(id = "cases", long = "cases", value_name = "IDS")]
    pub ids: Option<CaseRanges>,
    /// Only the first N cases
    #[arg(id = "iterations", short = 'i', long = "iterations", value_name = "N")]
    pub first: Option<usize>,
    /// Only the K-th of N parts, K from 1
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Start the data over when `first` exceeds it: case `id` is then item `id % length`.
    #[arg(skip)]
    pub wrap: bool,
}

impl Selection {
    /// Bounds the ids that a record or a wrapping run can make the program hold.
    pub const MAX_CASES: usize = 100_000_000;

    /// A few ids spread over a data set, whose contents a record hashes whatever is chosen.
    pub fn spot_checks(length: usize) -> impl Iterator<Item = usize> {
        (0..length).step_by(length.div_ceil(32).max(1))
    }

    /// The chosen ids in a data set of `length` cases, ascending. Choosing none is an error.
    pub fn resolve(&self, length: usize) -> Result<Vec<usize>> {
        let ranges = match (&self.ids, self.first) {
            (_, Some(0)) => Vec::new(),
            (Some(CaseRanges(ranges)), _) => {
                for &(_, last) in ranges {
                    ensure!(
                        last < length,
                        "--cases names case {last}, but the data has {length} cases, with ids \
                         from 0 to {}",
                        length.saturating_sub(1)
                    );
                }
                ranges.iter().map(|&(first, last)| first..last + 1).collect()
            }
            (None, Some(count)) if self.wrap => {
                ensure!(count <= Self::MAX_CASES, "a run has at most {} cases", Self::MAX_CASES);
                std::iter::once(0..count).collect()
            }
            (None, _) => std::iter::once(0..length).collect(),
        };
        let mut ids = ranges
            .into_iter()
            .kmerge()
            .dedup()
            .take(self.first.unwrap_or(usize::MAX))
            .collect_vec();
        ensure!(!ids.is_empty(), "no cases are chosen: --iterations must be at least 1");
        if let Some(Shard { index, count }) = self.shard {
            let total = ids.len();
            ensure!(count <= total, "{total} cases cannot fill {count} shards: use fewer shards");
            let bound = |part: usize| (total as u64 * part as u64 / count as u64) as usize;
            ids = ids[bound(index - 1)..bound(index)].to_vec();
        }
        Ok(ids)
    }
}

/// Case ids and inclusive ranges of them, written as `0-9,15`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CaseRanges(Vec<(usize, usize)>);

impl FromStr for CaseRanges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
                _ => Err(format!("'{part}' is no id or rising range: write them as in 0-9,15")),
            }
        };
        text.split(',').map(range).try_collect().map(Self)
    }
}

impl fmt::Display for CaseRanges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        });
        write!(formatter, "{}", parts.format(","))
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

stored_as_text!(CaseRanges, Shard);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_split_the_cases_evenly_and_in_order() {
        for (length, count) in (1..30).flat_map(|length| (1..=length).map(move |n| (length, n))) {
            let shard = |index| Selection { shard: Some(Shard { index, count }), ..<_>::default() };
            let parts =
                (1..=count).map(|index| shard(index).resolve(length).unwrap()).collect_vec();
            assert_eq!(parts.concat(), (0..length).collect_vec());
            assert!(parts.iter().all(|part| part.len().abs_diff(length / count) <= 1));
        }
    }
}
