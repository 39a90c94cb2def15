//! Finds the cases of a reference again in a run, also where the data has changed between them.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use itertools::Itertools;

use crate::record;

/// A case's name, and the hash of its content.
pub type CaseKey<'a> = (&'a str, record::Hash);

/// For each of the `reference`'s cases, its place among `cases`.
///
/// Name and content together come first, then content alone if cases `may_move`, and last the name:
/// that case was edited. Content counts for more than the name, since a table's rows are named by
/// their place, and one new row renames all that follow.
pub fn match_cases(reference: &[CaseKey], cases: &[CaseKey], may_move: bool) -> Vec<Option<usize>> {
    let (mut partners, mut is_taken) = (vec![None; reference.len()], vec![false; cases.len()]);
    match_by([reference, cases], &mut partners, &mut is_taken, |key| key);
    if may_move {
        match_by([reference, cases], &mut partners, &mut is_taken, |(_, content)| content);
    }
    match_by([reference, cases], &mut partners, &mut is_taken, |(name, _)| name);
    // Rows of a table that was saved under another name still have their places.
    fn table_and_row((name, _): CaseKey<'_>) -> Option<(&str, &str)> {
        name.rsplit_once('#').filter(|(_, row)| row.parse::<usize>().is_ok())
    }
    let is_one_table = |side: &[CaseKey]| {
        let mut tables = side.iter().map(|&case| Some(table_and_row(case)?.0));
        tables.all_equal_value().is_ok_and(|table| table.is_some())
    };
    if partners.contains(&None) && is_one_table(reference) && is_one_table(cases) {
        let row = |case| table_and_row(case).map(|(_, row)| row);
        match_by([reference, cases], &mut partners, &mut is_taken, row);
    }
    partners
}

/// Gives each of A's cases without a partner the first free one of B's that has its `key`.
fn match_by<'a, Key: Hash + Eq>(
    [a, b]: [&[CaseKey<'a>]; 2],
    partners: &mut [Option<usize>],
    is_taken: &mut [bool],
    key: impl Fn(CaseKey<'a>) -> Key,
) {
    let mut free: HashMap<Key, VecDeque<usize>> = HashMap::new();
    for (place, &case) in b.iter().enumerate() {
        // Most cases keep their places, and need no entry.
        match partners.get_mut(place) {
            _ if is_taken[place] => {}
            Some(partner @ None) if key(a[place]) == key(case) => {
                (*partner, is_taken[place]) = (Some(place), true);
            }
            _ => free.entry(key(case)).or_default().push_back(place),
        }
    }
    for (&case, partner) in a.iter().zip(partners).filter(|(_, partner)| partner.is_none()) {
        *partner = free.get_mut(&key(case)).and_then(VecDeque::pop_front);
        partner.iter().for_each(|&place| is_taken[place] = true);
    }
}
