//! Element-wise steps that run together, on pieces of their tensors that stay in the nearest cache.

use std::cell::RefCell;

use tract_onnx::tract_core::internal::{TVec, tvec};

use super::operator::Compute;
use super::repeat::{Repeat, continue_cycle};
use boardcheck_kernels::{Aligned, Curve};

const PIECE_BYTES: usize = 8 << 10;
/// A step's room. A cycle takes up to a period more than a piece, so that it serves at any phase.
const ROOM_BYTES: usize = 2 * PIECE_BYTES;

thread_local! {
    static ROOMS: RefCell<Aligned<u8>> = RefCell::new(Aligned::zeroed(0));
}

/// The last step gives the result.
#[derive(Clone, Default)]
pub struct Chain {
    steps: Vec<Step>,
    /// What all of it does to floats, where fusion can make use of that.
    pub formula: Option<Formula>,
}

#[derive(Clone, Copy)]
pub enum Formula {
    Scale(f32),
    Shift(f32),
    Product,
    Curve(Curve),
}

#[derive(Clone)]
enum Step {
    /// With the bytes of an element of its result.
    Compute(Compute, TVec<Operand>, usize),
    /// Of an input.
    Repeat(Repeat, Operand),
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub source: Source,
    /// Bytes of an element.
    pub size: usize,
}

#[derive(Clone, Copy)]
pub enum Source {
    Input(usize),
    Step(usize),
    /// The results of the convolution that runs the chain.
    Band,
}

impl Chain {
    /// One step, whose inputs have these sizes of elements and may be repeated.
    pub fn new(compute: Compute, inputs: &[(usize, Option<Repeat>)], size: usize) -> Self {
        let mut chain = Self::default();
        let mut operands = tvec![];
        for (slot, &(size, repeat)) in inputs.iter().enumerate() {
            let input = Operand { source: Source::Input(slot), size };
            operands.push(repeat.map_or(input, |repeat| chain.push(Step::Repeat(repeat, input))));
        }
        chain.push(Step::Compute(compute, operands, size));
        chain
    }

    fn push(&mut self, step: Step) -> Operand {
        let operand = Operand { source: Source::Step(self.steps.len()), size: step.size() };
        self.steps.push(step);
        operand
    }

    /// Adds the steps of `other`, whose inputs are `sources`, and gives its result.
    pub fn append(&mut self, other: &Self, sources: &[Source]) -> Source {
        let first = self.steps.len();
        let moved = |operand: &Operand| Operand {
            source: match operand.source {
                Source::Input(slot) => sources[slot],
                Source::Step(step) => Source::Step(first + step),
                Source::Band => Source::Band,
            },
            ..*operand
        };
        self.steps.extend(other.steps.iter().map(|step| match step {
            Step::Compute(compute, operands, size) => {
                Step::Compute(compute.clone(), operands.iter().map(moved).collect(), *size)
            }
            Step::Repeat(repeat, input) => Step::Repeat(*repeat, moved(input)),
        }));
        Source::Step(self.steps.len() - 1)
    }

    /// Whether it suits its inputs' elements in any order.
    pub fn repeats_nothing(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Compute(..)))
    }

    /// Computes `output`, which holds the result's elements from `start` on, as `band` does.
    pub fn run(&self, inputs: &[&[u8]], start: usize, band: &[u8], output: &mut [u8]) {
        let Some((last, earlier)) = self.steps.split_last() else { return };
        let widest = earlier.iter().map(Step::size).max();
        let most = widest.map_or(output.len() / last.size(), |size| PIECE_BYTES / size);
        // For each step: where its piece starts in its room, and which cycle the room holds.
        let mut held: TVec<(usize, Option<usize>)> = tvec![(0, None); earlier.len()];
        ROOMS.with_borrow_mut(|rooms| {
            let rooms: &mut [u8] = rooms.at_least(earlier.len() * ROOM_BYTES);
            for (piece, output) in output.chunks_mut(most * last.size()).enumerate() {
                let (done, length) = (piece * most, output.len() / last.size());
                for (index, step) in self.steps.iter().enumerate() {
                    let (filled, room) = rooms.split_at_mut(index * ROOM_BYTES);
                    match step {
                        Step::Compute(compute, operands, size) => {
                            let slice = |&Operand { source, size }: &Operand| {
                                let (bytes, first) = match source {
                                    Source::Input(slot) => (inputs[slot], start + done),
                                    Source::Step(step) => {
                                        (&filled[step * ROOM_BYTES..], held[step].0)
                                    }
                                    Source::Band => (band, done),
                                };
                                &bytes[first * size..][..length * size]
                            };
                            let operands: TVec<&[u8]> = operands.iter().map(slice).collect();
                            let is_last = index == earlier.len();
                            compute(
                                &operands,
                                if is_last { output } else { &mut room[..length * size] },
                            );
                        }
                        &Step::Repeat(repeat, Operand { source, size }) => {
                            let Source::Input(slot) = source else {
                                unreachable!("it is shorter than the chain")
                            };
                            let at = start + done;
                            held[index] = match repeat.cycle(at, length, most) {
                                Some((first, period)) => {
                                    // No later piece is longer than this one.
                                    if held[index].1 != Some(first) {
                                        repeat.fill(
                                            size,
                                            inputs[slot],
                                            first,
                                            &mut room[..period * size],
                                        );
                                        continue_cycle(
                                            &mut room[..(period + length) * size],
                                            period * size,
                                        );
                                    }
                                    ((at - first) % period, Some(first))
                                }
                                None => {
                                    repeat.fill(size, inputs[slot], at, &mut room[..length * size]);
                                    (0, None)
                                }
                            };
                        }
                    }
                }
            }
        });
    }
}

impl Step {
    fn size(&self) -> usize {
        match self {
            Self::Compute(_, _, size) | Self::Repeat(_, Operand { size, .. }) => *size,
        }
    }
}
