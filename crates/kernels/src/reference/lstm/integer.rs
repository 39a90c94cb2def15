//! The LSTM layers of int8 models, whose gates and cells have 16 bits.

use std::sync::LazyLock;

pub use super::fixed_point::CurveTable;
use super::fixed_point::{ONE, saturate};
use super::{CELL, FORGET, INPUT, OUTPUT, Sizes};
use crate::SumConv;
use crate::quant::{Multiplier, OutputRange, rounding_shift_right};
use crate::reference::fixed_point::inverse_root;
use crate::vectorized;

static LOGISTIC: LazyLock<CurveTable> = LazyLock::new(CurveTable::logistic);
static TANH: LazyLock<CurveTable> = LazyLock::new(|| CurveTable::tanh(3));

/// What a gate has besides its rows of the stacked matrices. Each list has a value per cell.
pub struct Gate {
    pub input_factor: Multiplier,
    pub recurrent_factor: Multiplier,
    /// Zero if the gate normalizes.
    pub bias: Vec<i32>,
    pub peephole: Option<(Vec<i16>, Multiplier)>,
    pub normalization: Option<Normalization>,
}

pub struct Normalization {
    pub coefficients: Vec<i16>,
    pub scale: f32,
    pub bias: Vec<i32>,
}

impl Normalization {
    /// Gives Q3.12 numbers. The mean carries ten more bits.
    fn apply(&self, values: &mut [i16]) {
        let count = values.len() as i64;
        let mean = values.iter().map(|&x| i64::from(x)).sum::<i64>() * 1024 / count;
        let squares: i64 = values.iter().map(|&x| i64::from(x).pow(2)).sum();
        let variance = ((squares * ((1 << 20) / count) - mean * mean) / (1 << 20)) as i32;
        let inverse = inverse_root(if variance < 1 { (1e4 * self.scale) as i32 } else { variance });
        let factor = Multiplier::new(f64::from(self.scale) * 4096.0);
        for (x, (&coefficient, &bias)) in
            values.iter_mut().zip(self.coefficients.iter().zip(&self.bias))
        {
            let normal = inverse.round_twice(1024 * i32::from(*x) - mean as i32);
            let weighted = normal.wrapping_mul(coefficient.into()).wrapping_add(bias);
            *x = saturate(factor.round_twice(rounding_shift_right(weighted, 10)));
        }
    }
}

impl Gate {
    /// Writes the gate's Q0.15 values, given its sums from the input and from the hidden state.
    #[inline(always)]
    fn open(
        &self,
        [input, recurrent]: [&[i32]; 2],
        cell: &[i16],
        table: &CurveTable,
        values: &mut [i16],
    ) {
        let add = |value: i16, term: i32| saturate(term.wrapping_add(value.into()));
        let sums = input.iter().zip(&self.bias).zip(recurrent);
        for (value, ((&input, &bias), &recurrent)) in values.iter_mut().zip(sums) {
            let first = saturate(self.input_factor.round_twice(input.wrapping_add(bias)));
            *value = add(first, self.recurrent_factor.round_twice(recurrent));
        }
        if let Some((weights, factor)) = &self.peephole {
            for (value, (&weight, &cell)) in values.iter_mut().zip(weights.iter().zip(cell)) {
                *value = add(*value, factor.round_twice(product(weight, cell)));
            }
        }
        if let Some(normalization) = &self.normalization {
            normalization.apply(values);
        }
        values.iter_mut().for_each(|value| *value = table.at(*value));
    }
}

pub struct Projection {
    pub weights: SumConv,
    pub bias: Vec<i32>,
    pub factor: Multiplier,
    pub range: OutputRange,
}

pub struct IntegerLstm {
    pub sizes: Sizes,
    /// Takes all steps at once.
    pub input: SumConv,
    pub input_zero_point: i32,
    pub recurrent: SumConv,
    pub hidden_zero_point: i32,
    pub gates: Vec<Gate>,
    /// From 0 to 6, with the hyperbolic tangent of such numbers.
    pub cell_integer_bits: i32,
    pub cell_tanh: CurveTable,
    pub cell_bounds: [i16; 2],
    /// From the output gate's product with the cell to 8 bits.
    pub gated_factor: Multiplier,
    pub gated_range: OutputRange,
    pub projection: Option<Projection>,
}

