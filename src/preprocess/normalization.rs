//! Chooses how pixels are scaled: by the flags, by what the model states, or else by a guess.

use anyhow::{Result, ensure};

use super::levels::is_float;
use super::{Normalize, PreprocessOptions, RangeVerdict, StatedInput, describe};
use crate::model::Quantizer;
use crate::tensor::{ElementType, TensorInfo};

/// Rounding the zero point moves a calibrated range by up to this share of its width.
const RANGE_SLACK: f32 = 0.02;
/// The share of a usual range that calibration images cover, if they were scaled to it.
const MIN_COVERAGE: f32 = 0.6;
/// The same for a range that is made of a data set's statistics, which others come close to.
const MIN_COVERAGE_OF_STATISTICS: f32 = 0.98;
/// The share of each other that a calibrated range and the range of like images cover.
const MIN_OVERLAP: f32 = 0.8;
/// The statistics of MNIST, in pixel units.
pub const MNIST: (&[f32], &[f32]) = (&[33.3285], &[78.5655]);

/// What decided a normalization.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NormalizationOrigin {
    Flags,
    Metadata,
    /// A quantizer's range that is that of a usual normalization.
    Range,
    /// Any other quantizer's range, from its low end to its high one.
    OtherRange(f32, f32),
    /// A trial of the float model, against the quantizer's range.
    Trial,
    Guess,
}

impl NormalizationOrigin {
    pub fn is_range(self) -> bool {
        matches!(self, Self::Range | Self::OtherRange(..))
    }
}

/// A mapping of pixels to real values, in the order of the input's channels.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    pub name: Option<Normalize>,
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub origin: NormalizationOrigin,
}

impl Normalization {
    pub fn choose(
        options: &PreprocessOptions,
        input: &TensorInfo,
        stated: &StatedInput,
        channels: usize,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let named = |name: Normalize, origin| {
            let (mean, std) = name.mean_and_deviation();
            // A named mean belongs to its colour, wherever that channel goes.
            let (mean, std) = (options.in_channel_order(mean), options.in_channel_order(std));
            Self { name: Some(name), mean, std, origin }
        };
        let fits = |values: &[f32]| values.len() == 1 || values.len() == channels;
        if let Some(name) = options.normalize {
            ensure!(
                fits(name.mean_and_deviation().0),
                "--normalize {name} is for colour, but {} is a grey image: give one --mean and one --std",
                describe(input)
            );
            return Ok(named(name, NormalizationOrigin::Flags));
        }
        if options.mean.is_some() || options.std.is_some() {
            let mean = options.mean.clone().unwrap_or(vec![0.0]);
            let std = options.std.clone().unwrap_or(vec![1.0]);
            let takes = match channels {
                1 => "one, as it is grey",
                _ => "one, or one for each of 3 channels",
            };
            for (flag, values) in [("--mean", &mean), ("--std", &std)] {
                let count = values.len();
                ensure!(
                    fits(values),
                    "{flag} has {count} values, but {} takes {takes}",
                    describe(input)
                );
            }
            return Ok(Self { name: None, mean, std, origin: NormalizationOrigin::Flags });
        }
        let is_integer = !is_float(input.element_type);
        if is_integer && options.recorded_bytes {
            return Ok(named(Normalize::None, NormalizationOrigin::Flags));
        }
        let own = Quantizer::of(input);
        if is_integer && own.is_none() {
            return Ok(named(Normalize::None, NormalizationOrigin::Guess));
        }

        let twin = options.twin_for(&input.name, true).filter(|twin| twin.quantizer.is_some());
        let mut speakers =
            [(stated, "the model"), (twin.as_ref().unwrap_or(stated), "the other model")]
                .into_iter();
        let found =
            speakers.find_map(|(stated, who)| Some((Self::stated(stated, channels)?, stated, who)));
        let Some((mut found, stated, who)) = found else {
            return Ok(named(Normalize::Unit, NormalizationOrigin::Guess));
        };
        ensure!(
            fits(&found.mean) && fits(&found.std) && found.std.iter().all(|std| std.is_normal()),
            "the metadata of {who} gives mean {:?} and deviation {:?}, which do not fit {}: choose \
             with --normalize, or --mean and --std",
            found.mean,
            found.std,
            describe(input)
        );
        match options.calibrated_range.filter(|_| found.origin != NormalizationOrigin::Metadata) {
            Some(RangeVerdict::PartOf(name)) => found = named(name, NormalizationOrigin::Range),
            Some(RangeVerdict::Confirmed) => found.origin = NormalizationOrigin::Range,
            Some(RangeVerdict::Refuted(name)) => found = named(name, NormalizationOrigin::Trial),
            Some(RangeVerdict::DoubtedOnUnit) => {
                found = named(Normalize::Unit, NormalizationOrigin::Trial)
            }
            Some(RangeVerdict::Doubted) | None => {}
        }
        if own.is_some_and(|own| found.gives_the_bytes(own)) {
            return Ok(named(Normalize::None, found.origin));
        }
        if let Some(name) = found.name {
            // For an integer input, `none` would leave out the quantization.
            let is_named = name != Normalize::None || !is_integer;
            found = Self { name: is_named.then_some(name), ..named(name, found.origin) };
        }
        if let Some(quantizer) = stated.quantizer {
            if found.origin == NormalizationOrigin::Metadata {
                found.ensure_within(quantizer, who)?;
            } else if let Some(RangeVerdict::Refuted(name)) = options.calibrated_range {
                let (low, high) = quantizer.range();
                notes.push(format!(
                    "the quantized model was calibrated on inputs from {low:.3} to {high:.3}, but \
                     the float model speaks for --normalize {name}, so both get that"
                ));
            } else if options.calibrated_range == Some(RangeVerdict::Doubted) {
                notes.push(
                    "both models get pixels from 0 to 255, on which the quantized one was \
                     calibrated. The float one does as well on 0 to 1: if your application gives \
                     that, the calibration is at fault, and --normalize unit shows what it costs"
                        .into(),
                );
            } else if found.name != Some(Normalize::Unit) {
                let (low, high) = quantizer.range();
                notes.push(format!(
                    "{who} was calibrated on inputs from {low:.3} to {high:.3}, so pixels are \
                     scaled to that range: --normalize, or --mean and --std, choose another"
                ));
            }
        }
        Ok(found)
    }

