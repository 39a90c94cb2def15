//! Validation files: the predictions to expect, one class index for each case id in turn.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{CASES, ITERATIONS, VALIDATION_FILE_OUT};
use itertools::Itertools;

use crate::files::OutputFile;
use crate::record::{Check, Header, Record};
use crate::{limits, text};

/// Stands for a case that was not run, so that later cases keep their places.
const GAP: &str = "-1";

/// The class of each case id that has one.
pub type Predictions = BTreeMap<usize, usize>;

/// The content of a validation file.
#[derive(Clone, Debug)]
pub struct Validation {
    path: PathBuf,
    predictions: Vec<Option<usize>>,
}

impl Validation {
    /// Reads the file for a model with `classes` classes.
    pub fn read(path: &Path, classes: usize) -> Result<Self> {
        Self::parse(&text::read(path)?, path, classes)
    }

    fn parse(text: &str, path: &Path, classes: usize) -> Result<Self> {
        ensure!(
            !is_numbered(text),
            "{} has two columns, the first of which numbers the cases: keep only the predictions",
            path.display()
        );
        let mut predictions = Vec::new();
        for (index, line) in text.lines().enumerate() {
            for word in line.split_whitespace() {
                let place = || format!("{}, line {}", path.display(), index + 1);
                // Spreadsheets quote cells, and `numpy.savetxt` writes 7 as 7.000e+00.
                let bare = word.trim_matches('"');
                predictions.push(match bare.parse::<f64>() {
                    _ if bare == GAP => None,
                    Ok(class) if class.fract() == 0.0 => {
                        ensure!(
                            (0.0..classes as f64).contains(&class),
                            "{}: the model has no class {bare}, only 0 to {}. \
                             Is this another model's validation file?",
                            place(),
                            classes - 1
                        );
                        Some(class as usize)
                    }
                    _ => bail!(
                        "{}: '{word:.40}' is not a number of a class. A validation file holds one \
                         class index a line, with no header and no other column",
                        place()
                    ),
                });
            }
        }
        while predictions.last() == Some(&None) {
            predictions.pop();
        }
        Ok(Self { path: path.into(), predictions })
    }

    /// The entries as numbers, to be hashed.
    pub fn entries(&self) -> impl Iterator<Item = u64> {
        self.predictions.iter().map(|entry| entry.map_or(u64::MAX, |class| class as u64))
    }

    /// The class that case `id` must be predicted as.
    pub fn expected(&self, id: usize) -> Result<usize> {
        let path = self.path.display();
        match self.predictions.get(id) {
            Some(Some(class)) => Ok(*class),
            Some(None) => bail!(
                "the validation file {path} has {GAP} for case {id}, which was not run when the \
                 file was saved: choose the same cases, or save it again with {VALIDATION_FILE_OUT}"
            ),
            None => bail!(
                "the validation file {path} is too short: it holds {} predictions, and none for \
                 case {id}. Run fewer cases with {ITERATIONS}, or save it again with \
                 {VALIDATION_FILE_OUT}",
                self.predictions.len()
            ),
        }
    }
}

/// The entries that `file` holds now.
pub fn earlier(file: &OutputFile) -> Result<Predictions> {
    let Some(path) = file.regular_path().filter(|path| path.exists()) else {
        return Ok(Predictions::new());
    };
    let entries = Validation::read(path, limits::CLASSES)?.predictions.into_iter().enumerate();
    Ok(entries.filter_map(|(id, class)| Some((id, class?))).collect())
}

/// Puts the predictions of `records` among `entries`. A case that did not run keeps its entry, and
/// an entry that a run of all the data has no case for goes.
pub fn update(entries: &mut Predictions, records: &[&Record]) -> Result<()> {
    for Record { header, .. } in records {
        // A range numbers its cases from 0, so they would take other cases' lines.
        let is_renumbered = header.data.options.range.is_some_and(|(begin, _)| begin > 1);
        let is_longer = entries.keys().any(|&id| id >= header.data.cases);
        ensure!(
            !(is_renumbered && is_longer) || header.selection.wrap,
            "the validation file is of more cases than the range holds, and the range's cases \
             would take other cases' lines: save them to another file, or choose them with {CASES}"
        );
        entries.retain(|&id, _| !is_gone(header, id));
    }
    let cases = records.iter().flat_map(|record| &record.cases);
    entries.extend(cases.filter_map(|case| Some((case.id, case.validation_class()?))));
    Ok(())
}

/// Whether the run would have had a case `id`, if the data were long enough.
fn is_gone(header: &Header, id: usize) -> bool {
    id >= header.data.cases
        && header.selection.would_reach(id)
        && header.data.options.range.is_none()
}

/// `check`, which judged the cases that ran, failed as well if the file has entries that no case
/// answers to.
pub fn require_all_cases(mut check: Check, header: &Header) -> Check {
    let (cases, entries) = (header.data.cases, header.validation_entries.unwrap_or(0));
    if entries > cases && is_gone(header, cases) {
        check.passed = false;
        check.message = format!(
            "the validation file has {entries} entries, and the data only {cases} cases: bring \
             the missing cases back, or save the file again; {}",
            check.message
        );
    }
    check
}

/// Whether the lines are `0 x`, `1 y` and so on, whose numbering would be taken for predictions.
fn is_numbered(text: &str) -> bool {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let numbers: Option<Vec<u64>> = lines
        .map(|line| line.split_whitespace().collect_tuple::<(_, _)>()?.0.parse().ok())
        .collect();
    numbers.is_some_and(|numbers| {
        numbers.len() > 2 && numbers[0] <= 1 && (numbers[0]..).zip(&numbers).all(|(a, &b)| a == b)
    })
}

/// Writes pairs of case id and prediction, which come in id order.
pub fn write(
    out: &mut dyn Write,
    predictions: impl IntoIterator<Item = (usize, usize)>,
) -> io::Result<()> {
    let mut next = 0;
    for (id, class) in predictions {
        for _ in next..id {
            writeln!(out, "{GAP}")?;
        }
        writeln!(out, "{class}")?;
        next = id + 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_choice_of_cases_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let saved = (0..40).map(|_| random.bool().then(|| random.usize(..7))).collect_vec();
            let mut text = Vec::new();
            let pairs = saved.iter().enumerate().filter_map(|(id, class)| Some((id, (*class)?)));
            write(&mut text, pairs).unwrap();
            let read =
                Validation::parse(str::from_utf8(&text).unwrap(), Path::new("v"), 7).unwrap();
            assert_eq!((0..40).map(|id| read.expected(id).ok()).collect_vec(), saved);
        }
    }

    #[test]
    fn no_text_gives_a_class_that_the_model_lacks() {
        let pieces =
            ["1", "9", "-", "e", ".", " ", "\n", "\"", "nan", "inf", "é", "18446744073709551615"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let text: String = (0..6).map(|_| random.choice(pieces).unwrap()).collect();
            if let Ok(read) = Validation::parse(&text, Path::new("v"), 5) {
                assert!(read.predictions.iter().flatten().all(|&class| class < 5), "{text:?}");
            }
        }
    }
}
