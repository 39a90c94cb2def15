//! One operator as the catalogue describes it: in real numbers, apart from any type.

use crate::model::build::Attribute;
use crate::record::qualification::Precision;

/// The least and the greatest real number.
pub type Span = (f64, f64);

#[derive(Default)]
pub struct Layer {
    pub operands: Vec<Operand>,
    pub options: Vec<(&'static str, Attribute)>,
    pub range: Range,
    /// How much wider its inputs range than is usual.
    pub stretch: Option<f64>,
    /// The version that its options need, apart from its type.
    pub version: i32,
    /// The limits of an activation that is a node of its own, which a quantizer would fold away.
    pub then_clips: Option<Span>,
    /// The types of the input and the output, for an operator that only converts between them.
    pub converts: Option<[Precision; 2]>,
}

#[derive(Clone)]
pub enum Operand {
    Input(Vec<usize>),
    /// It has the type of an input.
    Constant(Vec<usize>, Span),
    /// With the axis of the output's channels.
    Weights(Vec<usize>, usize),
    /// It follows the input and the weights.
    Bias(usize),
    Indices(Vec<usize>, Vec<i64>),
    /// A float in every type of model.
    Number(f64),
    Absent,
}

/// How the output's quantization is chosen.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Range {
    #[default]
    Measured,
    /// With room at both ends, so that the type's limits cannot stand in for an activation.
    Clamped,
    /// All inputs and the output have one quantization.
    Shared,
    /// As the format demands.
    Fixed(Span),
}

impl Operand {
    pub fn list(numbers: impl IntoIterator<Item = usize>) -> Self {
        let numbers = Vec::from_iter(numbers.into_iter().map(|number| number as i64));
        Self::Indices(vec![numbers.len()], numbers)
    }
}

impl Layer {
    pub fn of(operands: impl Into<Vec<Operand>>) -> Self {
        Self { operands: operands.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: Attribute) -> Self {
        self.options.push((name, value));
        self
    }

    pub fn int(self, name: &'static str, value: impl Into<usize>) -> Self {
        self.with(name, Attribute::Int(value.into() as i64))
    }

    pub fn ints(self, name: &'static str, values: impl IntoIterator<Item = usize>) -> Self {
        self.with(name, Attribute::Ints(values.into_iter().map(|one| one as i64).collect()))
    }

    pub fn ranging(self, range: Range) -> Self {
        Self { range, ..self }
    }

    pub fn shared(self) -> Self {
        self.ranging(Range::Shared)
    }

    pub fn needs(self, version: i32, is_needed: bool) -> Self {
        Self { version: self.version.max(if is_needed { version } else { 0 }), ..self }
    }
}
