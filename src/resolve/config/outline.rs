//! A model's shapes and size, as its file declares them.

use super::Config;
use crate::model::{Description, TensorOptions};
use crate::preprocess::StatedSteps;

/// Converters fold and add a few constants, so the forms of one model differ by up to this share.
const FOLDED: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Outline {
    /// Of the input that images feed. `None` is an open size.
    input: Vec<Option<usize>>,
    /// Whether the files settled sizes of `input`.
    is_sized: bool,
    /// The values that each output has for a case, where that is declared.
    widths: Vec<Option<usize>>,
    parameters: u64,
}

impl Outline {
    pub fn of(description: &Description, tensors: &TensorOptions) -> Option<Self> {
        let Description { inputs, outputs, parameters, .. } = description;
        let named = inputs.iter().find(|port| Some(&port.name) == tensors.input_name.as_ref());
        let declared = named.or(inputs.first())?.shape.clone();
        let given = tensors.input_shape.as_ref().map(|it| it.iter().copied().map(Some).collect());
        let width = |shape: &[Option<usize>]| {
            let sizes = shape.get(1..).filter(|sizes| !sizes.is_empty())?;
            sizes.iter().try_fold(1_usize, |width, size| width.checked_mul((*size)?))
        };
        Some(Self {
            input: given.unwrap_or(declared),
            is_sized: false,
            widths: outputs.iter().map(|port| width(&port.shape)).collect(),
            parameters: *parameters,
        })
    }

    /// With the sizes that an image's input leaves open taken from `steps`.
    pub(super) fn sized_by(mut self, steps: &StatedSteps) -> Self {
        let Some([width, height]) = steps.sizes().next() else { return self };
        let stated = match self.input[..] {
            [_, a, b, c] if a.and(b).and(c).is_some() => return self,
            [_, _, _, Some(1 | 3)] => [height, width, 3],
            [_, _, _, _] => [steps.channels.unwrap_or(3), height, width],
            _ => return self,
        };
        for (size, stated) in self.input[1..].iter_mut().zip(stated) {
            size.get_or_insert(stated);
        }
        Self { is_sized: true, ..self }
    }

    pub(super) fn stated_shape(&self, batch: usize) -> Option<Vec<usize>> {
        self.is_sized.then(|| self.input.iter().map(|size| size.unwrap_or(batch)).collect())
    }

    pub fn case_shape(&self) -> Option<Vec<usize>> {
        self.input.get(1..)?.iter().copied().collect()
    }

    /// Whether the two have about as many weights, as a model has after it is converted or quantized.
    pub fn is_form_of(&self, other: &Self) -> bool {
        let most = self.parameters.max(other.parameters) as f64;
        self.parameters.abs_diff(other.parameters) as f64 <= FOLDED * most
    }

    /// Whether nothing that it declares contradicts the files.
    pub(super) fn fits(&self, Config { classes, steps, .. }: &Config) -> bool {
        let has_classes = classes.as_ref().is_none_or(|classes| {
            let fits = |width| width == classes.count || (width, classes.count) == (1, 2);
            self.widths.iter().any(|width| width.is_none_or(fits))
        });
        let takes = |[width, height]: [usize; 2]| {
            let is = |sides: &[Option<usize>]| {
                sides.iter().zip([height, width]).all(|(own, side)| own.is_none_or(|it| it == side))
            };
            self.input.get(1..).is_none_or(|sizes| sizes.windows(2).any(is))
        };
        has_classes && (steps.sizes().next().is_none() || steps.sizes().any(takes))
    }
}
