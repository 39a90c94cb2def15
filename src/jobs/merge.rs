//! Joins the shards of one run into the record that the whole run would have given.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{BASELINE, SHARD};
use itertools::Itertools;

use crate::judge::validation::Validation;
use crate::judge::{Gates, Judge, RunGates, SOAK};
use crate::record::soak::Soak;
use crate::record::{Check, GateSettings, Hash, Record, Shard};

/// Joins records, each with the path that it was read from, given in any order.
///
/// The shards' own gates stay, unless one of the same kind among `added` replaces them.
pub fn merge(shards: Vec<(&Path, Record)>, added: &RunGates) -> Result<Record> {
    let shard_of = |path: &Path, record: &Record| {
        record.header.selection.shard.with_context(|| {
            format!("{} is no shard: merge joins records made with {SHARD} K/N", path.display())
        })
    };
    let (first_path, first) = shards.first().context("there are no records to merge")?;
    let (first_header, count) = (first.header.clone(), shard_of(first_path, first)?.count);
    let first_path = first_path.display();

    let mut by_index = BTreeMap::new();
    for (path, record) in shards {
        let shard = shard_of(path, &record)?;
        let other_cases =
            first_header.chosen_hash.zip(record.header.chosen_hash).is_some_and(|(a, b)| a != b);
        let difference = (first_header.difference(&record.header))
            .or(other_cases.then(|| "the data".into()))
            .or((shard.count != count).then(|| "the number of shards".into()));
        if let Some(what) = difference {
            bail!("{} is from another run than {first_path}: {what} differs", path.display());
        }
        if let Some((other, _)) = by_index.insert(shard.index, (path, record)) {
            bail!(
                "shard {shard} is repeated, in {} and {}: give each shard once",
                other.display(),
                path.display()
            );
        }
    }
    let missing = (1..=count).filter(|index| !by_index.contains_key(index));
    ensure!(
        by_index.len() == count,
        "{} of the {count} shards are missing: run and add {SHARD} {}",
        count - by_index.len(),
        missing.take(20).map(|index| Shard { index, count }).join(", ")
    );

    let mut shards = by_index.into_values().map(|(_, record)| record).collect_vec();
    let gates = add_gates(&mut shards[0].header.gates, added)?;
    let soak = worst_soak(&mut shards, &gates)?;
    let mut whole = shards.into_iter().reduce(append).expect("there is a first shard");
    whole.header.selection.shard = None;
    if let Some((shard, soak)) = soak {
        let note = format!("each shard had a soak, and this is the worst: that of shard {shard}");
        whole.header.notes.push(note);
        whole.soak = Some(soak);
    }
    whole.verify().context("the shards do not make one run")?;
    judge_anew(whole, &gates, added)
}

/// Puts the `added` gates among the shards' own `settings`, and gives them all.
fn add_gates(settings: &mut GateSettings, added: &RunGates) -> Result<RunGates> {
    ensure!(
        added.soak.length.is_none() && added.soak.tolerance.is_none(),
        "merge runs nothing, so it can neither soak nor compare the answers again: give {SOAK} \
         and its tolerance to each shard"
    );
    settings.0.extend(added.settings().given().map(|(name, value)| (name.clone(), value.clone())));
    RunGates::from_settings(settings)
}

/// Soaks in different processes make no longer soak, so the whole is as good as the worst of them.
fn worst_soak(shards: &mut [Record], gates: &RunGates) -> Result<Option<(Shard, Soak)>> {
    gates.soak.check_fits(&shards[0].header)?;
    let worst = shards.iter_mut().rev().max_by_key(|shard| {
        let checks = gates.judge_soak(shard);
        let count = |counts: fn(&&Check) -> bool| checks.iter().filter(counts).count();
        (count(|check| !check.passed), count(|check| check.undecided))
    });
    let worst = worst.and_then(|worst| worst.header.selection.shard.zip(worst.soak.take()));
    shards[0].soak = None;
    Ok(worst)
}

fn judge_anew(mut record: Record, gates: &RunGates, added: &RunGates) -> Result<Record> {
    added.check_fits(&record.header)?;
    let header = &mut record.header;
    if let Some(path) = &added.validation_file {
        let validation = Validation::read(path, header.classes.count)?;
        for case in &mut record.cases {
            case.expected = Some(validation.expected(case.id)?);
        }
        header.validation_hash = Some(Hash::of_numbers(validation.entries()));
        header.validation_entries = Some(validation.entries().count());
    }
    if let Some(path) = gates.baseline.as_ref().filter(|_| added.baseline.is_none()) {
        ensure!(
            path.exists(),
            "the shards were held to the baseline {}, which is not here: give it with {BASELINE}",
            path.display()
        );
    }
    Ok(Judge::open(gates, None)?.judge(record))
}

fn append(mut whole: Record, Record { header, cases, skipped, repeats, .. }: Record) -> Record {
    let joined = &mut whole.header;
    joined.add_hosts_of(&header);
    joined.planned += header.planned;
    joined.notes = joined.notes.drain(..).chain(header.notes).unique().collect();
    if let Some(repeats) = repeats {
        let joined = whole.repeats.get_or_insert_default();
        joined.cases += repeats.cases;
        joined.differing.extend(repeats.differing);
    }
    whole.cases.extend(cases);
    whole.skipped.extend(skipped);
    whole
}
