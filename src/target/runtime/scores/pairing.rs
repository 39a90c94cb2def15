//! Pairs a folder's files of scores or inputs with cases: by the cases' names, or else by numbers in order.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

/// How a device's rows are stored.
pub enum Stored<'a> {
    /// So many, in one array.
    InOrder(usize),
    Files(&'a [PathBuf]),
}

/// The case of each row at `path`, when `chosen` of the data's `all` cases run. `name_of` gives the
/// name of a case below `all`, and `what` is what messages call the rows.
pub fn cases_of(
    path: &Path,
    stored: Stored,
    what: &str,
    (chosen, all): (&[usize], usize),
    name_of: &dyn Fn(usize) -> String,
) -> Result<Vec<usize>> {
    let cases = match stored {
        Stored::InOrder(count) => in_order(count, chosen, all, what),
        Stored::Files(files) => {
            let below = files.iter().map(|file| file.strip_prefix(path).unwrap_or(file));
            let files = below.map(|file| file.display().to_string()).collect_vec();
            of_files(&files, chosen, &(0..all).map(name_of).collect_vec(), what)
        }
    };
    cases.with_context(|| format!("cannot pair {} with the cases", path.display()))
}

fn in_order(count: usize, chosen: &[usize], all: usize, what: &str) -> Result<Vec<usize>> {
    ensure!(
        count == all || count == chosen.len(),
        "there are {what} for {count} cases, and {} of the data's {all} are chosen: choose the \
         cases as when the inputs were saved, or run the device on them all",
        chosen.len()
    );
    Ok(if count == all { (0..all).collect() } else { chosen.to_vec() })
}

/// The case of each of the `files`, which are paths below their folder. `names` has every case's.
fn of_files(
    files: &[String],
    chosen: &[usize],
    names: &[String],
    what: &str,
) -> Result<Vec<usize>> {
    let named = by_name(files, names);
    // `--save-inputs` numbers files with six digits, and Qualcomm's tools as `Result_7`.
    let is_saved = |file: &String| runs(file).iter().any(|run| run.len() == 6 && is_digits(run));
    let are_results = files.iter().all(|file| file.contains("Result_"));
    let has_word = named.iter().flatten().any(|&case| !is_digits(stem(&names[case])));
    let are_places = !has_word && (are_results || files.iter().all(is_saved));
    let numbered = by_number(files, chosen, names.len(), what);
    let misfit = named.iter().position(Option::is_none);
    if named.iter().all(Option::is_none) || are_places && misfit.is_some() && numbered.is_ok() {
        let (cases, numbers) = numbered?;
        // `out7.raw` may be for the eighth case, or for `img7.png`.
        let own = |case: usize| {
            runs(stem(&names[case % names.len()])).iter().rev().find_map(|run| run.parse().ok())
        };
        let owned: HashSet<usize> = (0..names.len()).filter_map(own).collect();
        let may_be_names =
            !are_places && files.len() > 1 && numbers.iter().all(|it| owned.contains(it));
        let other =
            (0..files.len()).find(|&row| may_be_names && own(cases[row]) != Some(numbers[row]));
        return other.map_or(Ok(cases), |row| bail!(unclear(&files[row], what)));
    }
    if let Some(row) = misfit {
        bail!("{} is named after no case, and other files are: remove or rename it", files[row]);
    }
    let cases = named.into_iter().flatten().collect_vec();
    if let Some((placed, _)) = numbered.ok().filter(|_| are_places) {
        let other = (0..files.len()).find(|&row| placed[row] != cases[row]);
        other.map_or(Ok(()), |row| bail!(unclear(&files[row], what)))?;
    }
    if let Some(&case) = cases.iter().duplicates().next() {
        bail!("two files are named after {}: keep one file for each case", names[case]);
    }
    let covered: HashSet<_> = cases.iter().collect();
    match chosen.iter().map(|case| case % names.len()).find(|case| !covered.contains(case)) {
        Some(case) => bail!("no file is named after {}: run the device on it too", names[case]),
        None => Ok(cases),
    }
}

