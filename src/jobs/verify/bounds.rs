//! How far rounding alone can take each kind of operator from the engine's result.
//! `docs/verify.md` derives each figure.

use super::numbers::{self, length};
use crate::model::cut::Operator;
use crate::preprocess;
use crate::record::verification::Unit;
use crate::tensor::{ElementType, Tensor, TensorInfo};

/// What each addition may lose of a float32 sum.
const FLOAT32_ROUNDING: f64 = f32::EPSILON as f64 / 2.0;
/// 2^9 times float32's rounding error.
pub const FLOAT32_PRECISION: f64 = 1.0 / 32768.0;
/// 2^5 times float16's.
pub const FLOAT16_PRECISION: f64 = 1.0 / 64.0;
/// One step of an input that the runtime rounds to 8 bits.
const BYTE_PRECISION: f64 = 1.0 / 127.0;
/// Leaves the sums behind a value room below float16's largest number.
const FLOAT16_MAGNITUDE: f64 = 8192.0;
/// Nearer to float32's largest number, fast functions overflow early and reciprocals become zero.
const FLOAT32_MAGNITUDE: f64 = 1e30;

/// Rounding twice, or another rule for ties, moves at most a quarter of all results.
pub const BIAS: f64 = 1.0 / 3.0;
/// Where half of all results can be ties, only a bias of most of a step is a fault.
const BIAS_WITH_TIES: f64 = 0.75;
/// A factor of 12 bits or more moves no more than this share of 8-bit results.
const FACTOR_BIAS: f64 = 1.0 / 16.0;
/// Hardware that keeps fewer bits is off by up to 3 steps in 8 bits, and by 6 in long sums.
const SMALL_STEPS: f64 = 4.0;
const SMALL_STEPS_IN_SUMS: f64 = 10.0;
/// Weights that lose a bit shift their own channel, by up to 0.7 steps.
const SMALL_CHANNEL_BIAS: f64 = 2.0;
/// Eight times what float16 loses when it truncates a result.
const SMALL_FLOAT_BIAS: f64 = 1.0 / 256.0;
/// Rounding to 8 bits moves a model's scores by about this share of the largest.
const HARMLESS_IN_FLOATS: f64 = 1.0 / 16.0;
/// The exponentials of an 8-bit softmax may add up to less than this.
const MAX_SOFTMAX_SUM: usize = 512;

/// What rounding may do to one output of one operator.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub unit: Unit,
    /// In steps, or as a share of the output's magnitude, which counts as `floor` at least.
    pub largest: f64,
    pub floor: f64,
    /// In steps.
    pub bias: Option<f64>,
    /// Whether each channel has a factor and an offset of its own, and so is also judged alone.
    pub by_channel: bool,
    /// In steps: a bias that passes although rounding cannot explain it, in a layer and in a channel.
    pub small_bias: [f64; 2],
    /// For floats and 16 bits, in `unit`: the largest offset or gain that most inferences may have.
    pub steady_error: Option<f64>,
    /// Whether the lowest and highest results are a clamp's. A short factor errs most there.
    pub has_clamps: bool,
    /// The share of a float input's magnitude by which the runtime may in effect change that input.
    pub input_precision: f64,
    is_softmax: bool,
    allows_float16: bool,
    /// How many of the output's steps make one step of an 8-bit tensor, if it is quantized.
    steps_in_a_byte_step: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    /// Each result is one of the input's values.
    Selects,
    /// Sums of products with weights.
    Weighted,
    Adds,
    Multiplies,
    Averages,
    /// Each result is one input times a factor.
    Rescales,
    /// Roundings or ties that need not cancel out.
    Coarse,
    HardSwish,
    /// Feeds its rounded result back at each time step.
    Recurrent,
    Softmax,
    /// A function that runtimes approximate, or an operator that is not listed.
    Other,
}

