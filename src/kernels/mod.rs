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
mod conv;
mod job;
mod merging;
mod packing;
pub mod pool;
mod portable;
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
mod transpose;
mod window;
#[allow(unsafe_code, reason = "vector kernels")]
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use self::add::{Add, AddRescale, Addend, Multiply};
pub use self::conv::{FloatConv, FloatFilter, IntegerConv, IntegerFilter, SumConv};
pub use self::portable::SET as PORTABLE;
pub use self::requantize::Rescale;
pub use self::set::{KernelSet, vectorized};
pub use self::shape::ConvShape;
pub use self::transpose::transpose;
pub use self::window::{Axis, Window};

/// The environment variable that forces a kernel set by name.
pub const FORCE_VARIABLE: &str = "BOARDCHECK_KERNELS";

/// The kernel sets that this CPU can run, the fastest first.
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

static CHOICE: LazyLock<Result<&'static KernelSet, String>> = LazyLock::new(|| {
    let sets = available();
    let Some(forced) = std::env::var_os(FORCE_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(sets[0]);
    };
    sets.iter().copied().find(|set| forced == set.name).ok_or_else(|| {
        let names: Vec<_> = sets.iter().map(|set| set.name).collect();
        format!(
            "{FORCE_VARIABLE} is '{}', which this CPU cannot run: unset it, or choose from {}",
            forced.display(),
            names.join(", ")
        )
    })
});

/// Fails if [`FORCE_VARIABLE`] names a set that is not available.
pub fn check_choice() -> Result<(), String> {
    CHOICE.clone().map(drop)
}

/// The set that [`FORCE_VARIABLE`] names, else the fastest.
pub fn active() -> &'static KernelSet {
    CHOICE.as_ref().map_or(&portable::SET, |set| set)
}
