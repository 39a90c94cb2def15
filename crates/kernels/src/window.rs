//! The geometry of a window that slides over an image.

use std::ops::Range;

/// One spatial axis of a convolution or a pooling. Every size is at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Padding before the input. The padding after it follows from `output`.
    pub padding: usize,
}

impl Axis {
    /// An axis along which each output depends on the one input at its place.
    pub fn pointwise(size: usize) -> Self {
        Self { input: size, output: size, kernel: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// How many positions of the padded input `outputs` neighbouring outputs cover.
    #[inline]
    pub fn span(&self, outputs: usize) -> usize {
        let reach = (self.kernel - 1).saturating_mul(self.dilation).saturating_add(1);
        (outputs - 1).saturating_mul(self.stride).saturating_add(reach)
    }

    /// The input positions that the window at `output` reads, without the padding.
    #[inline]
    pub fn inputs(&self, output: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        let Self { dilation, padding, .. } = *self;
        let start = output * self.stride;
        let taps_before = |position: usize| match position.saturating_sub(start) {
            // A division would take longer than pooling a pixel of few channels does.
            distance if dilation == 1 => distance,
            distance => distance.div_ceil(dilation),
        };
        let taps: Range<usize> =
            taps_before(padding)..taps_before(padding + self.input).min(self.kernel);
        taps.map(move |tap| start + tap * dilation - padding)
    }
}

/// A window's path over a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub rows: Axis,
    pub columns: Axis,
}

impl Window {
    /// The window of a fully connected layer over `count` vectors.
    pub fn pointwise(count: usize) -> Self {
        Self { batch: 1, rows: Axis::pointwise(count), columns: Axis::pointwise(1) }
    }

    pub fn input_shape(&self, channels: usize) -> [usize; 4] {
        [self.batch, self.rows.input, self.columns.input, channels]
    }

    pub fn output_shape(&self, channels: usize) -> [usize; 4] {
        [self.batch, self.rows.output, self.columns.output, channels]
    }

    /// Positions in the window.
    pub fn taps(&self) -> usize {
        self.rows.kernel.saturating_mul(self.columns.kernel)
    }

    pub(super) fn is_pointwise(&self) -> bool {
        [self.rows, self.columns].iter().all(|axis| *axis == Axis::pointwise(axis.input))
    }
}