/// TFLite's and ONNX's names, in lower case and without underscores.
const MEMBERS: [(Family, &str); 10] = [
    (
        Family::Selects,
        "reshape squeeze unsqueeze expanddims flatten identity transpose reversev2 \
         concatenation concat pack unpack split splitv slice stridedslice gather gathernd \
         tile broadcastto expand pad padv2 mirrorpad resizenearestneighbor \
         spacetodepth depthtospace spacetobatchnd batchtospacend \
         maxpool2d maxpool globalmaxpool maximum minimum max min reducemax reducemin \
         relu relu6 relu0to1 relun1to1 clip",
    ),
    (
        Family::Weighted,
        "conv2d depthwiseconv2d transposeconv fullyconnected batchmatmul \
         conv convtranspose gemm qgemm matmul",
    ),
    (Family::Adds, "add sub sum reducesum"),
    (Family::Multiplies, "mul squareddifference"),
    (Family::Averages, "averagepool2d averagepool globalaveragepool mean reducemean"),
    (Family::Rescales, "quantize quantizelinear dequantize dequantizelinear abs"),
    (Family::HardSwish, "hardswish"),
    (Family::Coarse, "leakyrelu prelu resizebilinear resize"),
    (Family::Recurrent, "unidirectionalsequencelstm"),
    (Family::Softmax, "softmax"),
];

fn plain_name(kind: &str) -> String {
    kind.trim_start_matches("QLinear").replace('_', "").to_lowercase()
}

fn family(kind: &str) -> Family {
    let name = plain_name(kind);
    let listed = MEMBERS.iter().find(|(_, members)| members.split(' ').any(|one| one == name));
    listed.map_or(Family::Other, |&(family, _)| family)
}

impl Bound {
    pub fn of(
        operator: &Operator,
        inputs: &[TensorInfo],
        output: &TensorInfo,
        allows_float16: bool,
    ) -> Self {
        let family = family(&operator.kind);
        let allows_float16 = allows_float16 || operator.is_float16;
        let precision = if allows_float16 { FLOAT16_PRECISION } else { FLOAT32_PRECISION };
        let is_float = preprocess::is_float(output.element_type);
        // With float inputs and integer weights, a runtime may round the inputs and multiply integers.
        let rounds_inputs = is_float && operator.weight_scale.is_some();
        let (largest, bias) = match family {
            _ if !is_float => steps(family, operator, inputs, output),
            Family::Averages | Family::Adds => {
                (precision.max(terms(operator, inputs, output) as f64 * FLOAT32_ROUNDING), None)
            }
            _ => (precision, None),
        };
        let is_function = matches!(family, Family::Other | Family::HardSwish | Family::Recurrent);
        let limits = output.quantization.and(numbers::limits(output.element_type));
        Self {
            unit: if is_float { Unit::Relative } else { Unit::Steps },
            largest,
            floor: if is_function { 1.0 } else { f32::MIN_POSITIVE.into() },
            bias,
            by_channel: family == Family::Weighted,
            small_bias: [0.0; 2],
            steady_error: None,
            has_clamps: family != Family::Coarse,
            input_precision: if rounds_inputs { precision.max(BYTE_PRECISION) } else { precision },
            is_softmax: family == Family::Softmax && output.element_type.size() == 1,
            allows_float16,
            steps_in_a_byte_step: limits.map(|(low, high)| (high - low + 1.0) / 256.0),
        }
    }

    /// How far hardware of lower precision can take the output. `max_steps` is the user's choice.
    pub fn widened(self, max_steps: Option<u32>) -> Self {
        let (largest, steady_error) = match (self.unit, self.steps_in_a_byte_step) {
            (Unit::Relative, _) => (FLOAT16_PRECISION, Some(SMALL_FLOAT_BIAS)),
            // A copy loses only what float16 cannot hold: nothing of a byte, and 6 bits of 16.
            (Unit::Steps, Some(steps)) if self.largest == 0.0 => ((steps / 4.0).floor(), None),
            (Unit::Steps, Some(steps)) => {
                let small = if self.by_channel { SMALL_STEPS_IN_SUMS } else { SMALL_STEPS };
                (max_steps.map_or(small * steps, f64::from), (steps > 1.0).then_some(BIAS * steps))
            }
            (Unit::Steps, None) => (0.0, None),
        };
        Self {
            largest: largest.max(self.largest),
            // Truncation shifts every channel by half a step.
            small_bias: [BIAS, SMALL_CHANNEL_BIAS],
            steady_error,
            input_precision: self.input_precision.max(FLOAT16_PRECISION),
            allows_float16: true,
            ..self
        }
    }

