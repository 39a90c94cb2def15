//! How pixels are scaled. A flag, a reference or the model's metadata states it, or else it is assumed.

use anyhow::{Result, ensure};
use boardcheck_settings::{MEAN, NORMALIZE, STD, Side};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::levels::is_float;
use super::row::RowPlan;
use super::{
    Evidence, ImageSteps, Normalize, Origin, PreprocessOptions, StatedInput, StatedSteps, describe,
};
use crate::model::Quantizer;
use crate::quant::Quantization;
use crate::tensor::{ElementType, TensorInfo};

const SETTING: &str = "normalize";
/// Rounding the zero point moves a calibrated range by up to this share of its width.
const RANGE_SLACK: f32 = 0.02;
/// The share of a usual range that calibration images cover, if they were scaled to it.
const MIN_COVERAGE: f32 = 0.6;
/// The same for a range that is made of a data set's statistics, which others come close to.
const MIN_COVERAGE_OF_STATISTICS: f32 = 0.98;
/// The share of each other that a calibrated range and the range of like images cover.
const MIN_OVERLAP: f32 = 0.8;
/// Most values of an image lie within so many of its own deviations.
const STANDARDIZED_REACH: f32 = 2.0;
/// The statistics of MNIST, in pixel units.
pub const MNIST: (&[f32], &[f32]) = (&[33.3285], &[78.5655]);

/// A mapping of pixels to real values, in the order of the input's channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalization {
    pub name: Option<Normalize>,
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

/// A normalization with the grounds for it.
#[derive(Clone, Debug)]
pub struct Chosen {
    pub normalization: Normalization,
    pub origin: Origin,
    /// The quantizer whose range an assumption goes by.
    pub range: Option<Quantizer>,
}

/// The first origin that has a normalization decides. One from configuration files is noted in `filled`.
pub fn choose(
    options: &PreprocessOptions,
    plan @ RowPlan { input, stated: own, other_side, .. }: &RowPlan,
    evidence: &Evidence,
    channels: usize,
    filled: &mut Vec<(&'static str, Origin)>,
) -> Result<Chosen> {
    let stated = |normalization, origin| Chosen { normalization, origin, range: None };
    if let Some(flagged) = Normalization::of_flags(options, input, channels)? {
        return Ok(stated(flagged, Origin::Flag));
    }
    let is_integer = !is_float(input.element_type);
    if is_integer && Quantizer::of(input).is_none() {
        // It can take nothing but the pixels themselves.
        return Ok(stated(Normalize::None.into(), Origin::Model));
    }
    let other = other_side.as_ref();
    let is_stated = own.normalization.is_some() || evidence.steps.normalization.is_some();
    let outranks_model = |(_, origin): &(_, Origin)| *origin != Origin::Assumed || !is_stated;
    let of_files = |steps: &StatedSteps| -> Result<_> {
        Ok(steps.normalization()?.map(|found| found.ordered_for(options)))
    };
    let mut chosen = if let Some((recorded, origin)) =
        evidence.recorded.clone().filter(outranks_model)
    {
        let range = other.and_then(|other| other.quantizer).filter(|_| origin == Origin::Assumed);
        Chosen { normalization: recorded, origin, range }
    } else if let Some(found) = of_files(&evidence.steps)?.or(own.normalization.clone()) {
        let from_files = evidence.steps.normalization.as_ref().map(|_| &*evidence.steps.source);
        let source = from_files.unwrap_or("the model's metadata");
        found.ensure_fits(source, input, channels)?;
        own.quantizer.iter().try_for_each(|&quantizer| found.ensure_within(source, quantizer))?;
        filled.extend(from_files.map(|_| (SETTING, Origin::Model)));
        stated(found, Origin::Model)
    } else if let Some(found) = of_files(&evidence.other_steps)?.filter(|found| {
        // Another model's numbers are a guess, which this one's channels and range may rule out.
        let suits = own.quantizer.is_none_or(|quantizer| found.suits(quantizer));
        !evidence.is_other_model || suits && found.channels() <= channels
    }) {
        filled.push((SETTING, Origin::Reference));
        stated(found, if evidence.is_other_model { Origin::Assumed } else { Origin::Reference })
    } else if let Some(found) = other.and_then(|other| other.normalization.clone()) {
        stated(found, Origin::Reference)
    } else {
        let (assumed, range) = assume(plan, evidence, channels);
        Chosen { normalization: assumed.ordered_for(options), origin: Origin::Assumed, range }
    };
    let found = &mut chosen.normalization;
    found.ensure_fits("the other side", input, channels)?;
    if own.own_quantizer().is_some_and(|quantizer| found.gives_the_bytes(quantizer)) {
        *found = Normalize::None.into();
    } else if is_integer && found.name == Some(Normalize::None) {
        // For an integer input, that name would leave out the quantization.
        found.name = None;
    }
    Ok(chosen)
}

/// What a quantizer's range suggests, with that quantizer, or else the usual normalization. In a
/// comparison one range serves both sides: the reference's, if it has one.
fn assume(
    plan: &RowPlan,
    evidence: &Evidence,
    channels: usize,
) -> (Normalization, Option<Quantizer>) {
    let (own, other) = (&plan.stated, plan.other_side.as_ref());
    let leads = |other: &&StatedInput| {
        other.quantizer.is_some() && (own.quantizer.is_none() || evidence.other_leads)
    };
    let lead = other.filter(leads).unwrap_or(own);
    let normalization = lead.quantizer.and_then(|quantizer| {
        let usual =
            Normalization::usual_for(quantizer, lead.element_type, evidence.pixel_extent, channels);
        // An application must keep to an integer input's range. It feeds a float input as it does
        // the float model, so only that model can vouch for an unusual range there.
        let has_float_model =
            own.quantizer.is_none() || other.is_some_and(|it| it.quantizer.is_none());
        let may_fill = has_float_model || lead.own_quantizer().is_some();
        usual.or_else(|| may_fill.then(|| Normalization::filling(quantizer)))
    });
    (normalization.unwrap_or(Normalize::Unit.into()), lead.quantizer)
}

/// As the settings that state it.
impl std::fmt::Display for Normalization {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.worded_for(None))
    }
}

