//! Turns samples into a model's input tensors.

mod batch;
mod choices;
mod convert;
mod counterpart;
#[cfg(test)]
#[path = "../../tests/fixtures/resize/read.rs"]
mod fixtures;
mod image;
mod levels;
mod normalization;
mod numbers;
mod options;
mod pixels;
mod plausible;
mod row;
mod shape;
mod stated;
mod stated_steps;
mod steps;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

pub use self::batch::{case_shape, frames};
pub use self::choices::{CropMode, Layout, Normalize, ValueKind};
pub use self::convert::without_loss;
use self::counterpart::picked;
pub use self::counterpart::{Counterpart, RowOrder};
use self::image::ImagePlan;
pub use self::image::Resized;
pub use self::levels::is_float;
pub use self::normalization::{Chosen, MNIST, Normalization};
pub use self::numbers::{RowSteps, long_axes, mean_and_deviation};
pub use self::options::PreprocessOptions;
pub use self::plausible::clipped_share;
use self::row::{Meaning, RowPlan};
pub use self::shape::{leaves_layout_open, of_input as image_shape};
pub use self::stated::{Evidence, Origin, StatedInput};
pub use self::stated_steps::{Framing, MODEL_CONFIG, Stated, StatedSteps};
pub use self::steps::{ImageSteps, Preprocessing};
use crate::model::{Metadata, ModelInfo, Quantizer};
use crate::sample::{Picture, Sample, is_same_input};
use crate::tensor::{Tensor, TensorInfo};
pub use boardcheck_pixels::{Orientation, Resampler};

/// Prepares input tensors for one model. Threads share it.
#[derive(Debug)]
pub struct Preprocessor {
    batch: usize,
    /// One for each input.
    rows: Vec<RowPlan>,
    /// Absent for rows.
    images: Option<ImagePlan>,
    /// For clips, and rows that could be pixels, which go in as they are although no flag says so.
    unscaled: Option<Chosen>,
    holds_clips: bool,
    /// How the axes of each array or row are reordered first, and why.
    axes: Option<(Vec<usize>, Origin)>,
    preprocessing: Preprocessing,
    notes: Vec<String>,
}

impl Preprocessor {
    /// Makes the choices that `options` leave open, and checks that samples like `example` fit.
    pub fn for_model(
        options: &PreprocessOptions,
        evidence: &Evidence,
        info: &ModelInfo,
        example: &Sample,
    ) -> Result<Self> {
        let &ModelInfo { ref inputs, batch, ref metadata, is_stateful, .. } = info;
        options.validate()?;
        let (is_only, unstated) = (inputs.len() == 1, Metadata::default());
        let plan = |input: &TensorInfo| -> Result<RowPlan> {
            Ok(RowPlan {
                input: input.clone(),
                case_shape: case_shape(input, batch)?,
                stated: StatedInput::new(input, if is_only { metadata } else { &unstated }),
                streams: is_stateful && is_only && batch == 1,
                values: options.values,
                other_side: evidence.other_input(&input.name, is_only).cloned(),
            })
        };
        let preprocessing =
            options.values.map_or(Preprocessing::Rows, |values| Preprocessing::Numbers { values });
        let rows = inputs.iter().map(plan).try_collect()?;
        let (images, unscaled, notes) = (None, None, Vec::new());
        let axes = options.axes.clone().map(|axes| (axes, Origin::Flag));
        let holds_clips = evidence.holds_clips;
        let mut made =
            Self { batch, rows, images, unscaled, holds_clips, axes, preprocessing, notes };

        let first = &made.rows[0];
        let counterpart =
            evidence.counterpart.as_ref().filter(|it| it.differs_in_layout(&first.case_shape));
        let (mut for_images, mut turn) = (options.clone(), None);
        if let (Some(counterpart), Sample::Row(row), true) = (counterpart, example, is_only) {
            // Beside a counterpart, pixels may need their axes reordered too.
            let given = for_images.axes.take();
            turn = counterpart.turn(&row.shape, given.as_deref(), &first.case_shape)?;
            if let Some(turn) = &turn {
                let axes = given.map_or(Some(turn.clone()), |given| picked(&given, turn));
                made.axes = axes.map(|axes| (axes, Origin::Reference));
                made.notes.push(format!(
                    "the data is in the other model's layout, {:?}, and is transposed for {}",
                    counterpart.case_shape,
                    describe(&first.input)
                ));
            }
        }
        let picture = match example {
            _ if !is_only => None,
            Sample::Image(picture) => Some(Cow::Borrowed(picture)),
            Sample::Row(row) if pixels::asks_for_pixels(&for_images, evidence, row, first) => {
                made.picture_in(row, options.layout).map(Cow::Owned)
            }
            _ => None,
        };
        if let Some(picture) = picture {
            let plan = ImagePlan::new(&for_images, first, evidence, &picture, &mut made.notes)?;
            made.preprocessing = Preprocessing::Image(plan.steps.clone());
            return Ok(Self { images: Some(plan), ..made });
        }
        if let Some(mut steps) = RowSteps::of(options, made.axes().map(|(axes, _)| axes)) {
            if let Some((counterpart, turn)) = counterpart.zip(turn) {
                steps.normalization.iter_mut().for_each(|it| counterpart.turn_columns(it, &turn));
            }
            ensure!(
                is_only,
                "'{steps}' is for a model with one input, and this has {}: save each array as its \
                 input takes it",
                inputs.len()
            );
            made.preprocessing = Preprocessing::Adjusted(steps);
        }
        made.prepare(example)?;
        row::check_options(options)?;
        if is_only && *options == Default::default() {
            made.unscaled = pixels::unscaled(example, first, evidence).map(|normalization| {
                Chosen { normalization, origin: Origin::Assumed, range: None }
            });
        }
        for plan in &made.rows {
            let notes = plan.notes(&*made.row_for(plan, example)?)?;
            made.notes.extend(notes);
        }
        Ok(made)
    }

