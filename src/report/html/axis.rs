//! A plot's axis, linear or logarithmic as its values ask, with ticks at round numbers.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

const MAX_TICKS: usize = 7;
/// Bounds on what is drawn, which keep a damaged file's figures from overflowing.
const LARGEST: f64 = 1e12;
const SMALLEST: f64 = 1e-9;

/// What an axis shows, and how.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    Linear(&'static str),
    FromZero(&'static str),
    Log(&'static str),
    /// Whole numbers from a first to a last, whichever of them have a mark.
    Whole(&'static str, f64, f64),
    /// No ticks: each row of the plot has its own caption.
    Rows,
}

impl Scale {
    pub fn title(self) -> String {
        match self {
            Self::Linear(title) | Self::FromZero(title) | Self::Whole(title, ..) => title.into(),
            Self::Log(title) => format!("{title}, log scale"),
            Self::Rows => String::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Axis {
    is_log: bool,
    /// Of the logarithms, on a logarithmic axis.
    span: Range<f64>,
    ticks: Vec<f64>,
}

impl Axis {
    /// An axis that holds all `values`, with a margin.
    pub fn fit(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let is_log = matches!(scale, Scale::Log(_));
        let positions = values.map(|value| position(value, is_log));
        let (low, high) = positions.minmax().into_option().unwrap_or((0.0, 1.0));
        let margin = |least: f64| ((high - low) * 0.06).max(least);
        let span = match scale {
            Scale::Whole(_, first, last) => first - 0.3..last + 0.3,
            Scale::Rows => low - 0.3..high + 0.3,
            Scale::FromZero(_) => 0.0..(high * 1.05).max(SMALLEST),
            Scale::Log(_) => low - margin(0.05)..high + margin(0.05),
            Scale::Linear(_) => {
                let margin = margin((high.abs() * 0.002).max(0.01));
                low - margin..high + margin
            }
        };
        let ticks = match scale {
            Scale::Rows => Vec::new(),
            Scale::Log(_) => log_ticks(&span),
            Scale::Whole(..) => {
                even_ticks(span.clone()).into_iter().filter(|tick| tick.fract() == 0.0).collect()
            }
            _ => even_ticks(span.clone()),
        };
        Self { is_log, span, ticks }
    }
}

fn position(value: f64, is_log: bool) -> f64 {
    let value = if value.is_nan() { 0.0 } else { value.clamp(-LARGEST, LARGEST) };
    if is_log { value.max(SMALLEST).log10() } else { value }
}

fn even_ticks(range: Range<f64>) -> Vec<f64> {
    RangedCoordf64::from(range).key_points(MAX_TICKS)
}

/// 1, 2 and 5 in each decade, or fewer where they would crowd.
fn log_ticks(span: &Range<f64>) -> Vec<f64> {
    let ticks = |steps: &[f64]| {
        let decades = span.start.floor() as i32..=span.end.ceil() as i32;
        let all = decades.cartesian_product(steps).map(|(decade, step)| step * 10f64.powi(decade));
        all.filter(|tick| span.contains(&tick.log10())).collect_vec()
    };
    let (fine, coarse) = (ticks(&[1.0, 2.0, 5.0]), ticks(&[1.0]));
    match fine.len() {
        ..3 => even_ticks(10f64.powf(span.start)..10f64.powf(span.end)),
        3..=MAX_TICKS => fine,
        _ => coarse.iter().copied().step_by(coarse.len().div_ceil(MAX_TICKS).max(1)).collect(),
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.span.clone()).map(&position(*value, self.is_log), pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        let value = |end: f64| if self.is_log { 10f64.powf(end) } else { end };
        value(self.span.start)..value(self.span.end)
    }
}

impl ValueFormatter<f64> for Axis {
    fn format(value: &f64) -> String {
        format!("{:.6}", value + 0.0).trim_end_matches('0').trim_end_matches('.').into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_axis_has_round_ticks_and_even_decades() {
        let labels = |low, high| {
            let axis = Axis::fit(Scale::Log(""), [low, high].into_iter());
            axis.ticks.iter().map(<Axis as ValueFormatter<f64>>::format).join(" ")
        };
        assert_eq!(labels(0.01, 0.1), "0.01 0.02 0.05 0.1");
        assert_eq!(labels(1.0, 1000.0), "1 10 100 1000");
        let axis = Axis::fit(Scale::Log(""), [1.0, 100.0].into_iter());
        assert!((axis.map(&10.0, (0, 1000)) - 500).abs() <= 1);
    }

    #[test]
    fn any_values_give_a_usable_axis() {
        let strange = [0.0, -1.0, 1e-300, 3.0, 1e300, f64::NAN, f64::INFINITY];
        for scale in [Scale::Linear(""), Scale::FromZero(""), Scale::Log("")] {
            for (one, other) in strange.into_iter().cartesian_product(strange) {
                let axis = Axis::fit(scale, [one, other].into_iter());
                assert!(
                    axis.span.start < axis.span.end && axis.ticks.len() <= 2 * MAX_TICKS,
                    "{axis:?}"
                );
            }
        }
    }
}
