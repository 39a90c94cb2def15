//! Finds the cases that two records share, also where the data has changed between them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::class_map::ClassMap;
use crate::judge::{ComparisonGates, Gates};
use crate::record::comparison::{Unshared, UnsharedReason};
use crate::record::{Case, Header, Record};

/// A gate may leave out this many of A's cases, or else a tenth of them.
const FEW_CASES: usize = 5;

/// Which of B's cases is which of A's.
pub struct Pairing {
    /// Places among A's cases and B's, in A's order.
    pairs: Vec<(usize, usize)>,
    pub unshared: Vec<Unshared>,
}

/// Whether the data has the same cases in the same order, so that ids mean the same.
pub fn has_same_listing(a: &Header, b: &Header) -> bool {
    (a.data.cases, &a.data.fingerprint) == (b.data.cases, &b.data.fingerprint)
}

impl Pairing {
    /// Pairs by name and content, and then by content alone: rows move up when one is removed.
    pub fn new(a: &Record, b: &Record) -> Result<Self> {
        let mut partners = vec![None; a.cases.len()];
        let mut is_taken = vec![false; b.cases.len()];
        let sides = [&a.cases[..], &b.cases[..]];
        pair_by(sides, &mut partners, &mut is_taken, |case| (&case.name, case.source_hash.0));
        if !has_same_listing(&a.header, &b.header) || a.header.selection == b.header.selection {
            pair_by(sides, &mut partners, &mut is_taken, |case| case.source_hash.0);
        }
        let pairs = (0..).zip(&partners).filter_map(|(a, &b)| Some((a, b?))).collect_vec();

        let lone_in_b = b.cases.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken);
        let mut lone_in_b: HashMap<_, _> =
            lone_in_b.map(|(case, _)| (&case.name, case.id)).collect();
        let mut unshared = Vec::new();
        for (case, _) in a.cases.iter().zip(partners).filter(|(_, partner)| partner.is_none()) {
            let reason = match lone_in_b.remove(&case.name) {
                Some(_) => UnsharedReason::OtherContent,
                None => UnsharedReason::OnlyInA,
            };
            ensure!(
                reason == UnsharedReason::OnlyInA || !pairs.is_empty(),
                "A and B are of different data: the content of case {} ({}) differs, and they have \
                 no case in common. Run both on the same data",
                case.id,
                case.name
            );
            unshared.push(Unshared { name: case.name.clone(), reason });
        }
        let added =
            lone_in_b.into_iter().sorted_by_key(|case| case.1).map(|(name, _)| name.clone());
        unshared.extend(added.map(|name| Unshared { name, reason: UnsharedReason::OnlyInB }));
        match (pairs.is_empty(), has_same_listing(&a.header, &b.header)) {
            (false, _) => Ok(Self { pairs, unshared }),
            (true, true) => bail!("A and B have no case in common: run both on the same cases"),
            (true, false) => bail!(
                "A and B are of different data, {} and {}, with no case in common: run both on the \
                 same data",
                a.header.data.options.path.display(),
                b.header.data.options.path.display()
            ),
        }
    }

    /// A's and B's label of each pair that has both.
    pub fn labels(&self, a: &Record, b: &Record) -> Vec<(usize, usize)> {
        self.pairs.iter().filter_map(|&(i, j)| a.cases[i].label.zip(b.cases[j].label)).collect()
    }

    /// Leaves out the pairs whose ground truth differs.
    pub fn drop_relabelled(&mut self, a: &Record, b: &Record, classes: &ClassMap) -> Result<()> {
        let relabelled = self.pairs.extract_if(.., |&mut (i, j)| {
            let truths = a.cases[i].truth().zip(b.cases[j].truth());
            truths.is_some_and(|(a, b)| classes.prediction_in_a(&b) != Some(a))
        });
        self.unshared.extend(relabelled.map(|(i, _)| Unshared {
            name: a.cases[i].name.clone(),
            reason: UnsharedReason::Relabelled,
        }));
        self.unshared.sort_by_key(|case| case.reason);
        ensure!(
            !self.pairs.is_empty(),
            "A and B have different ground truth for every case: give both the same labels"
        );
        Ok(())
    }

    /// Says what is left out, if anything. A gate may leave out a few cases by which the data
    /// changed, but none that a side did not run.
    pub fn check(&self, a: &Record, b: &Record, gates: &ComparisonGates) -> Result<Option<String>> {
        let (shared, held) = (self.pairs.len(), [a, b].map(|side| side.cases.len()));
        if self.unshared.is_empty() {
            return Ok(None);
        }
        let holding = format!("A holds {} cases and B {}", held[0], held[1]);
        if gates.any() {
            let allows_skips = gates.shared.max_skipped.is_some();
            if let Some(lack) = not_run(a, b, allows_skips) {
                bail!(
                    "{holding}, and {lack}. A gate must judge every case: run both on the same \
                     cases, or choose some that both hold with --cases or --iterations"
                );
            }
            ensure!(
                shared * 2 > held[0].max(held[1]),
                "{holding}, and they share only {shared}, so they are of different data. A gate \
                 must judge most cases: run both on the same data"
            );
            let lost = (held[0] - shared).saturating_sub(b.skipped.len());
            ensure!(
                lost <= FEW_CASES.max(held[0] / 10),
                "{holding}, and {lost} of A's are gone or changed. A gate may leave out only a \
                 few: bring them back, or run both on the same data"
            );
        }
        if gates.shared.drift.max_class_drop.is_some()
            && let Some(class) = self.lost_class(a)
        {
            bail!(
                "{holding}, and they share no case of class {}, so its recall cannot be judged: \
                 bring those cases back, or run both on the same data",
                a.header.classes.describe(class)
            );
        }
        let reasons = self.unshared.iter().map(|case| case.reason).dedup_with_count();
        let reasons = reasons.map(|(count, reason)| format!("{count} {reason}")).join(", ");
        Ok(Some(format!("{holding}: only the {shared} that both hold are compared ({reasons})")))
    }

    /// A class that has cases in A, and none among the shared ones.
    fn lost_class(&self, a: &Record) -> Option<usize> {
        fn classes_of(case: &Case) -> Vec<usize> {
            case.truth().map(|truth| truth.classes().to_vec()).unwrap_or_default()
        }
        let kept: HashSet<usize> =
            self.pairs.iter().flat_map(|&(place, _)| classes_of(&a.cases[place])).collect();
        a.cases.iter().flat_map(classes_of).find(|class| !kept.contains(class))
    }

    /// Leaves each record with the shared cases alone, in the same order.
    pub fn align(&self, a: &mut Record, b: &mut Record) {
        let (in_a, in_b): (Vec<_>, Vec<_>) = self.pairs.iter().copied().unzip();
        for (cases, places) in [(&mut a.cases, in_a), (&mut b.cases, in_b)] {
            if !places.iter().copied().eq(0..cases.len()) {
                *cases =
                    places.into_iter().map(|place| std::mem::take(&mut cases[place])).collect();
            }
        }
    }
}

