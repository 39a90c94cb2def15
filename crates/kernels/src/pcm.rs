//! Converts the samples of a sound. Floats go from -1 to 1.

use crate::reference::steps::round_ties_away;
use crate::vectorized;

/// Whole numbers of `size` bytes, the lowest first. Those of one byte are unsigned. Samples with
/// fewer bits than their container fill its high end.
pub fn from_integers(data: &[u8], size: usize) -> Option<Vec<f32>> {
    let real = |sample: i32| sample as f32 / (1_u32 << 31) as f32;
    Some(match size {
        1 => convert(data, |[a]| real(i32::from(a ^ 0x80) << 24)),
        2 => convert(data, |two| real(i32::from(i16::from_le_bytes(two)) << 16)),
        3 => convert(data, |[a, b, c]| real(i32::from_le_bytes([0, a, b, c]))),
        4 => convert(data, |four| real(i32::from_le_bytes(four))),
        _ => return None,
    })
}

/// Floats of `size` bytes, the lowest first.
pub fn from_floats(data: &[u8], size: usize) -> Option<Vec<f32>> {
    Some(match size {
        4 => convert(data, f32::from_le_bytes),
        8 => convert(data, |eight| f64::from_le_bytes(eight) as f32),
        _ => return None,
    })
}

fn convert<const N: usize>(data: &[u8], sample: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    let mut samples = Vec::new();
    vectorized(
        #[inline(always)]
        || samples.extend(data.as_chunks().0.iter().map(|&bytes| sample(bytes))),
    );
    samples
}

/// The mean of the interleaved channels.
pub fn mono(samples: &[f32], channels: usize) -> Vec<f32> {
    match channels {
        2 => samples.as_chunks().0.iter().map(|[left, right]| (left + right) / 2.0).collect(),
        _ => {
            samples.chunks(channels).map(|all| all.iter().sum::<f32>() / channels as f32).collect()
        }
    }
}

/// The nearest 16-bit samples.
pub fn to_integers(samples: &[f32]) -> Vec<i16> {
    let nearest = |sample: &f32| round_ties_away(sample * 32768.0).clamp(-32768, 32767) as i16;
    samples.iter().map(nearest).collect()
}
