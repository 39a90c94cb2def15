//! Finds the rows of scores in a .npy array, or in a folder with a raw file for each case.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::dataset::{DataOptions, Dataset};
use crate::model::ModelInfo;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor};

/// What vendors' tools write beside their outputs.
const OTHER_ENDINGS: [&str; 8] = ["txt", "log", "yaml", "yml", "json", "csv", "md", "db"];

pub enum ScoreRows {
    Array(Box<Dataset>),
    Raw { files: Vec<PathBuf>, element_type: ElementType, count: usize },
}

impl ScoreRows {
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
        let files = raw_files(folder)?;
        let (own, count) = (info.output.element_type, values_a_case(info));
        let size = files[0].metadata()?.len();
        let fits = |element_type: &ElementType| (element_type.size() * count) as u64 == size;
        let Some(element_type) = [own, ElementType::Float32].into_iter().find(fits) else {
            bail!(
                "{} has {size} bytes, which are not the model's {count} scores as {own} or \
                 float32: keep only the files of the output '{}'",
                files[0].display(),
                info.output.name
            )
        };
        Ok(Self::Raw { files, element_type, count })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Array(array) => array.len(),
            Self::Raw { files, .. } => files.len(),
        }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Array(array) => array.files(),
            Self::Raw { files, .. } => files.clone(),
        }
    }

    pub fn get(&self, row: usize) -> Result<Tensor> {
        match self {
            Self::Array(array) => match array.sample(row)?.0 {
                Sample::Row(scores) => Ok(scores),
                _ => bail!("it holds no row of scores for each case"),
            },
            Self::Raw { files, element_type, count } => {
                let path = &files[row];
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

pub fn raw_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_shown) {
        let entry = entry?;
        let ending = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && !OTHER_ENDINGS.iter().any(|other| ending.eq_ignore_ascii_case(other))
        {
            files.push(entry.into_path());
        }
    }
    ensure!(!files.is_empty(), "it has no raw file: give the folder with a file for each case");
    Ok(files)
}
