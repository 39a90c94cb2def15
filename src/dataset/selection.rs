//! Leaves out cases by a range and an exclude list, both of which count from 1.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{DataOptions, cannot_read, ensure_few};
use crate::text;

/// The places, from 0, of the cases that stay out of `count`.
pub fn select(count: usize, options: &DataOptions, notes: &mut Vec<String>) -> Result<Vec<usize>> {
    ensure!(count > 0, "{} holds no test cases", options.path.display());
    ensure_few(count, "cases").with_context(|| cannot_read(&options.path))?;
    let (first, last) = options.chosen_range().unwrap_or((1, count));
    ensure!(
        1 <= first && first <= last && last <= count,
        "the range {first}:{last} does not fit the data, whose cases are 1:{count}"
    );
    let mut excluded = BTreeSet::new();
    if let Some(path) = &options.exclude_list {
        excluded = parse_exclude_list(&text::read(path)?).with_context(|| cannot_read(path))?;
        let (path, left_out) = (path.display(), excluded.range(first..=last).count());
        ensure!(left_out <= last - first, "{path} excludes every case");
        notes.push(format!("{path} excludes {left_out} of the cases"));
        if let Some(highest) = excluded.last().filter(|&&highest| highest > count) {
            notes.push(format!("{path} goes up to {highest}, but the data ends at {count}"));
        }
    }
    Ok((first - 1..last).filter(|place| !excluded.contains(&(place + 1))).collect())
}

pub fn parse_exclude_list(list: &str) -> Result<BTreeSet<usize>> {
    let mut numbers = BTreeSet::new();
    for (line, words) in text::lines(list).filter(|(_, words)| !words.starts_with('#')) {
        for word in words.split([' ', '\t', ',', ';', '"']).filter(|word| !word.is_empty()) {
            let (number, word) = (word.parse().unwrap_or(0), text::excerpt(word));
            ensure!(number > 0, "line {line}: {word} is not an image number, counted from 1");
            numbers.insert(number);
        }
    }
    Ok(numbers)
}
