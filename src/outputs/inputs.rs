//! Writes the input tensors of `--save-inputs`: one array, or a folder with a raw file for each case.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::files::{Content, OutputFile};
use crate::run::{ArraySpool, CaseInput};
use crate::tensor::TensorInfo;

const LIST: &str = "input_list.txt";

/// Where the inputs go.
pub struct InputFiles {
    /// The array, or the folder's list.
    file: OutputFile,
    folder: Option<PathBuf>,
}

/// The inputs so far, kept aside until the run has ended.
pub enum InputSpool {
    Array(ArraySpool, Option<TensorInfo>),
    /// With the lines of the list.
    Folder(TempDir, Vec<String>),
}

impl InputFiles {
    pub fn check(path: &Path) -> Result<Self> {
        let name = path.display();
        if !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Ok(Self { file: OutputFile::new(Content::Array, path)?, folder: None });
        }
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {name}"))?;
        let list = path.join(LIST);
        let own = listed(&list);
        for entry in fs::read_dir(path)? {
            let found = entry?.file_name().to_string_lossy().into_owned();
            ensure!(
                found == LIST || found.starts_with('.') || own.binary_search(&found).is_ok(),
                "{name} holds other files, such as {found}: give --save-inputs a new or empty folder"
            );
        }
        Ok(Self { file: OutputFile::new(Content::InputList, &list)?, folder: Some(path.into()) })
    }

    pub fn file(&self) -> &OutputFile {
        &self.file
    }

    pub fn spool(&self) -> Result<InputSpool> {
        Ok(match &self.folder {
            None => InputSpool::Array(ArraySpool::new(self.file.scratch()?), None),
            Some(folder) => {
                let aside = tempfile::Builder::new().prefix(".boardcheck-").tempdir_in(folder);
                InputSpool::Folder(aside.map_err(|error| self.file.failure(error))?, Vec::new())
            }
        })
    }

    pub fn add(&self, spool: &mut InputSpool, id: usize, inputs: &[CaseInput]) -> Result<()> {
        spool.add(id, inputs).map_err(|error| self.file.failure(error))
    }

    /// Replaces the earlier inputs.
    pub fn write(&self, spool: InputSpool) -> Result<()> {
        match spool {
            InputSpool::Array(rows, info) => {
                let TensorInfo { element_type, shape, .. } =
                    info.context("no case has an input")?;
                self.file.write(|out| rows.write_npy(element_type, Some(&shape), out))
            }
            InputSpool::Folder(aside, lines) => {
                let list = self.file.stage(|out| {
                    Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?)
                })?;
                let place = |name: &OsStr| self.file.path().with_file_name(name);
                for earlier in listed(self.file.path()) {
                    fs::remove_file(place(earlier.as_ref())).ok();
                }
                list.commit()?;
                for entry in fs::read_dir(aside.path())? {
                    let entry = entry?;
                    fs::rename(entry.path(), place(&entry.file_name()))
                        .map_err(|error| self.file.failure(error))?;
                }
                Ok(())
            }
        }
    }
}

impl InputSpool {
    fn add(&mut self, id: usize, inputs: &[CaseInput]) -> Result<()> {
        let remedy = "give --save-inputs a folder, with a / at its end";
        match (self, inputs) {
            (Self::Array(rows, first), [only]) => {
                let is_alike = *first.get_or_insert_with(|| only.info.clone()) == only.info;
                ensure!(is_alike, "the cases have different numbers of frames: {remedy}");
                rows.add(&only.bytes)
            }
            (Self::Array(..), _) => bail!("the model has several inputs: {remedy}"),
            (Self::Folder(aside, lines), _) => {
                let mut words = Vec::new();
                for (position, CaseInput { info, bytes }) in inputs.iter().enumerate() {
                    let (prefix, name) = match inputs.len() {
                        1 => (String::new(), format!("{id:06}.raw")),
                        _ => (
                            format!("{}:=", info.name.replace(char::is_whitespace, "_")),
                            format!("{id:06}_{position}.raw"),
                        ),
                    };
                    File::create_new(aside.path().join(&name))?.write_all(bytes)?;
                    words.push(prefix + &name);
                }
                lines.push(words.join(" "));
                Ok(())
            }
        }
    }
}

/// The files that an earlier run's `list` names, sorted.
fn listed(list: &Path) -> Vec<String> {
    let text = fs::read_to_string(list).unwrap_or_default();
    text.split_whitespace().filter_map(Content::listed_input).map(Into::into).sorted().collect()
}
