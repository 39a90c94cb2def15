//! Which cases of two records are compared, and whether a gate may leave out the others.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{CASES, ITERATIONS, MAX_SKIPPED};
use itertools::Itertools;

use super::class_map::ClassMap;
use crate::judge::matcher::{CaseKey, match_cases};
use crate::judge::{ComparisonGates, Gates};
use crate::record::comparison::Unshared;
use crate::record::comparison::UnsharedReason::{OnlyInA, OnlyInB, OtherContent, Relabelled};
use crate::record::{Case, Header, Prediction, Record};

/// A gate may leave out this many of A's cases, or else a hundredth of them.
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
    pub fn new(a: &Record, b: &Record) -> Result<Self> {
        fn keys(side: &Record) -> Vec<CaseKey<'_>> {
            side.cases.iter().map(|case| (&*case.name, case.source_hash)).collect()
        }
        let is_same_listing = has_same_listing(&a.header, &b.header);
        let may_move = !is_same_listing || a.header.selection == b.header.selection;
        let partners = match_cases(&keys(a), &keys(b), may_move);
        let pairs = (0..).zip(&partners).filter_map(|(a, &b)| Some((a, b?))).collect_vec();
        let mut is_matched = vec![false; b.cases.len()];
        pairs.iter().for_each(|&(_, place)| is_matched[place] = true);
        let gone = partners.iter().positions(Option::is_none).map(|at| (&a.cases[at], OnlyInA));
        let added = is_matched.iter().positions(|is| !is).map(|at| (&b.cases[at], OnlyInB));
        let named = |(case, reason): (&Case, _)| Unshared { name: case.name.clone(), reason };
        let unshared = gone.chain(added).map(named).collect();
        let pairing = Self { pairs, unshared };
        let shares_a_case = pairing.unedited(a, b).next().is_some();
        match (shares_a_case, pairing.pairs.first()) {
            (true, _) => Ok(pairing),
            (_, Some(&(place, _))) => bail!(
                "A and B are of different data: the content of case {} ({}) differs, and they have \
no case in common. Run both on the same data",
                a.cases[place].id,
                a.cases[place].name
            ),
            _ if is_same_listing => {
                bail!("A and B have no case in common: run both on the same cases")
            }
            _ => bail!(
                "A and B are of different data, {} and {}, with no case in common: run both on the \
same data",
                a.header.data.options.path.display(),
                b.header.data.options.path.display()
            ),
        }
    }

    /// The pairs that have the same content on both sides.
    fn unedited<'a>(
        &self,
        a: &'a Record,
        b: &'a Record,
    ) -> impl Iterator<Item = (&'a Case, &'a Case)> {
        let pairs = self.pairs.iter().map(|&(i, j)| (&a.cases[i], &b.cases[j]));
        pairs.filter(|(a, b)| a.source_hash == b.source_hash)
    }

    /// A's and B's label of each pair that has both.
    pub fn labels(&self, a: &Record, b: &Record) -> Vec<(usize, usize)> {
        self.unedited(a, b).filter_map(|(a, b)| a.label.zip(b.label)).collect()
    }

    /// Deals with the pairs whose ground truth differs. With other content too, they are other
    /// cases. The rest are left out only if that hides no change, and else count by B's label.
    pub fn settle_relabelled(
        &mut self,
        a: &mut Record,
        b: &Record,
        classes: &ClassMap,
        gates: &ComparisonGates,
    ) -> Result<()> {
        let judges_scores = gates.change.exact || gates.shared.drift.max_score_error.is_some();
        self.pairs.retain(|&(i, j)| {
            let (a, b) = (&mut a.cases[i], &b.cases[j]);
            let in_a = |prediction: Option<Prediction>| classes.prediction_in_a(&prediction?);
            if a.truth().is_none() || b.truth().is_none() || in_a(b.truth()) == a.truth() {
                return true;
            }
            let is_edited = a.source_hash != b.source_hash;
            let has_changed = in_a(b.predicted()) != a.predicted()
                || judges_scores && a.output_hash != b.output_hash;
            match in_a(b.truth()).filter(|_| has_changed && !is_edited) {
                Some(Prediction::Labels(labels)) => a.labels = Some(labels),
                Some(label) => a.label = label.classes().first().copied(),
                None => {
                    let reason = if is_edited { OtherContent } else { Relabelled };
                    self.unshared.push(Unshared { name: a.name.clone(), reason });
                    return false;
                }
            }
            true
        });
        self.unshared.sort_by_key(|case| case.reason);
        ensure!(
            !self.pairs.is_empty(),
            "A and B have different ground truth for every case: give both the same labels"
        );
        Ok(())
    }

    /// Says what is left out, if anything. A gate may leave out a few cases by which the data
    /// changed, but none that a side did not run.
    pub fn check(&self, a: &Record, b: &Record, gates: &ComparisonGates) -> Result<Vec<String>> {
        let (shared, held) = (self.pairs.len(), [a, b].map(|side| side.cases.len()));
        let unedited = self.unedited(a, b).count();
        let edited = shared - unedited;
        let edits = (edited > 0).then(|| {
            format!(
                "{edited} of the {shared} cases that are compared have other content in B than in A"
            )
        });
        if self.unshared.is_empty() && unedited * 2 > shared {
            return Ok(Vec::from_iter(edits));
        }
        let holding = format!("A holds {} cases and B {}", held[0], held[1]);
        if gates.any() {
            let allows_skips = gates.shared.max_skipped.is_some();
            if let Some(lack) = not_run(a, b, allows_skips) {
                bail!(
                    "{holding}, and {lack}. A gate must judge every case: run both on the same \
                     cases, or choose some that both hold with {CASES} or {ITERATIONS}"
                );
            }
            ensure!(
                unedited * 2 > held[0].max(held[1]),
                "{holding}, and they share only {unedited}, so they are of different data. A gate \
                 must judge most cases: run both on the same data"
            );
            let lost = (held[0] - shared).saturating_sub(b.skipped.len());
            let as_skipped = gates.shared.sample(shared, lost).judge_skipped();
            ensure!(
                lost <= FEW_CASES.max(held[0] / 100) || as_skipped.is_some_and(|it| it.passed),
                "{holding}, and {lost} of A's are gone or changed. A gate may leave out only a \
                 few: bring them back, run both on the same data, or allow them with {MAX_SKIPPED}"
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
        let left_out =
            format!("{holding}: only the {shared} that both hold are compared ({reasons})");
        Ok((!reasons.is_empty()).then_some(left_out).into_iter().chain(edits).collect())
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
    joined.filter(|case| !case.is_both()).find_map(|only| {
        let (letter, side) = if only.is_left() { ("B", b) } else { ("A", a) };
        let Case { id, name, .. } = only.into_left();
        let is_allowed =
            allows_skips && side.skipped.binary_search_by_key(id, |one| one.id).is_ok();
        (!is_allowed).then(|| format!("{letter} lacks case {id} ({name})"))
    })
}
