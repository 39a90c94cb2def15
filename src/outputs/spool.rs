//! The tensors of `--save-outputs` and `--save-inputs`, kept aside until the run has ended.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::SAVE_INPUTS;

use crate::files::{Content, OutputFile, Staged, StagedFolder};
use crate::record::Record;
use crate::run::{ArraySpool, CaseInput, Event, origin};
use crate::tensor::TensorInfo;

const LIST: &str = "input_list.txt";

pub struct Spool<'a> {
    pub file: &'a OutputFile,
    tensors: Tensors,
}

enum Tensors {
    Scores(ArraySpool),
    Inputs(ArraySpool, Option<TensorInfo>),
    /// With the lines of their list.
    RawInputs(StagedFolder, String),
}

/// The file of `--save-inputs PATH`: an array, or the list in a folder that holds nothing else.
pub fn input_file(path: &Path) -> Result<(Content, PathBuf)> {
    if !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Ok((Content::INPUTS, path.into()));
    }
    let name = path.display();
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {name}"))?;
    let list = OutputFile::new(Content::InputList, &path.join(LIST))?;
    let listed: HashSet<_> = list.replaced_files().into_iter().collect();
    for entry in fs::read_dir(path)? {
        let found = entry?.file_name().to_string_lossy().into_owned();
        ensure!(
            found == LIST || found.starts_with('.') || listed.contains(&path.join(&found)),
            "{name} holds other files, such as {found}: give {SAVE_INPUTS} a new or empty folder"
        );
    }
    Ok((list.content, list.path().into()))
}

impl<'a> Spool<'a> {
    /// `None` for a file that holds no tensors.
    pub fn of(file: &'a OutputFile) -> Result<Option<Self>> {
        let tensors = match file.content {
            Content::SCORES => Tensors::Scores(ArraySpool::new(file.scratch()?)),
            Content::INPUTS => Tensors::Inputs(ArraySpool::new(file.scratch()?), None),
            Content::InputList => Tensors::RawInputs(file.stage_folder()?, String::new()),
            _ => return Ok(None),
        };
        Ok(Some(Self { file, tensors }))
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        let remedy = format!("give {SAVE_INPUTS} a folder, with a / at its end");
        match (&mut self.tensors, event) {
            (Tensors::Scores(rows), Event::Case { scores, .. }) => rows.add(scores)?,
            (Tensors::Inputs(rows, first), Event::Inputs(_, inputs)) => {
                let [only] = &inputs[..] else { bail!("the model has several inputs: {remedy}") };
                let is_alike = *first.get_or_insert_with(|| only.info.clone()) == only.info;
                ensure!(is_alike, "the cases have different numbers of frames: {remedy}");
                rows.add(&only.bytes)?;
            }
            (Tensors::RawInputs(folder, list), Event::Inputs(id, inputs)) => {
                let mut words = Vec::new();
                for (position, CaseInput { info, bytes }) in inputs.iter().enumerate() {
                    let input = info.name.replace(char::is_whitespace, "_");
                    let (prefix, name) = match inputs.len() {
                        1 => (String::new(), format!("{id:06}.raw")),
                        _ => (format!("{input}:="), format!("{id:06}_{position}.raw")),
                    };
                    folder.add(&name, bytes)?;
                    words.push(prefix + &name);
                }
                *list += &(words.join(" ") + "\n");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn stage(self, record: &Record) -> Result<Staged<'a>> {
        let Self { file, tensors } = self;
        let mut staged = match tensors {
            Tensors::Scores(rows) => file
                .stage(|out| rows.write_npy(record.header.model.output.element_type, None, out))?,
            Tensors::Inputs(rows, info) => {
                let info = info.context("no case has an input")?;
                file.stage(|out| rows.write_npy(info.element_type, Some(&info.shape), out))?
            }
            Tensors::RawInputs(folder, list) => {
                let mut staged = file.stage(|out| Ok(out.write_all(list.as_bytes())?))?;
                // The first is the list itself.
                let listed = file.replaced_files().into_iter().skip(1);
                let earlier = if file.is_own() { listed.collect() } else { Vec::new() };
                staged.folder = Some(folder.replacing(earlier)?);
                staged
            }
        };
        staged.origin = Some(origin::of(record));
        Ok(staged)
    }
}
