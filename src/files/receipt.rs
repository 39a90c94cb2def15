//! A hidden file beside a file of bare numbers, which cannot say for itself where it came from.
//!
//! It is a file of its own so that NumPy and Arm NN's programs read theirs as ever, and so that a
//! copy of the folder, or a checkout, takes it along.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::identity::folder_of;
use super::sink::temporary_in;

const ENDING: &str = ".boardcheck";
/// How many models and preprocessings a receipt remembers.
const MAX_ORIGINS: usize = 8;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// See [`hash_files`]. A receipt says nothing about other content.
    pub content: String,
    /// The kind of output, if boardcheck wrote the file.
    pub output: Option<String>,
    /// Names of the data that it was made from. One in common makes it the same data.
    pub data: Vec<String>,
    pub origins: Vec<Origin>,
    /// How many cases an array or a list of inputs holds.
    #[serde(default)]
    pub cases: usize,
}

/// A model and its input tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub model_sha256: String,
    /// The name of its file, which stays when the model changes in place.
    #[serde(default)]
    pub model_name: String,
    /// The scores were only compared with this model, so another may have made them.
    #[serde(default)]
    pub is_borrowed: bool,
    /// Their hashes, by case id.
    pub inputs: BTreeMap<usize, String>,
}

impl Origin {
    /// Whether both are the same model, or versions of one file.
    pub fn concerns(&self, other: &Self) -> bool {
        self.model_sha256 == other.model_sha256 || self.model_name == other.model_name
    }

    pub fn has_inputs_of(&self, other: &Self) -> bool {
        other.inputs.iter().all(|(id, hash)| self.inputs.get(id).is_none_or(|own| own == hash))
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.model_sha256 == other.model_sha256 && self.has_inputs_of(other)
    }
}

impl Receipt {
    /// Where the receipt of the file or folder at `real` lies.
    pub fn path(real: &Path) -> PathBuf {
        real.with_file_name(format!(".{}{ENDING}", real.file_name().unwrap_or_default().display()))
    }

    pub fn read(real: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(real)).ok()?).ok()
    }

    /// Those of the files in `folder`.
    pub fn all_in(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Self::read(&entry.path().with_file_name(name.strip_prefix('.')?.strip_suffix(ENDING)?))
        })
    }

    pub fn is_for(&self, data: &[String]) -> bool {
        data.is_empty() || data.iter().any(|name| self.data.contains(name))
    }

    pub fn add(&mut self, origin: Origin) {
        let claim = |it: &Origin| (it.model_name.clone(), it.is_borrowed);
        match self
            .origins
            .iter_mut()
            .find(|it| it.agrees_with(&origin) && claim(it) == claim(&origin))
        {
            Some(known) => known.inputs.extend(origin.inputs),
            None => self.origins.insert(0, origin),
        }
        self.origins.truncate(MAX_ORIGINS);
    }

    pub fn write(&self, real: &Path) -> Result<()> {
        let mut file = temporary_in(folder_of(real), None)?;
        file.write_all(format!("{}\n", serde_json::to_string(self)?).as_bytes())?;
        Ok(file.persist(Self::path(real)).map(drop)?)
    }
}

/// A hash of the content of all `files`, in turn.
pub fn hash_files(files: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Xxh3::new(), vec![0; 1 << 16]);
    for path in files {
        let mut file = File::open(path)?;
        while let count @ 1.. = io::Read::read(&mut file, &mut buffer)? {
            hasher.update(&buffer[..count]);
        }
    }
    Ok(format!("{:016x}", hasher.digest()))
}

pub(super) fn have_same_content(a: &Path, b: &Path) -> bool {
    hash_files([a]).is_ok_and(|a| hash_files([b]).is_ok_and(|b| a == b))
}
