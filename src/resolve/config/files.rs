//! Finds and reads the configuration files of Hugging Face and timm.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::sound::StatedSound;
use super::values::field;
use super::{Config, timm, transformers};
use crate::model::{self, ModelFile};
use crate::preprocess::MODEL_CONFIG;
use crate::text;

/// Applications have files of this name too.
const CONFIG: &str = "config.json";
/// An image processor's steps go before those in timm's configuration.
const NAMES: [&str; 3] = ["preprocessor_config.json", "processor_config.json", CONFIG];
/// Where a repository of Hugging Face keeps its exports. Their files are one level up.
const EXPORTS: &str = "onnx";

#[derive(Clone, Debug)]
pub struct StatedClasses {
    pub file: PathBuf,
    pub count: usize,
    /// Or why they cannot be read.
    pub names: Result<Option<Vec<String>>, String>,
}

impl Config {
    /// Of the files in a folder, or of one file. One with a usual name brings the others beside it.
    pub(super) fn named(path: &Path) -> Result<Self> {
        let name = path.display();
        let kind = path.metadata().with_context(|| format!("cannot read {name}"))?;
        ensure!(kind.is_dir() || kind.is_file(), "{name} is no regular file: save it as a file");
        let candidates = match path.parent() {
            _ if kind.is_dir() => candidates(path),
            Some(folder) if NAMES.iter().any(|usual| path.ends_with(usual)) => candidates(folder),
            _ => vec![path.into()],
        };
        let config = Self::read(&candidates, true)?;
        ensure!(
            !config.files.is_empty(),
            "{name} states neither classes nor steps for images: {MODEL_CONFIG} takes the \
             {CONFIG} or {} of Hugging Face or timm, their folder, or none",
            NAMES[0]
        );
        Ok(config)
    }

    pub(super) fn beside(model: &Path) -> Result<Self> {
        match model.parent().filter(|_| model.is_file()) {
            Some(folder) => Self::read(&candidates(folder), false),
            None => Ok(Self::default()),
        }
    }

    /// Without what the metadata of `model` states too.
    pub(super) fn yielding_to(mut self, model: &ModelFile) -> Self {
        let metadata = model::metadata(model, [0, 0]).unwrap_or_default();
        self.classes.take_if(|_| metadata.class_names.is_some());
        self.steps.normalization.take_if(|_| metadata.normalization.is_some());
        self
    }

    /// The first of `paths` that states the classes, and the first that states the steps.
    fn read(paths: &[PathBuf], is_named: bool) -> Result<Self> {
        let has_processor = paths.iter().any(|path| path.ends_with(NAMES[0]));
        let parsed = paths.iter().map(|path| parse(path, is_named, has_processor));
        let parsed: Vec<_> = parsed.try_collect()?;
        let all =
            || paths.iter().zip(&parsed).filter_map(|(path, json)| Some((path, json.as_ref()?)));
        let typed = all().find_map(|(path, json)| Some((path, json["model_type"].as_str()?)));
        let (type_file, model_type) = typed.unzip();
        let steps = all().find_map(|(path, json)| {
            let source = path.display().to_string();
            let is_processor = is_named || !path.ends_with(CONFIG);
            let of_processor =
                || transformers::steps(json, model_type, &source).filter(|_| is_processor);
            Some((path, timm::steps(json, &source).or_else(of_processor)?))
        });
        let (steps_file, steps) = steps.unzip();
        let classes = all().find_map(|(path, json)| classes(path, json));
        let sound = all().find_map(|(path, json)| StatedSound::of(path, json));
        let [classes_file, sound_file] =
            [classes.as_ref().map(|it| &it.file), sound.as_ref().map(|it| &it.file)];
        let used = [classes_file, steps_file, steps_file.and(type_file), sound_file];
        let files = paths.iter().filter(|&path| used.contains(&Some(path))).cloned().collect();
        Ok(Self { files, steps: steps.unwrap_or_default(), classes, sound, ..Self::default() })
    }
}

