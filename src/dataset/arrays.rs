//! .npy and .npz files as test cases, whose first axis counts the cases.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::{LABEL_COLUMN, LABELS};
use itertools::Itertools;
use zip::{CompressionMethod, ZipArchive};

use super::cases::{CaseReader, Names, sample_of};
use super::folder::is_split;
use super::label_choice::{self, Candidate};
use super::label_columns::HEADINGS;
use super::label_headings::words;
use super::npy::Array;
use super::stored::StoredBytes;
use super::truth::Truth;
use super::{Cases, DataKind, Request};
use crate::sample::{Sample, is_same_input};
use crate::suggest::did_you_mean;
use crate::tensor::TensorInfo;

/// Usual names of the arrays in an .npz file, a test set's first.
const INPUT_NAMES: [&str; 9] =
    ["x_test", "test_x", "test_images", "x", "data", "features", "images", "inputs", "arr_0"];
const LABEL_NAMES: [&str; 7] =
    ["y_test", "test_y", "test_labels", "y_val", "y", "targets", "arr_1"];

pub fn open_npy(path: &Path, request: &Request) -> Result<Cases> {
    ensure!(
        request.label_column.is_none() || request.labels.is_some(),
        "a .npy file has no columns for {LABEL_COLUMN}: pass its labels with {LABELS}"
    );
    let array = with_case_axis(Array::new(StoredBytes::open(path)?)?, request.features())?;
    Ok(rows(path, vec![(String::new(), array)]))
}

pub fn read_labels(path: &Path) -> Result<Truth> {
    Ok(Truth::of_items(path, Array::new(StoredBytes::open(path)?)?.labels()?))
}

pub fn open_npz(path: &Path, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let mut archive =
        ZipArchive::new(File::open(path)?).context("it is cut off or no .npz file")?;
    let files: Vec<_> = archive.file_names().try_collect()?;
    let names =
        files.iter().filter_map(|name| name.strip_suffix(".npy")).map(String::from).collect_vec();
    let (inputs, labels) = choose(&names, request)?;
    if names.len() > 1 {
        let inputs = inputs.join("', '");
        let labels = labels.map_or("no labels".into(), |name| format!("the labels '{name}'"));
        notes.push(format!(
            "of the arrays {}, the inputs are '{inputs}', with {labels}",
            names.join(", ")
        ));
    }
    let mut array =
        |name: &str| member(path, &mut archive, name).with_context(|| format!("array '{name}'"));
    let mut arrays = Vec::new();
    for (position, &name) in inputs.iter().enumerate() {
        let input = request.model.inputs.get(position).filter(|_| inputs.len() > 1);
        let values = input.map(|input| input.shape.iter().product()).or(request.features());
        arrays.push((name.to_owned(), with_case_axis(array(name)?, values)?));
    }
    ensure!(
        arrays.iter().map(|(_, array)| array.shape[0]).all_equal(),
        "its arrays differ in their number of cases: {}",
        arrays.iter().map(|(name, array)| format!("'{name}' has {}", array.shape[0])).join(", ")
    );
    let cases = rows(path, arrays);
    let truth = labels.filter(|_| request.labels.is_none()).map(|name| {
        let labels = array(name)?.labels().with_context(|| format!("array '{name}'"))?;
        if request.label_column.is_none() {
            let columns = beside(name, &inputs, &names);
            let read = |places: &[usize]| {
                // An array that cannot be read as labels holds none.
                let others = places[1..].iter().map(|&at| {
                    let other = array(&names[at]).ok().filter(|it| it.shape[0] == labels.len());
                    other.and_then(|it| it.labels().ok()).unwrap_or_default()
                });
                Ok([labels.clone()].into_iter().chain(others).collect())
            };
            let taken = Candidate::new(names.len(), name);
            label_choice::confirm(&taken, &columns, &request.model, read)?;
        }
        Truth { column: Some(name.into()), ..Truth::of_items(path, labels) }.for_cases(cases.len())
    });
    Ok(Cases { truth: truth.transpose()?, ..cases })
}

