//! CIFAR-10's binary batches: records of a label and three colour planes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::stored::Stored;
use super::truth::Truth;
use super::{CaseReader, Cases, DataKind, cannot_read, file_name};
use crate::limits;
use crate::sample::{Picture, Sample};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;
const RECORD: u64 = 1 + 3 * PLANE as u64;

pub fn is_batch(path: &Path) -> bool {
    let name = file_name(path);
    name == "test_batch.bin" || name.starts_with("data_batch") && name.ends_with(".bin")
}

pub fn open(path: &Path) -> Result<Cases> {
    parse(path, Stored::open(path)?)
}

pub fn parse(path: &Path, stored: Stored) -> Result<Cases> {
    ensure!(
        stored.len().is_multiple_of(RECORD),
        "it is cut off or no CIFAR-10 binary file: its {} bytes are not whole records of {RECORD}",
        stored.len()
    );
    let count = stored.len() / RECORD;
    ensure!(count <= limits::CASES as u64, "it holds more than {} records", limits::CASES);
    let labels = (0..count).map(|index| Ok(stored.read(index * RECORD, 1)?[0]));
    let truth = Truth::of_items(path, labels.collect::<Result<Vec<u8>>>()?);
    Ok(Cases { source: Box::new(Batch { path: path.into(), stored }), truth: Some(truth) })
}

#[derive(Debug)]
struct Batch {
    path: PathBuf,
    stored: Stored,
}

impl CaseReader for Batch {
    fn kind(&self) -> DataKind {
        DataKind::Cifar10
    }

    fn len(&self) -> usize {
        (self.stored.len() / RECORD) as usize
    }

    fn name(&self, index: usize) -> String {
        format!("{}#{index}", file_name(&self.path))
    }

    fn size(&self, _: usize) -> u64 {
        RECORD - 1
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        let planes = self.stored.read(index as u64 * RECORD + 1, 3 * PLANE);
        planes.with_context(|| cannot_read(&self.path))
    }

    fn decode(&self, _: usize, planes: Vec<u8>) -> Result<Sample> {
        let pixel = |at| [planes[at], planes[PLANE + at], planes[2 * PLANE + at]];
        let pixels = (0..PLANE).flat_map(pixel).collect();
        Ok(Sample::Image(Picture { width: SIDE, height: SIDE, channels: 3, pixels }))
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
