//! Lays weights out in the order in which a kernel reads them.

use super::aligned::Aligned;
use super::conv::ConvShape;
use super::job::{Element, LANES};

/// The layout that a kernel wants. A block of [`LANES`] output channels holds its weights as
/// `[depth / interleave][channel][interleave]`, where the depth runs through the window.
#[derive(Clone, Copy, Debug)]
pub enum Packing {
    /// Each run of the window is filled up with zeros to a multiple of `step`, which `interleave` divides.
    Dense { interleave: usize, step: usize },
    /// The depth is the list of taps, filled up with zeros to a multiple of `interleave`.
    Depthwise { interleave: usize },
}

/// A layer's weights, and the runs of staged input that they multiply. See [`super::job::Job`].
pub struct Packed<E> {
    pub runs: Vec<usize>,
    pub run_length: usize,
    /// Group after group. A depthwise layer counts as one group.
    pub weights: Aligned<E>,
    pub groups: usize,
}

impl Packing {
    /// Packs `weights`, which are in [`ConvShape`]'s order, each through `convert`.
    pub fn pack<W: Copy, E: Element>(
        self,
        shape: &ConvShape,
        weights: &[W],
        convert: impl Fn(W) -> E,
    ) -> Packed<E> {
        let filter = shape.filter_length();
        let (groups, mut runs, interleave, step) = match self {
            Self::Dense { interleave, step } => {
                let whole_rows = shape.groups == 1 && shape.window.columns.dilation == 1;
                (shape.groups, run_starts(shape, whole_rows), interleave, step)
            }
            Self::Depthwise { interleave } => (1, run_starts(shape, false), interleave, 1),
        };
        let real_run = filter / runs.len();
        let padded_run = real_run.next_multiple_of(step);
        let depth = (runs.len() * padded_run).next_multiple_of(interleave);
        let group_channels = shape.output_channels / groups;
        let group_blocks = group_channels.div_ceil(LANES);

        let mut packed = Aligned::zeroed(groups * group_blocks * depth * LANES);
        let places: Vec<usize> = (0..filter)
            .map(|index| index / real_run * padded_run + index % real_run)
            .map(|level| level / interleave * interleave * LANES + level % interleave)
            .collect();
        for (output, filter) in weights.chunks_exact(filter).enumerate() {
            let (group, channel) = (output / group_channels, output % group_channels);
            let block = group * group_blocks + channel / LANES;
            let lane = &mut packed[block * depth * LANES + channel % LANES * interleave..];
            for (&place, &weight) in places.iter().zip(filter) {
                lane[place] = convert(weight);
            }
        }

        let run_length = match self {
            Self::Dense { .. } => padded_run,
            Self::Depthwise { .. } => {
                runs.resize(depth, 0);
                group_blocks * LANES
            }
        };
        Packed { runs, run_length, weights: packed, groups }
    }
}

/// Where each row of the window starts in the staged input, or each single tap.
fn run_starts(shape: &ConvShape, whole_rows: bool) -> Vec<usize> {
    let (rows, columns) = (shape.window.rows, shape.window.columns);
    let runs_in_row = if whole_rows { 1 } else { columns.kernel };
    let start = |row: usize, column: usize| {
        row * rows.dilation * shape.staged_row()
            + column * columns.dilation * shape.staged_channels()
    };
    (0..rows.kernel)
        .flat_map(|row| (0..runs_in_row).map(move |column| start(row, column)))
        .collect()
}