/// Gives each of A's cases without a partner the first free one of B's that has its `key`.
fn pair_by<'a, Key: Hash + Eq>(
    [a, b]: [&'a [Case]; 2],
    partners: &mut [Option<usize>],
    is_taken: &mut [bool],
    key: impl Fn(&'a Case) -> Key,
) {
    let mut free: HashMap<Key, VecDeque<usize>> = HashMap::new();
    for (place, case) in b.iter().enumerate() {
        // Most cases keep their places, and need no entry.
        match partners.get_mut(place) {
            _ if is_taken[place] => {}
            Some(partner @ None) if key(&a[place]) == key(case) => {
                (*partner, is_taken[place]) = (Some(place), true);
            }
            _ => free.entry(key(case)).or_default().push_back(place),
        }
    }
    for (case, partner) in a.iter().zip(partners).filter(|(_, partner)| partner.is_none()) {
        *partner = free.get_mut(&key(case)).and_then(VecDeque::pop_front);
        partner.iter().for_each(|&place| is_taken[place] = true);
    }
}

/// Names a case of one side that the other side's data has, or may have, but did not run.
fn not_run(a: &Record, b: &Record, allows_skips: bool) -> Option<String> {
    if !has_same_listing(&a.header, &b.header) {
        let is_part = |side: &Record| side.header.planned < side.header.data.cases;
        let is_same_part = a.header.selection == b.header.selection;
        let part =
            [("A", a), ("B", b)].into_iter().find(|(_, side)| is_part(side) && !is_same_part);
        return part.map(|(side, _)| format!("{side} ran only a part of its data"));
    }
    let joined = a.cases.iter().merge_join_by(&b.cases, |a, b| a.id.cmp(&b.id));
    joined.filter(|case| !case.is_both()).find_map(|lone| {
        let (letter, side) = if lone.is_left() { ("B", b) } else { ("A", a) };
        let Case { id, name, .. } = lone.into_left();
        let is_allowed =
            allows_skips && side.skipped.binary_search_by_key(id, |one| one.id).is_ok();
        (!is_allowed).then(|| format!("{letter} lacks case {id} ({name})"))
    })
}
