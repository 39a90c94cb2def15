//! Writes the input tensors of `--save-inputs`: one array, or a folder with a raw file for each case.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, Staged, StagedFolder};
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
    Folder(StagedFolder, Vec<String>),
}

impl InputFiles {
    pub fn check(path: &Path, data: &DataOptions) -> Result<Self> {
        let name = path.display();
        if !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Ok(Self {
                file: OutputFile::new(Content::INPUTS, path)?.of_data(data),
                folder: None,
            });
        }
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {name}"))?;
        let file = OutputFile::new(Content::InputList, &path.join(LIST))?.of_data(data);
        let listed: HashSet<_> = file.replaced_files().into_iter().collect();
        for entry in fs::read_dir(path)? {
            let found = entry?.file_name().to_string_lossy().into_owned();
            ensure!(
                found == LIST || found.starts_with('.') || listed.contains(&path.join(&found)),
                "{name} holds other files, such as {found}: give --save-inputs a new or empty folder"
            );
        }
        Ok(Self { file, folder: Some(path.into()) })
    }

    pub fn file(&self) -> &OutputFile {
        &self.file
    }

    pub fn spool(&self) -> Result<InputSpool> {
        Ok(match &self.folder {
            None => InputSpool::Array(ArraySpool::new(self.file.scratch()?), None),
            Some(folder) => {
                let aside = StagedFolder::new(folder);
                InputSpool::Folder(aside.map_err(|error| self.file.failure(error))?, Vec::new())
            }
        })
    }

    pub fn add(&self, spool: &mut InputSpool, id: usize, inputs: &[CaseInput]) -> Result<()> {
        spool.add(id, inputs).map_err(|error| self.file.failure(error))
    }

    pub fn stage(&self, spool: InputSpool) -> Result<Staged<'_>> {
        match spool {
            InputSpool::Array(rows, info) => {
                let TensorInfo { element_type, shape, .. } =
                    info.context("no case has an input")?;
                self.file.stage(|out| rows.write_npy(element_type, Some(&shape), out))
            }
            InputSpool::Folder(aside, lines) => {
                let list = self.file.stage(|out| {
                    Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?)
                })?;
                // The first is the list itself.
                let listed = self.file.replaced_files().into_iter().skip(1);
                let earlier = if self.file.is_own() { listed.collect() } else { Vec::new() };
                Ok(list.listing(aside.replacing(earlier)?))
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
                    aside.add(&name, bytes)?;
                    words.push(prefix + &name);
                }
                lines.push(words.join(" "));
                Ok(())
            }
        }
    }
}
