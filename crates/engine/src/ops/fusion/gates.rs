//! Finds swish and GELU where a file spells them out, in any order of their factors.
//!
//! One curve has other last bits than its steps. So this pass takes no notice of which tensors are
//! selected, and a trace has the same values as a plain run.

use std::f32::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::OutletId;

use super::super::chain::{Chain, Formula};
use super::super::floats::computing;
use super::super::operator::{Operator, Work};
use super::Rewriter;
use boardcheck_kernels::Curve;

/// GELU's steps from its result back to its input.
const MAX_DEPTH: usize = 5;

/// `factor * x * gate(x)`, where `x` or the gate may be missing.
#[derive(Clone, Copy)]
struct Term {
    factor: f32,
    has_x: bool,
    gate: Option<Gate>,
}

/// `curve(slope * x) + offset`.
#[derive(Clone, Copy)]
struct Gate {
    curve: Curve,
    slope: f32,
    offset: f32,
}

pub fn recognize(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    let Some(x) = gate_input(graph, id.into(), MAX_DEPTH) else { return Ok(()) };
    let Some(Term { factor, has_x: true, gate: Some(gate) }) = term(graph, id.into(), x, MAX_DEPTH)
    else {
        return Ok(());
    };
    // Exporters round the square root of 2 and its inverse in their own ways.
    let is = |slope: f32, rest: [f32; 2]| {
        (gate.slope - slope).abs() < 2e-7 && [gate.offset, factor] == rest
    };
    let (name, curve) = match gate.curve {
        Curve::Logistic if is(1.0, [0.0, 1.0]) => ("Swish", Curve::Swish),
        Curve::Erf if is(FRAC_1_SQRT_2, [1.0, 0.5]) => ("Gelu", Curve::Gelu),
        _ => return Ok(()),
    };
    let size = size_of::<f32>();
    let work = Arc::new(Work::Elementwise(Chain::new(computing(curve), &[(size, None)], size)));
    graph.replace(id, Operator { name, work, ..operator }, &[x])
}

fn formula(graph: &Rewriter, outlet: OutletId) -> Option<(Formula, Vec<OutletId>)> {
    let Work::Elementwise(chain) = &*graph.operator(outlet)?.work else { return None };
    Some((chain.formula.filter(|_| chain.repeats_nothing())?, graph.inputs(outlet.node)))
}

/// What the nearest curve behind `outlet` is a function of.
fn gate_input(graph: &Rewriter, outlet: OutletId, depth: usize) -> Option<OutletId> {
    let (depth, (last, inputs)) = (depth.checked_sub(1)?, formula(graph, outlet)?);
    match (last, formula(graph, inputs[0])) {
        (Formula::Curve(Curve::Erf), Some((Formula::Scale(_), earlier))) => Some(earlier[0]),
        (Formula::Curve(_), _) => Some(inputs[0]),
        _ => inputs.into_iter().rev().find_map(|input| gate_input(graph, input, depth)),
    }
}

/// The value of `outlet` in terms of `x`, if it has that form.
fn term(graph: &Rewriter, outlet: OutletId, x: OutletId, depth: usize) -> Option<Term> {
    if outlet == x {
        return Some(Term { factor: 1.0, has_x: true, gate: None });
    }
    let (depth, (last, inputs)) = (depth.checked_sub(1)?, formula(graph, outlet)?);
    let first = term(graph, inputs[0], x, depth)?;
    match (last, first) {
        (Formula::Scale(factor), _) => Some(Term { factor: first.factor * factor, ..first }),
        (Formula::Shift(shift), Term { has_x: false, gate: Some(gate), factor, .. }) => {
            Some(Term {
                gate: Some(Gate { offset: gate.offset + shift / factor, ..gate }),
                ..first
            })
        }
        (Formula::Curve(curve), Term { gate: None, factor: slope, .. }) => {
            Some(Term { factor: 1.0, has_x: false, gate: Some(Gate { curve, slope, offset: 0.0 }) })
        }
        (Formula::Product, _) => {
            let second = term(graph, inputs[1], x, depth)?;
            let gate = first.gate.xor(second.gate).filter(|_| first.has_x != second.has_x)?;
            Some(Term { factor: first.factor * second.factor, has_x: true, gate: Some(gate) })
        }
        _ => None,
    }
}
