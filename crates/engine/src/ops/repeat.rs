//! Broadcasts any stretch of a tensor, so that the whole need never be written.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;

use boardcheck_kernels::vectorized;

/// Each element comes `run` times, and each `period` elements do so in turn until they fill `span`.
#[derive(Clone, Copy)]
pub struct Repeat {
    run: usize,
    period: usize,
    span: usize,
}

impl Repeat {
    /// From shape `from` to shape `to` of the same rank, unless too many of their axes alternate.
    pub fn between(from: &[usize], to: &[usize]) -> Option<Self> {
        let axes = from.iter().zip(to).rev().filter(|(_, to)| **to != 1);
        let mut axes = axes.map(|(from, &to)| (*from == to, to)).peekable();
        let [run, period, times, _] = [false, true, false, true].map(|is_kept| {
            axes.peeking_take_while(|axis| axis.0 == is_kept).map(|axis| axis.1).product::<usize>()
        });
        let span = run * period * times;
        axes.next().is_none().then_some(Self {
            run: if period == 1 { 1 } else { run },
            period,
            span,
        })
    }

    /// If `length` elements from `start` on lie in one cycle of a period that is at most `limit`:
    /// where that cycle starts, and its period.
    pub fn cycle(self, start: usize, length: usize, limit: usize) -> Option<(usize, usize)> {
        let offset = start % self.span;
        (self.run == 1 && self.period <= limit && offset + length <= self.span)
            .then_some((start - offset, self.period))
    }

    /// Writes the elements, of `size` bytes, from `start` on.
    pub fn fill(self, size: usize, input: &[u8], start: usize, output: &mut [u8]) {
        match size {
            1 => self.fill_with::<u8>(input, start, output),
            2 => self.fill_with::<u16>(input, start, output),
            4 => self.fill_with::<u32>(input, start, output),
            _ => self.fill_with::<u64>(input, start, output),
        }
    }

    fn fill_with<T: Pod>(self, input: &[u8], start: usize, output: &mut [u8]) {
        let Self { run, period, span } = self;
        let (input, mut output): (&[T], &mut [T]) = (cast_slice(input), cast_slice_mut(output));
        let (mut first, mut offset) = (start / span * period, start % span);
        let (mut position, mut done) = (offset / run % period, offset % run);
        vectorized(
            #[inline(always)]
            || {
                while !output.is_empty() {
                    let count =
                        if run == 1 { period - position } else { run - done }.min(output.len());
                    let piece = output.split_off_mut(..count).unwrap_or_default();
                    if run == 1 {
                        piece.copy_from_slice(&input[first + position..][..count]);
                        position = 0;
                    } else {
                        piece.fill(input[first + position]);
                        (position, done) =
                            (if position + 1 == period { 0 } else { position + 1 }, 0);
                    }
                    offset += count;
                    if offset == span {
                        (first, offset) = (first + period, 0);
                    }
                }
            },
        );
    }
}

/// Repeats the first `period` bytes over all of `bytes`.
pub fn continue_cycle(bytes: &mut [u8], period: usize) {
    let mut done = period;
    while done < bytes.len() {
        let count = done.min(bytes.len() - done);
        bytes.copy_within(..count, done);
        done += count;
    }
}
