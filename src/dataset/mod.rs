//! Test cases: where they are, in which order, and what their labels are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sample::Sample;

/// Where the test cases and their ground truth are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataOptions {
    pub path: PathBuf,
    pub labels: Option<PathBuf>,
    pub label_column: Option<String>,
    /// A file of image numbers to leave out, counted from 1.
    pub exclude_list: Option<PathBuf>,
    /// The first and last image number to use, counted from 1.
    pub range: Option<(usize, usize)>,
    pub ignore_exif: bool,
    /// The values that the model takes per case. A table with just as many columns has no labels.
    #[serde(skip)]
    pub features: Option<usize>,
}

/// The kinds of data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DataKind {
    Images,
    Mnist,
    Cifar10,
    /// CSV, .npy or .npz: its samples are [`Sample::Row`]s.
    Table,
}

/// A model's classes, by which labels are resolved and predictions are named.
#[derive(Clone, Debug)]
pub struct Classes {}

impl Classes {
    /// `count` classes, named by `names_file`, else by the model's own `names`, else by its `values`.
    pub fn new(
        count: usize,
        names_file: Option<&Path>,
        names: Option<&[String]>,
        values: Option<&[String]>,
    ) -> Result<Self> {
        todo!()
    }

    /// As [`Self::new`]. With a positive `label_offset`, the names may lack that many leading
    /// background classes.
    pub fn with_offset(
        count: usize,
        names_file: Option<&Path>,
        names: Option<&[String]>,
        values: Option<&[String]>,
        label_offset: i64,
    ) -> Result<Self> {
        todo!()
    }

    pub fn count(&self) -> usize {
        todo!()
    }

    /// One name to show per class, if the classes have names.
    pub fn names(&self) -> Option<&[String]> {
        todo!()
    }
}

/// An ordered list of test cases whose contents are read on demand, from any thread.
#[derive(Debug)]
pub struct Dataset {}

impl Dataset {
    /// Lists the cases. Finding none is an error.
    pub fn open(options: &DataOptions) -> Result<Self> {
        todo!()
    }

    /// The images `files` in `folder`, in that order, with their class indices.
    pub fn of_images(folder: &Path, files: &[(&str, usize)]) -> Result<Self> {
        todo!()
    }

    pub fn kind(&self) -> DataKind {
        todo!()
    }

    pub fn len(&self) -> usize {
        todo!()
    }

    /// The case's path below the data folder, or its file and row. It is the same on every machine.
    pub fn name(&self, id: usize) -> String {
        todo!()
    }

    /// The case's content, and an XXH3 hash of its stored bytes.
    pub fn sample(&self, id: usize) -> Result<(Sample, u64)> {
        todo!()
    }

    /// The hash that [`Self::sample`] gives, without decoding.
    pub fn source_hash(&self, id: usize) -> Result<u64> {
        todo!()
    }

    /// Each case's class index, or `None` without ground truth. `offset` is added to numeric labels.
    pub fn labels(&self, classes: &Classes, offset: i64) -> Result<Option<Vec<usize>>> {
        todo!()
    }

    /// SHA-256 in hex over the cases' names and sizes, in order. It reads no image file.
    pub fn fingerprint(&self) -> String {
        todo!()
    }

    /// Every file that the cases and their labels are read from.
    pub fn files(&self) -> Vec<PathBuf> {
        todo!()
    }

    /// What the user should hear, such as how many stray files were skipped.
    pub fn notes(&self) -> &[String] {
        todo!()
    }
}
