//! Test cases: where they are, in which order, and what their labels are.

mod arrays;
mod case_files;
mod cases;
mod cifar;
mod class_names;
mod classes;
mod csv_columns;
mod csv_header;
mod csv_rows;
mod file_list;
mod file_sets;
mod finder;
mod folder;
mod ids;
mod idx;
mod label;
mod label_choice;
mod label_columns;
mod label_headings;
mod labels_file;
mod labels_in_order;
mod labels_json;
mod matcher;
mod name_labels;
mod needs;
mod npy;
mod numbering;
mod onnx_tests;
mod open;
mod options;
mod packed_cells;
mod raw;
mod records;
mod riff;
mod rivals;
mod selection;
mod stored;
#[cfg(test)]
mod tests;
mod truth;
mod wav;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_pixels as pixels;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use self::cases::{Cases, Names};
pub use self::classes::Classes;
pub use self::folder::Listing;
use self::matcher::Matcher;
pub use self::matcher::{Basis, GroundTruth};
pub use self::needs::ModelNeeds;
use self::needs::Request;
pub use self::onnx_tests::ExpectedOutput;
pub use self::options::{ClassOptions, ClipPart, DataOptions, LabelKind, RawType};
pub use self::raw::decode_npy;
pub use self::rivals::Rivals;
use crate::limits::CASES;
use crate::sample::Sample;
pub use boardcheck_pixels::Alpha;

/// The kinds of data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DataKind {
    Images,
    Mnist,
    Cifar10,
    Cifar100,
    /// WAV clips.
    Audio,
    /// A file or a folder of ready-made tensors for each case.
    Tensors,
    /// CSV, .npy, .npz, or records of numbers: its samples are [`Sample::Row`]s.
    Table,
}

/// An ordered list of test cases whose contents are read on demand, from any thread.
pub struct Dataset {
    cases: Cases,
    /// For each id, the case's place in `cases`.
    selected: Vec<usize>,
    notes: Vec<String>,
    request: Request,
}

impl Dataset {
    /// Lists the cases, for no model in particular. Finding none is an error.
    pub fn open(options: &DataOptions) -> Result<Self> {
        Self::open_for(options, ModelNeeds::default())
    }

    /// As [`Self::open`], for a `model` that needs the cases in a certain form.
    pub fn open_for(options: &DataOptions, model: ModelNeeds) -> Result<Self> {
        let (request, mut notes) = (Request { options: options.clone(), model }, Vec::new());
        let cases = open::cases(&request, &mut notes)?;
        cases
            .truth
            .iter()
            .try_for_each(|truth| label_columns::ensure_one_hot(truth, &request.model))?;
        let selected = selection::select(cases.len(), options, &mut notes)?;
        if cases.kind == DataKind::Audio {
            notes.extend(wav::rate_note(&request));
        }
        Ok(Self { cases, selected, notes, request })
    }

    pub fn needs(&self) -> &ModelNeeds {
        &self.request.model
    }

    /// The images `files` in `folder`, in that order, with their class indices.
    pub fn of_images(folder: &Path, files: &[(&str, usize)]) -> Result<Self> {
        let cases = file_sets::named(folder, files)?;
        let selected = (0..files.len()).collect();
        Ok(Self { cases, selected, notes: Vec::new(), request: Request::default() })
    }

    pub fn kind(&self) -> DataKind {
        self.cases.kind
    }

    pub fn len(&self) -> usize {
        self.selected.len()
    }

    /// The case's path below the data folder, or its file and row. It is the same on every machine.
    pub fn name(&self, id: usize) -> String {
        self.cases.name_and_size(self.selected[id]).0
    }

    /// The case's content, and an XXH3 hash of its stored bytes.
    pub fn sample(&self, id: usize) -> Result<(Sample, u64)> {
        let bytes = self.read(id)?;
        let hash = xxh3_64(&bytes);
        let sample = self.cases.reader.decode(self.selected[id], bytes);
        Ok((sample.with_context(|| self.cannot_read(id))?, hash))
    }

    /// The hash that [`Self::sample`] gives, without decoding.
    pub fn source_hash(&self, id: usize) -> Result<u64> {
        Ok(xxh3_64(&self.read(id)?))
    }

    fn read(&self, id: usize) -> Result<Vec<u8>> {
        self.cases.reader.read(self.selected[id]).with_context(|| self.cannot_read(id))
    }

    fn cannot_read(&self, id: usize) -> String {
        let (files, index) = (&self.cases.files, self.selected[id]);
        match &self.cases.names {
            Names::Sharded(shards) => format!("cannot read {}", shards.place(index)),
            _ => cannot_read(files.get(index).unwrap_or(&files[0])),
        }
    }

    /// Each case's classes, or `None` without ground truth. `offset` is added to numeric labels.
    pub fn ground_truth(
        &self,
        classes: &Classes,
        offset: i64,
        notes: &mut Vec<String>,
    ) -> Result<Option<GroundTruth>> {
        let Some(truth) = &self.cases.truth else {
            if let Names::Each(files) = &self.cases.names {
                notes.extend(name_labels::note(files, classes));
            }
            return Ok(None);
        };
        Matcher { truth, request: &self.request, classes, offset, notes }
            .resolve(&self.selected)
            .map(Some)
    }

    /// The columns of a table that only the model can rule out as the labels.
    pub fn rivals(&self) -> Option<&Rivals> {
        self.cases.rivals.as_ref()
    }

    /// How messages name a table's features, in the model's order. Empty for other data.
    pub fn features(&self) -> &[String] {
        &self.cases.features
    }

    /// The column that the labels came from, and whether a flag stated it.
    pub fn label_column(&self) -> Option<(String, bool)> {
        let truth = self.cases.truth.as_ref()?;
        let stated = self.request.label_column.clone();
        Some((truth.column.clone().or(stated.clone())?, stated.is_some()))
    }

    /// A number for each case's label, known without the model's classes.
    pub fn groups(&self) -> Vec<usize> {
        self.cases.truth.as_ref().map_or(vec![0; self.len()], |truth| truth.groups(&self.selected))
    }

    /// The class folders in sorted order, or the classes that records list, if they are named by words.
    pub fn folder_names(&self) -> Option<&[String]> {
        self.cases.truth.as_ref()?.folder_names()
    }

    /// The outputs that the data expects of the model for this case, in the model's order.
    pub fn expected_outputs(&self, id: usize) -> &[ExpectedOutput] {
        self.cases.expected.get(self.selected[id]).map_or(&[], Vec::as_slice)
    }

    /// What the data was opened with.
    pub fn options(&self) -> &DataOptions {
        &self.request.options
    }

    /// SHA-256 in hex over the cases' names and sizes, in order. It reads no image file.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for &index in &self.selected {
            let (name, size) = self.cases.name_and_size(index);
            hash.update(format!("{name}\0{size}\n"));
        }
        format!("{:02x}", hash.finalize().iter().format(""))
    }

    /// Every file that the cases and their labels are read from.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.cases.files.clone();
        let labels = self.cases.truth.iter().map(|it| &it.path).filter(|path| path.is_file());
        files.extend(labels.chain(&self.request.labels).chain(&self.request.exclude_list).cloned());
        files.dedup();
        files
    }

    /// What the user should hear, such as how many stray files were skipped.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// The last part of `path`.
fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The extension of `path` in lower case, or nothing.
fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Refuses more of `what`, of which each case has one, than the limit allows.
fn ensure_few(count: usize, what: &str) -> Result<()> {
    ensure!(count <= CASES, "it holds {count} {what}, more than the limit of {CASES}");
    Ok(())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
