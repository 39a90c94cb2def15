//! LiteRT's bilinear resizing of NHWC tensors.

use itertools::iproduct;

/// Where the corners of the output lie in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    TopLeft,
    Corners,
    PixelCentres,
}

/// The two positions that an output position lies between, and the weight of the second.
#[derive(Clone, Copy)]
struct Tap<W>(usize, usize, W);

/// Sizes are height and width, and none is zero.
#[derive(Clone, Copy, Debug)]
pub struct Resize {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub channels: usize,
    pub alignment: Alignment,
}

impl Resize {
    /// The float form. uint8 goes through it too, and `finish` then rounds.
    pub fn real<T: Copy + Into<f32>>(&self, input: &[T], output: &mut [T], finish: fn(f32) -> T) {
        let tap = |axis: usize, position: usize| {
            let (span, steps) = self.ratio(axis);
            let half = if self.alignment == Alignment::PixelCentres { 0.5 } else { 0.0 };
            let source = (position as f32 + half) * (span as f32 / steps as f32) - half;
            Tap(source as usize, source.ceil() as usize, source - (source as usize) as f32)
        };
        self.blend(input, output, tap, |values, y, x| {
            let [a, b, c, d]: [f32; 4] = values.map(T::into);
            finish(a * (1.0 - y) * (1.0 - x) + b * y * (1.0 - x) + c * (1.0 - y) * x + d * y * x)
        });
    }

    /// The int8 and int16 form, whose positions have ten fractional bits.
    pub fn fixed<T: Copy + Into<i64>>(&self, input: &[T], output: &mut [T], narrow: fn(i64) -> T) {
        const ONE: i64 = 1 << 10;
        let tap = |axis: usize, position: usize| {
            let (span, steps) = self.ratio(axis);
            let step = (ONE * span + steps / 2) / steps;
            let shift =
                if self.alignment == Alignment::PixelCentres { step / 2 - ONE / 2 } else { 0 };
            let source = position as i64 * step + shift;
            Tap((source / ONE) as usize, ((source + ONE - 1) / ONE) as usize, source % ONE)
        };
        self.blend(input, output, tap, |values, y, x| {
            let [a, b, c, d]: [i64; 4] = values.map(T::into);
            let sum = (a * (ONE - y) + b * y) * (ONE - x) + (c * (ONE - y) + d * y) * x;
            narrow((sum + sum.signum() * ONE * ONE / 2) / (ONE * ONE))
        });
    }

    /// So many input pixels correspond to so many output pixels.
    fn ratio(&self, axis: usize) -> (i64, i64) {
        let less = i64::from(self.alignment == Alignment::Corners && self.output[axis] > 1);
        (self.input[axis] as i64 - less, self.output[axis] as i64 - less)
    }

    /// `mix` gets the top left, bottom left, top right and bottom right value, then the weights.
    fn blend<T: Copy, W: Copy>(
        &self,
        input: &[T],
        output: &mut [T],
        tap: impl Fn(usize, usize) -> Tap<W>,
        mix: impl Fn([T; 4], W, W) -> T,
    ) {
        let [height, width] = self.input;
        let images = input.chunks_exact(height * width * self.channels);
        let places = iproduct!(images, 0..self.output[0], 0..self.output[1]);
        for ((image, row, column), pixel) in places.zip(output.chunks_exact_mut(self.channels)) {
            let (Tap(top, bottom, y), Tap(left, right, x)) = (tap(0, row), tap(1, column));
            let corners = [(top, left), (bottom, left), (top, right), (bottom, right)]
                .map(|(row, column)| row.min(height - 1) * width + column.min(width - 1));
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = mix(corners.map(|corner| image[corner * self.channels + channel]), y, x);
            }
        }
    }
}
