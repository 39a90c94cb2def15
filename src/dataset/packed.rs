//! Cases of one size in one file: a table, arrays, MNIST or CIFAR.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{CaseReader, DataKind, cannot_read};
use crate::sample::Sample;

type Step<From, To> = Box<dyn Fn(From) -> Result<To> + Send + Sync>;

pub struct Packed {
    pub kind: DataKind,
    pub path: PathBuf,
    /// What the cases' names start with.
    pub name: String,
    pub count: usize,
    /// The bytes of each case.
    pub size: usize,
    pub read: Step<usize, Vec<u8>>,
    pub decode: Step<Vec<u8>, Sample>,
}

impl fmt::Debug for Packed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(formatter)
    }
}

impl CaseReader for Packed {
    fn kind(&self) -> DataKind {
        self.kind
    }

    fn len(&self) -> usize {
        self.count
    }

    fn name(&self, index: usize) -> String {
        format!("{}#{index}", self.name)
    }

    fn size(&self, _: usize) -> u64 {
        self.size as u64
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        (self.read)(index).with_context(|| cannot_read(&self.path))
    }

    fn decode(&self, _: usize, bytes: Vec<u8>) -> Result<Sample> {
        (self.decode)(bytes).with_context(|| cannot_read(&self.path))
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
