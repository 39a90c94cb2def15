//! Turns 32-bit sums into output bytes.

use super::job::LANES;
use crate::quant::{Multiplier, OutputRange, round_ties_even};

/// The factor from sums to output steps, and how it rounds. Each list has one entry for all
/// channels, or one per channel.
#[derive(Clone, Debug)]
pub enum Rescale {
    /// TFLite's convolutions: [`Multiplier::round_twice`].
    RoundTwice(Vec<Multiplier>),
    /// TFLite's fully connected layers: an `f64` product, rounded once with ties away from zero.
    TiesAway(Vec<f64>),
    /// ONNX: an `f32` product, rounded to the nearest integer with ties to even.
    TiesToEven(Vec<f32>),
}

impl Rescale {
    /// Entries in the list.
    pub fn factors(&self) -> usize {
        match self {
            Self::RoundTwice(multipliers) => multipliers.len(),
            Self::TiesAway(factors) => factors.len(),
            Self::TiesToEven(scales) => scales.len(),
        }
    }

    /// For a layer that has all of this one's channels, `times` times over.
    pub(super) fn repeated(&self, times: usize) -> Self {
        match self {
            Self::RoundTwice(multipliers) => Self::RoundTwice(multipliers.repeat(times)),
            Self::TiesAway(factors) => Self::TiesAway(factors.repeat(times)),
            Self::TiesToEven(scales) => Self::TiesToEven(scales.repeat(times)),
        }
    }
}

fn all_below_half(multipliers: &[Multiplier]) -> bool {
    multipliers.iter().all(|multiplier| multiplier.shift < 0 || multiplier.mantissa == 0)
}

/// How a layer rounds, with the cases that vector kernels compute faster set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Twice,
    /// As `Twice`, but every channel shifts right.
    TwiceBelowHalf,
    /// As `TwiceBelowHalf`, but every negative result is clamped away, so the direction in which
    /// negative ties go cannot matter.
    TwiceUpward,
    TiesAway,
    TiesToEven,
}

/// The constants of [`LANES`] neighbouring output channels.
#[derive(Clone, Debug, Default)]
#[repr(C, align(64))]
pub struct Channels {
    pub bias: [i32; LANES],
    pub mantissa: [i32; LANES],
    pub left_shift: [i32; LANES],
    pub right_shift: [i32; LANES],
    #[cfg(target_arch = "aarch64")]
    pub negated_right_shift: [i32; LANES],
    pub scale: [f32; LANES],
    /// For `TwiceUpward`, the result is `(sum * mantissa + nudge) >> (31 + right_shift)`.
    /// For `TwiceBelowHalf`, the nudge of a negative product is 2^31 less. The even channels'
    /// nudges come first, then the odd ones'.
    #[cfg(target_arch = "x86_64")]
    pub nudge: [[i64; LANES / 2]; 2],
    pub factor: [f64; LANES],
}

impl Channels {
    /// Channels that all round twice with `multiplier`.
    #[cfg(target_arch = "x86_64")]
    pub fn uniform(multiplier: Multiplier) -> Self {
        let mut channels = Self::default();
        (0..LANES).for_each(|lane| channels.set_multiplier(lane, multiplier));
        channels
    }

    fn set_multiplier(&mut self, lane: usize, multiplier: Multiplier) {
        // Zero times anything is zero, so such a channel takes a shift that suits every rounding.
        let shift = if multiplier.mantissa == 0 { -1 } else { multiplier.shift };
        self.mantissa[lane] = multiplier.mantissa;
        self.left_shift[lane] = shift.max(0);
        self.right_shift[lane] = (-shift).max(0);
        #[cfg(target_arch = "aarch64")]
        {
            self.negated_right_shift[lane] = shift.min(0);
        }
        #[cfg(target_arch = "x86_64")]
        {
            self.nudge[lane % 2][lane / 2] = (1 << 30) + (1 << (30 + self.right_shift[lane]));
        }
    }

    /// It stops at 2^30, far outside any 8-bit range.
    #[inline(always)]
    pub fn round_ties_away(&self, lane: usize, sum: i32) -> i32 {
        // Unlike `f64::round` and a cast, these steps need no library call, and they vectorize.
        const SHIFTER: f64 = (3_u64 << 51) as f64;
        const BOUND: f64 = (1 << 30) as f64;
        let real = f64::from(sum) * self.factor[lane];
        let size = if real.abs() < BOUND { real.abs() } else { BOUND };
        let even = size + SHIFTER - SHIFTER;
        let away = if size - even == 0.5 { even + 1.0 } else { even };
        (away.copysign(real) + SHIFTER).to_bits() as i32
    }

    #[inline]
    pub fn multiplier(&self, lane: usize) -> Multiplier {
        let shift = self.left_shift[lane] - self.right_shift[lane];
        Multiplier { mantissa: self.mantissa[lane], shift }
    }
}

/// What all channels of a layer share.
#[derive(Clone, Copy, Debug)]
pub struct Requantizer {
    pub rounding: Rounding,
    pub range: OutputRange,
}

impl Requantizer {
    pub fn new(rescale: &Rescale, range: OutputRange) -> Self {
        let rounding = match rescale {
            Rescale::RoundTwice(multipliers) if all_below_half(multipliers) => {
                if range.min >= range.zero_point {
                    Rounding::TwiceUpward
                } else {
                    Rounding::TwiceBelowHalf
                }
            }
            Rescale::RoundTwice(_) => Rounding::Twice,
            Rescale::TiesAway(_) => Rounding::TiesAway,
            Rescale::TiesToEven(_) => Rounding::TiesToEven,
        };
        Self { rounding, range }
    }

    /// The constants of the channels from `first` on, one for each entry of `bias`.
    pub fn channels(&self, rescale: &Rescale, first: usize, bias: &[i32]) -> Channels {
        let mut channels = Channels::default();
        channels.bias[..bias.len()].copy_from_slice(bias);
        for lane in 0..LANES {
            let index = (first + lane).min(rescale.factors() - 1);
            match rescale {
                Rescale::RoundTwice(multipliers) => {
                    channels.set_multiplier(lane, multipliers[index])
                }
                Rescale::TiesAway(factors) => {
                    // With a finite factor, no product is NaN.
                    let factor = factors[index].clamp(f64::MIN, f64::MAX);
                    channels.factor[lane] = if factor.is_nan() { 0.0 } else { factor };
                }
                Rescale::TiesToEven(scales) => channels.scale[lane] = scales[index],
            }
        }
        channels
    }

    /// The output byte for `sum`, which includes the bias.
    #[inline]
    pub fn byte(&self, channels: &Channels, lane: usize, sum: i32) -> u8 {
        self.range.byte(match self.rounding {
            Rounding::Twice | Rounding::TwiceBelowHalf | Rounding::TwiceUpward => {
                channels.multiplier(lane).round_twice(sum)
            }
            Rounding::TiesAway => channels.round_ties_away(lane, sum),
            Rounding::TiesToEven => round_ties_even(sum as f32 * channels.scale[lane]),
        })
    }
}