impl From<Normalize> for Normalization {
    fn from(name: Normalize) -> Self {
        let (mean, std) = name.mean_and_deviation();
        Self { name: Some(name), mean: mean.into(), std: std.into() }
    }
}

impl Normalization {
    pub fn unnamed(mean: impl Into<Vec<f32>>, std: impl Into<Vec<f32>>) -> Self {
        Self { name: None, mean: mean.into(), std: std.into() }
    }

    /// The real values that a model with this `input` got under these `steps`, unless its integers
    /// have no scale.
    pub fn of_steps(steps: &ImageSteps, input: &TensorInfo) -> Option<Self> {
        if steps.normalize != Some(Normalize::None) || is_float(input.element_type) {
            return Some(steps.normalization());
        }
        Quantizer::of(input).map(Self::of_bytes)
    }

    /// The real values that the pixels' own bytes stand for under `quantizer`.
    pub(super) fn of_bytes(quantizer: Quantizer) -> Self {
        let shift = if quantizer.element_type == ElementType::Int8 { 128 } else { 0 };
        let Quantization { scale, zero_point } = quantizer.quantization;
        let exact = Self::unnamed([(zero_point + shift) as f32], [scale.recip()]);
        let mut named =
            [Normalize::Unit, Normalize::Signed, Normalize::None].map(Self::from).into_iter();
        named.find(|named| named.gives_the_bytes(quantizer)).unwrap_or(exact)
    }

    /// The one that takes pixels 0 and 255 to the ends of the quantizer's range.
    pub fn filling(quantizer: Quantizer) -> Self {
        let (low, high) = quantizer.range();
        let std = 255.0 / (high - low);
        Self::unnamed([0.0 - low * std], [std])
    }

    /// From red, green and blue to the input's order: a mean belongs to its colour.
    pub fn ordered_for(self, options: &PreprocessOptions) -> Self {
        if options.bgr { self.reversed() } else { self }
    }

    /// With the numbers of the first and the last channel swapped.
    pub fn reversed(&self) -> Self {
        let [mean, std] = [&self.mean, &self.std].map(|list| list.iter().rev().copied().collect());
        Self { name: self.name, mean, std }
    }

    /// How many channels have numbers of their own.
    pub fn channels(&self) -> usize {
        self.mean.len().max(self.std.len())
    }

