//! The steps for images that a model's own files state, and how they fill in what no flag chooses.

use anyhow::{Result, anyhow, bail, ensure};
use boardcheck_settings::{BGR, CROP, MEAN, NORMALIZE, RESAMPLER, STD, Setting};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::options::{RGB, STRETCH};
use super::shape::ImageShape;
use super::{CropMode, Normalization, PreprocessOptions, Resampler};

pub const MODEL_CONFIG: Setting = Setting::named("model_config");

/// A step, or why it cannot be followed. That stops a job only if no flag takes the step's place.
pub type Stated<T> = Option<Result<T, String>>;

/// It is plain data, so that it can go to a board.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatedSteps {
    /// What states them, as messages name it.
    pub source: String,
    /// One for each size that the model may have, the usual one first. Never empty.
    pub framings: Stated<Vec<Framing>>,
    /// Whether the usual framing also serves for other sizes.
    pub is_for_any_size: bool,
    pub resampler: Stated<Resampler>,
    /// For red, green and blue.
    pub normalization: Stated<Normalization>,
    pub bgr: Stated<bool>,
    pub channels: Option<usize>,
    /// A step that has no flag, and cannot be done.
    pub obstacle: Option<String>,
}

/// How an image gets the input's size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    /// The width and the height.
    pub size: [usize; 2],
    /// Without it the image is stretched.
    pub crop: Option<(f64, CropMode)>,
}

impl StatedSteps {
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }

    /// With what it leaves open taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            source: [self.source, other.source].iter().filter(|it| !it.is_empty()).join(" and "),
            framings: self.framings.or(other.framings),
            is_for_any_size: self.is_for_any_size || other.is_for_any_size,
            resampler: self.resampler.or(other.resampler),
            normalization: self.normalization.or(other.normalization),
            bgr: self.bgr.or(other.bgr),
            channels: self.channels.or(other.channels),
            obstacle: self.obstacle.or(other.obstacle),
        }
    }

    /// Those that can be followed, for another model of any size.
    pub fn lent(self) -> Self {
        Self {
            framings: self.framings.filter(Result::is_ok),
            resampler: self.resampler.filter(Result::is_ok),
            normalization: self.normalization.filter(Result::is_ok),
            bgr: self.bgr.filter(Result::is_ok),
            is_for_any_size: true,
            channels: None,
            obstacle: None,
            source: self.source,
        }
    }

    /// The sizes that the model may have.
    pub fn sizes(&self) -> impl Iterator<Item = [usize; 2]> {
        self.framings.iter().flatten().flatten().map(|framing| framing.size)
    }

    /// Gives `options` the steps that they leave open for an input of this `shape`, and names the
    /// settings that were filled in. The normalization has further origins, and is chosen apart.
    pub(super) fn fill_in(
        &self,
        options: &mut PreprocessOptions,
        shape: ImageShape,
    ) -> Result<Vec<&'static str>> {
        let mut filled = Vec::new();
        if let Some(obstacle) = &self.obstacle {
            bail!(
                "{obstacle}, which boardcheck cannot make: convert the images beforehand, and give \
                 {MODEL_CONFIG} none{}",
                if self.bgr == Some(Ok(true)) { format!(" and {BGR}") } else { String::new() }
            );
        }
        if !options.has_framing()
            && let Some(framing) = self.framing([shape.width, shape.height])?
        {
            (options.crop, options.crop_mode) = framing.crop.unzip();
            options.stretch = framing.crop.is_none();
            filled.push("crop");
        }
        if options.resampler.is_none() {
            options.resampler = followed(&self.resampler, RESAMPLER)?;
            filled.extend(options.resampler.map(|_| "resampler"));
        }
        if !options.bgr && !options.rgb {
            let bgr = followed(&self.bgr, format_args!("{RGB} or {BGR}"))?;
            ensure!(
                self.channels.is_none_or(|channels| channels == shape.channels),
                "{} states {} images, and the model's input is not for those: give {RGB} to feed it \
                 as its shape says",
                self.source,
                if self.channels == Some(1) { "grey" } else { "colour" }
            );
            options.bgr = bgr == Some(true) && shape.channels == 3;
            options.rgb = bgr.is_some() && !options.bgr;
            filled.extend(bgr.map(|_| "bgr"));
        }
        Ok(filled)
    }

    pub(super) fn normalization(&self) -> Result<Option<Normalization>> {
        followed(&self.normalization, format_args!("{NORMALIZE}, or {MEAN} and {STD}"))
    }

    /// The flags that say the same for an input of `size`, and why some steps cannot be followed.
    pub fn spelled_out(&self, size: Option<[usize; 2]>) -> (Vec<String>, Vec<String>) {
        let mut faults = Vec::from_iter(self.obstacle.clone());
        let mut fault = |error: anyhow::Error| faults.push(error.to_string());
        let size = size.or(self.sizes().next()).unwrap_or_default();
        let framing = self.framing(size).map_err(&mut fault).ok().flatten();
        let (crop, crop_mode) = framing.and_then(|framing| framing.crop).unzip();
        let resampler = followed(&self.resampler, RESAMPLER);
        let bgr = followed(&self.bgr, format_args!("{RGB} or {BGR}"));
        let mut options = PreprocessOptions {
            crop,
            crop_mode: crop_mode.filter(|&mode| mode != CropMode::default()),
            stretch: framing.is_some() && crop.is_none(),
            resampler: resampler.map_err(&mut fault).ok().flatten(),
            bgr: bgr.map_err(&mut fault) == Ok(Some(true)),
            ..PreprocessOptions::default()
        };
        if let Ok(Some(normalization)) = self.normalization().map_err(fault) {
            options = normalization.ordered_for(&options).stated_in(&options);
        }
        (options.flags(), faults)
    }

    fn framing(&self, size @ [width, height]: [usize; 2]) -> Result<Option<Framing>> {
        let remedy = format!("{CROP} or {STRETCH}");
        let Some(framings) = followed(&self.framings, &remedy)? else {
            return Ok(None);
        };
        let found = framings.iter().find(|framing| framing.size == size);
        ensure!(
            found.is_some() || self.is_for_any_size,
            "{} is for images of {}, and the model takes {width}x{height}: if it is this model's, \
             choose with {remedy}. If not, give {MODEL_CONFIG} none",
            self.source,
            self.sizes().map(|size| size.iter().join("x")).join(" or ")
        );
        Ok(found.or(framings.first()).copied())
    }
}

/// `flags` would take the step's place.
fn followed<T: Clone>(step: &Stated<T>, flags: impl std::fmt::Display) -> Result<Option<T>> {
    let stop = |why| anyhow!("{why}: choose with {flags}, or give {MODEL_CONFIG} none");
    step.clone().transpose().map_err(stop)
}