pub fn holds_exports(folder: &Path) -> bool {
    std::path::absolute(folder.join(".")).is_ok_and(|folder| folder.ends_with(EXPORTS))
}

fn candidates(folder: &Path) -> Vec<PathBuf> {
    let above = holds_exports(folder).then(|| match folder.parent() {
        Some(parent) if folder.ends_with(EXPORTS) => parent.into(),
        _ => folder.join(".."),
    });
    let folders = [folder.into()].into_iter().chain(above);
    folders
        .flat_map(|folder| NAMES.map(|name| folder.join(name)))
        // A broken link is a file that cannot be read.
        .filter(|it| it.is_file() || it.is_symlink() && !it.exists())
        .collect()
}

/// `None` for an application's own config.json: one that lacks the keys of both libraries. Beside
/// an image processor's file, one key is enough, and so is a file that cannot be read.
fn parse(path: &Path, is_named: bool, has_processor: bool) -> Result<Option<Value>> {
    let text = text::read(path);
    let has = |key: &str| text.as_ref().is_ok_and(|text| text.contains(&format!("\"{key}\"")));
    let is_typed = ["architectures", "model_type", "transformers_version"].into_iter().any(has)
        || has("id2label") && has("label2id");
    let signs = [has("id2label") || has("label2id"), is_typed, has_processor];
    let is_theirs = signs.into_iter().filter(|&sign| sign).count() > 1
        || has("pretrained_cfg")
        || (has("architecture") || has("input_size")) && has("crop_pct");
    let json = text.and_then(|text| match serde_json::from_str(&text) {
        Ok(json @ Value::Object(_)) => Ok(json),
        Ok(_) => bail!("it holds no JSON object"),
        Err(error) => bail!("it is not JSON: {error}"),
    });
    if !is_named && !is_theirs && path.ends_with(CONFIG) && (json.is_ok() || !has_processor) {
        return Ok(None);
    }
    let remedy = format!("mend it, or give {MODEL_CONFIG} none");
    json.map(Some)
        .map_err(|why| anyhow::anyhow!("cannot use {}: {why:#}: {remedy}", path.display()))
}

fn classes(path: &Path, json: &Value) -> Option<StatedClasses> {
    let inverted = json["label2id"].as_object().map(|ids| {
        let index = |id: &Value| id.as_str().map_or(id.to_string(), String::from);
        Value::Object(ids.iter().map(|(name, id)| (index(id), name.as_str().into())).collect())
    });
    let listed = field(json, "id2label").or(inverted.as_ref()).or_else(|| timm::labels(json));
    let length =
        |list: &Value| list.as_array().map(Vec::len).or(list.as_object().map(|all| all.len()));
    let count = listed.and_then(length).or_else(|| timm::class_count(json)).filter(|&it| it > 0)?;
    let names = listed.map(|list| names(list, &json["label_descriptions"])).transpose();
    let names = names.map_err(|why| format!("{} does not list its classes: {why}", path.display()));
    Some(StatedClasses { file: path.into(), count, names: names.map(Option::flatten) })
}

/// `None` for the `LABEL_0` and so on that stand in for names.
fn names(list: &Value, descriptions: &Value) -> Result<Option<Vec<String>>> {
    // A number in a name's place would be read as the index.
    let mut list = list.clone();
    for name in list.as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
        if name.is_number() {
            *name = name.to_string().into();
        }
    }
    let entries = text::listed_names(&list)?;
    ensure!(entries.first().is_none_or(|(index, _)| *index != Some(1)), "index 0 has no name");
    let are_placeholders =
        (0..).zip(&entries).all(|(at, (_, name))| *name == format!("LABEL_{at}"));
    let described = |(_, name): (_, String)| match descriptions[&name].as_str() {
        // A WordNet id and its words, as lists of class names have them.
        Some(words)
            if name.strip_prefix('n').is_some_and(|id| id.len() == 8 && text::is_number(id)) =>
        {
            format!("{name} {words}")
        }
        _ => name,
    };
    Ok((!are_placeholders).then(|| entries.into_iter().map(described).collect()))
}
