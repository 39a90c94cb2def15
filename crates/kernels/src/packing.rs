//! Lays weights out in the order in which a kernel reads them.

use super::aligned::Aligned;
use super::job::{Element, LANES};
use super::shape::ConvShape;

/// Rows that [`Packing::Stacked`] takes at a time: the bytes of one dot product.
pub const STACK: usize = 4;

/// The layout that a kernel wants. A block of [`LANES`] output channels holds its weights as
/// `[depth / interleave][channel][interleave]`, where the depth runs through the window.
#[derive(Clone, Copy, Debug)]
pub enum Packing {
    /// Each run of the window is filled up with zeros to a multiple of `step`, which `interleave` divides.
    Dense { interleave: usize, step: usize },
    /// The depth is the list of taps, filled up with zeros to a multiple of `interleave`.
    Depthwise { interleave: usize },
    /// Depthwise, for dot-product instructions. Each output row has staged rows of its own, in which
    /// the values of [`STACK`] rows of the window lie side by side. A tap is a column of those.
    #[cfg_attr(target_arch = "arm", allow(dead_code, reason = "ARMv7 has no such product"))]
    Stacked,
}

/// A layer's weights, and the runs of staged input that they multiply. See [`super::job::ConvJob`].
pub struct Packed<E> {
    pub runs: Vec<usize>,
    pub run_length: usize,
    /// Group after group. A depthwise layer counts as one group.
    pub weights: Aligned<E>,
    pub groups: usize,
    /// Staged elements from one window to the next in a row, and to the one below it.
    pub column_step: usize,
    pub row_step: usize,
    /// Staged elements that one output row reads.
    pub row_reach: usize,
}

impl Packing {
    /// Packs `weights`, which are in [`ConvShape`]'s order, each through `convert`. Those of a
    /// depthwise layer may be repeated, for several pixels that count as one.
    pub fn pack<W: Copy, E: Element>(
        self,
        shape: &ConvShape,
        weights: &[W],
        convert: impl Fn(W) -> E,
    ) -> Packed<E> {
        let (filter, rows, columns) =
            (shape.filter_length(), shape.window.rows, shape.window.columns);
        let (groups, interleave) = match self {
            Self::Dense { interleave, .. } => (shape.groups, interleave),
            Self::Depthwise { interleave } => (1, interleave),
            Self::Stacked => (1, STACK),
        };
        let group_channels = weights.len() / filter / groups;
        let group_blocks = group_channels.div_ceil(LANES);
        let mut pixel = shape.staged_channels();
        let mut row_step = rows.stride.saturating_mul(shape.staged_row());
        let mut row_reach = rows.span(1) * shape.staged_row();
        let starts = |[rows, row_step]: [usize; 2], [columns, column_step]: [usize; 2]| -> Vec<_> {
            let start = |run| run / columns * row_step + run % columns * column_step;
            (0..rows * columns).map(start).collect()
        };
        let tap_rows = [rows.kernel, rows.dilation.saturating_mul(shape.staged_row())];
        let tap_columns = |pixel: usize| [columns.kernel, columns.dilation.saturating_mul(pixel)];

        // For each weight of a filter, its level in the depth.
        let (runs, run_length, depth, levels): (_, _, _, Vec<usize>) = match self {
            Self::Dense { step, .. } => {
                let whole_rows = shape.groups == 1 && columns.dilation == 1;
                // A window that is as wide as the staged rows is one run, as that of a signal is.
                let is_one_run = whole_rows && columns.output == 1 && rows.dilation == 1;
                let runs = starts(
                    if is_one_run { [1, 0] } else { tap_rows },
                    if whole_rows { [1, 0] } else { tap_columns(pixel) },
                );
                let real_run = filter / runs.len();
                let run = real_run.next_multiple_of(step);
                let levels = (0..filter).map(|index| index / real_run * run + index % real_run);
                let depth = runs.len() * run;
                (runs, run, depth, levels.collect())
            }
            Self::Depthwise { .. } => {
                let mut runs = starts(tap_rows, tap_columns(pixel));
                runs.resize(filter.next_multiple_of(interleave), 0);
                let depth = runs.len();
                (runs, group_blocks * LANES, depth, (0..filter).collect())
            }
            Self::Stacked => {
                let (stacks, stack_length) =
                    (rows.kernel.div_ceil(STACK), STACK * shape.staged_row());
                pixel *= STACK;
                row_step = stacks * stack_length;
                row_reach = row_step;
                let runs = starts([stacks, stack_length], tap_columns(pixel));
                let levels = (0..filter).map(|index| {
                    let (row, column) = (index / columns.kernel, index % columns.kernel);
                    (row / STACK * columns.kernel + column) * STACK + row % STACK
                });
                let depth = runs.len() * STACK;
                (runs, group_blocks * LANES * STACK, depth, levels.collect())
            }
        };

        let mut packed = Aligned::zeroed(groups * group_blocks * depth * LANES);
        let is_dense = matches!(self, Self::Dense { .. });
        let place = |level: usize| level / interleave * interleave * LANES + level % interleave;
        let places: Vec<usize> = levels.into_iter().map(place).collect();
        for (output, filter) in weights.chunks_exact(filter).enumerate() {
            let (group, channel) = (output / group_channels, output % group_channels);
            let block = group * group_blocks + channel / LANES;
            let lane = &mut packed[block * depth * LANES + channel % LANES * interleave..];
            let done = match interleave {
                2 if runs.len() == 1 && is_dense => spread::<_, _, 2>(filter, lane, &convert),
                4 if runs.len() == 1 && is_dense => spread::<_, _, 4>(filter, lane, &convert),
                _ => 0,
            };
            for (&place, &weight) in places[done..].iter().zip(&filter[done..]) {
                lane[place] = convert(weight);
            }
        }
        let column_step = columns.stride.saturating_mul(pixel);
        Packed { runs, run_length, weights: packed, groups, column_step, row_step, row_reach }
    }

    /// As [`Self::pack`], for the fully connected layer whose filters are the columns of `matrix`.
    pub fn pack_matrix(self, matrix: &[f32], columns: usize) -> Packed<f32> {
        assert!(matches!(self, Self::Dense { interleave: 1, step: 1 }));
        let depth = matrix.len() / columns;
        let mut weights = Aligned::zeroed(columns.next_multiple_of(LANES) * depth);
        let levels = weights.as_chunks_mut::<LANES>().0;
        for (level, row) in matrix.chunks_exact(columns).enumerate() {
            let (blocks, rest) = row.as_chunks();
            blocks
                .iter()
                .enumerate()
                .for_each(|(block, lanes)| levels[block * depth + level] = *lanes);
            if !rest.is_empty() {
                levels[blocks.len() * depth + level][..rest.len()].copy_from_slice(rest);
            }
        }
        let [run_length, column_step, row_step, row_reach] = [depth; 4];
        Packed { runs: vec![0], run_length, weights, groups: 1, column_step, row_step, row_reach }
    }
}

/// Writes a filter's whole groups of `N` weights to its lane, and gives how many weights that was.
fn spread<W: Copy, E, const N: usize>(
    filter: &[W],
    lane: &mut [E],
    convert: &impl Fn(W) -> E,
) -> usize {
    let (groups, places) = (filter.as_chunks::<N>().0, lane.as_chunks_mut::<N>().0);
    for (index, group) in groups.iter().enumerate() {
        places[index * LANES] = std::array::from_fn(|at| convert(group[at]));
    }
    groups.len() * N
}
