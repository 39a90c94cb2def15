//! Finds the rows of scores in a .npy array, or in a folder with a raw file for each case.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use walkdir::WalkDir;

use crate::dataset::{DataOptions, Dataset};
use crate::model::ModelInfo;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor};

/// What vendors' tools write beside their outputs.
const OTHER_ENDINGS: [&str; 8] = ["txt", "log", "yaml", "yml", "json", "csv", "md", "db"];

pub enum Rows {
    Array(Box<Dataset>),
    /// Each file with the number in its path, ascending.
    Raw {
        files: Vec<(usize, PathBuf)>,
        element_type: ElementType,
        count: usize,
    },
}

impl Rows {
    pub fn open(path: &Path, info: &ModelInfo) -> Result<Self> {
        if path.is_dir() { Self::of_folder(path, info) } else { Self::of_array(path) }
    }

    pub fn of_array(path: &Path) -> Result<Self> {
        ensure!(
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npy")),
            "give a .npy array, or a folder of raw files with a TFLite or ONNX model"
        );
        let array = Dataset::open(&DataOptions { path: path.into(), ..DataOptions::default() })?;
        Ok(Self::Array(Box::new(array)))
    }

    fn of_folder(folder: &Path, info: &ModelInfo) -> Result<Self> {
        let files = numbered(folder, raw_files(folder)?)?;
        let (own, count) = (info.output.element_type, values_a_case(info));
        let size = files[0].1.metadata()?.len();
        let fits = |element_type: &ElementType| (element_type.size() * count) as u64 == size;
        let element_type =
            [own, ElementType::Float32].into_iter().find(fits).with_context(|| {
                format!(
                    "{} has {size} bytes, which are not the model's {count} scores as {own} or \
                 float32: keep only the files of the output '{}'",
                    files[0].1.display(),
                    info.output.name
                )
            })?;
        Ok(Self::Raw { files, element_type, count })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Array(array) => array.len(),
            Self::Raw { files, .. } => files.len(),
        }
    }

    pub fn numbers(&self) -> Option<Vec<usize>> {
        let Self::Raw { files, .. } = self else { return None };
        Some(files.iter().map(|(number, _)| *number).collect())
    }

    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Array(array) => array.files(),
            Self::Raw { files, .. } => files.iter().map(|(_, path)| path.clone()).collect(),
        }
    }

    pub fn get(&self, row: usize) -> Result<Tensor> {
        match self {
            Self::Array(array) => match array.sample(row)?.0 {
                Sample::Row(scores) => Ok(scores),
                _ => bail!("it holds no row of scores for each case"),
            },
            Self::Raw { files, element_type, count } => {
                let path = &files[row].1;
                let read = || Tensor::from_bytes(*element_type, &[*count], &fs::read(path)?);
                read().with_context(|| {
                    format!("cannot read {}: copy it from the device again", path.display())
                })
            }
        }
    }
}

pub fn values_a_case(info: &ModelInfo) -> usize {
    info.output.shape.iter().product::<usize>() / info.batch
}

fn raw_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
    {
        let entry = entry?;
        let ending = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && !OTHER_ENDINGS.iter().any(|other| ending.eq_ignore_ascii_case(other))
        {
            files.push(entry.into_path());
        }
    }
    ensure!(
        !files.is_empty(),
        "it has no raw file: give the folder with a file of scores for each case"
    );
    Ok(files)
}

/// Orders `files` by the one number in which their paths differ. Any other order would be a guess.
fn numbered(folder: &Path, files: Vec<PathBuf>) -> Result<Vec<(usize, PathBuf)>> {
    let parts = |path: &PathBuf| {
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        let runs = name.chars().chunk_by(char::is_ascii_digit);
        runs.into_iter().map(|(_, run)| run.collect()).collect::<Vec<String>>()
    };
    let [first, last] = [&files[0], &files[files.len() - 1]].map(parts);
    let number_of = |path: &PathBuf| {
        let own = parts(path);
        let varying =
            (0..first.len()).filter(|&place| last.get(place) != Some(&first[place])).collect_vec();
        let fixed = (0..first.len()).filter(|place| !varying.contains(place));
        let is_alike =
            own.len() == first.len() && fixed.into_iter().all(|place| own[place] == first[place]);
        // The number may stand in a folder's name and in the file's.
        let mut numbers = varying.iter().map(|&place| own.get(place)?.parse().ok());
        let number =
            if varying.is_empty() { Some(0) } else { numbers.all_equal_value().ok().flatten() };
        number.filter(|_| is_alike).with_context(|| {
            format!(
                "the order of its files is not clear from {} and {}: keep one file for each case, \
                 with names that differ only in the case's number",
                files[0].display(),
                if *path == files[0] { &files[files.len() - 1] } else { path }.display()
            )
        })
    };
    let numbers: Vec<usize> = files.iter().map(number_of).try_collect()?;
    ensure!(
        numbers.iter().all_unique(),
        "two of its files have one number: keep one file for each case"
    );
    Ok(numbers.into_iter().zip(files).sorted().collect())
}
