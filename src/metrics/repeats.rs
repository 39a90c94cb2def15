//! Whether a runtime gave the same answer when it got the same input again.

/// Threads and GPUs sum in varying order, which moves a float16 sum by about this share of the
/// largest value.
const ROUNDING: f32 = 2e-3;

/// For the real values of two outputs, whose quantization has this `step`, or zero.
pub fn is_same_answer(first: &[f32], again: &[f32], step: f32) -> bool {
    let largest = first
        .iter()
        .copied()
        .filter(|value| value.is_finite())
        .fold(0.0, |most, value| value.abs().max(most));
    let allowed = (ROUNDING * largest).max(1.5 * step);
    let is_same =
        |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= allowed;
    first.len() == again.len() && first.iter().zip(again).all(is_same)
}
