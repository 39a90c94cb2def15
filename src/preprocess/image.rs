//! Turns a picture into one case of an input tensor: colour, resize, crop, normalization, layout.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use boardcheck_pixels::resize::{self, Method, Pixels, Placement};
use boardcheck_pixels::{Arrangement, oriented, to_grey};
use boardcheck_settings::{BGR, CROP, LAYOUT, MEAN, NORMALIZE, ORIENT, STD, VALUES};
use itertools::Itertools;

use super::Origin::{Model, Reference};
use super::levels::Levels;
use super::normalization::{self, Chosen, Normalization};
use super::numbers::mean_and_deviation;
use super::options::AXES;
use super::row::RowPlan;
use super::shape::{self, ImageShape};
use super::steps::Geometry;
use super::{
    CropMode, Evidence, ImageSteps, Layout, Normalize, Origin, PreprocessOptions, describe,
};
use crate::sample::Picture;

/// Everything that is the same for all pictures of a run.
#[derive(Debug)]
pub struct ImagePlan {
    pub steps: ImageSteps,
    pub chosen: Chosen,
    /// The settings that configuration files filled in.
    pub filled: Vec<(&'static str, Origin)>,
    /// One for each channel of the input.
    levels: Vec<Levels>,
    element_size: usize,
}

/// One picture in each geometry so far, for several preprocessors that try it in turn.
#[derive(Default)]
pub struct Resized(Vec<(Geometry, Pixels)>);

impl ImagePlan {
    pub fn new(
        options: &PreprocessOptions,
        plan @ RowPlan { input, case_shape, stated, .. }: &RowPlan,
        evidence: &Evidence,
        example: &Picture,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let name = describe(input);
        let shape @ ImageShape { width, height, channels, layout } =
            shape::choose(&name, case_shape, options.layout, [example.width, example.height])?;
        ensure!(
            channels == 3 || !options.bgr,
            "{BGR} swaps red and blue, but {name} is a grey image: leave the flag out"
        );
        ensure!(
            options.values.is_none(),
            "{VALUES} is for tables and arrays, but the data holds images: see {NORMALIZE}"
        );
        ensure!(
            options.axes.is_none(),
            "{AXES} is for tables and arrays, but the data holds images: see {ORIENT} and {LAYOUT}"
        );
        let (mut options, mut filled) = (options.clone(), Vec::new());
        for (steps, origin) in [(&evidence.steps, Model), (&evidence.other_steps, Reference)] {
            filled.extend(steps.fill_in(&mut options, shape)?.into_iter().map(|it| (it, origin)));
        }
        let chosen = normalization::choose(&options, plan, evidence, channels, &mut filled)?;
        let Normalization { name: normalize, mean, std } = chosen.normalization.clone();
        let PreprocessOptions { crop, letterbox, bgr, orient, .. } = options;
        let crop_mode = options.crop_mode.filter(|&mode| mode != CropMode::default());
        let resampler = options.resampler.unwrap_or_default();
        let steps = ImageSteps {
            width,
            height,
            channels,
            layout,
            crop,
            crop_mode,
            letterbox,
            resampler,
            normalize,
            mean,
            std,
            bgr,
            orient,
        };
        let levels: Vec<_> =
            (0..channels).map(|at| Levels::new(&steps, at, input)).try_collect()?;

        if shape::is_flat(case_shape) && (width, height) != (example.width, example.height) {
            notes.push(format!("{name} is flat, and is read as a {width}x{height} image"));
        }
        if !crop_mode.is_some_and(CropMode::squashes)
            && crop
                .is_some_and(|crop| resize::shorter_side(width, height, crop) < width.max(height))
        {
            notes.push(format!(
                "{CROP} sizes images by the shorter side of the {width}x{height} input, so those \
                 that then do not cover it get black borders"
            ));
        }
        if options.std.as_ref().is_some_and(|std| std.iter().all(|value| value.abs() < 1.0)) {
            notes.push(format!(
                "{MEAN} and {STD} are in pixel units, 0 to 255: multiply torchvision's values by \
                 255, or use {NORMALIZE} imagenet"
            ));
        }
        let real = Normalization::of_steps(&steps, input);
        let scaling = chosen.normalization.in_words();
        if let Some((low, high)) = chosen.range.map(|quantizer| quantizer.range())
            && real.as_ref().is_some_and(|real| real.name != Some(Normalize::Unit))
        {
            notes.push(format!(
                "the quantized model was calibrated on inputs from {low:.3} to {high:.3}, so pixels are \
scaled to that range: {NORMALIZE}, or {MEAN} and {STD}, choose another"
            ));
        } else if let Some((real, quantizer)) = real.zip(stated.quantizer)
            && !real.suits(quantizer)
        {
            let (low, high) = quantizer.range();
            notes.push(format!(
                "{name} was calibrated on {low:.3} to {high:.3}, which does not suit {scaling}"
            ));
        }
        let clipped = |levels: &Levels| (0..=255).filter(|&p| levels.saturates(p as f32)).count();
        if let Some(count @ 1..) = levels.iter().map(clipped).max()
            && normalize != Some(Normalize::PerCase)
        {
            notes.push(format!(
                "with {scaling}, {count} of the 256 pixel values fall outside the quantization range \
                 of input '{}' and are clipped",
                input.name
            ));
        }
        Ok(Self { steps, chosen, filled, levels, element_size: input.element_type.size() })
    }

