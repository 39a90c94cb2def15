//! Turns samples into a model's input tensor.

mod image;
mod levels;
mod options;
mod resize;
mod row;
mod shape;
mod steps;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};

use self::image::ImagePlan;
pub use self::options::{Layout, Normalize, PreprocessOptions, Resampler};
pub use self::steps::{ImageSteps, Preprocessing};
use crate::sample::Sample;
use crate::tensor::{self, Tensor, TensorInfo};

/// Prepares input tensors for one model. Threads share it.
#[derive(Debug)]
pub struct Preprocessor {
    input: TensorInfo,
    batch: usize,
    /// The input's shape without its batch axis.
    case_shape: Vec<usize>,
    /// Absent for rows.
    images: Option<ImagePlan>,
    preprocessing: Preprocessing,
    notes: Vec<String>,
}

impl Preprocessor {
    /// Makes the choices that `options` leave open, and checks that samples like `example` fit
    /// `input`, which takes `batch` cases. `model_normalization` is the model's own mean and deviation.
    pub fn new(
        options: &PreprocessOptions,
        input: &TensorInfo,
        batch: usize,
        model_normalization: Option<&(Vec<f32>, Vec<f32>)>,
        example: &Sample,
    ) -> Result<Self> {
        options.validate()?;
        let size = tensor::byte_size(&input.shape, input.element_type.size())?;
        ensure!(size > 0, "{} holds no values: set its shape with --input-shape", describe(input));
        let case_shape = match input.shape.split_first() {
            Some((&first, rest)) if first == batch => rest.to_vec(),
            _ if batch == 1 => input.shape.clone(),
            _ => bail!("{} does not start with an axis for its {batch} cases", describe(input)),
        };
        let mut notes = Vec::new();
        // An array of pixels is preprocessed when a flag asks for that.
        let pixels = as_image(example).filter(|_| !options.flags().is_empty());
        let images = match pixels.as_ref().unwrap_or(example) {
            Sample::Image(picture) => Some(ImagePlan::new(
                options,
                input,
                &case_shape,
                model_normalization,
                picture,
                &mut notes,
            )?),
            Sample::Row(row) => {
                row::check_options(options)?;
                row::prepare(row, input, &case_shape)?;
                notes.extend(row::note(row, input));
                None
            }
        };
        let preprocessing = images
            .as_ref()
            .map_or(Preprocessing::Rows, |plan| Preprocessing::Image(plan.steps.clone()));
        Ok(Self { input: input.clone(), batch, case_shape, images, preprocessing, notes })
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        &self.preprocessing
    }

    /// What the user should hear, such as a conversion from float64.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// One case's share of the input tensor, as native-endian bytes.
    pub fn prepare(&self, sample: &Sample) -> Result<Vec<u8>> {
        let pixels = self.images.as_ref().and_then(|_| as_image(sample));
        match (pixels.as_ref().unwrap_or(sample), &self.images) {
            (Sample::Image(picture), Some(plan)) => plan.prepare(picture),
            (Sample::Row(row), None) => row::prepare(row, &self.input, &self.case_shape),
            _ => bail!("the data mixes images and rows: run each kind on its own"),
        }
    }

    /// The share of the sample's values that the input's quantization range clips.
    pub fn saturation(&self, sample: &Sample) -> Result<f64> {
        match (sample, &self.images) {
            (Sample::Image(picture), Some(plan)) => plan.saturation(picture),
            _ => Ok(0.0),
        }
    }

    /// The input tensor for 1 to `batch` prepared cases. The last one fills a short batch.
    pub fn batch(&self, cases: &[Vec<u8>]) -> Result<Tensor> {
        let TensorInfo { element_type, shape, .. } = &self.input;
        match cases {
            [only] if self.batch == 1 => Tensor::from_bytes(*element_type, shape, only),
            [.., last] if cases.len() <= self.batch => {
                let filled = cases.iter().chain(std::iter::repeat(last)).take(self.batch);
                let slices: Vec<&[u8]> = filled.map(Vec::as_slice).collect();
                Tensor::from_bytes(*element_type, shape, &slices.concat())
            }
            _ => bail!("a batch holds 1 to {} cases, not {}", self.batch, cases.len()),
        }
    }
}

/// A row that holds pixels, as an image.
fn as_image(sample: &Sample) -> Option<Sample> {
    let Sample::Row(row) = sample else { return None };
    row::as_picture(row).map(Sample::Image)
}

/// The input as messages name it.
fn describe(input: &TensorInfo) -> String {
    format!("input '{}' ({} {:?})", input.name, input.element_type, input.shape)
}
