//! Which part of an image an application may show to the model. Pairs are across, then down.

use std::fmt;

use boardcheck_pixels::resize::{self, Method, Pixels, Placement};
use itertools::{Itertools, iproduct};

use crate::sample::Picture;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Framing {
    pub fit: Fit,
    /// Whether the image and the input share their top left corner, and not their centre.
    pub at_corner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    Stretch,
    Crop(f64),
    /// So much of both sides, stretched.
    Trim(f64),
    /// The image is not resized.
    Window,
    Letterbox(u8),
}

/// One way to round a framing to whole pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    After(Placement),
    /// A part of this size is cut from the image, or the image is padded to it, and then stretched.
    Before([usize; 2], Placement),
}

impl From<Fit> for Framing {
    fn from(fit: Fit) -> Self {
        Self { fit, at_corner: false }
    }
}

impl Framing {
    /// The ways in which programs round it. Ours is the first.
    pub fn cuts(self, source: [usize; 2], input: [usize; 2]) -> Vec<Cut> {
        let [sides, wanted] = [source, input].map(|pair| pair.map(|side| side as f64));
        let (shorter, least) = (sides[0].min(sides[1]), wanted[0].min(wanted[1]));
        let to_shorter = |short: f64| sides.map(|side| short * side / shorter);
        let inside = (wanted[0] / sides[0]).min(wanted[1] / sides[1]);
        // The resized image's sizes before they are rounded, of which the last is the truest.
        let (ours, sizes, fill) = match self.fit {
            Fit::Stretch => return vec![Cut::After(Placement::stretched(input))],
            Fit::Crop(fraction) => {
                let short = least / fraction;
                let sizes = [short.floor(), short.round(), short].map(to_shorter).to_vec();
                (Placement::cropped(source, input, fraction).ok(), sizes, 0)
            }
            Fit::Trim(fraction) => (None, vec![wanted.map(|side| side / fraction)], 0),
            Fit::Window => (None, vec![sides], 0),
            Fit::Letterbox(fill) => {
                let ours = Placement::letterboxed(source, input, fill);
                (Some(ours), vec![sides.map(|side| side * inside)], fill)
            }
        };
        let roundings: [fn(f64) -> f64; 3] =
            [f64::trunc, f64::round_ties_even, |it| it.abs().ceil().copysign(it)];
        let whole =
            |size: [f64; 2], round: fn(f64) -> f64| size.map(|it| round(it).max(1.0) as usize);
        let placed = |resized: [usize; 2], part: [usize; 2], round: fn(f64) -> f64| {
            let half =
                |axis: usize| round((resized[axis] as f64 - part[axis] as f64) / 2.0) as isize;
            let offset = if self.at_corner { [0; 2] } else { [half(0), half(1)] };
            Placement { resized, offset, fill }
        };
        let after = iproduct!(&sizes[..sizes.len().min(2)], roundings, roundings)
            .map(|(&size, round, halve)| placed(whole(size, round), input, halve));
        let truest = sizes[sizes.len() - 1];
        let part =
            [0, 1].map(|axis| (wanted[axis] * sides[axis] / truest[axis] * 1e6).round() / 1e6);
        let before = iproduct!(roundings, roundings).map(|(round, halve)| {
            Cut::Before(whole(part, round), placed(source, whole(part, round), halve))
        });
        let after = ours.filter(|_| !self.at_corner).into_iter().chain(after).map(Cut::After);
        let mut cuts = Vec::new();
        for cut in after.chain(before.filter(|_| self.fit != Fit::Window)) {
            if !cuts.contains(&cut) {
                cuts.push(cut);
            }
        }
        cuts
    }

    /// The same kind of crop, of an image that is resized to so many pixels `more`.
    pub fn widened(self, input: [usize; 2], more: isize) -> Option<Self> {
        let (Fit::Crop(fraction) | Fit::Trim(fraction)) = self.fit else { return None };
        let short = |fraction| resize::shorter_side(input[0], input[1], fraction);
        let wanted = short(fraction).checked_add_signed(more).filter(|&it| it >= short(1.0))?;
        let exact = short(1.0) as f64 / wanted as f64;
        let decimals = [1e3, 1e4, 1e6].map(|scale| (exact * scale).floor() / scale);
        let fraction = decimals.into_iter().find_or_last(|&it| short(it) == wanted)?;
        let fit = if matches!(self.fit, Fit::Crop(_)) { Fit::Crop } else { Fit::Trim };
        Some(Self { fit: fit(fraction), ..self })
    }
}

impl Cut {
    /// Red, green and blue of each pixel of the input.
    pub fn apply(self, picture: &Picture, input: [usize; 2], method: Method) -> Option<Vec<f32>> {
        let pixels = match self {
            Self::After(placement) => resize::fit(picture, input, placement, method),
            Self::Before(part @ [width, height], placement) => {
                boardcheck_pixels::ensure_size(width, height).ok()?;
                let Ok(Pixels::Whole(pixels)) = resize::fit(picture, part, placement, method)
                else {
                    return None;
                };
                let part = Picture { width, height, channels: picture.channels, pixels };
                resize::fit(&part, input, Placement::stretched(input), method)
            }
        };
        let values = pixels.ok()?.into_f32();
        Some(match picture.channels {
            1 => values.into_iter().map(|grey| [grey; 3]).collect_vec().into_flattened(),
            _ => values,
        })
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fit {
            Fit::Stretch => write!(formatter, "stretch"),
            Fit::Crop(fraction) => write!(formatter, "crop {fraction}"),
            Fit::Trim(fraction) => write!(formatter, "{fraction} of each side, stretched"),
            Fit::Window => write!(formatter, "cut out without resizing"),
            Fit::Letterbox(level) => write!(formatter, "letterbox {level}"),
        }?;
        formatter.write_str(if self.at_corner { ", at the top left" } else { "" })
    }
}