    /// The settings that state it, for one `side` of a comparison or for the whole job.
    pub fn worded_for(&self, side: Option<Side>) -> String {
        let [mean, std] = [&self.mean, &self.std].map(|list| list.iter().join(","));
        match self.name {
            Some(name) => format!("{} {name}", NORMALIZE.of(side)),
            None => format!("{}={mean} {}={std}", MEAN.of(side), STD.of(side)),
        }
    }

    /// As a summary prints it.
    pub fn in_words(&self) -> String {
        format!("{}{}", if self.name.is_some() { "normalize " } else { "" }, self.name_or_numbers())
    }

    pub fn name_or_numbers(&self) -> String {
        let [mean, std] = [&self.mean, &self.std].map(|list| list.iter().join(","));
        self.name.map_or(format!("mean {mean} std {std}"), |name| name.to_string())
    }

    /// Reads what [`Self::name_or_numbers`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let Some(numbers) = text.strip_prefix("mean ") else {
            return text.parse::<Normalize>().ok().map(Self::from);
        };
        let list =
            |list: &str| list.split(',').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>();
        let (mean, std) = numbers.split_once(" std ")?;
        Some(Self::unnamed(list(mean)?, list(std)?))
    }

    pub fn is_per_case(&self) -> bool {
        self.name == Some(Normalize::PerCase)
    }

    /// Whether models are commonly trained on it.
    pub fn is_usual(&self) -> bool {
        self.name.is_some() || self.mean == MNIST.0
    }

    /// Whether both give the same real values, but for the rounding of a quantizer's range.
    pub fn is_like(&self, other: &Self) -> bool {
        let (low, high) = self.range();
        let is_near = |(a, b): ([f32; 2], [f32; 2])| {
            (0..2).all(|end| (a[end] - b[end]).abs() <= RANGE_SLACK * (high - low))
        };
        self.is_per_case() == other.is_per_case()
            && self.ends().cycle().zip(other.ends().cycle()).take(3).all(is_near)
    }

    /// Whether the quantizer clips little of the values, and has enough steps for them.
    pub fn suits(&self, quantizer: Quantizer) -> bool {
        let ((from, to), (low, high)) = (self.range(), quantizer.range());
        let shared = to.min(high) - from.max(low);
        shared >= MIN_COVERAGE * (to - from) && shared >= (high - low) / 16.0
    }

    /// `options`, with this normalization stated.
    pub fn stated_in(&self, options: &PreprocessOptions) -> PreprocessOptions {
        let [mean, std] =
            [&self.mean, &self.std].map(|list| self.name.is_none().then(|| list.clone()));
        PreprocessOptions { normalize: self.name, mean, std, ..options.clone() }
    }

    fn of_flags(
        options: &PreprocessOptions,
        input: &TensorInfo,
        channels: usize,
    ) -> Result<Option<Self>> {
        let Some(flagged) = options.normalization() else { return Ok(None) };
        let input = describe(input);
        if let Some(name) = flagged.name {
            ensure!(
                name != Normalize::Pcm,
                "{NORMALIZE} {name} is for clips, but the data holds images: see {MEAN} and {STD}"
            );
            ensure!(
                flagged.channels() <= channels,
                "{NORMALIZE} {name} is for colour, but {input} is a grey image: give one {MEAN} and one {STD}"
            );
            return Ok(Some(flagged.ordered_for(options)));
        }
        let takes = match channels {
            1 => "one, as it is grey",
            _ => "one, or one for each of 3 channels",
        };
        for (flag, count) in [(MEAN, flagged.mean.len()), (STD, flagged.std.len())] {
            ensure!(
                [1, channels].contains(&count),
                "{flag} has {count} values, but {input} takes {takes}"
            );
        }
        Ok(Some(flagged))
    }

    /// The usual normalization that gives the quantizer's range: from all pixel values, or from
    /// the `extent` of those in dark or pale images.
    pub(super) fn usual_for(
        quantizer: Quantizer,
        input_type: ElementType,
        extent: Option<(u8, u8)>,
        channels: usize,
    ) -> Option<Self> {
        let (low, high) = quantizer.range();
        // A symmetric quantizer keeps only the largest magnitude.
        let may_be_symmetric = (low + high).abs() <= RANGE_SLACK * high;
        // An asymmetric one for -1 to 1 has the zero point 0 too, and ends at 0.992 or 0.996.
        let ends_below_one = low < 0.0 && (MIN_COVERAGE..0.99).contains(&high);
        let is_symmetric_unit =
            quantizer.quantization.zero_point == 0 && ((high - 1.0).abs() < 1e-3 || ends_below_one);
        if is_symmetric_unit && input_type != ElementType::Int8 {
            return Some(Normalize::Unit.into());
        }
        let plain = [Normalize::Signed, Normalize::Unit, Normalize::None].map(Self::from);
        let of_statistics = [Normalize::Imagenet.into(), Self::unnamed(MNIST.0, MNIST.1)];
        let gives_range = |usual: &&Self, coverage: f32| {
            let (from, to) = usual.range();
            let slack = RANGE_SLACK * (to - from);
            let covers =
                from - slack <= low && high <= to + slack && high - low >= coverage * (to - from);
            usual.mean.len() <= channels
                && (covers || may_be_symmetric && (high - to).abs() <= slack / 2.0)
        };
        let gives_extent = |usual: &&Self| {
            extent.is_some_and(|(darkest, brightest)| {
                let real = |pixel: u8| (f32::from(pixel) - usual.mean[0]) / usual.std[0];
                // A quantizer's range always holds zero.
                let (from, to) = (real(darkest).min(0.0), real(brightest).max(0.0));
                to.min(high) - from.max(low) >= MIN_OVERLAP * (to - from).max(high - low)
            })
        };
        (plain.iter().find(|usual| gives_range(usual, MIN_COVERAGE)))
            .or_else(|| {
                of_statistics.iter().find(|usual| gives_range(usual, MIN_COVERAGE_OF_STATISTICS))
            })
            .or_else(|| plain.iter().find(gives_extent))
            .cloned()
    }

    /// What pixels 0 and 255 become, for each channel that has numbers of its own.
    fn ends(&self) -> impl Iterator<Item = [f32; 2]> + Clone {
        let at = |values: &[f32], channel: usize| values[channel % values.len()];
        (0..self.channels()).map(move |channel| match self.is_per_case() {
            true => [-STANDARDIZED_REACH, STANDARDIZED_REACH],
            false => {
                [0.0, 255.0].map(|pixel| (pixel - at(&self.mean, channel)) / at(&self.std, channel))
            }
        })
    }

    fn range(&self) -> (f32, f32) {
        let all = self.ends().flatten();
        all.fold((f32::MAX, f32::MIN), |(low, high), end| (low.min(end), high.max(end)))
    }

    /// Whether quantizing gives each pixel's own byte to within a step. Applications then feed
    /// such a model the bytes.
    pub(super) fn gives_the_bytes(&self, quantizer: Quantizer) -> bool {
        let (min, max) = quantizer.bounds();
        let is_near = |real, wanted: i32| quantizer.unclipped(real).abs_diff(wanted) <= 1;
        max - min == 255
            && !self.is_per_case()
            && self.ends().all(|[dark, light]| is_near(dark, min) && is_near(light, max))
    }

    fn ensure_fits(&self, source: &str, input: &TensorInfo, channels: usize) -> Result<()> {
        let Self { mean, std, .. } = self;
        let fits = |values: &[f32]| values.len() == 1 || values.len() == channels;
        ensure!(
            fits(mean) && fits(std) && std.iter().all(|std| std.is_normal()),
            "{source} gives mean {mean:?} and deviation {std:?}, which do not fit {}: choose \
             with {NORMALIZE}, or {MEAN} and {STD}",
            describe(input)
        );
        Ok(())
    }

    /// Refuses metadata that the model's own quantizer contradicts.
    fn ensure_within(&self, source: &str, quantizer: Quantizer) -> Result<()> {
        let ((from, to), (low, high)) = (self.range(), quantizer.range());
        ensure!(
            self.suits(quantizer),
            "{source} scales pixels to {from:.3} to {to:.3}, but its input is \
             quantized for {low:.3} to {high:.3}: choose with {NORMALIZE}, or {MEAN} and {STD}. \
             `boardcheck diagnose` finds the one that works"
        );
        Ok(())
    }
}
