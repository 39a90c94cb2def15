//! Arithmetic on slices of NHWC data.
//!
//! `portable` defines every result. A vector kernel set, chosen at run time, gives the same
//! integers faster. The other modules prepare a layer once at load and feed it to a set.

#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(target_arch = "aarch64")]
mod aarch64;
mod add;
mod aligned;
#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(target_arch = "arm")]
mod armv7;
mod bands;
mod choice;
mod conv;
#[allow(unsafe_code, reason = "vector kernels")]
mod floats;
mod job;
mod merging;
pub mod moments;
mod packing;
pub mod pcm;
pub mod pool;
mod portable;
pub mod quant;
pub mod reference;
mod requantize;
pub mod resize;
#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"))]
mod scalar;
#[allow(unsafe_code, reason = "vector kernels")]
mod set;
mod shape;
mod staging;
#[cfg(test)]
mod tests;
#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
mod tiles;
#[allow(unsafe_code, reason = "vector kernels")]
mod transpose;
mod window;
mod winograd;
#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(target_arch = "x86_64")]
mod x86;

pub use self::add::{Add, AddRescale, Addend, Multiply};
pub use self::aligned::Aligned;
pub use self::bands::Epilogue;
pub use self::choice::{active, check_choice, choice};
pub use self::conv::{FloatConv, FloatFilter, IntegerConv, IntegerFilter, SumConv};
pub use self::floats::curves::Curve;
pub use self::portable::SET as PORTABLE;
pub use self::requantize::Rescale;
pub use self::set::{KernelSet, vectorized};
pub use self::shape::ConvShape;
pub use self::transpose::transpose;
pub use self::window::{Axis, Window};

/// The kernel sets that this CPU can run, those with the newest instructions first.
pub fn available() -> Vec<&'static KernelSet> {
    let mut sets = Vec::new();
    #[cfg(target_arch = "x86_64")]
    sets.extend(x86::available());
    #[cfg(target_arch = "aarch64")]
    sets.extend(aarch64::available());
    #[cfg(target_arch = "arm")]
    sets.extend(armv7::available());
    sets.push(&portable::SET);
    sets
}
