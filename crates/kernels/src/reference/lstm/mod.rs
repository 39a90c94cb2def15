//! LSTM layers, with LiteRT's variants: peepholes, layer normalization, a projection, and an input
//! gate that is coupled to the forget gate.
//!
//! The gates' weights are stacked into one matrix: forget, cell, output, and input unless it is coupled.

mod fixed_point;
pub mod float;
pub mod integer;

const FORGET: usize = 0;
const CELL: usize = 1;
const OUTPUT: usize = 2;
const INPUT: usize = 3;

/// The sizes of a layer.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub steps: usize,
    pub batch: usize,
    pub cells: usize,
    /// Values in the hidden state: as many as cells, unless there is a projection.
    pub outputs: usize,
    /// Whether the first axis of the input and the output is time, and not the batch.
    pub time_major: bool,
}

impl Sizes {
    /// The row of the input and the output that belongs to a step of one sequence.
    fn row(&self, step: usize, sequence: usize) -> usize {
        if self.time_major { step * self.batch + sequence } else { sequence * self.steps + step }
    }

    /// Copies the hidden state into the output's rows for `step`.
    fn emit<T: Copy>(&self, step: usize, hidden: &[T], output: &mut [T]) {
        for (sequence, hidden) in hidden.chunks(self.outputs).enumerate() {
            output[self.row(step, sequence) * self.outputs..][..self.outputs]
                .copy_from_slice(hidden);
        }
    }
}
