//! The steps by which an application may make an input tensor of an image.

use std::borrow::Cow;
use std::path::Path;

use boardcheck_pixels::resize::Method;
use boardcheck_pixels::{FrameFormat, oriented};
use itertools::{Itertools, izip};

use super::colours::{Channels, Conversion};
use super::framing::{Cut, Fit, Framing};
use super::scaling::{Encoding, Scaling};
use crate::jobs::diagnose::application::{Aspect, Difference};
use crate::preprocess::{ImageSteps, Layout, Normalization, Orientation, PreprocessOptions};
use crate::resolve::Setup;
use crate::sample::Picture;

/// The model's input, and what we do for it.
pub struct ImageInput {
    pub size: [usize; 2],
    pub channels: usize,
    pub encoding: Encoding,
    /// Whether decoders may differ on the data.
    pub is_lossy: bool,
    pub is_rgb565: bool,
    pub ours: Recipe,
    options: PreprocessOptions,
    /// Then it takes a flag to stretch, or to keep the channels' order.
    has_stated_steps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub orient: Option<Orientation>,
    /// Whether the image is resized to the input's height by its width.
    pub swaps_sides: bool,
    pub framing: Framing,
    pub method: Method,
    pub conversion: Option<Conversion>,
    pub channels: Channels,
    pub layout: Layout,
    pub scaling: Scaling,
}

impl ImageInput {
    pub fn new(setup: &Setup, steps: &ImageSteps) -> Self {
        let &ImageSteps { width, height, channels, layout, orient, .. } = steps;
        let squashes = steps.crop_mode.is_some_and(|mode| mode.squashes());
        let fit = steps
            .crop
            .map(if squashes { Fit::Trim } else { Fit::Crop })
            .or(steps.letterbox.map(Fit::Letterbox));
        let ours = Recipe {
            orient,
            swaps_sides: false,
            framing: fit.unwrap_or(Fit::Stretch).into(),
            method: Method::Exact(steps.resampler),
            conversion: None,
            channels: if steps.bgr { Channels::Bgr } else { Channels::all(channels)[0] },
            layout,
            scaling: Scaling { normalization: steps.normalization(), is_cast: false, shift: None },
        };
        let is_jpeg = |&id: &usize| {
            let name = setup.name(id).to_lowercase();
            let ending = Path::new(&name).extension().unwrap_or_default();
            ["jpg", "jpeg", "jpe", "jfif", "webp"].iter().any(|lossy| ending == *lossy)
        };
        let format = setup.feed.dataset.options().raw_type.and_then(|it| it.frame_format());
        let is_rgb565 = matches!(format, Some(FrameFormat::Rgb565 { .. }));
        Self {
            size: [width, height],
            channels,
            encoding: Encoding::of(setup.classifier().info().input()),
            is_lossy: format.is_some() && !is_rgb565 || setup.ids.iter().any(is_jpeg),
            is_rgb565,
            ours,
            options: setup.plan.spec.model.preprocess.clone(),
            has_stated_steps: !setup.plan.evidence.steps.is_empty(),
        }
    }

    pub fn area(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// The numbers of `dump` for these `pixels`, with their channels interleaved.
    pub fn gathered(
        &self,
        dump: &[f32],
        layout: Layout,
        pixels: impl Iterator<Item = usize>,
    ) -> Vec<f32> {
        let (across, between) =
            if layout == Layout::Nhwc { (self.channels, 1) } else { (1, self.area()) };
        let mut numbers = Vec::with_capacity(pixels.size_hint().0 * self.channels);
        for pixel in pixels {
            numbers
                .extend((0..self.channels).map(|channel| dump[pixel * across + channel * between]));
        }
        numbers
    }
}

impl Recipe {
    pub fn size(&self, target: &ImageInput) -> [usize; 2] {
        let [width, height] = target.size;
        if self.swaps_sides { [height, width] } else { [width, height] }
    }

