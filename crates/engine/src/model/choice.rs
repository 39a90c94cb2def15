//! Picks the input and the output to use, in the same way for every format and runtime.

use anyhow::{Result, bail};
use boardcheck_settings::{INPUT_NAME, OUTPUT_NAME};
use itertools::Itertools;

use crate::suggest::did_you_mean;

/// The position in `names` of the input that the user chose, or of the only one.
pub fn input(names: &[&str], chosen: Option<&str>) -> Result<usize> {
    pick("input", names, chosen, &(0..names.len()).collect_vec())
}

/// The position in `names` of the output that the user chose, or of the only one among
/// `candidates`, the positions of those that could be scores.
pub fn output(names: &[&str], chosen: Option<&str>, candidates: &[usize]) -> Result<usize> {
    match candidates {
        [] => pick("output", names, chosen, &(0..names.len()).collect_vec()),
        _ => pick("output", names, chosen, candidates),
    }
}

fn pick(role: &str, names: &[&str], chosen: Option<&str>, candidates: &[usize]) -> Result<usize> {
    let setting = if role == "input" { INPUT_NAME } else { OUTPUT_NAME };
    let listed = names.iter().unique().map(|name| format!("'{name}'")).join(", ");
    match (chosen, candidates) {
        (Some(chosen), _) => match names.iter().position(|name| *name == chosen) {
            Some(position) => Ok(position),
            None => bail!(
                "the model has no {role} named '{chosen}'. Its {role}s are {listed}: \
                 give one of them to {setting}.{}",
                did_you_mean(chosen, names.iter().copied())
            ),
        },
        (None, []) => bail!("the model has no {role}, so it is no classifier"),
        (None, [only]) => Ok(*only),
        (None, _) => {
            bail!("the model has several {role}s ({listed}): choose one with {setting}")
        }
    }
}
