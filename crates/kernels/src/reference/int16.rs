//! LiteRT's curves and softmax for int16 values. All interpolate in small tables.

use crate::quant::Multiplier;

/// A function from int16 to int16, given at every 128th input.
pub struct Interpolated([i16; 513]);

impl Interpolated {
    /// The table of an operator, which LiteRT computes in f32.
    pub fn new(input_scale: f32, output_scale: f32, function: impl Fn(f32) -> f32) -> Self {
        let narrow = |value: f64| f64::from(value as f32);
        let (input, output) = ((input_scale.into(), 0), output_scale.into());
        Self::with_precision(input, output, |x| function(x as f32).into(), narrow)
    }

    /// `narrow` rounds each intermediate result to the precision that LiteRT keeps it in.
    fn with_precision(
        (scale, zero_point): (f64, i32),
        output_scale: f64,
        function: impl Fn(f64) -> f64,
        narrow: fn(f64) -> f64,
    ) -> Self {
        let [first, last] = [-32768, 32767].map(|end| narrow(scale * f64::from(end - zero_point)));
        let step = narrow(last - first) / 512.0;
        let span = narrow(narrow(output_scale * 32767.0) + output_scale * 32768.0);
        let steps = |x: f64| narrow(function(x) * narrow(65536.0 / span));
        let place = |index: usize| narrow(first + narrow(index as f64 * step));
        Self(std::array::from_fn(|index| {
            if index == 512 {
                return steps(last).round() as i16;
            }
            // Each entry takes half of the error that interpolation makes at the next midpoint.
            let here = steps(place(index)).round();
            let interpolated = (narrow(steps(place(index + 1)) + here) / 2.0).round();
            let error = narrow(interpolated - steps(narrow(place(index) + step / 2.0)).round());
            narrow(here - (error / 2.0).round()) as i16
        }))
    }

    #[inline]
    pub fn at(&self, x: i32) -> i32 {
        let x = x.clamp(-32768, 32767);
        let index = (256 + (x >> 7)) as usize;
        let slope = i32::from(self.0[index + 1].wrapping_sub(self.0[index]));
        self.0[index].wrapping_add(((slope * (x & 127) + 64) >> 7) as i16).into()
    }
}

/// The logistic function, into steps of 2^-15.
pub fn logistic(scale: f32) -> impl Fn(i32) -> i32 {
    let curve = logistic_in_table(scale, &[-12], 9);
    move |x| match curve(x) {
        (true, value) => (value.unwrap_or(0x7FFF << 10) + 512) >> 10,
        (false, value) => ((1 << 25) - value.unwrap_or(0x7FFF << 10) + 511) >> 10,
    }
}

/// The hyperbolic tangent, into steps of 2^-15. It is `2 * logistic(2 * x) - 1`.
pub fn tanh(scale: f32) -> impl Fn(i32) -> i32 {
    let curve = logistic_in_table(scale, &[-12, -11], 8);
    move |x| match curve(x) {
        (true, value) => (value.unwrap_or(0xFFFF << 8) - (1 << 23) + 128) >> 8,
        (false, value) => ((1 << 23) - value.unwrap_or(0xFFFF << 8) + 127) >> 8,
    }
}

/// For an input: whether it is not negative, and unless its size lies past the table, the table's
/// value there with `bits` more fractional bits. Scales of 2 to the `exact_powers` are not rounded.
fn logistic_in_table(
    scale: f32,
    exact_powers: &[i32],
    bits: u32,
) -> impl Fn(i32) -> (bool, Option<i32>) + use<> {
    let real = |index: f64| 65536.0 / (1.0 + libm::exp(-index / 24.0));
    // As in `Interpolated`, an entry takes half of the error at the next midpoint.
    let mut table: [i32; 256] = std::array::from_fn(|index| {
        let [here, middle, next] = [0.0, 0.5, 1.0].map(|offset| real(index as f64 + offset));
        (here + (middle - (here + next) / 2.0) / 2.0).round() as i32
    });
    table[255] = 65535;
    let (mut factor, mut shift) = (f64::from(scale) * 4096.0 * 3.0, 0);
    match power_of_two(scale).filter(|power| exact_powers.contains(power)) {
        Some(power) => factor = f64::from(3 << (power + 12)),
        None => {
            while factor <= 32767.0 / 2.0 && shift <= 30 {
                (factor, shift) = (factor * 2.0, shift + 1);
            }
        }
    }
    move |x| {
        let x = (i64::from(x) * i64::from(factor as i32) + (1_i64 << shift >> 1)) >> shift;
        let (index, fraction) = (x.unsigned_abs() >> bits, (x.abs() & ((1 << bits) - 1)) as i32);
        let value = (index < 255).then(|| {
            let (here, next) = (table[index as usize], table[index as usize + 1]);
            (here << bits) + fraction * (next - here)
        });
        (x >= 0, value)
    }
}

/// The power of two that `scale` is, within LiteRT's tolerance.
pub fn power_of_two(scale: f32) -> Option<i32> {
    let power = libm::log2(scale.into());
    ((power - power.round()).abs() < 1e-3).then_some(power.round() as i32)
}

/// Gives probabilities in steps of 2^-15.
pub struct Softmax {
    /// From the distance below a row's largest value to the exponential's input.
    to_exponent: Multiplier,
    /// e^x from -10 to 0.
    exponential: Interpolated,
    /// 1 / (1 + x) from 0 to 1.
    reciprocal: Interpolated,
}

impl Softmax {
    /// `step` is the exponent that one step of the input stands for.
    pub fn new(step: f64) -> Self {
        let table = |span: f64, zero_point, function: fn(f64) -> f64| {
            Interpolated::with_precision(
                (span / 65535.0, zero_point),
                2.0 / 65535.0,
                function,
                |x| x,
            )
        };
        Self {
            to_exponent: Multiplier::new(step / (10.0 / 65535.0)),
            exponential: table(10.0, 32767, libm::exp),
            reciprocal: table(1.0, -32768, |x| 1.0 / (1.0 + x)),
        }
    }

    /// Computes one row.
    pub fn probabilities(&self, input: &[i16], output: &mut [i16]) {
        let largest = input.iter().copied().max().map_or(0, i32::from);
        let mut sum = 0_i32;
        for (term, &x) in output.iter_mut().zip(input) {
            let exponent = self.to_exponent.round_twice(i32::from(x) - largest);
            *term = self.exponential.at(exponent.saturating_add(32767)) as i16;
            sum = sum.saturating_add((*term).into());
        }
        let headroom = sum.leading_zeros();
        let fraction = ((i64::from(sum) << (headroom - 1)) + (1 << 13)) >> 14;
        let inverse = i64::from(self.reciprocal.at(fraction as i32 - (3 << 15)));
        for term in output {
            let share = (i64::from(*term) * inverse + (1 << (30 - headroom))) >> (31 - headroom);
            *term = share.clamp(0, 32767) as i16;
        }
    }
}
