//! The sizes of a convolution.

use super::window::{Axis, Window};

/// The sizes of a convolution. Its weights are ordered
/// `[output channel][kernel row][kernel column][input channel of the group]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvShape {
    pub window: Window,
    pub input_channels: usize,
    pub output_channels: usize,
    /// Divides both channel counts. A depthwise layer has as many as input channels.
    pub groups: usize,
}

impl ConvShape {
    pub fn fully_connected(rows: usize, input_channels: usize, output_channels: usize) -> Self {
        Self { window: Window::pointwise(rows), input_channels, output_channels, groups: 1 }
    }

    /// Weights of one output channel.
    pub fn filter_length(&self) -> usize {
        self.window.taps() * (self.input_channels / self.groups)
    }

    pub fn multiply_accumulates(&self) -> u64 {
        let outputs = self.window.output_shape(self.output_channels).map(|size| size as u64);
        outputs.iter().product::<u64>() * self.filter_length() as u64
    }

    pub(super) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.input_channels
    }

    /// A depth multiplier is applied while staging, so depthwise kernels know of none.
    pub fn staged_channels(&self) -> usize {
        if self.is_depthwise() { self.output_channels } else { self.input_channels }
    }

    /// Elements in a staged row.
    pub(super) fn staged_row(&self) -> usize {
        self.window.columns.span(self.window.columns.output) * self.staged_channels()
    }

    /// The same layer, with a pointwise window as one column so that a band can end at any pixel.
    pub(super) fn flattened(self) -> Self {
        let pixels = self.window.output_shape(1).iter().product();
        if self.window.is_pointwise() {
            Self { window: Window::pointwise(pixels), ..self }
        } else {
            self
        }
    }

    /// See [`super::IntegerConv::unpadded`].
    pub(super) fn unpadded(self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        let shrunk = |axis: Axis, [before, after]: [usize; 2]| {
            let input = axis.input.checked_sub(before + after).filter(|&input| input > 0)?;
            Some(Axis { input, padding: axis.padding + before, ..axis })
        };
        let Window { batch, rows, columns } = self.window;
        let (rows, columns) = (shrunk(rows, amounts[0])?, shrunk(columns, amounts[1])?);
        let window = Window { batch, rows, columns };
        (window.input_shape(self.input_channels) == inner).then_some(Self { window, ..self })
    }
}