    /// The darkest and the brightest pixel of `samples`, if the range that an assumption goes by
    /// needs them to be understood.
    pub fn pixel_extent(&self, samples: impl Iterator<Item = Sample>) -> Option<(u8, u8)> {
        let (plan, input) = (self.images.as_ref()?, &self.rows[0].input);
        let (range, channels) = (plan.chosen.range?, plan.steps.channels);
        if Normalization::usual_for(range, input.element_type, None, channels).is_some() {
            return None;
        }
        self.pictures(samples).flat_map(|picture| picture.pixels).minmax().into_option()
    }

    /// Refuses a default that plainly does not fit `samples`, which differ from each other.
    pub fn check_defaults(&mut self, samples: impl Iterator<Item = Sample>) -> Result<()> {
        if let Some(plan) = &self.images {
            return plausible::check_pictures(plan, self.pictures(samples));
        }
        let may_be_pixels = self.unscaled.is_some() && !self.holds_clips;
        if !may_be_pixels && self.rows.iter().all(|plan| plan.stated.quantizer.is_none()) {
            return Ok(());
        }
        let samples = samples.collect_vec();
        // A blank first case looks like pixels in any data.
        if may_be_pixels && samples.iter().any(|sample| self.picture(sample).is_err()) {
            self.unscaled = None;
        }
        for plan in &self.rows {
            let rows = samples.iter().flat_map(|one| self.row_for(plan, one)).map(Cow::into_owned);
            let note = plausible::check_rows(plan, rows)?;
            self.notes.extend(note);
        }
        Ok(())
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        &self.preprocessing
    }

    /// How pixels or unscaled clips become real values, and why. `None` for other data.
    pub fn normalization(&self) -> Option<&Chosen> {
        self.images.as_ref().map(|plan| &plan.chosen).or(self.unscaled.as_ref())
    }

    /// Whose configuration files filled in `setting`, if any did.
    pub fn origin_of(&self, setting: &str) -> Option<Origin> {
        let filled = &self.images.as_ref()?.filled;
        filled.iter().find(|(name, _)| *name == setting).map(|&(_, origin)| origin)
    }

    pub fn axes(&self) -> Option<(&[usize], Origin)> {
        self.axes.as_ref().map(|(axes, origin)| (&axes[..], *origin))
    }

    /// The real values that an image's pixels become, unless the input's integers have no scale.
    pub fn real_values(&self) -> Option<Normalization> {
        Normalization::of_steps(&self.images.as_ref()?.steps, &self.rows[0].input)
    }

    pub fn holds_clips(&self) -> bool {
        self.holds_clips
    }

    /// Whether rows go in as they are, on an assumption.
    pub fn is_unscaled(&self) -> bool {
        self.unscaled.is_some()
    }

    /// The quantizer, of either side, whose range an assumption about pixels goes along with.
    pub fn assumed_range(&self) -> Option<Quantizer> {
        let of_rows = || self.quantizer().or(self.rows[0].other_side.as_ref()?.quantizer);
        match &self.images {
            Some(plan) => plan.chosen.range,
            None => of_rows().filter(|_| self.is_unscaled() && !self.holds_clips),
        }
    }

    /// The quantizer that the values meet, at the input or just inside the model.
    pub fn quantizer(&self) -> Option<Quantizer> {
        self.rows[0].stated.quantizer
    }

    /// What the user should hear, such as a conversion from float64.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// One case's share of the input tensors as native-endian bytes: each input, or frame, in turn.
    pub fn prepare(&self, sample: &Sample) -> Result<Vec<u8>> {
        self.prepare_again(sample, &mut Resized::default())
    }

