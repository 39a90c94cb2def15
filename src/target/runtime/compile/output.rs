//! Where a step writes, and which of its files the runtime loads.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::product::{Product, Sources, extension, files_below, read_in_parts};
use super::step::OUTPUT;
use crate::model::ModelFile;

pub struct StepOutput {
    /// What `{output}` stands for.
    pub placeholder: PathBuf,
    /// What follows it in the name of the product, such as `.vmfb` or `/`, if it occurs at all.
    ending: Option<String>,
    folder: PathBuf,
}

impl StepOutput {
    pub fn new(arguments: &[String], product: &Path, sources: &Sources) -> io::Result<Self> {
        let folder = Product::outputs_in(product);
        fs::create_dir(&folder)?;
        let is_in_name = |letter: &char| letter.is_alphanumeric() || "._-/".contains(*letter);
        let endings = arguments.iter().flat_map(|word| word.split(OUTPUT).skip(1));
        let endings = endings.map(|rest| String::from_iter(rest.chars().take_while(is_in_name)));
        // Beside a bare one, the others name side files.
        let ending = endings.find_or_first(String::is_empty);
        let placeholder = match ending.as_deref() {
            Some(ending) if ending.starts_with('/') => folder.clone(),
            // Some compilers choose their format by the name.
            Some("") => folder
                .join("compiled")
                .with_extension(sources.model.path.extension().unwrap_or_default()),
            _ => folder.join("compiled"),
        };
        Ok(Self { placeholder, ending, folder })
    }

    /// The file to load with its hash, unless the step has no output. Or else what is amiss.
    pub fn collect(&self, sources: &Sources) -> Result<Result<Option<(PathBuf, String)>, String>> {
        let Some(ending) = &self.ending else { return Ok(Ok(None)) };
        let mut path = PathBuf::from(format!("{}{ending}", self.placeholder.display()));
        let is_named_by_us = ending.is_empty() && path.is_file();
        if path.is_dir() {
            let files = files_below(&path)?;
            let is_model = |path: &&PathBuf| {
                path.extension().is_some_and(|ending| ending == "tflite" || ending == "onnx")
            };
            path = match (files.iter().filter(is_model).exactly_one(), &files[..]) {
                (Ok(only), _) | (_, [only]) => only.clone(),
                (_, []) => return Ok(Err(format!("wrote nothing into {OUTPUT}"))),
                (_, all) => {
                    let mut names = all.iter().filter_map(|path| path.file_name()?.to_str());
                    let names = names.join(", ");
                    return Ok(Err(format!("wrote {names}: name the model as {OUTPUT}/NAME")));
                }
            };
        }
        if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(Err(format!("wrote nothing to {OUTPUT}{ending}")));
        }
        let file = ModelFile::read_any(&path)?;
        if file.external_files().is_err() {
            // A step that only rewrites the graph leaves the weights where they were.
            sources.add_side_files(&path.with_file_name(""))?;
        }
        let hash = self.sha256(&file)?;
        // A worker may go by the name.
        if is_named_by_us && file.format != sources.model.format {
            let renamed = path.with_extension(extension(file.format).unwrap_or("compiled"));
            fs::rename(&path, &renamed)?;
            path = renamed;
        }
        Ok(Ok(Some((path, hash))))
    }

    /// As a record hashes a model. Of a format that we cannot read, any file may hold weights.
    fn sha256(&self, file: &ModelFile) -> Result<String> {
        if extension(file.format).is_some() {
            return file.sha256();
        }
        let mut hasher = Sha256::new_with_prefix(&file.bytes);
        for path in files_below(&self.folder)?.into_iter().filter(|path| *path != file.path) {
            read_in_parts(&path, |part| hasher.update(part))?;
        }
        Ok(format!("{:02x}", hasher.finalize().iter().format("")))
    }
}
