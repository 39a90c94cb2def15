//! Notices labels that stand only in the names of files, as in `cat.12.jpg`.

use std::collections::HashSet;

use boardcheck_settings::LABELS;

use super::Classes;
use super::label::BY_PYTHON;

/// What the user should hear about unlabelled files with these `names`.
pub fn note(names: &[(String, u64)], classes: &Classes) -> Option<String> {
    let files = || names.iter().map(|(name, _)| name.rsplit('/').next().unwrap_or(name));
    let what = if files().all(|file| starts(file).any(|start| classes.has_one_called(start))) {
        "a class's name"
    } else {
        let firsts: HashSet<_> = files().map(|file| starts(file).next()).collect::<Option<_>>()?;
        (firsts.len() == classes.count() && names.len() >= 2 * firsts.len()).then_some(())?;
        "one of as many words as there are classes"
    };
    Some(format!(
        "every file's name starts with {what}, as {} does, but labels are not taken from names: \
         put the files in a folder for each class, list `file label` lines for {LABELS}, or {BY_PYTHON}",
        names.first()?.0
    ))
}

/// The starts of a name that end where a word does, the shortest first.
fn starts(name: &str) -> impl Iterator<Item = &str> {
    let pairs = name.chars().zip(name.char_indices().skip(1));
    let ends = pairs.filter(|&(last, (_, next))| {
        last.is_alphanumeric() && !next.is_alphanumeric()
            || last.is_alphabetic() && next.is_numeric()
    });
    ends.map(|(_, (end, _))| &name[..end])
}