    /// How far the output may move without harm if it holds the model's scores.
    pub fn harmless(&self, max_steps: Option<u32>) -> f64 {
        match (self.unit, self.steps_in_a_byte_step) {
            (Unit::Relative, _) => HARMLESS_IN_FLOATS,
            (Unit::Steps, steps) => max_steps.map_or(SMALL_STEPS * steps.unwrap_or(0.0), f64::from),
        }
    }

    /// What `largest` is a share of, for an output with these values.
    pub fn scale(&self, values: &[f64]) -> f64 {
        match self.unit {
            Unit::Steps => 1.0,
            Unit::Relative => numbers::magnitude(values).max(self.floor),
        }
    }

    /// Whether the operator has a defined result for the inputs that gave `expected`.
    pub fn covers<'a>(
        &self,
        mut inputs: impl Iterator<Item = &'a Tensor>,
        expected: &Tensor,
    ) -> bool {
        let classes = expected.shape.last().copied().unwrap_or(0);
        if self.is_softmax && classes >= MAX_SOFTMAX_SUM {
            // LiteRT's reference kernel aborts on larger sums, which no probability of two steps has.
            let least = numbers::limits(expected.element_type()).unwrap_or_default().0;
            return numbers::of(expected)
                .chunks(classes)
                .all(|row| numbers::span(row).1 >= least + 2.0);
        }
        let limit = if self.allows_float16 { FLOAT16_MAGNITUDE } else { FLOAT32_MAGNITUDE };
        let floats = |tensor: &Tensor| match preprocess::is_float(tensor.element_type()) {
            true => numbers::of(tensor),
            false => Vec::new(),
        };
        inputs.all(|input| floats(input).iter().all(|value| value.abs() < limit))
            && numbers::magnitude(&floats(expected)) < limit
    }
}

/// Whether the operator gives its one input in another form, or as probabilities.
pub fn only_presents(operator: &Operator) -> bool {
    let forms = ["reshape", "squeeze", "flatten", "identity", "cast", "argmax", "logsoftmax"];
    operator.inputs.len() == 1
        && (matches!(family(&operator.kind), Family::Rescales | Family::Softmax)
            || forms.contains(&&*plain_name(&operator.kind)))
}

/// How many of the first input's values go into one result of a sum or an average.
fn terms(operator: &Operator, inputs: &[TensorInfo], output: &TensorInfo) -> usize {
    let by_size = || Some(length(inputs.first()?) / length(output).max(1));
    operator.window.or_else(by_size).unwrap_or(1).max(1)
}

/// The largest error and the largest bias of an integer output.
fn steps(
    family: Family,
    operator: &Operator,
    inputs: &[TensorInfo],
    output: &TensorInfo,
) -> (f64, Option<f64>) {
    let reads_floats = inputs.iter().any(|input| preprocess::is_float(input.element_type));
    let has_16_bits = matches!(output.element_type, ElementType::Int16 | ElementType::Uint16);
    let is_rounded = has_16_bits || output.element_type.size() == 1;
    let Some(own) = output.quantization.filter(|_| is_rounded) else {
        // Indices, flags and integer sums, or else bytes whose scale is computed along with them.
        return (if operator.kind == "DynamicQuantizeLinear" { 1.0 } else { 0.0 }, None);
    };
    let factor =
        |input: &TensorInfo| Some(f64::from(input.quantization?.scale) / f64::from(own.scale));
    let factors: Vec<f64> = inputs.iter().filter(|_| !reads_floats).filter_map(factor).collect();
    let keeps_scale = !reads_floats && factors.iter().all(|&factor| factor == 1.0);

    // Every second result of such a factor is a tie, and no rule for ties is wrong.
    let makes_halves = |factor: f64| (factor.fract() - 0.5).abs() < 1e-3;
    let unless_halves = |terms: usize, bias| {
        let has_ties = factors.iter().any(|factor| makes_halves(factor / terms as f64));
        Some(if has_ties { BIAS_WITH_TIES } else { bias })
    };
    match family {
        Family::Selects | Family::Rescales if keeps_scale => (0.0, None),
        Family::Other | Family::HardSwish | Family::Recurrent | Family::Softmax if has_16_bits => {
            (256.0, None)
        }
        _ if has_16_bits => (2.0, None),
        Family::Selects | Family::Rescales => {
            // Fast kernels round this factor to 8 fractional bits. Inputs average 128 steps at most.
            let lost =
                factors.iter().map(|factor| ((factor * 256.0).round() / 256.0 - factor).abs());
            (1.0, unless_halves(1, BIAS + 128.0 * lost.fold(0.0, f64::max)))
        }
        Family::Weighted => {
            let factor = factors.first().zip(operator.weight_scale).map(|(a, b)| a * f64::from(b));
            let bias = match factor {
                Some(factor) if makes_halves(factor) => BIAS_WITH_TIES,
                Some(factor) => (FACTOR_BIAS + factor).min(BIAS),
                None => BIAS,
            };
            (1.0, Some(bias))
        }
        Family::Averages => (1.0, unless_halves(terms(operator, inputs, output), BIAS)),
        Family::Adds => (1.0, unless_halves(1, BIAS)),
        Family::Coarse => (2.0, Some(BIAS_WITH_TIES)),
        Family::HardSwish => (2.0, Some(BIAS)),
        Family::Recurrent => {
            let time_steps = length(output) / output.shape.last().map_or(1, |&units| units.max(1));
            (time_steps as f64, Some(BIAS_WITH_TIES))
        }
        Family::Multiplies | Family::Softmax | Family::Other => (1.0, Some(BIAS)),
    }
}

