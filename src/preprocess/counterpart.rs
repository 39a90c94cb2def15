//! One array or table for two models that take the same values in other layouts.

use anyhow::{Result, bail};
use boardcheck_settings::Side;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::options::AXES;
use super::{Normalization, long_axes};

/// The other model of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counterpart {
    pub case_shape: Vec<usize>,
    pub is_reference: bool,
    pub rows: RowOrder,
}

/// In which model's layout a flat row lists its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowOrder {
    Unknown,
    Own,
    Counterparts,
}

impl Counterpart {
    /// Whether it takes the axes of `case_shape` in another order.
    pub fn differs_in_layout(&self, case_shape: &[usize]) -> bool {
        let [theirs, own] = [&self.case_shape, case_shape].map(long_axes);
        theirs != own && theirs.iter().sorted().eq(own.iter().sorted())
    }

    /// The axes that make its tensor one of `case_shape`, if cases of shape `stored` are its own
    /// once they are reordered by `given`.
    pub(super) fn turn(
        &self,
        stored: &[usize],
        given: Option<&[usize]>,
        case_shape: &[usize],
    ) -> Result<Option<Vec<usize>>> {
        let [theirs, own] = [&self.case_shape, case_shape].map(long_axes);
        let turn = moved_channels(&theirs, &own);
        if stored != [own.iter().product::<usize>()] {
            // A raw file has no shape of its own. It gets a model's, with the axis for the batch.
            let is_shaped = stored.len() <= self.case_shape.len();
            let stored = long_axes(stored);
            let reordered = given.map_or(Some(stored.clone()), |axes| picked(&stored, axes));
            return Ok(turn.filter(|_| is_shaped && reordered == Some(theirs)));
        }
        let (own_side, their_side) =
            if self.is_reference { (Side::B, Side::A) } else { (Side::A, Side::B) };
        let flag = |side, axes: Option<Vec<usize>>| match axes {
            Some(axes) => format!("{} {}", AXES.of(Some(side)), axes.iter().join(",")),
            None => AXES.of(Some(side)).to_string(),
        };
        match (self.rows, turn) {
            (RowOrder::Own, _) => Ok(None),
            (RowOrder::Counterparts, Some(turn)) => Ok(Some(turn)),
            (_, turn) => bail!(
                "this model takes cases of shape {own:?} and the other {theirs:?}, and nothing shows \
                 in which order a row lists its values: give {} if it is this model's, or {} if it \
                 is the other's. To fill both shapes alike, give {}",
                flag(their_side, moved_channels(&own, &theirs)),
                flag(own_side, turn),
                flag(own_side, Some((0..own.len()).collect()))
            ),
        }
    }

    /// Reorders a mean and a deviation for each column as `turn` does the columns.
    pub(super) fn turn_columns(&self, normalization: &mut Normalization, turn: &[usize]) {
        let shape = long_axes(&self.case_shape);
        for list in [&mut normalization.mean, &mut normalization.std] {
            if let Ok(array) = ndarray::ArrayViewD::from_shape(shape.clone(), list) {
                *list = array.permuted_axes(turn.to_vec()).iter().copied().collect();
            }
        }
    }
}

/// Converters move the channels between the first place and the last, and keep the order of the rest.
fn moved_channels(from: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    let count = from.len();
    let rotated = |by: usize| (0..count).map(|axis| (axis + by) % count).collect_vec();
    let both = [1, count.saturating_sub(1)].map(rotated);
    both.into_iter().find(|axes| picked(from, axes).as_deref() == Some(to))
}

/// The items of `list` at `places`.
pub(super) fn picked(list: &[usize], places: &[usize]) -> Option<Vec<usize>> {
    places.iter().map(|&place| list.get(place).copied()).collect()
}
