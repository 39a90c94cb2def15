//! Expands sparse weights. The file stores them as a tree with a level for each axis, and one more
//! for each axis that is cut into blocks. A level is dense, or lists the positions that it has.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_tflite::tflite::{DimensionMetadata, DimensionType, SparsityParameters};

/// For each stored element, its place in the dense tensor of `shape`.
pub fn places(sparsity: SparsityParameters, shape: &[usize]) -> Result<Vec<usize>> {
    let [order, blocked] = [sparsity.traversal_order(), sparsity.block_map()]
        .map(|list| list.into_iter().flatten().map(|axis| axis as usize).collect_vec());
    let levels = sparsity.dim_metadata().into_iter().flatten().collect_vec();
    ensure!(
        levels.len() == order.len()
            && order.iter().copied().sorted().eq(0..shape.len() + blocked.len())
            && blocked.iter().all_unique(),
        "its levels do not fit its axes"
    );

    // The size of each axis and each block, and the distance between its neighbouring positions.
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let mut axes = (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect_vec();
    for &axis in &blocked {
        let level = order.iter().position(|&known| known == axes.len());
        let block = level.map_or(0, |level| levels[level].dense_size() as usize);
        let side = shape.get(axis).filter(|&&side| side > 0 && side.is_multiple_of(block));
        axes[axis] = (side.context("its blocks do not fit")? / block, stride(axis) * block);
        axes.push((block, stride(axis)));
    }

    let mut places = vec![0];
    for (level, axis) in levels.into_iter().zip(order) {
        let (size, stride) = axes[axis];
        if level.format() == DimensionType::DENSE {
            let children = |place| (0..size).map(move |index| place + index * stride);
            places = places.into_iter().flat_map(children).collect();
            continue;
        }
        let [segments, indices] = lists(level);
        ensure!(segments.len() > places.len(), "a level is cut off");
        let mut children = Vec::new();
        for (place, (&start, &end)) in places.iter().zip(segments.iter().tuple_windows()) {
            let fits = |list: &&[usize]| list.len() <= size && list.iter().all(|&at| at < size);
            let indices = indices.get(start..end).filter(fits).context("an index lies outside")?;
            children.extend(indices.iter().map(|index| place + index * stride));
        }
        places = children;
    }
    Ok(places)
}

/// Where each parent's positions start, and all those positions. Either comes in one of three widths.
fn lists(level: DimensionMetadata) -> [Vec<usize>; 2] {
    macro_rules! widened {
        ($($width:ident),*) => {
            std::iter::empty()$(.chain(
                level.$width().and_then(|list| list.values()).into_iter().flatten().map(|at| at as usize)
            ))*.collect()
        };
    }
    [
        widened!(
            array_segments_as_int_32_vector,
            array_segments_as_uint_16_vector,
            array_segments_as_uint_8_vector
        ),
        widened!(
            array_indices_as_int_32_vector,
            array_indices_as_uint_16_vector,
            array_indices_as_uint_8_vector
        ),
    ]
}