    /// Resizes `picture` only if `resized` does not hold it in this geometry already.
    pub fn prepare(&self, picture: &Picture, resized: &mut Resized) -> Result<Vec<u8>> {
        let pixels = self.resize(picture, resized)?;
        let (levels, size) = (self.levels_for(pixels), self.element_size);
        Ok(match pixels {
            Pixels::Whole(pixels) => {
                self.arrangement().look_up(pixels, &levels.iter().map(Levels::table).collect_vec())
            }
            Pixels::Fractional(pixels) => {
                let values = self.arrangement().with_channels(pixels);
                let mut elements = vec![0; values.len() * size];
                for (&(channel, pixel), element) in
                    values.iter().zip(elements.chunks_exact_mut(size))
                {
                    levels[usize::from(channel)].encode(pixel, element);
                }
                elements
            }
        })
    }

    /// The share of the picture's input values that quantization clips.
    pub fn saturation(&self, picture: &Picture, resized: &mut Resized) -> Result<f64> {
        let pixels = self.resize(picture, resized)?;
        let levels = self.levels_for(pixels);
        if !levels.iter().any(|levels| levels.saturates(0.0) || levels.saturates(255.0)) {
            return Ok(0.0);
        }
        let clips = match pixels {
            Pixels::Whole(pixels) => {
                let table =
                    |levels: &Levels| std::array::from_fn(|at| levels.saturates(at as f32).into());
                let tables: Vec<[u8; 256]> = levels.iter().map(table).collect();
                self.arrangement().look_up(pixels, &tables.iter().map(|it| &it[..]).collect_vec())
            }
            Pixels::Fractional(pixels) => (self.arrangement().with_channels(pixels).into_iter())
                .map(|(channel, pixel)| levels[usize::from(channel)].saturates(pixel).into())
                .collect(),
        };
        Ok(clips.iter().map(|&clip| usize::from(clip)).sum::<usize>() as f64 / clips.len() as f64)
    }

    fn resize<'a>(&self, picture: &Picture, Resized(all): &'a mut Resized) -> Result<&'a Pixels> {
        let geometry = self.steps.geometry();
        let place = all.iter().position(|(known, _)| *known == geometry).unwrap_or(all.len());
        if place == all.len() {
            all.push((geometry, self.fit(picture)?));
        }
        Ok(&all[place].1)
    }

    fn levels_for(&self, pixels: &Pixels) -> Cow<'_, [Levels]> {
        let ImageSteps { width, height, channels, normalize, .. } = self.steps;
        let (mean, deviation) = match pixels {
            _ if normalize != Some(Normalize::PerCase) => return Cow::Borrowed(&self.levels),
            Pixels::Whole(pixels) => mean_and_deviation(pixels.iter().map(|&it| it.into())),
            Pixels::Fractional(pixels) => mean_and_deviation(pixels.iter().map(|&it| it.into())),
        };
        // TensorFlow's floor, for an image of one colour.
        let deviation = deviation.max(((width * height * channels) as f64).sqrt().recip());
        vec![self.levels[0].scaled_by(mean as f32, deviation as f32); channels].into()
    }

    /// The picture at the input's size. A grey one stays grey until it is arranged, which saves work.
    fn fit(&self, picture: &Picture) -> Result<Pixels> {
        let ImageSteps { width, height, channels, crop, letterbox, resampler, .. } = self.steps;
        let mut picture = if picture.channels > channels {
            Cow::Owned(to_grey(picture))
        } else {
            Cow::Borrowed(picture)
        };
        if let Some(orientation) = self.steps.orient {
            picture = Cow::Owned(oriented(&picture, orientation));
        }
        let (source, input) = ([picture.width, picture.height], [width, height]);
        let mode = self.steps.crop_mode.unwrap_or_default();
        let placement = match (crop, letterbox) {
            (Some(fraction), _) if mode.squashes() => Placement::squashed(input, fraction)?,
            (Some(fraction), _) => Placement::cropped(source, input, fraction)?,
            (_, Some(fill)) => Placement::letterboxed(source, input, fill),
            _ => Placement::stretched(input),
        };
        let placement = if mode.floors() { placement.floored(input) } else { placement };
        resize::fit(&picture, input, placement, Method::Exact(resampler))
    }

    fn arrangement(&self) -> Arrangement {
        let ImageSteps { width, height, channels, layout, bgr, .. } = self.steps;
        Arrangement { area: width * height, channels, is_planar: layout == Layout::Nchw, bgr }
    }
}
