//! What an edit must know of an operator.

pub const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

#[derive(Clone, Debug)]
pub struct Layer {
    /// The node's index in the file.
    pub index: usize,
    /// The node's name, if the format has those.
    pub name: String,
    /// As the format spells it.
    pub operator: String,
    pub kind: Kind,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    /// What it clamps its result to.
    pub bounds: [f32; 2],
    pub weights: Option<Weights>,
}

/// The constants of a convolution or of a dense layer.
#[derive(Clone, Copy, Debug)]
pub struct Weights {
    pub filter: usize,
    pub bias: Option<usize>,
    /// The filter's axes of output and of input channels. A depthwise filter has one for both.
    pub output_axis: usize,
    pub input_axis: Option<usize>,
    pub channels_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A convolution or a matrix product.
    Product,
    /// Gives its input another coding.
    Converts,
    Reshapes,
    Transposes,
    /// Pools or pads each channel on its own.
    Pools,
    /// Picks or rearranges values in any other way.
    Moves,
    Mean,
    Multiplies,
    Adds,
    Clamps,
    Sigmoid,
    Tanh,
    HardSwish,
    Softmax,
    /// Another operator that TFLite gives a fixed range.
    Normalizes,
    /// One whose quantization has rules that we do not know, and so stays as it is.
    Sealed,
    Other,
}

const KINDS: [(Kind, &str); 15] = [
    (Kind::Product, "conv conv2d depthwiseconv2d fullyconnected gemm matmul batchmatmul"),
    (Kind::Converts, "quantize dequantize"),
    (Kind::Reshapes, "reshape flatten squeeze unsqueeze expanddims identity"),
    (Kind::Transposes, "transpose"),
    (Kind::Pools, "pad mirrorpad maxpool maxpool2d globalmaxpool averagepool2d"),
    (
        Kind::Moves,
        "padv2 slice stridedslice split splitv unpack pack concat concatenation gather gathernd \
         tile broadcastto expand resize resizebilinear resizenearestneighbor spacetodepth \
         depthtospace spacetobatchnd batchtospacend reducemax reducemin maximum minimum reversev2 \
         select selectv2 dynamicupdateslice",
    ),
    (Kind::Mean, "mean reducemean averagepool globalaveragepool"),
    (Kind::Multiplies, "mul"),
    (Kind::Adds, "add"),
    (Kind::Clamps, "relu relu6 clip"),
    (Kind::Sigmoid, "sigmoid logistic"),
    (Kind::Tanh, "tanh"),
    (Kind::HardSwish, "hardswish"),
    (Kind::Softmax, "softmax"),
    (Kind::Normalizes, "logsoftmax l2normalization"),
];

impl Kind {
    /// Whether its result has the values of its inputs, and so their coding.
    pub fn keeps_values(self) -> bool {
        matches!(
            self,
            Self::Converts | Self::Reshapes | Self::Transposes | Self::Pools | Self::Moves
        )
    }
}

impl Layer {
    pub(super) fn new(
        index: usize,
        operator: &str,
        inputs: Vec<Option<usize>>,
        outputs: Vec<usize>,
    ) -> Self {
        let spelled = operator.to_lowercase().replace('_', "");
        let known = KINDS.iter().find(|(_, names)| names.split(' ').any(|name| name == spelled));
        let bounds = match &*spelled {
            "relu" => [0.0, f32::INFINITY],
            "relu6" => [0.0, 6.0],
            _ => UNBOUNDED,
        };
        let (name, kind) = (String::new(), known.map_or(Kind::Other, |known| known.0));
        Self {
            index,
            name,
            operator: operator.into(),
            kind,
            inputs,
            outputs,
            bounds,
            weights: None,
        }
    }

    pub fn read(&self) -> impl Iterator<Item = usize> + Clone {
        self.inputs.iter().flatten().copied()
    }

    /// Its inputs and its outputs.
    pub fn tensors(&self) -> impl Iterator<Item = usize> + Clone {
        self.read().chain(self.outputs.iter().copied())
    }

    pub fn input(&self, position: usize) -> Option<usize> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn bias(&self) -> Option<usize> {
        self.weights?.bias
    }
}