    fn stated(stated: &StatedInput, channels: usize) -> Option<Self> {
        match stated.normalization.clone() {
            Some((mean, std)) => {
                Some(Self { name: None, mean, std, origin: NormalizationOrigin::Metadata })
            }
            None => Some(Self::of_range(stated.quantizer?, stated.element_type, channels)),
        }
    }

    /// The usual normalization that gives the quantizer's range, or else the one that fills it.
    fn of_range(quantizer: Quantizer, input_type: ElementType, channels: usize) -> Self {
        let of = |name, (mean, std): (&[f32], &[f32]), origin| Self {
            name,
            mean: mean.into(),
            std: std.into(),
            origin,
        };
        let named = |name: Normalize, origin| of(Some(name), name.mean_and_deviation(), origin);
        let (low, high) = quantizer.range();
        // A symmetric quantizer keeps only the largest magnitude.
        let may_be_symmetric = (low + high).abs() <= RANGE_SLACK * high;
        // An asymmetric one for -1 to 1 has the zero point 0 too, and ends at 0.992 or 0.996.
        let ends_below_one = low < 0.0 && (MIN_COVERAGE..0.99).contains(&high);
        let is_symmetric_unit =
            quantizer.quantization.zero_point == 0 && ((high - 1.0).abs() < 1e-3 || ends_below_one);
        if is_symmetric_unit && input_type != ElementType::Int8 {
            return named(Normalize::Unit, NormalizationOrigin::Guess);
        }
        let usual = [
            (named(Normalize::Signed, NormalizationOrigin::Range), MIN_COVERAGE),
            (named(Normalize::Unit, NormalizationOrigin::Range), MIN_COVERAGE),
            (named(Normalize::None, NormalizationOrigin::Range), MIN_COVERAGE),
            (named(Normalize::Imagenet, NormalizationOrigin::Range), MIN_COVERAGE_OF_STATISTICS),
            (of(None, MNIST, NormalizationOrigin::Range), MIN_COVERAGE_OF_STATISTICS),
        ];
        let fits = |(usual, coverage): &(Self, f32)| {
            let (from, to) = usual.range();
            let slack = RANGE_SLACK * (to - from);
            let covers =
                from - slack <= low && high <= to + slack && high - low >= coverage * (to - from);
            usual.mean.len() <= channels
                && (covers || may_be_symmetric && (high - to).abs() <= slack / 2.0)
        };
        usual.into_iter().find(fits).map(|(usual, _)| usual).unwrap_or_else(|| {
            let std = 255.0 / (high - low);
            of(None, (&[0.0 - low * std], &[std]), NormalizationOrigin::OtherRange(low, high))
        })
    }

    /// What pixels 0 and 255 become, for each channel that has numbers of its own.
    fn ends(&self) -> impl Iterator<Item = [f32; 2]> {
        let at = |values: &[f32], channel: usize| values[channel % values.len()];
        (0..self.mean.len().max(self.std.len())).map(move |channel| {
            [0.0, 255.0].map(|pixel| (pixel - at(&self.mean, channel)) / at(&self.std, channel))
        })
    }

    fn range(&self) -> (f32, f32) {
        let all = self.ends().flatten();
        all.fold((f32::MAX, f32::MIN), |(low, high), end| (low.min(end), high.max(end)))
    }

    /// Whether quantizing gives each pixel's own byte to within a step. Applications then feed
    /// such a model the bytes.
    fn gives_the_bytes(&self, quantizer: Quantizer) -> bool {
        let (min, max) = quantizer.bounds();
        let is_near = |real, wanted: i32| quantizer.unclipped(real).abs_diff(wanted) <= 1;
        max - min == 255
            && self.ends().all(|[dark, light]| is_near(dark, min) && is_near(light, max))
    }

    /// Refuses metadata that the model's own quantizer contradicts.
    fn ensure_within(&self, quantizer: Quantizer, who: &str) -> Result<()> {
        let ((from, to), (low, high)) = (self.range(), quantizer.range());
        let shared = to.min(high) - from.max(low);
        ensure!(
            shared >= MIN_COVERAGE * (to - from) && shared >= (high - low) / 16.0,
            "the metadata of {who} scales pixels to {from:.3} to {to:.3}, but its input is \
             quantized for {low:.3} to {high:.3}: choose with --normalize, or --mean and --std. \
             `boardcheck diagnose` finds the one that works"
        );
        Ok(())
    }
}

/// The usual normalization that takes these darkest and brightest `pixels` to a calibrated range.
/// Dark or pale calibration images fill only a part of the range of their normalization.
pub fn usual_for(pixels: (u8, u8), (low, high): (f32, f32)) -> Option<Normalize> {
    [Normalize::Unit, Normalize::Signed, Normalize::None].into_iter().find(|name| {
        let (mean, std) = name.mean_and_deviation();
        let real = |pixel: u8| (f32::from(pixel) - mean[0]) / std[0];
        // A quantizer's range always holds zero.
        let (from, to) = (real(pixels.0).min(0.0), real(pixels.1).max(0.0));
        to.min(high) - from.max(low) >= MIN_OVERLAP * (to - from).max(high - low)
    })
}
