//! What a model's own files state about its use: those of Hugging Face and timm beside it, and the
//! properties inside it.

mod files;
mod neighbours;
mod outline;
mod properties;
mod sound;
mod timm;
mod transformers;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use boardcheck_settings::{CLASS_NAMES, LABEL_OFFSET};

use self::files::StatedClasses;
pub use self::outline::Outline;
use self::sound::StatedSound;
use crate::dataset::ClassOptions;
use crate::model::{self, ModelFile, TensorOptions};
use crate::preprocess::{MODEL_CONFIG, StatedSteps, image_shape};
use crate::spec::{ModelSpec, is_no_config};

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Those that are followed.
    pub files: Vec<PathBuf>,
    pub steps: StatedSteps,
    /// Unknown for a file that only its runtime can read.
    pub outline: Option<Outline>,
    /// Why the files beside the model are not followed.
    pub note: Option<String>,
    pub(super) sound: Option<StatedSound>,
    classes: Option<StatedClasses>,
}

impl Config {
    /// `named` is what `--model-config` says. What is inside the model goes before the files that
    /// are found beside it, and after those that are named.
    pub fn of(file: &ModelFile, named: Option<&Path>, tensors: &TensorOptions) -> Result<Self> {
        // A model that cannot be read is left for loading to report.
        let description = model::describe(file).ok();
        let chosen = model::with_tensor_names(file, tensors);
        let outline = description.as_ref().and_then(|it| Outline::of(it, &chosen));
        let inside = description.map(|it| properties::steps(&it.properties)).unwrap_or_default();
        let mut config = match named {
            Some(path) if is_no_config(path) => Self::default(),
            Some(path) => {
                let named = Self::named(path)?;
                Self { steps: named.steps.or(inside), ..named }
            }
            None => {
                let found = Self::beside(&file.path)?;
                let found = match neighbours::other_owner(&found, &file.path, outline.as_ref())? {
                    note @ Some(_) => Self { note, ..Self::default() },
                    None if found.files.is_empty() => found,
                    None => found.yielding_to(file),
                };
                Self { steps: inside.or(found.steps), ..found }
            }
        };
        config.steps.is_for_any_size |= tensors.input_shape.is_some();
        config.outline = outline.map(|outline| outline.sized_by(&config.steps));
        Ok(config)
    }

    /// For a model that is not read yet. One in a pipe has nothing beside it.
    pub fn of_path(path: &Path, named: Option<&Path>, tensors: &TensorOptions) -> Result<Self> {
        let unread =
            || ModelFile { path: path.into(), format: model::Format::Other, bytes: vec![] };
        Self::of(&super::preview(path).unwrap_or_else(unread), named, tensors)
    }

    pub fn of_spec(ModelSpec { path, load, .. }: &ModelSpec) -> Result<Self> {
        Self::of_path(path, load.tensors.model_config.as_deref(), &load.tensors.options())
    }

    /// Lets a job go on without files that it only `found`, unless it `feeds` data to the model.
    pub fn if_needed(found: Result<Self>, named: Option<&Path>, feeds: bool) -> Result<Self> {
        if feeds || named.is_some() { found } else { Ok(found.unwrap_or_default()) }
    }

    /// The input's shape: the one that is `given`, or else one with the stated sizes if the model
    /// leaves them open.
    pub fn input_shape(&self, given: &TensorOptions) -> Option<Vec<usize>> {
        let stated = || self.outline.as_ref()?.stated_shape(given.batch.unwrap_or(1));
        given.input_shape.clone().or_else(stated)
    }

    /// Takes the sizes that are still open from the files of the `other` side of a comparison.
    pub(super) fn sized_like(self, other: &Self) -> Self {
        Self { outline: self.outline.map(|outline| outline.sized_by(&other.steps)), ..self }
    }

    /// As [`Self::input_shape`], for a job that `feeds` data to the model or does not.
    pub fn settled_shape(spec: &ModelSpec, feeds: bool) -> Result<Option<Vec<usize>>> {
        let tensors = &spec.load.tensors;
        let config = Self::if_needed(Self::of_spec(spec), tensors.model_config.as_deref(), feeds)?;
        Ok(config.input_shape(&tensors.options()))
    }

    /// The width and the height of the image that the input takes.
    pub fn image_size(&self) -> Option<[usize; 2]> {
        let shape = image_shape(&self.outline.as_ref()?.case_shape()?, None)?;
        Some([shape.width, shape.height])
    }

    /// The classes' names, and the file that has them.
    pub fn class_names(&self) -> Option<(&[String], &Path)> {
        let classes = self.classes.as_ref()?;
        Some((classes.names.as_ref().ok()?.as_deref()?, &classes.file))
    }

    /// Refuses classes that are not the model's `count`. One score may stand for two of them.
    pub fn check_classes(&self, count: usize, options: &ClassOptions) -> Result<()> {
        let Some(stated) = self.classes.as_ref().filter(|_| options.class_names.is_none()) else {
            return Ok(());
        };
        let remedy = format!("name them with {CLASS_NAMES}, or give {MODEL_CONFIG} none");
        stated.names.as_ref().map_err(|why| anyhow!("{why}: {remedy}"))?;
        let missing = count as i64 - stated.count as i64;
        ensure!(
            missing == 0 || missing == options.offset() || (count, stated.count) == (2, 1),
            "{} has {} classes, and the model {count}: {remedy}{}",
            stated.file.display(),
            stated.count,
            match missing {
                1 => format!(". If class 0 is a background class, give {LABEL_OFFSET} 1"),
                _ => String::new(),
            }
        );
        Ok(())
    }
}
