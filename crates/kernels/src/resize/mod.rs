//! The two passes of Pillow's resize: fixed-point weighted sums of pixels, along and across rows.

#[cfg(target_arch = "arm")]
#[allow(unsafe_code, reason = "vector instructions")]
mod armv7;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "vector instructions")]
mod avx2;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod blocks;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "vector instructions")]
mod neon;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"))]
mod strips;

use std::ops::Range;

/// The bits of a weight that are a fraction.
pub const WEIGHT_BITS: i32 = 22;
const HALF: i32 = 1 << (WEIGHT_BITS - 1);

/// For each result, the weights of consecutive source positions.
#[derive(Debug, Default)]
pub struct Filter {
    /// The first source position, and where the weights are.
    results: Vec<(usize, Range<usize>)>,
    weights: Vec<i32>,
}

impl Filter {
    /// Adds a result, which starts no earlier than the one before. The magnitudes of its weights
    /// must add up to less than 2.
    pub fn push(&mut self, first: usize, weights: impl Iterator<Item = i32>) {
        let start = self.weights.len();
        self.weights.extend(weights);
        self.results.push((first, start..self.weights.len()));
    }

    /// The source positions that are read. The passes take rows that are cut down to these.
    #[inline]
    pub fn reach(&self) -> Range<usize> {
        let ends = self.results.iter().map(|(first, weights)| first + weights.len());
        self.origin()..ends.max().unwrap_or(0)
    }

    fn origin(&self) -> usize {
        self.results.first().map_or(0, |(first, _)| *first)
    }

    /// Each result's first position within the reach, and its weights.
    #[inline]
    fn taps(&self) -> impl ExactSizeIterator<Item = (usize, &[i32])> {
        let origin = self.origin();
        self.results
            .iter()
            .map(move |(first, range)| (first - origin, &self.weights[range.clone()]))
    }
}

/// `count` rows of `length` bytes that start `stride` bytes apart.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub length: usize,
    pub count: usize,
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn packed(bytes: &'a [u8], length: usize) -> Self {
        Self { bytes, stride: length, length, count: bytes.len() / length }
    }
}

/// One implementation of both passes. Each returns packed rows.
#[derive(Clone, Copy)]
pub struct Passes {
    /// Filters each row, whose pixels have the given number of channels.
    pub horizontal: fn(Rows, usize, &Filter) -> Vec<u8>,
    /// Filters each column.
    pub vertical: fn(Rows, &Filter) -> Vec<u8>,
}

const PORTABLE: Passes = Passes { horizontal, vertical };

/// The fastest passes for this CPU, unless the portable kernels are forced.
pub fn active() -> Passes {
    vectorized().filter(|_| super::active().name != "portable").unwrap_or(PORTABLE)
}

fn vectorized() -> Option<Passes> {
    #[cfg(target_arch = "x86_64")]
    return avx2::passes();
    #[cfg(target_arch = "aarch64")]
    return neon::passes();
    #[cfg(target_arch = "arm")]
    return armv7::passes();
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
    None
}

fn to_byte(sum: i32) -> u8 {
    (sum >> WEIGHT_BITS).clamp(0, 255) as u8
}

fn horizontal(source: Rows, channels: usize, filter: &Filter) -> Vec<u8> {
    match channels {
        1 => horizontal_with::<1>(source, filter),
        _ => horizontal_with::<3>(source, filter),
    }
}

fn horizontal_with<const CHANNELS: usize>(source: Rows, filter: &Filter) -> Vec<u8> {
    let mut results = Vec::with_capacity(source.count * filter.taps().len());
    for row in source.bytes.chunks(source.stride).take(source.count) {
        let pixels = row.as_chunks::<CHANNELS>().0;
        results.extend(filter.taps().map(|(first, weights)| {
            let mut sums = [HALF; CHANNELS];
            for (pixel, weight) in pixels[first..].iter().zip(weights) {
                for (sum, &value) in sums.iter_mut().zip(pixel) {
                    *sum += i32::from(value) * weight;
                }
            }
            sums.map(to_byte)
        }));
    }
    results.into_flattened()
}

fn vertical(source: Rows, filter: &Filter) -> Vec<u8> {
    let mut results = Vec::with_capacity(filter.taps().len() * source.length);
    let mut sums = vec![0; source.length];
    for (first, weights) in filter.taps() {
        sums.fill(HALF);
        for (row, weight) in
            source.bytes[first * source.stride..].chunks(source.stride).zip(weights)
        {
            for (sum, &value) in sums.iter_mut().zip(row) {
                *sum += i32::from(value) * weight;
            }
        }
        results.extend(sums.iter().copied().map(to_byte));
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Weights of both signs, so that sums leave the range of a byte at both ends.
    fn random_filter(random: &mut fastrand::Rng, positions: usize) -> Filter {
        let mut filter = Filter::default();
        let mut first = 0;
        for _ in 0..random.usize(1..40) {
            let taps = random.usize(1..=(positions - first).min(9));
            let bound = (19 << WEIGHT_BITS) / 10 / taps as i32;
            filter.push(first, (0..taps).map(|_| random.i32(-bound / 2..=bound)));
            first = (first + random.usize(0..4)).min(positions - 1);
        }
        filter
    }

    #[test]
    fn vector_passes_give_the_portable_bytes() {
        let Some(vector) = vectorized() else { return };
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (width, count) = (random.usize(1..50), random.usize(1..50));
            let channels = if random.bool() { 1 } else { 3 };
            let length = width * channels;
            let stride = length + random.usize(0..5);
            let bytes: Vec<u8> =
                (0..(count - 1) * stride + length).map(|_| random.u8(..)).collect();
            let rows = Rows { bytes: &bytes, stride, length, count };
            let (across, down) = (random_filter(random, width), random_filter(random, count));
            assert_eq!(
                (vector.horizontal)(rows, channels, &across),
                horizontal(rows, channels, &across)
            );
            assert_eq!((vector.vertical)(rows, &down), vertical(rows, &down));
        }
    }
}
