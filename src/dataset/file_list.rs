//! A text file that lists the cases' files, as vendors' tools take it, perhaps with their labels.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::finder::Finder;
use super::folder::has_case_extension;
use super::label::Given;
use super::{Cases, Request, case_files, file_sets, labels_file};
use crate::text::{self, is_number};

/// Whether `text` names files, and has too few numbers beside them to be a table of features.
pub fn is_list(text: &str, request: &Request) -> bool {
    let most = request.features().map_or(2, |features| features.saturating_sub(1).min(2));
    text::lines(text).take(4).any(|(_, line)| {
        let words = || line.split([' ', '\t', ',', ';', '"']).take(1000);
        words().any(has_case_extension) && words().filter(|word| is_number(word)).count() <= most
    })
}

pub fn parse(text: &str, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let list = &*request.path;
    let root = list.parent().unwrap_or(Path::new(""));
    ensure!(
        text.lines().all(|line| line.matches(":=").count() < 2),
        "a line names several inputs: save them as the arrays of an .npz file"
    );
    // Qualcomm's lists may name outputs on a first line, and the input before each file.
    let plain = text.split('\n').map(|line| match line.split_once(":=") {
        _ if line.starts_with(['#', '%']) => "",
        Some((_, file)) => file,
        None => line,
    });
    let finder = Finder::new(root, &[]);
    let entries = labels_file::parse(&plain.format("\n").to_string(), &finder, request)?;
    let entries = entries.context("it is neither a table of numbers nor a list of files")?;
    let files = finder.find_all(&entries)?;
    let mut cases = match &request.labels {
        Some(labels) => file_sets::labelled(root, files, labels, request, notes)?,
        None => {
            let has_labels = entries.iter().any(|it| !matches!(it.label.given, Given::Missing(_)));
            case_files::cases(files, has_labels.then(|| labels_file::truth(list, entries)), request)
        }
    };
    cases.files.push(list.into());
    Ok(cases)
}
