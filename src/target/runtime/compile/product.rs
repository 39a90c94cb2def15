//! The files that go into a compile step, and those that come out.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

use super::facts::Compilation;
use crate::model::{Format, ModelFile};

/// Formats whose weights lie in a file of the same name: OpenVINO's, ncnn's and ExecuTorch's.
const COMPANIONS: [(&str, &str); 3] = [("xml", "bin"), ("param", "bin"), ("pte", "ptd")];

/// The files beside a model without which no runtime can load it.
pub fn side_files(file: &ModelFile) -> Result<Vec<PathBuf>> {
    let mut files = file.external_files()?;
    let companions = files.iter().chain([&file.path]).filter_map(|path| {
        let (_, ending) =
            COMPANIONS.iter().find(|(own, _)| path.extension() == Some(own.as_ref()))?;
        Some(path.with_extension(ending)).filter(|path| path.is_file())
    });
    files.extend(companions.collect_vec());
    Ok(files.into_iter().unique().collect())
}

/// A model as a compiler gets it.
#[derive(Clone)]
pub struct Sources {
    /// Its path is only a name. Those of all models of a format are the same.
    pub model: Arc<ModelFile>,
    /// Each one's path from the model's folder, and where it is.
    pub side_files: Vec<(PathBuf, PathBuf)>,
}

impl Sources {
    pub fn of(file: &ModelFile) -> Result<Self> {
        let folder = file.path.parent().unwrap_or(&file.path);
        let named = |path: PathBuf| Ok((path.strip_prefix(folder)?.into(), path));
        let side_files: Vec<_> = side_files(file)?.into_iter().map(named).collect::<Result<_>>()?;
        let path = match (extension(file.format), file.path.file_name()) {
            // Its side files may go by its name.
            (None, Some(name)) => name.into(),
            (extension, _) => Path::new("model").with_extension(extension.unwrap_or_default()),
        };
        let model = ModelFile { path, format: file.format, bytes: file.bytes.clone() };
        Ok(Self { model: model.into(), side_files })
    }

    pub(super) fn hash(&self) -> Result<u128> {
        let mut hasher = Xxh3::new();
        hasher.update(self.model.path.as_os_str().as_encoded_bytes());
        hasher.update(&self.model.bytes);
        for (name, path) in &self.side_files {
            hasher.update(name.as_os_str().as_encoded_bytes());
            hasher.write_u128(hash_file(path)?);
        }
        Ok(hasher.digest128())
    }

    /// Writes copies, which a compiler may change. Gives the model's path.
    pub(super) fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        fs::create_dir_all(folder)?;
        self.add_side_files(folder)?;
        let path = folder.join(&self.model.path);
        fs::write(&path, &self.model.bytes).map(|()| path)
    }

    /// Copies those that `folder` lacks.
    pub(super) fn add_side_files(&self, folder: &Path) -> io::Result<()> {
        for (name, path) in self.side_files.iter().filter(|(name, _)| !folder.join(name).exists()) {
            let copy = folder.join(name);
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs::copy(path, copy)?;
        }
        Ok(())
    }
}

/// Of the formats that the engine reads.
pub fn extension(format: Format) -> Option<&'static str> {
    match format {
        Format::Tflite => Some("tflite"),
        Format::Onnx => Some("onnx"),
        Format::Other => None,
    }
}

pub(super) fn hash_file(path: &Path) -> Result<u128> {
    let mut hasher = Xxh3::new();
    read_in_parts(path, |part| hasher.update(part))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.digest128())
}

pub(super) fn read_in_parts(path: &Path, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    while let length @ 1.. = reader.fill_buf()?.len() {
        take(reader.buffer());
        reader.consume(length);
    }
    Ok(())
}

/// What a step has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Made {
    /// The file to load. After a step with no output, that is the source.
    pub path: Option<PathBuf>,
    pub facts: Compilation,
}

/// A product's files, which are one job's own and last as long as this does.
pub struct Product {
    pub made: Made,
    pub folder: TempDir,
}

impl Product {
    /// Where in a product's `folder` all that the step wrote lies.
    pub(super) fn outputs_in(folder: &Path) -> PathBuf {
        folder.join("out")
    }

    /// The file to load and its side files.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        files_below(&Self::outputs_in(self.folder.path()))
    }
}

pub(super) fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let files = entries.filter_ok(|entry| entry.file_type().is_file());
    files.map_ok(|entry| entry.into_path()).try_collect().context("cannot list the compiled files")
}
