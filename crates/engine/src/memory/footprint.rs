//! What a model needs on any runtime: its file, its weights, and the tensors that are alive at once.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{onnx, tflite};
use crate::model::{Format, ModelFile, TensorOptions};

/// A model's sizes, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// The model's file and its data files.
    pub file_bytes: u64,
    /// The constant tensors. `None` for a format that only a worker reads.
    pub weight_bytes: Option<u64>,
    /// The most that is alive at one operator. `None` where the tensors' shapes are not known.
    pub activation_bytes: Option<u64>,
}

/// The memory at one operator, in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerMemory {
    /// The name of its first output.
    pub name: String,
    pub operator: String,
    /// The constants that it reads.
    pub weight_bytes: u64,
    pub output_bytes: u64,
    /// Its inputs and outputs, the tensors that wait for later operators, and the most that is
    /// alive inside it if it is a branch or a loop.
    pub activation_bytes: u64,
}

/// A graph in running order. Tensors are named by their index in `tensor_bytes`.
#[derive(Default)]
pub(crate) struct Schedule {
    pub tensor_bytes: Vec<u64>,
    pub steps: Vec<Step>,
    /// Outputs and state, which outlive the inference.
    pub kept: Vec<usize>,
}

/// An operator, with the tensors that are no constants.
#[derive(Default)]
pub(crate) struct Step {
    pub name: String,
    pub operator: String,
    pub weight_bytes: u64,
    /// The most that is alive at once in the graphs that it runs.
    pub body_bytes: u64,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// The sizes of the model in `file`, found without an inference.
pub fn footprint(file: &ModelFile, options: &TensorOptions) -> Result<Footprint> {
    Ok(footprint_by_layer(file, options)?.0)
}

/// As [`footprint`], with the operators in running order if `activation_bytes` is known.
pub fn footprint_by_layer(
    file: &ModelFile,
    options: &TensorOptions,
) -> Result<(Footprint, Vec<LayerMemory>)> {
    let traced = || super::super::import(file, &TensorOptions { trace: true, ..options.clone() });
    let (weight_bytes, schedule) = match file.format {
        Format::Tflite => tflite::read(file, traced().ok()).map(|(sum, all)| (Some(sum), all))?,
        Format::Onnx => onnx::read(file, traced().ok()).map(|(sum, all)| (Some(sum), all))?,
        Format::Other => (None, None),
    };
    let layers = schedule.map(Schedule::layers).unwrap_or_default();
    let data_files = file.external_files().unwrap_or_default();
    let data_bytes = data_files.iter().flat_map(|path| path.metadata()).map(|file| file.len());
    let footprint = Footprint {
        file_bytes: total(data_bytes.chain([file.bytes.len() as u64])),
        weight_bytes,
        activation_bytes: layers.iter().map(|layer| layer.activation_bytes).max(),
    };
    Ok((footprint, layers))
}

/// A sum that a damaged file's sizes cannot overflow.
pub(crate) fn total(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}

pub(crate) fn tensor_bytes(shape: &[usize], element_bytes: usize) -> u64 {
    shape.iter().fold(element_bytes as u64, |bytes, &axis| bytes.saturating_mul(axis as u64))
}

impl Schedule {
    pub fn add_tensor(&mut self, bytes: u64) -> usize {
        self.tensor_bytes.push(bytes);
        self.tensor_bytes.len() - 1
    }

    pub fn peak(self) -> u64 {
        self.layers().iter().map(|layer| layer.activation_bytes).max().unwrap_or(0)
    }

    /// A tensor is alive from the operator that writes it, or else from the start, to its last use.
    fn layers(self) -> Vec<LayerMemory> {
        let mut lives: Vec<Option<(usize, usize)>> = vec![None; self.tensor_bytes.len()];
        for (at, step) in self.steps.iter().enumerate() {
            let read = step.inputs.iter().map(|&tensor| (tensor, 0));
            for (tensor, start) in read.chain(step.outputs.iter().map(|&tensor| (tensor, at))) {
                lives[tensor].get_or_insert((start, at)).1 = at;
            }
        }
        for &tensor in &self.kept {
            lives[tensor].iter_mut().for_each(|life| life.1 = self.steps.len() - 1);
        }
        let mut changes = vec![0_i128; self.steps.len() + 1];
        for (life, &bytes) in lives.into_iter().zip(&self.tensor_bytes) {
            let Some((first, last)) = life else { continue };
            changes[first] += i128::from(bytes);
            changes[last + 1] -= i128::from(bytes);
        }
        let mut alive = 0;
        let layer = |(step, change): (Step, i128)| {
            alive += change;
            LayerMemory {
                name: step.name,
                operator: step.operator,
                weight_bytes: step.weight_bytes,
                output_bytes: total(step.outputs.iter().map(|&tensor| self.tensor_bytes[tensor])),
                activation_bytes: u64::try_from(alive + i128::from(step.body_bytes))
                    .unwrap_or(u64::MAX),
            }
        };
        self.steps.into_iter().zip(changes).map(layer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_counts_until_its_last_use() {
        let alive = |kept: &[usize], steps: &[(&[usize], usize)]| {
            let step = |&(inputs, output): &(&[usize], usize)| Step {
                inputs: inputs.to_vec(),
                outputs: vec![output],
                ..Step::default()
            };
            let schedule = Schedule {
                tensor_bytes: vec![1, 10, 100, 1000, 10_000],
                steps: steps.iter().map(step).collect(),
                kept: kept.to_vec(),
            };
            Vec::from_iter(schedule.layers().iter().map(|layer| layer.activation_bytes))
        };
        assert_eq!(alive(&[3], &[(&[0], 1), (&[1], 2), (&[2], 3)]), [11, 110, 1100]);
        // A skip connection, an early output, and state.
        assert_eq!(alive(&[3], &[(&[0], 1), (&[1], 2), (&[2, 0], 3)]), [11, 111, 1101]);
        assert_eq!(alive(&[1, 3], &[(&[0], 1), (&[1], 2), (&[2], 3)]), [11, 110, 1110]);
        assert_eq!(alive(&[4], &[(&[0], 1), (&[1, 4], 2), (&[2], 3)]), [10_011, 10_110, 11_100]);
    }
}
