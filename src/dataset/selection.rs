//! Leaves out cases by a range and an exclude list, both of which count from 1.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{DataOptions, cannot_read};
use crate::{limits, text};

/// The places, from 0, of the cases that stay out of `count`.
pub fn select(count: usize, options: &DataOptions, notes: &mut Vec<String>) -> Result<Vec<usize>> {
    ensure!(count > 0, "{} holds no test cases", options.path.display());
    ensure!(
        count <= limits::CASES,
        "{} holds more than the limit of {} cases",
        options.path.display(),
        limits::CASES
    );
    let (first, last) = options.chosen_range().unwrap_or((1, count));
    ensure!(
        1 <= first && first <= last && last <= count,
        "the range {first}:{last} does not fit the data, whose cases are 1:{count}"
    );
    let mut excluded = BTreeSet::new();
    if let Some(path) = &options.exclude_list {
        excluded = parse_exclude_list(&text::read(path)?).with_context(|| cannot_read(path))?;
        let left_out = excluded.range(first..=last).count();
        ensure!(left_out <= last - first, "{} excludes every case", path.display());
        notes.push(format!("{} excludes {left_out} of the cases", path.display()));
        if let Some(highest) = excluded.last().filter(|&&highest| highest > count) {
            notes.push(format!(
                "{} goes up to {highest}, but the data ends at {count}",
                path.display()
            ));
        }
    }
    Ok((first..=last)
        .filter(|number| !excluded.contains(number))
        .map(|number| number - 1)
        .collect())
}

pub fn parse_exclude_list(list: &str) -> Result<BTreeSet<usize>> {
    let mut numbers = BTreeSet::new();
    for (line, words) in text::lines(list).filter(|(_, words)| !words.starts_with('#')) {
        for word in words.split([' ', '\t', ',', ';', '"']).filter(|word| !word.is_empty()) {
            let number = word.parse().ok().filter(|&number| number > 0).with_context(|| {
                format!(
                    "line {line}: {} is not an image number, counted from 1",
                    text::excerpt(word)
                )
            })?;
            numbers.insert(number);
        }
    }
    Ok(numbers)
}
