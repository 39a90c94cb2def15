//! Functions of one real number. They are computed in float64, alike on every CPU.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use anyhow::{Result, bail};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::izip;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire};

pub type RealFunction = Box<dyn Fn(f64) -> f64 + Send + Sync>;

impl Importer<'_> {
    /// The node's result, unless tract's faster form of the function will do.
    pub fn float_function(&mut self, node: &NodeProto, x: &Value) -> Result<Option<Wire>> {
        let tract_will_do = x.datum_type() != DatumType::F64
            && !self.is_portable
            && match node.op_type.as_str() {
                "Gelu" => node.get_attr_opt("approximate")? != Some("tanh"),
                "Affine" | "Binarizer" | "Celu" | "Expm1" | "Log1p" | "ParametricSoftplus"
                | "QuickGelu" | "Swish" => false,
                _ => true,
            };
        let is_real = x.datum_type().is_float() || node.op_type == "Binarizer";
        let Some(function) = real_function(node)?.filter(|_| is_real && !tract_will_do) else {
            return Ok(None);
        };
        let wire = self.computed(x)?;
        self.map_reals(&wire, known_name(&node.op_type), x.datum_type(), function).map(Some)
    }

    /// IsInf, to whose result tract would give the type of a float64 input.
    pub fn is_infinite(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let detects = |name| node.get_attr_opt(name).map(|flag| flag != Some(false));
        let sides = [detects("detect_negative")?, detects("detect_positive")?];
        let test = move |x: f64| f64::from(x.is_infinite() && sides[usize::from(x > 0.0)]);
        one(self.map_reals(x, "IsInf", DatumType::Bool, test)?)
    }

    /// Applies `function` to each element, in the layout that `x` has, and gives `datum_type`.
    pub fn map_reals(
        &mut self,
        x: &Wire,
        operator: &'static str,
        datum_type: DatumType,
        function: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Result<Wire> {
        let is_single = x.is_float32() && datum_type == DatumType::F32;
        let x = self.cast(x, if is_single { DatumType::F32 } else { DatumType::F64 })?;
        let compute = move |inputs: &[&[u8]], output: &mut [u8]| {
            if is_single {
                let pairs =
                    izip!(cast_slice_mut::<u8, f32>(output), cast_slice::<u8, f32>(inputs[0]));
                pairs.for_each(|(result, &x)| *result = function(x.into()) as f32);
            } else {
                let pairs =
                    izip!(cast_slice_mut::<u8, f64>(output), cast_slice::<u8, f64>(inputs[0]));
                pairs.for_each(|(result, &x)| *result = function(x));
            }
        };
        let outlet =
            self.node(operator).wire(&[x.outlet], x.datum_type, &x.stored_shape(), compute)?;
        self.cast(&x.holding(outlet, x.datum_type), datum_type)
    }
}

/// The function that `node` applies to each element, if it is one of those here.
pub fn real_function(node: &NodeProto) -> Result<Option<RealFunction>> {
    let operator = match (node.op_type.as_str(), node.get_attr_opt("approximate")?) {
        ("Gelu", Some("tanh")) => "FastGelu",
        (operator, None | Some("none")) => operator,
        (_, Some(other)) => bail!("the approximation {other} is not supported"),
    };
    let second = if operator == "Selu" { "gamma" } else { "beta" };
    let first = if operator == "Binarizer" { "threshold" } else { "alpha" };
    Ok(named_function(operator, node.get_attr_opt(first)?, node.get_attr_opt(second)?))
}

/// The function of this name, with its first and second parameter.
pub fn named_function(name: &str, first: Option<f32>, second: Option<f32>) -> Option<RealFunction> {
    let (usual_first, usual_second) = match name {
        "Binarizer" => (0.0, 0.0),
        "HardSigmoid" => (0.2, 0.5),
        "LeakyRelu" => (0.01, 0.0),
        "QuickGelu" => (1.702, 0.0),
        "Selu" => (1.673_263_2, 1.050_701),
        _ => (1.0, 0.0),
    };
    let (a, b) =
        (f64::from(first.unwrap_or(usual_first)), f64::from(second.unwrap_or(usual_second)));
    Some(match name {
        "Affine" => Box::new(move |x| a * x + b),
        "Binarizer" => Box::new(move |x| f64::from(x > a)),
        "Celu" => Box::new(move |x| if x > 0.0 { x } else { a * libm::expm1(x / a) }),
        "Elu" => Box::new(move |x| if x > 0.0 { x } else { a * libm::expm1(x) }),
        "Erf" => Box::new(libm::erf),
        "Exp" => Box::new(libm::exp),
        "Expm1" => Box::new(libm::expm1),
        "FastGelu" => {
            Box::new(|x| x * sigmoid(SQRT_2 * FRAC_2_SQRT_PI * (x + 0.044715 * x * x * x)))
        }
        "Gelu" => Box::new(|x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        "HardSigmoid" => Box::new(move |x| (a * x + b).clamp(0.0, 1.0)),
        "HardSwish" => Box::new(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "LeakyRelu" => Box::new(move |x| if x < 0.0 { a * x } else { x }),
        "Log" => Box::new(libm::log),
        "Log1p" => Box::new(libm::log1p),
        "Mish" => Box::new(|x| x * libm::tanh(softplus(x))),
        "ParametricSoftplus" => Box::new(move |x| a * softplus(b * x)),
        "QuickGelu" | "Swish" => Box::new(move |x| x * sigmoid(a * x)),
        "Relu" => Box::new(|x| if x < 0.0 { 0.0 } else { x }),
        "Round" => Box::new(f64::round_ties_even),
        "ScaledTanh" => Box::new(move |x| a * libm::tanh(b * x)),
        "Selu" => Box::new(move |x| b * if x > 0.0 { x } else { a * libm::expm1(x) }),
        "Sigmoid" => Box::new(sigmoid),
        "Softplus" => Box::new(softplus),
        "Softsign" => Box::new(|x| x / (1.0 + x.abs())),
        "Tanh" => Box::new(libm::tanh),
        "ThresholdedRelu" => Box::new(move |x| if x > a { x } else { 0.0 }),
        _ => return None,
    })
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}
