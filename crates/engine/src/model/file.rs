//! Reads a model file and tells its format, or what the file is instead of a model.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use boardcheck_settings::{COMPUTE, DATA_DIR};
use encoding_rs::{Encoding, UTF_8};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::c_array;
use crate::limits;

/// A model format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tflite,
    Onnx,
    /// One that only a worker can read.
    Other,
}

impl Format {
    pub fn title(self) -> &'static str {
        match self {
            Self::Tflite => "TFLite",
            Self::Onnx => "ONNX",
            Self::Other => "another format",
        }
    }
}

/// A model file in memory.
#[derive(Clone, Debug)]
pub struct ModelFile {
    pub path: PathBuf,
    pub format: Format,
    pub bytes: Vec<u8>,
}

impl ModelFile {
    /// Reads a TFLite or ONNX model, which may be an array in C source.
    pub fn read(path: &Path) -> Result<Self> {
        let file = Self::read_bytes(path)?;
        if file.format == Format::Other { Err(file.unknown_format()) } else { Ok(file) }
    }

    /// Reads a file of any format.
    pub fn read_any(path: &Path) -> Result<Self> {
        let mut file = Self::read_bytes(path)?;
        // Another format may start with ONNX's one byte.
        if file.format == Format::Onnx && super::onnx::describe(&file).is_err() {
            file.format = Format::Other;
        }
        Ok(file)
    }

    /// What a file of [`Format::Other`] seems to be, and how to get a model that we can read.
    pub fn unknown_format(&self) -> Error {
        let (kind, remedy) = identify_non_model(&self.bytes);
        anyhow!("{} is {kind}, not a TFLite or ONNX model: {remedy}", self.path.display())
    }

    fn read_bytes(path: &Path) -> Result<Self> {
        let name = path.display();
        let cannot_read = || format!("cannot read the model {name}");
        let file = File::open(path).with_context(cannot_read)?;
        let metadata = file.metadata().with_context(cannot_read)?;
        ensure!(
            !metadata.is_dir(),
            "{name} is a folder: give the path of a .tflite or .onnx file. For a folder of a device's \
 scores, add {COMPUTE} scores:{name}"
        );
        let check_size = |size: u64| {
            ensure!(
                size <= limits::MODEL_BYTES,
                "{name} is larger than the limit of {} MiB for a model",
                limits::MODEL_BYTES >> 20
            );
            Ok(())
        };
        check_size(metadata.len())?;
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        // A pipe's length is known only once it is read.
        file.take(limits::MODEL_BYTES + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
        check_size(bytes.len() as u64)?;

        let file = Self::of(path, bytes);
        let in_source = file.c_array().with_context(cannot_read)?;
        Ok(in_source.map_or(file, |bytes| Self::of(path, bytes)))
    }

    fn of(path: &Path, bytes: Vec<u8>) -> Self {
        let format = match bytes.first() {
            _ if is_tflite(&bytes) => Format::Tflite,
            Some(&ONNX_VERSION_TAG) if !is_executorch(&bytes) => Format::Onnx,
            _ => Format::Other,
        };
        Self { path: path.into(), format, bytes }
    }

    /// The model's bytes, if the file is source code that lists them.
    fn c_array(&self) -> Result<Option<Vec<u8>>> {
        let Some(source) = (self.format == Format::Other).then(|| text(&self.bytes)).flatten()
        else {
            return Ok(None);
        };
        let is_onnx = |bytes: &[u8]| {
            let file = Self::of(&self.path, bytes.into());
            file.format == Format::Onnx && super::onnx::describe(&file).is_ok()
        };
        c_array::find(source.as_bytes(), |it| is_tflite(it) || is_executorch(it), is_onnx)
    }

    /// Says what the file is, unless it is a program for ExecuTorch.
    pub fn require_executorch(&self) -> Result<()> {
        let (kind, remedy) = match self.format {
            _ if is_executorch(&self.bytes) => return Ok(()),
            Format::Other => {
                (identify_non_model(&self.bytes).0, "download or export the .pte file again".into())
            }
            format => {
                let remedy =
                    format!("choose another {COMPUTE}. Each side of a comparison has its own");
                (format.title(), remedy)
            }
        };
        bail!("it is {kind}, not a .pte program for ExecuTorch: {remedy}")
    }

    /// The hash of the file and then of its [`Self::external_files`], in hexadecimal.
    pub fn sha256(&self) -> Result<String> {
        let mut hasher = Sha256::new_with_prefix(&self.bytes);
        for path in self.external_files()? {
            let cannot_read = || format!("cannot read {}", path.display());
            let mut reader = BufReader::new(File::open(&path).with_context(cannot_read)?);
            while let chunk @ [_, ..] = reader.fill_buf().with_context(cannot_read)? {
                hasher.update(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
        }
        Ok(format!("{:02x}", hasher.finalize().iter().format("")))
    }

    /// Files beside the model that hold its weights.
    pub fn external_files(&self) -> Result<Vec<PathBuf>> {
        match self.format {
            Format::Tflite => super::tflite::external::files(self),
            Format::Other => Ok(Vec::new()),
            Format::Onnx => super::onnx::weights::external_files(self),
        }
    }
}

/// ONNX has no signature, but a model opens with its first field, the required `ir_version`.
const ONNX_VERSION_TAG: u8 = 0x08;

fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// The digits are the format's version.
fn is_executorch(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..])
}

/// `None` for a binary file, which may start with any character. PowerShell writes UTF-16.
fn text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let is_binary = Encoding::for_bom(bytes).is_none() && bytes.iter().take(1024).contains(&0);
    (!is_binary).then(|| UTF_8.decode(bytes).0)
}

/// What a file that is no model seems to be, and how to get the model.
pub(super) fn identify_non_model(bytes: &[u8]) -> (&'static str, String) {
    const EXPORT: &str = "export the model as .tflite or .onnx";
    let text = text(bytes).unwrap_or_default();
    let text = text.trim_start();
    let (what, remedy): (_, &str) = match bytes {
        [] => ("an empty file", "download or export it again"),
        _ if is_executorch(bytes) => (
            "a program for ExecuTorch",
            &format!("`run`, `bench` and `compare` take it with {COMPUTE} executorch"),
        ),
        _ if text.starts_with("version https://git-lfs") => {
            ("a Git LFS pointer", "run `git lfs pull` in its repository to fetch the real file")
        }
        _ if text.starts_with("<") => {
            ("a web page", "download it again from the page's raw or download link")
        }
        _ if text.starts_with("{") => ("JSON text", "check the download, or export the model"),
        _ if text.contains("#include") || text.contains("[]") && text.contains(';') => (
            "C source with no model in an array",
            "give the file that lists the model's bytes, which is often a .cc file beside a header",
        ),
        [b'P', b'K', 3, 4, ..] => (
            "a zip archive",
            "unpack it, or if PyTorch or Keras saved it, export the model as .tflite or .onnx",
        ),
        [0x1F, 0x8B, ..] => ("a gzip archive", "unpack it first"),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, as Keras saves", EXPORT),
        [0x80, 2..=5, ..] => ("a Python pickle", EXPORT),
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            ("in ONNX Runtime's own format", "give the .onnx file that it was made from")
        }
        [0x89, b'P', b'N', b'G', ..] | [0xFF, 0xD8, 0xFF, ..] => {
            ("an image", &format!("name the model first, and give images to {DATA_DIR}"))
        }
        _ => (
            "a file of another format",
            &format!(
                "export the model as .tflite or .onnx, or run it with {COMPUTE} worker:COMMAND"
            ),
        ),
    };
    (what, remedy.into())
}
