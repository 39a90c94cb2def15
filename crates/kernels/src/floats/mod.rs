//! Float kernels that are written once, over a [`Floats`] vector of any width.
//!
//! # Safety
//!
//! Every function that takes such a vector needs the CPU features of its set, and is inlined into an
//! entry point that enables them. Its comment names what else it relies on.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's contract covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

pub mod curves;
pub mod depthwise;
mod scalars;
pub mod sums;
#[cfg(test)]
mod tests;
pub mod winograd;

use self::curves::Curve;
pub use self::scalars::PORTABLE;
use crate::moments::Epsilon;

/// Lanes of the widest vector.
const MAX_WIDTH: usize = 16;

/// A register of floats or of doubles.
pub trait Vector: Copy {
    type Lane;
    const WIDTH: usize = size_of::<Self>() / size_of::<Self::Lane>();

    unsafe fn splat(value: Self::Lane) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;

    #[inline(always)]
    unsafe fn load(values: *const Self::Lane) -> Self {
        values.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn store(self, values: *mut Self::Lane) {
        values.cast::<Self>().write_unaligned(self);
    }
}

pub trait Floats: Vector<Lane = f32> {
    type Doubles: Vector<Lane = f64>;

    /// Loads as many floats as [`Self::Doubles`] has lanes.
    unsafe fn widen(values: *const f32) -> Self::Doubles;
    unsafe fn narrow(doubles: Self::Doubles, values: *mut f32);
    /// `self * factor + term`, rounded once if the CPU can.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// NaN in `self` passes through, here and in [`Self::at_most`].
    unsafe fn at_least(self, bound: Self) -> Self;
    unsafe fn at_most(self, bound: Self) -> Self;
    unsafe fn abs(self) -> Self;
    /// The float whose exponent field holds this one's lowest bits.
    unsafe fn low_bits_as_exponent(self) -> Self;
    /// `negative` in the lanes that are below zero, and `other` in the rest.
    unsafe fn choose(self, negative: Self, other: Self) -> Self;

    #[inline(always)]
    unsafe fn within(self, [least, greatest]: [f32; 2]) -> Self {
        self.at_least(Self::splat(least)).at_most(Self::splat(greatest))
    }
}

/// Implements [`Vector`] with the functions that follow.
macro_rules! vector {
    ($vector:ty, $lane:ty: $splat:path, $($method:ident $function:path),+) => {
        impl $crate::floats::Vector for $vector {
            type Lane = $lane;

            #[inline(always)]
            unsafe fn splat(value: $lane) -> Self {
                $splat(value)
            }

            $(#[inline(always)]
            unsafe fn $method(self, other: Self) -> Self {
                $function(self, other)
            })+
        }
    };
}
pub(crate) use vector;

/// A kernel set's float loops.
pub struct FloatLoops {
    pub curve: unsafe fn(Curve, &[f32], &mut [f32]),
    pub softmax: unsafe fn(usize, f32, &[f32], &mut [f32]),
    pub sum: unsafe fn(&[f32]) -> f64,
    pub column_sums: unsafe fn([usize; 2], f64, &[f32], &mut [f32]),
    pub standardize: unsafe fn(usize, Epsilon, &[f32], &mut [f32]),
    /// Only where vectors are wider than one lane.
    pub layers: Option<LayerLoops>,
}

pub struct LayerLoops {
    /// The fewest channels that they take.
    pub channels: usize,
    pub depthwise: unsafe fn(&depthwise::Layer, &[f32], usize, &mut [f32]),
    pub transform_inputs: unsafe fn(winograd::Tiles, &[f32], &mut [f32]),
    pub transform_sums: unsafe fn(winograd::Tiles, &winograd::Finish, &[f32], &mut [f32]) -> bool,
}

/// The [`FloatLoops`] of a vector, each under the attribute that enables its CPU features.
/// `$vectors` says how many a depthwise tile can hold for each pixel.
macro_rules! float_loops {
    (#[$features:meta] $vector:ty, $vectors:literal) => {{
        use $crate::floats::{LayerLoops, Vector, curves, depthwise, sums, winograd};
        use $crate::moments::Epsilon;
        macro_rules! entry {
            ($name:ident $parameters:tt -> $result:ty = $call:expr) => {{
                #[$features]
                unsafe fn $name $parameters -> $result {
                    // SAFETY: the caller keeps the contract of `floats`.
                    unsafe { $call }
                }
                $name
            }};
        }
        $crate::floats::FloatLoops {
            curve: entry!(curve(curve: curves::Curve, input: &[f32], output: &mut [f32]) -> ()
                = curves::apply::<$vector>(curve, input, output)),
            softmax: entry!(softmax(length: usize, beta: f32, input: &[f32], output: &mut [f32]) -> ()
                = curves::softmax::<$vector>(length, beta, input, output)),
            sum: entry!(sum(values: &[f32]) -> f64 = sums::sum::<$vector>(values)),
            column_sums: entry!(column_sums(table: [usize; 2], by: f64, input: &[f32], output: &mut [f32]) -> ()
                = sums::column_sums::<$vector>(table, by, input, output)),
            standardize: entry!(standardize(length: usize, epsilon: Epsilon, input: &[f32], output: &mut [f32]) -> ()
                = sums::standardize::<$vector>(length, epsilon, input, output)),
            layers: if <$vector>::WIDTH == 1 { None } else { Some(LayerLoops {
                channels: <$vector>::WIDTH * $vectors,
                depthwise: entry!(slide(layer: &depthwise::Layer, image: &[f32], row: usize, output: &mut [f32]) -> ()
                    = depthwise::band::<$vector, $vectors>(layer, image, row, output)),
                transform_inputs: entry!(transform_inputs(tiles: winograd::Tiles, staged: &[f32], to: &mut [f32]) -> ()
                    = winograd::transform_inputs::<$vector>(tiles, staged, to)),
                transform_sums: entry!(transform_sums(tiles: winograd::Tiles, finish: &winograd::Finish, sums: &[f32], to: &mut [f32]) -> bool
                    = winograd::transform_sums::<$vector>(tiles, finish, sums, to)),
            })},
        }
    }};
}
pub(crate) use float_loops;

/// Where the vectors of `width` lanes start that cover `length`, which is no less. The last one may
/// overlap the one before it.
#[inline(always)]
fn covering(length: usize, width: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(width)).map(move |index| (index * width).min(length - width))
}