    pub fn turned<'a>(&self, picture: &'a Picture) -> Cow<'a, Picture> {
        self.orient.map_or(Cow::Borrowed(picture), |orient| Cow::Owned(oriented(picture, orient)))
    }

    /// For a picture that is turned already.
    pub fn cuts(&self, target: &ImageInput, picture: &Picture) -> Vec<Cut> {
        self.framing.cuts([picture.width, picture.height], self.size(target))
    }

    /// Takes resized red, green and blue to the levels of the input's channels.
    pub fn recoloured(&self, target: &ImageInput, mut colours: Vec<f32>) -> Vec<f32> {
        let order = (self.channels != Channels::Rgb).then(|| self.channels.mix());
        let conversion = self.conversion.map(Conversion::mix);
        conversion.iter().chain(&order).for_each(|mix| mix.apply(&mut colours));
        if target.channels == 1 { colours.into_iter().step_by(3).collect() } else { colours }
    }

    pub fn resampler_name(&self) -> String {
        match self.method {
            Method::Exact(resampler) => resampler.to_string(),
            Method::PillowLanczos => "Pillow's Lanczos".into(),
            Method::OpencvCubic => "OpenCV's cubic".into(),
            Method::OpencvNearest => "OpenCV's nearest".into(),
            Method::AlignedCorners => "bilinear with aligned corners".into(),
        }
    }

    /// Each of its departures from `ours` undone, one at a time. The resampler's comes last.
    pub fn reversions(&self, ours: &Self) -> impl Iterator<Item = Self> {
        let reversions: [fn(&mut Self, &Self); 11] = [
            |own, ours| own.scaling = ours.scaling.clone(),
            |own, ours| own.scaling.normalization = ours.scaling.normalization.clone(),
            |own, _| own.scaling.shift = None,
            |own, _| own.scaling.is_cast = false,
            |own, _| own.conversion = None,
            |own, ours| own.channels = ours.channels,
            |own, ours| own.layout = ours.layout,
            |own, ours| own.framing = ours.framing,
            |own, ours| own.orient = ours.orient,
            |own, _| own.swaps_sides = false,
            |own, ours| own.method = ours.method,
        ];
        let reverted = reversions.into_iter().map(move |revert| {
            let mut reverted = self.clone();
            revert(&mut reverted, ours);
            reverted
        });
        reverted.filter(move |reverted| reverted != self).dedup()
    }

    pub fn differences(&self, target: &ImageInput) -> Vec<Difference> {
        izip!(target.ours.in_words(target), self.in_words(target))
            .filter(|((_, ours), (_, theirs))| ours != theirs)
            .map(|((_, ours), (aspect, theirs))| Difference::new(aspect, ours, theirs))
            .collect()
    }

    /// Each step, and the aspect that it is about if it differs from ours.
    fn in_words(&self, target @ ImageInput { ours, .. }: &ImageInput) -> [(Aspect, String); 10] {
        let conversion = match self.conversion {
            Some(Conversion::Widened565) => Aspect::Rounding,
            Some(Conversion::SwappedChroma | Conversion::ReadAs601 | Conversion::ReadAs709) => {
                Aspect::Colours
            }
            _ => Aspect::Range,
        };
        let is_order = matches!(self.channels, Channels::Rgb | Channels::Bgr | Channels::LumaOfBgr);
        let channels = if is_order { Aspect::ChannelOrder } else { Aspect::Colours };
        let Scaling { normalization: own, is_cast, shift } = &self.scaling;
        // A mean that follows its colour is part of the channel order.
        let follows =
            self.channels != ours.channels && own.reversed() == ours.scaling.normalization;
        let normalization = if follows { &ours.scaling.normalization } else { own };
        let quantization = if *is_cast { "a plain cast" } else { "by scale and zero point" };
        [
            (Aspect::Orientation, self.orient.map_or("upright".into(), |it| it.to_string())),
            (Aspect::Size, self.size(target).iter().join("x")),
            (Aspect::Crop, self.framing.to_string()),
            (conversion, self.conversion.map_or("as decoded".into(), |it| it.to_string())),
            (channels, self.channels.to_string()),
            (Aspect::Layout, self.layout.to_string().to_uppercase()),
            (Aspect::Normalization, normalization.name_or_numbers()),
            (Aspect::Quantization, quantization.into()),
            (Aspect::Shift, shift.map_or("none".into(), |it| it.to_string())),
            (Aspect::Resampler, self.resampler_name()),
        ]
    }

    /// The flags of `run` that ask for it, or for it with our resampler.
    pub fn flags(&self, target: &ImageInput) -> Option<Vec<String>> {
        let ImageInput { ours, options, channels, .. } = target;
        let Scaling { normalization, is_cast: false, shift: None } = &self.scaling else {
            return None;
        };
        let (crop, letterbox) = match self.framing.fit {
            Fit::Stretch => (None, None),
            Fit::Crop(fraction) => (Some(fraction), None),
            Fit::Letterbox(level) => (None, Some(level)),
            Fit::Trim(_) | Fit::Window => return None,
        };
        let bgr = self.channels == Channels::Bgr;
        let has_flags = (bgr || self.channels == Channels::all(*channels)[0])
            && !(self.swaps_sides || self.framing.at_corner)
            && (self.layout, self.conversion) == (ours.layout, None);
        let resampler = match self.method {
            Method::Exact(resampler) if self.method != ours.method => Some(resampler),
            _ => options.resampler,
        };
        let options = PreprocessOptions {
            crop,
            crop_mode: None,
            stretch: target.has_stated_steps && self.framing.fit == Fit::Stretch,
            rgb: target.has_stated_steps && !bgr,
            letterbox,
            resampler,
            bgr,
            orient: self.orient,
            ..options.clone()
        };
        // A name stands for its numbers in the order of the channels.
        let is_as_named =
            |&name: &_| Normalization::from(name).ordered_for(&options) == *normalization;
        let stated =
            Normalization { name: normalization.name.filter(is_as_named), ..normalization.clone() };
        has_flags.then(|| stated.stated_in(&options).flags())
    }
}
