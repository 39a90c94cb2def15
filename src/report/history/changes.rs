//! What changed from one night to the next. Changes stand side by side, since a history cannot show
//! that one of them caused another.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::NamedNight;
use super::figures::Track;
use super::series::{NightlyStep, Series};
use crate::host::Host;
use crate::judge::baseline::share_taken;
use crate::record::suite::night::{Data, Model, StoredTrial};
use crate::record::suite::{LOCAL, retries};
use crate::target::runtime::{Placement, RuntimeFacts};

/// A few words for each change, by its night and its boards. No boards stands for all of them.
pub type Changes = BTreeMap<(usize, Option<String>), Vec<String>>;

pub fn changes(series: &Series, tracks: &[Track], nights: &[NamedNight]) -> Changes {
    let boards =
        |twins: &[(usize, &NightlyStep)]| twins.iter().map(|it| &it.1.boards).sorted().join(", ");
    let version = |step: &NightlyStep| nights[step.night].night.boardcheck_version.clone();
    let mut all = Changes::new();
    for (earlier, twins) in series.nights().iter().tuple_windows() {
        let mut add = |on, change| all.entry((twins[0].1.night, on)).or_default().push(change);
        let program = went("boardcheck", version(earlier[0].1), version(twins[0].1));
        for change in went("board", boards(earlier), boards(twins)).into_iter().chain(program) {
            add(None, change);
        }
        let found = Vec::from_iter(twins.iter().flat_map(|&(place, step)| {
            of_step(series, tracks, place).into_iter().map(move |change| (change, &step.boards))
        }));
        for change in found.iter().map(|(change, _)| change).unique() {
            let on = found.iter().filter(|it| it.0 == *change).map(|it| it.1).collect_vec();
            add((on.len() < twins.len()).then(|| on.iter().join(" and ")), change.clone());
        }
    }
    all
}

fn of_step(series: &Series, tracks: &[Track], place: usize) -> Vec<String> {
    let now = series.steps[place].entry;
    let verdict = |entry: &StoredTrial| entry.outcome.verdict();
    let last = series.before(place, |_| true);
    let mut all = Vec::from_iter(last.and_then(|it| went("verdict", verdict(it), verdict(now))));
    all.extend(retries(now.outcome.retries.len()).map(|retries| format!("it took {retries}")));
    if let Some([old, new]) = both(series, place, |entry| entry.setup.model.as_ref()) {
        let hash = |model: &Model| format!("{:.8}", model.sha256);
        all.extend(went("model", hash(old), hash(new)));
    }
    all.extend(both(series, place, |entry| entry.setup.data.as_ref()).into_iter().flat_map(data));
    let runtimes = both(series, place, |entry| entry.setup.runtime.as_ref());
    all.extend(runtimes.and_then(runtime));
    all.extend(runtimes.and_then(|[old, new]| placement([&old.placement, &new.placement])));
    if let Some([old, new]) = both(series, place, |entry| entry.setup.threads.as_ref()) {
        all.extend(went("threads", old.to_string(), new.to_string()));
    }
    if let Some([old, new]) = both(series, place, |entry| entry.setup.host.as_ref()) {
        // A CI job's own machine has a new name every night.
        let machine = |host: &Host| match now.outcome.board == LOCAL {
            true => host.cpu.clone(),
            false => format!("{} ({})", host.name, host.cpu),
        };
        all.extend(went("machine", machine(old), machine(new)));
    }
    let moved = tracks.iter().filter(|track| track.has_changed(place));
    all.extend(moved.filter_map(|track| {
        Some(format!("{} {}", track.title.to_lowercase(), track.words(series, place)?))
    }));
    all
}

/// A fact as it was last known, and as the step at `place` has it.
fn both<'a, Fact>(
    series: &Series<'a>,
    place: usize,
    fact: fn(&StoredTrial) -> Option<&Fact>,
) -> Option<[&'a Fact; 2]> {
    let now = fact(series.steps[place].entry)?;
    Some([fact(series.before(place, |entry| fact(entry).is_some())?)?, now])
}

fn went(what: &str, old: String, new: String) -> Option<String> {
    (old != new).then(|| format!("{what} changed from {old} to {new}"))
}

fn data([old, new]: [&Data; 2]) -> impl Iterator<Item = String> {
    let cases = if old.cases != new.cases {
        Some(format!("data changed from {} to {} cases", old.cases, new.cases))
    } else if old.cases_hash != new.cases_hash {
        Some("data changed: other cases".into())
    } else {
        (old.labels_hash != new.labels_hash).then(|| "data changed: other labels".into())
    };
    let [before, after] = [old, new].map(|data| data.preprocessing.clone());
    cases.into_iter().chain(went("preprocessing", before, after))
}

fn runtime([old, new]: [&RuntimeFacts; 2]) -> Option<String> {
    let kernels = |runtime: &RuntimeFacts| runtime.kernels.clone().unwrap_or_default();
    went("runtime", old.title(), new.title())
        .or_else(|| Some(format!("{} changed", old.difference(new)?)))
        .or_else(|| went("kernels", kernels(old), kernels(new)))
}

fn placement([old, new]: [&Option<Placement>; 2]) -> Option<String> {
    let [before, after] = [old, new].map(|placement| match placement {
        Some(placement) => format!("{} operators", share_taken(placement)),
        None => "unknown".into(),
    });
    let left = new.iter().flat_map(|placement| &placement.fallback);
    let left = left.map(|(operator, count)| format!("{count} {operator}")).join(", ");
    let left = if left.is_empty() { left } else { format!(", with {left} on the CPU") };
    (old != new).then(|| format!("placement changed from {before} to {after}{left}"))
}
