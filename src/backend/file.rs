//! Reads a model file and tells its format.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// A model format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tflite,
    Onnx,
}

/// A model file in memory.
#[derive(Debug)]
pub struct ModelFile {
    pub path: PathBuf,
    pub format: Format,
    pub bytes: Vec<u8>,
}

impl ModelFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let format = if bytes.get(4..8) == Some(b"TFL3") { Format::Tflite } else { Format::Onnx };
        Ok(Self { path: path.into(), format, bytes })
    }

    /// Files beside the model that hold its weights.
    pub fn external_files(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}
