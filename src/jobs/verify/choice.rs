//! The operators that the user has chosen.

use anyhow::{Result, ensure};
use boardcheck_settings::Setting;
use itertools::Itertools;

use crate::model::cut::Operator;

pub const OPERATORS: Setting = Setting::named("operators");

/// Whether `word` of `--operators` names an operator with this `index` and `kind`.
fn names(word: &str, index: usize, kind: &str) -> bool {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) => (first..=last).contains(&index),
        _ => word.trim().eq_ignore_ascii_case(kind),
    }
}

/// For each operator, whether `words` name it. No words name all.
pub fn chosen(words: &[String], operators: &[Operator]) -> Result<Vec<bool>> {
    for word in words {
        let listed = || {
            let by_kind = operators.iter().into_group_map_by(|one| &one.kind).into_iter();
            let kinds = by_kind.sorted_by_key(|(_, all)| all[0].index);
            kinds.map(|(kind, all)| format!("{kind} (first at {})", all[0].index)).join(", ")
        };
        ensure!(
            operators.iter().any(|one| names(word, one.index, &one.kind)),
            "'{word}' in {OPERATORS} is no operator of the model: give an index that `verify` \
             lists, or choose from {}",
            listed()
        );
    }
    let is_chosen = |one: &Operator| words.iter().any(|word| names(word, one.index, &one.kind));
    Ok(operators.iter().map(|one| words.is_empty() || is_chosen(one)).collect())
}
