//! Reorders the axes of a row or a clip and scales its values, before it meets the input's encoding.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::{MEAN, STD, VALUES};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::options::AXES;
use super::row::{Meaning, RowPlan};
use super::{Normalization, Normalize, PreprocessOptions, ValueKind, describe};
use crate::tensor::{ElementType, Tensor, Values};

/// What is done to a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowSteps {
    pub values: Option<ValueKind>,
    /// As for NumPy's `transpose`, without the axes of length 1.
    pub axes: Option<Vec<usize>>,
    pub normalization: Option<Normalization>,
}

impl RowSteps {
    /// Those that `options` ask for, if any. The names for pixels are not among them.
    pub(super) fn of(options: &PreprocessOptions, axes: Option<&[usize]>) -> Option<Self> {
        let is_for_pixels = options.normalize.is_some_and(|it| Normalize::OF_PIXELS.contains(&it));
        let normalization = options.normalization().filter(|_| !is_for_pixels);
        let steps = Self { values: options.values, axes: axes.map(Vec::from), normalization };
        Some(steps).filter(|it| it.axes.is_some() || it.normalization.is_some())
    }

    pub(super) fn apply<'a>(&self, row: &'a Tensor, plan: &RowPlan) -> Result<Cow<'a, Tensor>> {
        let row = match &self.axes {
            Some(axes) => Cow::Owned(transposed(row, axes, plan)?),
            None => Cow::Borrowed(row),
        };
        match &self.normalization {
            Some(normalization) => scaled(&row, normalization, plan).map(Cow::Owned),
            None => Ok(row),
        }
    }
}

impl fmt::Display for RowSteps {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = [
            self.values.map(|values| format!("{values} values")),
            self.axes.as_ref().map(|axes| format!("axes {}", axes.iter().join(","))),
            self.normalization.as_ref().map(Normalization::in_words),
        ];
        formatter.write_str(&steps.into_iter().flatten().join(", "))
    }
}

pub fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&axis| axis != 1).collect()
}

/// A flat row is read in the shape that `axes` turn into the input's.
pub(super) fn transposed(row: &Tensor, axes: &[usize], plan: &RowPlan) -> Result<Tensor> {
    let (mut stored, wanted) = (long_axes(&row.shape), long_axes(&plan.case_shape));
    if stored == [wanted.iter().product::<usize>()] && wanted.len() == axes.len() {
        stored = axes.iter().zip(&wanted).sorted().map(|(_, &length)| length).collect();
    }
    ensure!(
        stored.len() == axes.len(),
        "{AXES} lists {} axes, but the data's cases have shape {:?} and the model takes {:?}: list \
         only the axes of one case that are longer than 1",
        axes.len(),
        row.shape,
        plan.case_shape
    );
    let shape = axes.iter().map(|&axis| stored[axis]).collect_vec();
    stored.push(row.element_type().size());
    let order = axes.iter().copied().chain([axes.len()]).collect_vec();
    let bytes = ndarray::ArrayViewD::from_shape(stored, row.bytes())?.permuted_axes(order);
    let shape = if wanted.len() == 1 { vec![shape.iter().product()] } else { shape };
    Tensor::from_bytes(row.element_type(), &shape, &bytes.iter().copied().collect_vec())
}

fn scaled(row: &Tensor, normalization: &Normalization, plan: &RowPlan) -> Result<Tensor> {
    let from = row.element_type();
    ensure!(
        plan.meaning(from)? == Meaning::Real && plan.values != Some(ValueKind::Unshifted),
        "{normalization} scales real values, and the {from} data is taken as quantized already: add \
         {VALUES} real, or leave the scaling out"
    );
    let mut values = match &row.values {
        Values::Float64(values) => values.clone(),
        _ => row.dequantized(None).into_iter().map(f64::from).collect(),
    };
    if normalization.is_per_case() {
        let (mean, deviation) = mean_and_deviation(values.iter().copied());
        let deviation = if deviation > 0.0 { deviation } else { 1.0 };
        values.iter_mut().for_each(|value| *value = (*value - mean) / deviation);
    } else {
        let along = |flag, list| {
            for_each_value(list, &plan.case_shape).with_context(|| {
                format!(
                    "{flag} has {} values, but {} takes one, one for each of its values, or one for \
                     each place along an axis",
                    list.len(),
                    describe(&plan.input)
                )
            })
        };
        let (means, stds) = (along(MEAN, &normalization.mean)?, along(STD, &normalization.std)?);
        for (value, mean, std) in itertools::izip!(&mut values, means, stds) {
            *value = (*value - mean) / std;
        }
    }
    let values = match from {
        ElementType::Float64 => Values::Float64(values),
        _ => Values::Float32(values.into_iter().map(|value| value as f32).collect()),
    };
    Ok(Tensor { shape: row.shape.clone(), values })
}

/// Repeats `list` so that it runs along the last axis of `shape` that has its length.
fn for_each_value<'a>(
    list: &'a [f32],
    shape: &[usize],
) -> Option<impl Iterator<Item = f64> + use<'a>> {
    let stride = match list.len() {
        length if length == 1 || length == shape.iter().product::<usize>() => 1,
        length => shape[shape.iter().rposition(|&axis| axis == length)? + 1..].iter().product(),
    };
    Some(list.iter().flat_map(move |&one| std::iter::repeat_n(f64::from(one), stride)).cycle())
}

/// The deviation is the population's, as in scikit-learn and TensorFlow. NaN does not count.
pub fn mean_and_deviation(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let values = values.filter(|value| value.is_finite());
    let count = values.clone().count().max(1) as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}