/// The arrays of inputs and of labels.
fn choose<'a>(names: &'a [String], request: &Request) -> Result<(Vec<&'a str>, Option<&'a str>)> {
    let all = || names.iter().map(String::as_str);
    let find = |wanted: &&str| all().find(|name| name.eq_ignore_ascii_case(wanted));
    let of_input =
        |input: &str| find(&input).or_else(|| all().find(|name| is_same_input(name, input)));
    let (listed, inputs) = (names.join(", "), &request.model.inputs);
    let several = inputs.iter().filter(|_| inputs.len() > 1).map(|TensorInfo { name, .. }| {
        of_input(name).with_context(|| {
            format!("no array is named after the model's input '{name}': it has {listed}")
        })
    });
    let several: Vec<_> = several.try_collect()?;
    let labels = match request.label_column.as_deref() {
        Some(name) => Some(find(&name).with_context(|| {
            format!("there is no array '{name}' among {listed}.{}", did_you_mean(name, all()))
        })?),
        None => (LABEL_NAMES.iter().chain(&HEADINGS).filter_map(find))
            .find(|name| !several.contains(name)),
    };
    if !several.is_empty() {
        return Ok((several, labels));
    }
    let others = || all().filter(|&name| Some(name) != labels);
    let partner = labels.and_then(|name| partner(name, names));
    let inputs = (partner.into_iter().chain(INPUT_NAMES.iter().filter_map(find)))
        .chain(request.model.inputs.first().and_then(|input| of_input(&input.name)))
        .find(|&name| Some(name) != labels)
        .or_else(|| others().exactly_one().ok())
        .with_context(|| {
            format!(
                "it is not clear which of its arrays ({listed}) holds the inputs: name them x and y, or \
                 name the labels with {LABEL_COLUMN}"
            )
        })?;
    Ok((vec![inputs], labels))
}

/// The inputs that `labels` belong to by their name, as `y_val` does to `x_val`.
fn partner<'a>(labels: &str, names: &'a [String]) -> Option<&'a str> {
    let labels = labels.to_lowercase();
    let words = labels.split('_').map(|word| match word {
        "y" => "x",
        "labels" => "images",
        word => word,
    });
    let wanted = Some(words.collect_vec().join("_")).filter(|wanted| *wanted != labels)?;
    names.iter().map(String::as_str).find(|name| name.eq_ignore_ascii_case(&wanted))
}

/// The arrays that may be about the same cases as `labels` and `inputs`.
fn beside<'a>(labels: &str, inputs: &[&str], names: &'a [String]) -> Vec<Candidate<'a>> {
    let split = |name: &str| words(name).into_iter().find(|word| is_split(word));
    let is_beside = |name: &str| {
        name != labels
            && !inputs.contains(&name)
            && split(name).is_none_or(|own| Some(own) == split(labels))
            && partner(name, names).is_none_or(|partner| inputs.contains(&partner))
    };
    let all = names.iter().enumerate().filter(|(_, name)| is_beside(name));
    all.map(|(at, name)| Candidate::new(at, name)).collect()
}

fn member(path: &Path, archive: &mut ZipArchive<File>, name: &str) -> Result<Array> {
    let mut entry = archive.by_name(&format!("{name}.npy"))?;
    let size = entry.size();
    Array::new(match entry.data_start() {
        Some(start) if entry.compression() == CompressionMethod::Stored => {
            // Reading it through once verifies the checksum.
            let size = std::io::copy(&mut entry, &mut std::io::sink()).context("it is damaged")?;
            StoredBytes::File(File::open(path)?, start..start + size)
        }
        _ => StoredBytes::unpack(entry, size)?,
    })
}

/// `array` with a first axis that counts the cases, of which the model takes so many `values`.
fn with_case_axis(mut array: Array, values: Option<usize>) -> Result<Array> {
    let elements = array.shape.iter().try_fold(1_usize, |all, &axis| all.checked_mul(axis));
    // One vector or one image, saved without an axis for the cases.
    if matches!(array.shape[..], [(2..)] | [(2..), _, _])
        && elements.is_some()
        && elements == values
    {
        array.shape.insert(0, 1);
    }
    array.decode_row(&array.read_row(0)?)?;
    Ok(array)
}

fn rows(path: &Path, arrays: Vec<(String, Array)>) -> Cases {
    let size = arrays.iter().map(|(_, array)| array.row_size()).sum();
    let names = Names::numbered(path, arrays[0].1.shape[0], size);
    Cases::new(DataKind::Table, names, vec![path.into()], arrays)
}

/// An array for each input, by name.
impl CaseReader for Vec<(String, Array)> {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.iter().map(|(_, array)| array.read_row(index)).process_results(|rows| rows.concat())
    }

    fn decode(&self, _: usize, bytes: Vec<u8>) -> Result<Sample> {
        let (mut rows, mut unread) = (Vec::new(), &bytes[..]);
        for (name, array) in self {
            let (row, rest) = unread.split_at(array.row_size());
            rows.push((name.clone(), array.decode_row(row)?));
            unread = rest;
        }
        Ok(sample_of(rows))
    }
}
