//! How an application may turn pixels into the numbers that the input stores.

use itertools::{Itertools, izip};

use crate::model::Quantizer;
use crate::preprocess::{Normalization, Normalize, is_float, mean_and_deviation};
use crate::quant::Quantization;
use crate::tensor::{ElementType, TensorInfo};

/// What the input's elements can hold.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub element_type: ElementType,
    pub quantizer: Option<Quantizer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    pub normalization: Normalization,
    /// Whether real values are cast to the input's integers, without its scale and zero point.
    pub is_cast: bool,
    pub shift: Option<Shift>,
}

/// The ways to mix up signed and unsigned bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Shift {
    #[strum(to_string = "each byte's top bit is flipped, as by a cast between uint8 and int8")]
    Wrapped,
    #[strum(to_string = "the bytes are 128 off, and clipped")]
    Clipped,
    #[strum(to_string = "128 is taken from each pixel")]
    Lowered,
    #[strum(to_string = "pixels are read as signed bytes, so that those from 128 on are negative")]
    Signed,
}

/// Takes a pixel of one channel to its stored number, unrounded and unclipped.
#[derive(Clone, Copy)]
pub struct LinearMap {
    pub gain: f32,
    pub offset: f32,
}

impl Encoding {
    pub fn of(input: &TensorInfo) -> Self {
        Self { element_type: input.element_type, quantizer: Quantizer::of(input) }
    }

    pub fn is_integer(self) -> bool {
        !is_float(self.element_type)
    }

    pub fn bounds(self) -> (f32, f32) {
        match self.element_type {
            ElementType::Uint8 => (0.0, 255.0),
            ElementType::Int8 => (-128.0, 127.0),
            ElementType::Int16 => (-32768.0, 32767.0),
            _ => (f32::MIN, f32::MAX),
        }
    }

    pub fn shifts(self) -> [Option<Shift>; 3] {
        match self.element_type.size() {
            1 => [None, Some(Shift::Wrapped), Some(Shift::Clipped)],
            _ => [None, Some(Shift::Lowered), Some(Shift::Signed)],
        }
    }

    fn quantization(self) -> Quantization {
        self.quantizer.map_or(Quantization::IDENTITY, |quantizer| quantizer.quantization)
    }
}

impl Scaling {
    /// One for each channel of the interleaved `pixels`.
    pub fn lines(&self, encoding: Encoding, pixels: &[f32], channels: usize) -> Vec<LinearMap> {
        let Normalization { name, mean, std } = &self.normalization;
        let own = (self.normalization.is_per_case())
            .then(|| mean_and_deviation(pixels.iter().map(|&pixel| pixel.into())));
        let is_signed = encoding.element_type == ElementType::Int8;
        let (scale, zero_point) = match encoding.quantization() {
            _ if self.is_cast => (1.0, 0.0),
            _ if *name == Some(Normalize::None) => (1.0, if is_signed { -128.0 } else { 0.0 }),
            Quantization { scale, zero_point } => (scale, zero_point as f32),
        };
        let line = |channel: usize| {
            let stated = (mean[channel % mean.len()], std[channel % std.len()]);
            let (mean, std) = own.map_or(stated, |(mean, std)| (mean as f32, std.max(1e-3) as f32));
            let gain = 1.0 / std / scale;
            let shift = match self.shift {
                Some(Shift::Clipped) if is_signed => 128.0,
                Some(Shift::Clipped) => -128.0,
                Some(Shift::Lowered) => -128.0 * gain,
                _ => 0.0,
            };
            LinearMap { gain, offset: zero_point - mean * gain + shift }
        };
        (0..channels).map(line).collect()
    }

    /// A `stored` number without the jump that the shift makes in the middle of the range.
    pub fn unwrapped(&self, stored: f32, line: LinearMap, encoding: Encoding) -> f32 {
        match self.shift {
            Some(Shift::Wrapped) if stored < encoding.bounds().0 + 128.0 => stored + 128.0,
            Some(Shift::Wrapped) => stored - 128.0,
            Some(Shift::Signed) if line.level(stored) < -0.5 => stored + 256.0 * line.gain,
            _ => stored,
        }
    }

    /// By least squares, from pairs of a pixel and its stored number. There is a list for each
    /// channel, or one for all.
    pub fn fitted(
        pairs: &[Vec<(f32, f32)>],
        shift: Option<Shift>,
        encoding: Encoding,
    ) -> Option<Self> {
        let (Quantization { scale, zero_point }, (least, most)) =
            (encoding.quantization(), encoding.bounds());
        let fit = |pairs: &Vec<(f32, f32)>| {
            let unclipped = pairs.iter().filter(|(_, stored)| least < *stored && *stored < most);
            let real = |stored: f32| f64::from((stored - zero_point as f32) * scale);
            let (pixels, reals): (Vec<f64>, Vec<f64>) =
                unclipped.map(|&(pixel, stored)| (f64::from(pixel), real(stored))).unzip();
            let [(x, spread), (y, _)] =
                [&pixels, &reals].map(|it| mean_and_deviation(it.iter().copied()));
            let covariance = izip!(&pixels, &reals).map(|(a, b)| (a - x) * (b - y)).sum::<f64>();
            let std = spread * spread * pixels.len() as f64 / covariance;
            let mean = ((x - y * std) * 10.0).round() / 10.0 + 0.0;
            let std: f32 = format!("{std:.3e}").parse().ok().filter(|std: &f32| std.is_normal())?;
            Some((mean as f32, std))
        };
        let (mean, std): (Vec<_>, Vec<_>) = pairs.iter().map(fit).collect::<Option<_>>()?;
        let [mean, std] =
            [mean, std].map(|it| if it.iter().all_equal() { it[..1].to_vec() } else { it });
        Some(Self { normalization: Normalization::unnamed(mean, std), is_cast: false, shift })
    }
}

impl LinearMap {
    pub fn stored(self, pixel: f32) -> f32 {
        pixel * self.gain + self.offset
    }

    pub fn level(self, stored: f32) -> f32 {
        (stored - self.offset) / self.gain
    }
}
