//! Runs a graph of our own operators without tract's plan.
//!
//! Each tensor has a fixed place in one arena, the lowest that is free. So a node costs little more
//! than a call, and the same few cache lines serve layer after layer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tract_onnx::tract_core::internal::{DatumType, TValue, TVec, Tensor, TypedSimplePlan};

use crate::ops::{Operator, concrete_fact};
use crate::session::NodeTime;
use crate::tensor::aligned;
use crate::{buffers, limits};

const CACHE_LINE: usize = 64;

pub struct Schedule {
    steps: Vec<Step>,
    outputs: Vec<(Place, DatumType, Vec<usize>)>,
    pub arena_bytes: usize,
}

struct Step {
    name: String,
    operator: Operator,
    inputs: Vec<Place>,
    output: Range<usize>,
}

#[derive(Clone)]
enum Place {
    Input(usize),
    Constant(Arc<Tensor>),
    Arena(Range<usize>),
}

impl Place {
    /// `arena` comes in two parts, of which the second starts at `split`.
    fn bytes<'a>(&'a self, inputs: &[&'a [u8]], arena: [&'a [u8]; 2], split: usize) -> &'a [u8] {
        aligned(match self {
            Self::Input(index) => inputs[*index],
            Self::Constant(tensor) => tensor.as_bytes(),
            Self::Arena(range) if range.start < split => &arena[0][range.clone()],
            Self::Arena(range) => &arena[1][range.start - split..range.end - split],
        })
    }
}

impl Schedule {
    /// `None` if the plan has operators of tract's.
    pub fn new(plan: &TypedSimplePlan) -> Option<Self> {
        let (graph, order) = (plan.model(), plan.order_without_consts());
        let mut last_reader = HashMap::new();
        for &id in order {
            last_reader.extend(graph.node(id).inputs.iter().map(|&input| (input, id)));
        }
        last_reader.retain(|outlet, _| !graph.outputs.contains(outlet));

        let mut places: HashMap<_, _> = graph
            .inputs
            .iter()
            .enumerate()
            .map(|(index, &input)| (input, Place::Input(index)))
            .collect();
        let constant = |outlet| {
            let tensor = graph.outlet_fact(outlet).ok()?.konst.clone()?;
            (tensor.is_plain_ram() && tensor.datum_type().is_copy())
                .then_some(Place::Constant(tensor))
        };
        let (mut steps, mut gaps, mut arena_bytes) = (Vec::new(), Gaps::default(), 0);
        for node in order.iter().map(|&id| graph.node(id)) {
            if graph.inputs.contains(&node.id.into()) {
                continue;
            }
            let operator =
                node.op_as::<Operator>().filter(|operator| operator.length() > 0)?.clone();
            let inputs = node
                .inputs
                .iter()
                .map(|input| places.get(input).cloned().or_else(|| constant(*input)));
            let inputs = inputs.collect::<Option<_>>()?;
            let output = gaps.take(operator.length() * operator.datum_type.size_of())?;
            arena_bytes = output.end.max(arena_bytes);
            places.insert(node.id.into(), Place::Arena(output.clone()));
            steps.push(Step { name: node.name.clone(), operator, inputs, output });
            for input in node.inputs.iter().filter(|input| last_reader.get(input) == Some(&node.id))
            {
                if let Some(Place::Arena(range)) = places.remove(input) {
                    gaps.give(range);
                }
            }
        }
        let outputs = graph.outputs.iter().map(|output| {
            let (datum_type, shape) = concrete_fact(graph, *output).ok()?;
            Some((places.get(output).cloned().or_else(|| constant(*output))?, datum_type, shape))
        });
        Some(Self { steps, outputs: outputs.collect::<Option<_>>()?, arena_bytes })
    }

    /// Adds each node's time to `times` if that is given.
    pub fn run(
        &self,
        inputs: &[&[u8]],
        arena: &mut [u8],
        mut times: Option<&mut Vec<NodeTime>>,
    ) -> Result<TVec<TValue>> {
        for Step { name, operator, inputs: places, output } in &self.steps {
            let start = times.is_some().then(Instant::now);
            let (before, rest) = arena.split_at_mut(output.start);
            let (result, after) = rest.split_at_mut(output.len());
            let operands: TVec<_> = places
                .iter()
                .map(|place| place.bytes(inputs, [before, after], output.end))
                .collect();
            operator
                .compute(&operands, result)
                .with_context(|| format!("cannot compute '{name}'"))?;
            if let (Some(times), Some(start)) = (&mut times, start) {
                times.push(NodeTime {
                    time: start.elapsed(),
                    name: name.clone(),
                    operator: operator.name.into(),
                });
            }
        }
        let outputs = self.outputs.iter().map(|(place, datum_type, shape)| {
            let mut tensor = buffers::take(*datum_type, shape)?;
            tensor.as_bytes_mut().copy_from_slice(place.bytes(inputs, [&[], arena], 0));
            Ok(tensor.into())
        });
        outputs.collect()
    }
}

/// The free parts of an arena, in order. They are whole cache lines.
struct Gaps(Vec<Range<usize>>);

impl Default for Gaps {
    fn default() -> Self {
        Self(std::iter::once(0..limits::MODEL_BYTES as usize).collect())
    }
}

impl Gaps {
    fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let index = self.0.iter().position(|gap| gap.len() >= bytes)?;
        let start = self.0[index].start;
        self.0[index].start += bytes.next_multiple_of(CACHE_LINE);
        if self.0[index].is_empty() {
            self.0.remove(index);
        }
        Some(start..start + bytes)
    }

    fn give(&mut self, range: Range<usize>) {
        self.0.insert(
            self.0.partition_point(|gap| gap.start < range.start),
            range.start..range.end.next_multiple_of(CACHE_LINE),
        );
        self.0.dedup_by(|later, earlier| {
            let touch = earlier.end == later.start;
            earlier.end = if touch { later.end } else { earlier.end };
            touch
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_never_overlap_and_all_room_comes_back() {
        let (mut rng, mut gaps) = (fastrand::Rng::with_seed(1), Gaps::default());
        let mut live: Vec<Range<usize>> = Vec::new();
        for _ in 0..2000 {
            if live.is_empty() || rng.bool() {
                let new = gaps.take(rng.usize(1..500)).unwrap();
                assert!(new.start.is_multiple_of(CACHE_LINE));
                assert!(live.iter().all(|old| old.end <= new.start || new.end <= old.start));
                live.push(new);
            } else {
                gaps.give(live.swap_remove(rng.usize(..live.len())));
            }
        }
        live.into_iter().for_each(|range| gaps.give(range));
        assert_eq!(gaps.0, Gaps::default().0);
    }
}