impl IntegerLstm {
    /// Takes the state `hidden` and `cell` through all steps.
    pub fn run(&self, input: &[i8], hidden: &mut [i8], cell: &mut [i16], output: &mut [i8]) {
        let Sizes { steps, batch, cells, .. } = self.sizes;
        let width = self.gates.len() * cells;
        let (mut from_input, mut sums) = (vec![0; steps * batch * width], vec![0; batch * width]);
        let (mut gates, mut gated, mut widened) =
            (vec![0; 3 * cells], vec![0; batch * cells], Vec::new());
        self.input.run(widen(input, self.input_zero_point, &mut widened), &mut from_input);
        for step in 0..steps {
            self.recurrent.run(widen(hidden, self.hidden_zero_point, &mut widened), &mut sums);
            let states = cell.chunks_mut(cells).zip(gated.chunks_mut(cells));
            for (sequence, (sums, (cell, gated))) in sums.chunks(width).zip(states).enumerate() {
                let terms = &from_input[self.sizes.row(step, sequence) * width..];
                vectorized(
                    #[inline(always)]
                    || self.step([terms, sums], &mut gates, cell, gated),
                );
            }
            match &self.projection {
                Some(Projection { weights, bias, factor, range }) => {
                    let mut sums = vec![0; hidden.len()];
                    weights
                        .run(widen(&gated, self.gated_range.zero_point, &mut widened), &mut sums);
                    for (hidden, (sum, &bias)) in
                        hidden.iter_mut().zip(sums.into_iter().zip(bias.iter().cycle()))
                    {
                        *hidden = range.value(factor.round_twice(sum.wrapping_add(bias))) as i8;
                    }
                }
                None => hidden.copy_from_slice(&gated),
            }
            self.sizes.emit(step, hidden, output);
        }
    }

    #[inline(always)]
    fn step(&self, sums: [&[i32]; 2], gates: &mut [i16], cell: &mut [i16], gated: &mut [i8]) {
        let cells = cell.len();
        let rows = |gate: usize| sums.map(|sums| &sums[gate * cells..]);
        let (forget, rest) = gates.split_at_mut(cells);
        let (update, input) = rest.split_at_mut(cells);
        self.gates[FORGET].open(rows(FORGET), cell, &LOGISTIC, forget);
        self.gates[CELL].open(rows(CELL), cell, &TANH, update);
        match self.gates.get(INPUT) {
            Some(gate) => gate.open(rows(INPUT), cell, &LOGISTIC, input),
            None => {
                input.iter_mut().zip(&*forget).for_each(|(input, kept)| *input = ONE as i16 - kept)
            }
        }
        let ([least, greatest], shift) = (self.cell_bounds, 15 + self.cell_integer_bits);
        for ((cell, &kept), (&input, &update)) in
            cell.iter_mut().zip(&*forget).zip(input.iter().zip(&*update))
        {
            let old = rounding_shift_right(product(kept, *cell), 15) as i16;
            let new = rounding_shift_right(product(input, update), shift) as i16;
            *cell = old.saturating_add(new).max(least).min(greatest);
        }
        let (output, squashed) = (forget, update);
        self.gates[OUTPUT].open(rows(OUTPUT), cell, &LOGISTIC, output);
        squashed
            .iter_mut()
            .zip(cell)
            .for_each(|(squashed, cell)| *squashed = self.cell_tanh.at(*cell));
        for (gated, (&output, &squashed)) in gated.iter_mut().zip(output.iter().zip(&*squashed)) {
            *gated =
                self.gated_range.value(self.gated_factor.round_twice(product(output, squashed)))
                    as i8;
        }
    }
}

#[inline(always)]
fn product(a: i16, b: i16) -> i32 {
    i32::from(a) * i32::from(b)
}

/// Each value's distance from the zero point, in `buffer`.
#[inline]
pub fn widen<'a>(values: &[i8], zero_point: i32, buffer: &'a mut Vec<i16>) -> &'a [i16] {
    buffer.clear();
    buffer.extend(values.iter().map(|&value| i16::from(value) - zero_point as i16));
    buffer
}