    /// As [`Self::prepare`], for a `sample` that others have prepared with the same `resized`.
    pub fn prepare_again(&self, sample: &Sample, resized: &mut Resized) -> Result<Vec<u8>> {
        match (&self.images, sample, &self.rows[..]) {
            (Some(plan), Sample::Image(picture), _) => plan.prepare(picture, resized),
            // Which picture a row holds depends on the layout.
            (Some(plan), ..) => plan.prepare(&*self.picture(sample)?, &mut Resized::default()),
            (None, _, [only]) => only.prepare(&*self.row_for(only, sample)?),
            (None, _, all) => all
                .iter()
                .map(|plan| plan.prepare(&*self.row_for(plan, sample)?))
                .flatten_ok()
                .collect(),
        }
    }

    fn pictures(&self, samples: impl Iterator<Item = Sample>) -> impl Iterator<Item = Picture> {
        samples.filter_map(|sample| Some(self.picture(&sample).ok()?.into_owned()))
    }

    /// The image in `sample`, which may be an array of pixels.
    pub fn picture<'a>(&self, sample: &'a Sample) -> Result<Cow<'a, Picture>> {
        let layout = self.images.as_ref().map(|plan| plan.steps.layout);
        match sample {
            Sample::Image(picture) => Some(Cow::Borrowed(picture)),
            Sample::Row(row) => self.picture_in(row, layout).map(Cow::Owned),
            Sample::Named(_) => None,
        }
        .context("the preprocessing flags are for pixels, which are whole numbers from 0 to 255")
    }

    fn picture_in(&self, row: &Tensor, layout: Option<Layout>) -> Option<Picture> {
        let plan = &self.rows[0];
        let row = match &self.axes {
            // An image with channels shows their place by its shape.
            Some((_, Origin::Reference)) if long_axes(&row.shape).len() == 3 => Cow::Borrowed(row),
            Some((axes, _)) => Cow::Owned(numbers::transposed(row, axes, plan).ok()?),
            None => Cow::Borrowed(row),
        };
        pixels::of_row(&row, &plan.case_shape, layout)
    }

    /// The values of `sample` for the first input, as they are just before they are encoded.
    pub fn numbers(&self, sample: &Sample) -> Result<Vec<f32>> {
        Ok(self.row_for(&self.rows[0], sample)?.dequantized(None))
    }

    fn row_for<'a>(&self, plan: &RowPlan, sample: &'a Sample) -> Result<Cow<'a, Tensor>> {
        let row = self.stored_row_for(plan, sample)?;
        match &self.preprocessing {
            Preprocessing::Adjusted(steps) => steps.apply(row, plan),
            _ => Ok(Cow::Borrowed(row)),
        }
    }

    fn stored_row_for<'a>(&self, plan: &RowPlan, sample: &'a Sample) -> Result<&'a Tensor> {
        let names = || self.rows.iter().map(|plan| format!("'{}'", plan.input.name)).join(", ");
        match sample {
            Sample::Row(row) if self.rows.len() == 1 => Ok(row),
            Sample::Named(rows) => {
                let exact = rows.iter().find(|(name, _)| *name == plan.input.name);
                let found = exact.or_else(|| {
                    rows.iter().find(|(name, _)| is_same_input(name, &plan.input.name))
                });
                found.map(|(_, row)| row).with_context(|| {
                    let given = rows.iter().map(|(name, _)| format!("'{name}'")).join(", ");
                    format!("the model takes {}, and the data has {given}", names())
                })
            }
            _ if self.rows.len() == 1 => {
                bail!("the data mixes images and rows: run each kind on its own")
            }
            _ => bail!(
                "the model has several inputs ({}): give an .npz file with an array of each name",
                names()
            ),
        }
    }

    /// The share of the sample's values that the input's quantization range clips.
    pub fn saturation(&self, sample: &Sample, resized: &mut Resized) -> Result<f64> {
        match (&self.images, sample) {
            (Some(plan), Sample::Image(picture)) => plan.saturation(picture, resized),
            (Some(plan), _) => plan.saturation(&*self.picture(sample)?, &mut Resized::default()),
            (None, _) => {
                let row = self.row_for(&self.rows[0], sample)?;
                let is_real = self.rows[0].meaning(row.element_type())? == Meaning::Real;
                let quantizer = self.quantizer().filter(|_| is_real);
                Ok(quantizer.map_or(0.0, |it| clipped_share(it, &row.dequantized(None))))
            }
        }
    }

    /// The model's [`frames`] for prepared cases.
    pub fn frames(&self, cases: &[Vec<u8>]) -> Result<Vec<Vec<Tensor>>> {
        frames(self.rows.iter().map(|plan| &plan.input), self.batch, cases)
    }
}

/// The input as messages name it.
fn describe(input: &TensorInfo) -> String {
    format!("input '{}' ({} {:?})", input.name, input.element_type, input.shape)
}