#[cfg(test)]
pub mod fixtures {
    use super::*;

    pub fn int8(shape: &[usize], scale: f32) -> TensorInfo {
        let quantization = Some(crate::quant::Quantization { scale, zero_point: 0 });
        let (name, shape) = (String::new(), shape.into());
        TensorInfo { name, element_type: ElementType::Int8, shape, quantization }
    }

    pub fn operator(kind: &str, weight_scale: Option<f32>) -> Operator {
        let (inputs, outputs, nodes) = Default::default();
        let (kind, window, is_float16) = (kind.into(), None, false);
        Operator { index: 0, kind, inputs, outputs, weight_scale, window, is_float16, nodes }
    }

    /// For an int8 operator whose output has the scale 1.
    pub fn bound_of(kind: &str, input_scale: f32, weight_scale: Option<f32>) -> Bound {
        let [input, output] = [input_scale, 1.0].map(|scale| int8(&[1, 8], scale));
        Bound::of(&operator(kind, weight_scale), &[input], &output, false)
    }
}

#[cfg(test)]
mod tests {
    use super::fixtures::{bound_of, operator};
    use super::*;

    fn bounds(kind: &str, input_scale: f32, weight_scale: Option<f32>) -> (f64, Option<f64>) {
        let bound = bound_of(kind, input_scale, weight_scale);
        (bound.largest, bound.bias)
    }

    #[test]
    fn low_precision_does_not_excuse_a_copy() {
        assert_eq!(bound_of("MAX_POOL_2D", 1.0, None).widened(Some(9)).largest, 0.0);
        assert_eq!(bound_of("ADD", 1.0, None).widened(Some(9)).largest, 9.0);
    }

    #[test]
    fn a_float_sum_may_drift_with_its_length() {
        let float = |length| TensorInfo {
            name: String::new(),
            element_type: ElementType::Float32,
            shape: vec![length],
            quantization: None,
        };
        let bound = |terms| Bound::of(&operator("MEAN", None), &[float(terms)], &float(1), false);
        assert_eq!(bound(49).largest, FLOAT32_PRECISION);
        let terms = 112 * 112;
        let mean = std::iter::repeat_n(0.1_f32, terms).sum::<f32>() / terms as f32;
        let drift = f64::from((mean - 0.1).abs() / 0.1);
        assert!(FLOAT32_PRECISION < drift && drift < bound(terms).largest, "{drift}");
    }

    #[test]
    fn moving_values_is_exact_unless_the_scale_changes() {
        assert_eq!(bounds("MAX_POOL_2D", 1.0, None), (0.0, None));
        assert_eq!(bounds("QLinearConcat", 0.75, None), (1.0, Some(BIAS)));
    }

    #[test]
    fn only_a_factor_that_makes_ties_excuses_a_bias_of_half_a_step() {
        assert_eq!(bounds("Conv", 0.125, Some(0.125)), (1.0, Some(5.0 / 64.0)));
        assert_eq!(bounds("FULLY_CONNECTED", 0.1, Some(4.0)), (1.0, Some(BIAS)));
        assert_eq!(bounds("FULLY_CONNECTED", 0.1, Some(5.0)), (1.0, Some(BIAS_WITH_TIES)));
    }
}
