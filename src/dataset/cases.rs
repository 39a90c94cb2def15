//! All cases of a data set, before any are left out.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ids::Ids;
use super::records::shards::Shards;
use super::rivals::Rivals;
use super::truth::Truth;
use super::{DataKind, ExpectedOutput, file_name};
use crate::sample::Sample;
use crate::tensor::Tensor;

/// Gives the cases' contents, by their place in the data set.
pub trait CaseReader: Send + Sync {
    fn read(&self, index: usize) -> Result<Vec<u8>>;
    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample>;
}

/// The cases' names, and the bytes that each has.
pub enum Names {
    /// Cases of one size in one file.
    Numbered {
        stem: String,
        count: usize,
        size: usize,
    },
    Each(Vec<(String, u64)>),
    /// Records, whose sizes are not known until they are read.
    Sharded(Shards),
}

impl Names {
    pub fn numbered(path: &Path, count: usize, size: usize) -> Self {
        Self::Numbered { stem: file_name(path), count, size }
    }
}

pub struct Cases {
    pub kind: DataKind,
    pub names: Names,
    /// Where each case has a file, these come first.
    pub files: Vec<PathBuf>,
    pub reader: Box<dyn CaseReader>,
    pub truth: Option<Truth>,
    /// The columns by which a labels file may be joined with a table.
    pub ids: Vec<Ids>,
    /// The names of a table's features, in the model's order.
    pub features: Vec<String>,
    pub rivals: Option<Rivals>,
    /// For each case, if the data has any.
    pub expected: Vec<Vec<ExpectedOutput>>,
}

impl Cases {
    pub fn new(
        kind: DataKind,
        names: Names,
        files: Vec<PathBuf>,
        reader: impl CaseReader + 'static,
    ) -> Self {
        let reader = Box::new(reader);
        let (truth, ids, features, rivals, expected) = Default::default();
        Self { kind, names, files, reader, truth, ids, features, rivals, expected }
    }

    pub fn len(&self) -> usize {
        match &self.names {
            Names::Numbered { count, .. } => *count,
            Names::Each(all) => all.len(),
            Names::Sharded(shards) => shards.len(),
        }
    }

    pub fn name_and_size(&self, index: usize) -> (String, u64) {
        match &self.names {
            Names::Numbered { stem, size, .. } => (format!("{stem}#{index}"), *size as u64),
            Names::Each(all) => all[index].clone(),
            Names::Sharded(shards) => (shards.name(index), 0),
        }
    }
}

/// A case of a tensor for each input.
pub fn sample_of(mut inputs: Vec<(String, Tensor)>) -> Sample {
    if inputs.len() == 1 { Sample::Row(inputs.remove(0).1) } else { Sample::Named(inputs) }
}