fn unclear(file: &str, what: &str) -> String {
    format!(
        "the number in {file} may be a case's place, or come from a case's name: name each file \
         after its case's whole file name, or save the {what} in order as one .npy array"
    )
}

/// The case whose name is the longest in each file's path, with or without folders and ending.
fn by_name(files: &[String], names: &[String]) -> Vec<Option<usize>> {
    let plain = |text: &str| text.nfc().collect::<String>().to_lowercase();
    let spellings = names.iter().enumerate().flat_map(|(case, name)| {
        let forms = [name.clone(), name.replace('/', "_"), name.rsplit('/').take(1).collect()];
        let stems =
            forms.clone().map(|form| form.rsplit_once('.').map_or(&*form, |it| it.0).into());
        forms.into_iter().chain(stems).unique().map(move |form| (plain(&form), case))
    });
    let cases: HashMap<_, _> = spellings.into_group_map();
    let case_of = |file: &String| {
        let path = format!("/{}/", plain(file));
        let gaps = path.match_indices(['/', '.', '_', '-', ' ']).collect_vec();
        let found =
            gaps.iter().array_combinations().filter_map(|[&(start, before), &(end, after)]| {
                let name = &path[start + 1..end];
                // A number among words, as in `out_7`, is no name.
                let stands_alone = before == "/" && "/.".contains(after);
                Some((name.len(), cases.get(name).filter(|_| stands_alone || !is_digits(name))?))
            });
        let longest = found.max_set_by_key(|(length, _)| *length);
        longest.into_iter().flat_map(|(_, cases)| cases).copied().all_equal_value().ok()
    };
    files.iter().map(case_of).collect()
}

/// Each file's case and number, by the one number in which the paths differ.
fn by_number(
    files: &[String],
    chosen: &[usize],
    all: usize,
    what: &str,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let (first, last) = (runs(&files[0]), runs(&files[files.len() - 1]));
    let varies = |at: usize| last.get(at) != first.get(at);
    let number_of = |file: &String| {
        let own = runs(file);
        let is_alike =
            own.len() == first.len() && (0..own.len()).all(|at| varies(at) || own[at] == first[at]);
        // The number may stand in a folder's name and in the file's.
        let mut numbers = (0..own.len()).filter(|&at| varies(at)).map(|at| own[at].parse().ok());
        let number =
            if files.len() == 1 { Some(0) } else { numbers.all_equal_value().ok().flatten() };
        number.filter(|_| is_alike).with_context(|| {
            format!(
                "the order of its files is not clear from {file}: keep one file for each case, named \
                 after it, or with names that differ only in the case's number"
            )
        })
    };
    let numbers: Vec<usize> = files.iter().map(number_of).try_collect()?;
    ensure!(numbers.iter().all_unique(), "two files have one number: keep one file for each case");
    let sorted = numbers.iter().copied().sorted().collect_vec();
    let cases = in_order(files.len(), chosen, all, what)?;
    let counted = (usize::from(sorted[0] == 1)..).zip(&sorted).find(|(next, own)| next != *own);
    if let Some((missing, _)) = counted.filter(|_| sorted != cases) {
        bail!(
            "it has no file with the number {missing}: number the files from 0, in the order of the cases"
        );
    }
    let case = |number: &usize| cases[sorted.partition_point(|lower| lower < number)];
    Ok((numbers.iter().map(case).collect(), numbers))
}

/// `text`, cut where digits start and end.
fn runs(text: &str) -> Vec<String> {
    text.chars().chunk_by(char::is_ascii_digit).into_iter().map(|(_, run)| run.collect()).collect()
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The name of a case's file, without folders and ending. A table's rows have none.
fn stem(name: &str) -> &str {
    let file = name.rsplit('/').next().filter(|file| !file.contains('#'));
    file.and_then(|file| file.rsplit_once('.')).map_or("", |(stem, _)| stem)
}
