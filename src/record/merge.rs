//! Joins the shards of one run into the record that the whole run would have given.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{Header, Record, Shard};

/// Joins records, each with the path that it was read from, given in any order.
pub fn merge(shards: Vec<(&Path, Record)>) -> Result<Record> {
    let shard_of = |path: &Path, record: &Record| {
        record.header.selection.shard.with_context(|| {
            format!("{} is no shard: merge joins records made with --shard K/N", path.display())
        })
    };
    let (first_path, first) = shards.first().context("there are no records to merge")?;
    let (first_header, count) = (first.header.clone(), shard_of(first_path, first)?.count);
    let first_path = first_path.display();

    let mut by_index = BTreeMap::new();
    for (path, record) in shards {
        let shard = shard_of(path, &record)?;
        let difference = first_header.difference(&record.header);
        if let Some(what) = difference.or((shard.count != count).then_some("the number of shards"))
        {
            bail!("{} is from another run than {first_path}: {what} differs", path.display());
        }
        if let Some((twin, _)) = by_index.insert(shard.index, (path, record)) {
            bail!(
                "shard {shard} is repeated, in {} and {}: give each shard once",
                twin.display(),
                path.display()
            );
        }
    }
    let missing = (1..=count).filter(|index| !by_index.contains_key(index));
    ensure!(
        by_index.len() == count,
        "{} of the {count} shards are missing: run and add --shard {}",
        count - by_index.len(),
        missing.take(20).map(|index| Shard { index, count }).join(", ")
    );

    let mut whole = by_index
        .into_values()
        .map(|(_, record)| record)
        .reduce(append)
        .context("there are no records to merge")?;
    whole.header.selection.shard = None;
    whole.verify().context("the shards do not make one run")?;
    Ok(whole)
}

impl Header {
    /// Notes the machines on which `part` of this run was done.
    pub fn add_hosts_of(&mut self, part: &Self) {
        for host in [&part.host].into_iter().chain(&part.other_hosts) {
            if *host != self.host && !self.other_hosts.contains(host) {
                self.other_hosts.push(host.clone());
            }
        }
    }
}

fn append(mut whole: Record, Record { header, cases, skipped }: Record) -> Record {
    let joined = &mut whole.header;
    joined.add_hosts_of(&header);
    joined.planned += header.planned;
    joined.notes = joined.notes.drain(..).chain(header.notes).unique().collect();
    whole.cases.extend(cases);
    whole.skipped.extend(skipped);
    whole
}
