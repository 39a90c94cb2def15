//! What each vector width supplies: a block of [`LANES`] lanes. The kernels in `convolution` and
//! `elementwise` are written once over these traits.

use crate::job::{Element, LANES, Quantized, Unscaled};
use crate::quant::OutputRange;
use crate::requantize::{Channels, Requantizer, Rounding};
use crate::set::Destination;

/// Blocks that become bytes together, because the instructions that narrow take two registers.
pub const GROUP: usize = 4;

/// [`LANES`] 32-bit integers. Arithmetic wraps.
pub trait Integers: Copy {
    unsafe fn splat(value: i32) -> Self;
    unsafe fn load(values: &[i32; LANES]) -> Self;
    unsafe fn to_array(self) -> [i32; LANES];
    /// Each byte, with `sign_bit` flipped, as an unsigned number.
    unsafe fn from_bytes(bytes: &[u8; LANES], sign_bit: u8) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn min(self, other: Self) -> Self;
    unsafe fn shift_right(self, bits: Self) -> Self;
    unsafe fn any_less(self, other: Self) -> bool;

    /// The steps that [`Requantizer::byte`] clamps, for [`Rounding::Twice`].
    unsafe fn round_twice(self, channels: &Channels) -> Self;
    /// The same for [`Rounding::TwiceUpward`], or for [`Rounding::TwiceBelowHalf`].
    unsafe fn round_below_half<const UPWARD: bool>(self, channels: &Channels) -> Self;
    unsafe fn round_ties_even(self, channels: &Channels) -> Self;
    unsafe fn round_ties_away(self, channels: &Channels) -> Self;
    /// [`OutputRange::byte`] of each lane.
    unsafe fn to_bytes(blocks: [Self; GROUP], range: OutputRange) -> [[u8; LANES]; GROUP];

    #[inline(always)]
    unsafe fn rescale(self, rounding: Rounding, channels: &Channels) -> Self {
        match rounding {
            Rounding::Twice => self.round_twice(channels),
            Rounding::TwiceBelowHalf => self.round_below_half::<false>(channels),
            Rounding::TwiceUpward => self.round_below_half::<true>(channels),
            Rounding::TiesToEven => self.round_ties_even(channels),
            Rounding::TiesAway => self.round_ties_away(channels),
        }
    }
}

/// The sums of one block at one pixel, in a convolution over elements of type `E`.
pub trait Sums<E: Element>: Copy {
    /// Whether storing needs so many constants that it should wait for a stretch of pixels.
    const STORES_LATE: bool = false;

    unsafe fn bias(block: &E::Block) -> Self;

    /// Adds one of `ConvJob::pixel_terms`.
    #[inline(always)]
    unsafe fn plus_term(self, _term: i32) -> Self {
        self
    }

    unsafe fn store(
        sums: &[Self],
        finish: E::Finish,
        block: &E::Block,
        place: Destination<E::Stored>,
    );
}

/// One step of a dense convolution.
pub trait Dense<E: Element>: Sums<E> {
    /// Inputs that a step takes, which is also how the weights are interleaved.
    const DEPTH: usize;
    /// Whether a block is two registers, of which [`Self::with_high_half`] can save one.
    const HAS_HALVES: bool = false;

    /// Loads `DEPTH * LANES` weights.
    unsafe fn weights(weights: *const E) -> Self;
    /// Adds `DEPTH` inputs times their weights to each lane.
    unsafe fn accumulate(self, inputs: *const E, weights: Self) -> Self;

    /// Takes the upper lanes from `other`, so that the compiler drops the work on its own.
    #[inline(always)]
    unsafe fn with_high_half(self, _other: Self) -> Self {
        self
    }
}

/// One step of a depthwise convolution.
pub trait Depthwise<E: Element>: Sums<E> {
    /// Taps that a step takes.
    const TAPS: usize;
    /// Staged elements, and weights, of one channel at one tap.
    const HEIGHT: usize = 1;

    /// Adds the block's inputs at each of `TAPS` offsets from `window` times their weights.
    unsafe fn accumulate_taps(
        self,
        window: *const E,
        taps: *const usize,
        weights: *const E,
    ) -> Self;

    /// Swaps between channel order and the order in which `accumulate_taps` keeps the lanes.
    #[inline(always)]
    unsafe fn reordered(self) -> Self {
        self
    }
}

impl<E: Quantized, V: Integers> Sums<E> for V {
    const STORES_LATE: bool = true;

    #[inline(always)]
    unsafe fn bias(block: &Channels) -> Self {
        V::load(&block.bias)
    }

    #[inline(always)]
    unsafe fn plus_term(self, term: i32) -> Self {
        self.add(V::splat(term))
    }

    #[inline(always)]
    unsafe fn store(sums: &[V], finish: Requantizer, block: &Channels, place: Destination<u8>) {
        requantize(sums, finish, block, place);
    }
}

/// Turns one block's sums for some pixels into bytes.
#[inline(always)]
pub unsafe fn requantize<V: Integers>(
    sums: &[V],
    Requantizer { rounding, range }: Requantizer,
    channels: &Channels,
    place: Destination<u8>,
) {
    // A loop for each rounding, in which it is a constant.
    macro_rules! loops {
        ($($variant:ident),+) => {
            match rounding {
                $(Rounding::$variant => requantize_by(sums, Rounding::$variant, range, channels, place),)+
            }
        };
    }
    loops!(Twice, TwiceBelowHalf, TwiceUpward, TiesAway, TiesToEven);
}

#[inline(always)]
unsafe fn requantize_by<V: Integers>(
    sums: &[V],
    rounding: Rounding,
    range: OutputRange,
    channels: &Channels,
    place: Destination<u8>,
) {
    // No store can change a copy, so its constants stay in registers.
    let channels = &channels.clone();
    let mut pixel = 0;
    while pixel + GROUP <= sums.len() {
        let mut steps = sums.as_ptr().add(pixel).cast::<[V; GROUP]>().read();
        for index in 0..GROUP {
            steps[index] = steps[index].rescale(rounding, channels);
        }
        let bytes = V::to_bytes(steps, range);
        if place.count == LANES {
            for index in 0..GROUP {
                Destination { count: LANES, ..place }.write(pixel + index, bytes[index]);
            }
        } else {
            for index in 0..GROUP {
                place.write(pixel + index, bytes[index]);
            }
        }
        pixel += GROUP;
    }
    for pixel in pixel..sums.len() {
        let steps = sums[pixel].rescale(rounding, channels);
        place.write(pixel, V::to_bytes([steps; GROUP], range)[0]);
    }
}

impl<V: Integers> Sums<Unscaled> for V {
    #[inline(always)]
    unsafe fn bias(block: &[i32; LANES]) -> Self {
        V::load(block)
    }

    #[inline(always)]
    unsafe fn store(sums: &[V], (): (), _: &[i32; LANES], place: Destination<i32>) {
        for pixel in 0..sums.len() {
            place.write(pixel, sums[pixel].to_array());
        }
    }
}
