//! Vectors of one lane, for any CPU.

use std::convert::identity;
use std::ops::{Add, Div, Mul, Sub};

use super::{FloatLoops, Floats, float_loops, vector};

pub const PORTABLE: FloatLoops = float_loops!(
    #[inline(never)]
    f32,
    1
);

vector!(f32, f32: identity, add Add::add, sub Sub::sub, mul Mul::mul, div Div::div);
vector!(f64, f64: identity, add Add::add, sub Sub::sub, mul Mul::mul, div Div::div);

impl Floats for f32 {
    type Doubles = f64;

    #[inline(always)]
    unsafe fn widen(values: *const f32) -> f64 {
        (*values).into()
    }

    #[inline(always)]
    unsafe fn narrow(doubles: f64, values: *mut f32) {
        *values = doubles as f32;
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: f32, term: f32) -> f32 {
        self * factor + term
    }

    #[inline(always)]
    unsafe fn at_least(self, bound: f32) -> f32 {
        if self < bound { bound } else { self }
    }

    #[inline(always)]
    unsafe fn at_most(self, bound: f32) -> f32 {
        if self > bound { bound } else { self }
    }

    #[inline(always)]
    unsafe fn abs(self) -> f32 {
        f32::abs(self)
    }

    #[inline(always)]
    unsafe fn low_bits_as_exponent(self) -> f32 {
        f32::from_bits(self.to_bits() << 23)
    }

    #[inline(always)]
    unsafe fn choose(self, negative: f32, other: f32) -> f32 {
        if self < 0.0 { negative } else { other }
    }
}
