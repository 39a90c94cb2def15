//! The LSTM layers of float and dynamic-range models.

use std::f32::consts::LOG2_E;

use super::{CELL, FORGET, INPUT, OUTPUT, Sizes};
use crate::FloatConv;
use crate::reference::hybrid::HybridConv;
use crate::reference::steps::LN_2;
use crate::vectorized;

/// A fully connected layer from floats to floats.
pub enum Dense {
    Float(FloatConv),
    Hybrid(HybridConv),
}

impl Dense {
    pub fn run(&self, input: &[f32], output: &mut [f32]) {
        match self {
            Self::Float(layer) => layer.run_then(input, output, None),
            Self::Hybrid(layer) => layer.run(input, output),
        }
    }
}

/// A function of each value.
#[derive(Clone, Copy)]
pub enum Activation {
    Logistic,
    Tanh,
    Clamp([f32; 2]),
}

impl Activation {
    #[inline(always)]
    pub fn apply(self, values: &mut [f32]) {
        match self {
            Self::Logistic => values.iter_mut().for_each(
                #[inline(always)]
                |x| *x = 1.0 / (2.0 + exp_minus_one(-*x)),
            ),
            Self::Tanh => values.iter_mut().for_each(
                #[inline(always)]
                |x| {
                    let grown = exp_minus_one(2.0 * *x);
                    *x = grown / (grown + 2.0);
                },
            ),
            Self::Clamp([min, max]) => values.iter_mut().for_each(|x| *x = x.clamp(min, max)),
        }
    }
}

/// `e^x - 1`, within a few units of the last place up to 87. Loops over it vectorize.
#[inline(always)]
fn exp_minus_one(x: f32) -> f32 {
    // Adding 1.5 * 2^23 leaves a rounded integer in the low bits.
    const SHIFTER: f32 = 12_582_912.0;
    let x = x.clamp(-87.0, 87.0);
    let shifted = x * LOG2_E + SHIFTER;
    let rest = x - (shifted - SHIFTER) * LN_2[0] - (shifted - SHIFTER) * LN_2[1];
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    let tail = 1.0 / 120.0 + rest * (1.0 / 720.0 + rest * (1.0 / 5040.0));
    let series =
        rest + rest * rest * (0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0 + rest * tail)));
    power * series + (power - 1.0)
}

/// What a gate has besides its rows of the stacked matrices. Each list has a value per cell.
pub struct Gate {
    pub peephole: Option<Vec<f32>>,
    /// The coefficients and the bias of a layer normalization.
    pub normalization: Option<[Vec<f32>; 2]>,
}

impl Gate {
    #[inline(always)]
    fn open(&self, sums: &mut [f32], cell: &[f32], activation: Activation) {
        if let Some(weights) = &self.peephole {
            sums.iter_mut().zip(weights.iter().zip(cell)).for_each(|(sum, (w, c))| *sum += w * c);
        }
        if let Some([coefficients, bias]) = &self.normalization {
            let count = sums.len() as f32;
            let mean = sums.iter().sum::<f32>() / count;
            let variance = sums.iter().map(|sum| (sum - mean) * (sum - mean)).sum::<f32>() / count;
            let factor = (variance + 1e-8).sqrt().recip();
            for (sum, (coefficient, bias)) in sums.iter_mut().zip(coefficients.iter().zip(bias)) {
                *sum = (*sum - mean) * factor * coefficient + bias;
            }
        }
        activation.apply(sums);
    }
}

pub struct FloatLstm {
    pub sizes: Sizes,
    /// Takes all steps at once, and adds the bias unless the gates normalize.
    pub input: Dense,
    pub recurrent: Dense,
    pub gates: Vec<Gate>,
    pub activation: Activation,
    /// The greatest size of a cell's value.
    pub cell_clip: f32,
    /// Clamps its own output.
    pub projection: Option<Dense>,
}

impl FloatLstm {
    /// Takes the state `hidden` and `cell` through all steps.
    pub fn run(&self, input: &[f32], hidden: &mut [f32], cell: &mut [f32], output: &mut [f32]) {
        let Sizes { steps, batch, cells, .. } = self.sizes;
        let width = self.gates.len() * cells;
        let (mut from_input, mut sums) =
            (vec![0.0; steps * batch * width], vec![0.0; batch * width]);
        let mut gated = vec![0.0; batch * cells];
        self.input.run(input, &mut from_input);
        for step in 0..steps {
            self.recurrent.run(hidden, &mut sums);
            let states = cell.chunks_mut(cells).zip(gated.chunks_mut(cells));
            for (sequence, (sums, (cell, gated))) in sums.chunks_mut(width).zip(states).enumerate()
            {
                let terms = &from_input[self.sizes.row(step, sequence) * width..];
                vectorized(
                    #[inline(always)]
                    || {
                        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                        self.step(sums, cell, gated);
                    },
                );
            }
            match &self.projection {
                Some(projection) => projection.run(&gated, hidden),
                None => hidden.copy_from_slice(&gated),
            }
            self.sizes.emit(step, hidden, output);
        }
    }

    #[inline(always)]
    fn step(&self, sums: &mut [f32], cell: &mut [f32], gated: &mut [f32]) {
        let (forget, rest) = sums.split_at_mut(cell.len());
        let (update, rest) = rest.split_at_mut(cell.len());
        let (output, input) = rest.split_at_mut(cell.len());
        self.gates[FORGET].open(forget, cell, Activation::Logistic);
        self.gates[CELL].open(update, cell, self.activation);
        match self.gates.get(INPUT) {
            Some(gate) => {
                gate.open(input, cell, Activation::Logistic);
                update.iter_mut().zip(input).for_each(|(update, input)| *update *= *input);
            }
            None => {
                update.iter_mut().zip(&*forget).for_each(|(update, kept)| *update *= 1.0 - kept)
            }
        }
        for (cell, (kept, update)) in cell.iter_mut().zip(forget.iter().zip(update)) {
            *cell = (*cell * kept + *update).clamp(-self.cell_clip, self.cell_clip);
        }
        self.gates[OUTPUT].open(output, cell, Activation::Logistic);
        gated.copy_from_slice(cell);
        self.activation.apply(gated);
        gated.iter_mut().zip(output).for_each(|(gated, output)| *gated *= *output);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activations_keep_nearly_all_digits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let x = (rng.f32() - 0.5) * 2_f32.powi(rng.i32(-20..8));
            let real = f64::from(x);
            for (activation, expected) in [
                (Activation::Tanh, real.tanh()),
                (Activation::Logistic, 1.0 / (1.0 + (-real).exp())),
            ] {
                let mut values = [x, f32::NAN];
                activation.apply(&mut values);
                assert!(
                    (f64::from(values[0]) / expected - 1.0).abs() < 5e-7 && values[1].is_nan(),
                    "{x}"
                );
            }
        }
    }
}
