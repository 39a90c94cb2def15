//! A fused graph must give the bytes of the plain one, with fewer nodes.

use fastrand::Rng;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{
    DatumType, OutletId, SpecialOps, TValue, Tensor, TypedFact, TypedModel, TypedSimplePlan,
    tensor0, tvec,
};

use super::fuse;
use crate::ops::{self, Arithmetic, Node};
use crate::schedule::Schedule;
use boardcheck_kernels::quant::{ByteKind, Multiplier, OutputRange, Quantization};
use boardcheck_kernels::{
    Aligned, Axis, ConvShape, Curve, FloatFilter, IntegerFilter, Rescale, Window,
};

/// Large enough for several bands.
const SHAPE: [usize; 4] = [2, 40, 34, 8];
const ZERO_POINT: u8 = 7;

struct Graph {
    model: TypedModel,
    datum_type: DatumType,
    rng: Rng,
}

impl Graph {
    fn new(datum_type: DatumType) -> (Self, OutletId) {
        let mut model = TypedModel::default();
        let input = model.add_source("x", TypedFact::dt_shape(datum_type, SHAPE)).unwrap();
        (Self { model, datum_type, rng: Rng::with_seed(1) }, input)
    }

    fn node(&mut self, operator: &'static str) -> Node<'_> {
        Node::new(&mut self.model, "node", operator)
    }

    fn turn(&mut self, x: OutletId, axes: [usize; 4]) -> OutletId {
        ops::transpose(self.node("TRANSPOSE"), x, &axes).unwrap()
    }

    fn pad(&mut self, x: OutletId, amounts: [[usize; 2]; 4], real: u8) -> OutletId {
        let filler = match self.datum_type {
            DatumType::F32 => tensor0(f32::from(real)),
            _ => tensor0(ZERO_POINT + real),
        };
        ops::pad(self.node("PAD"), x, &amounts, &filler).unwrap()
    }

    /// 3 by 3, from a tensor that is two larger than [`SHAPE`] each way.
    fn convolve(&mut self, x: OutletId, groups: usize) -> OutletId {
        let axis = |output| Axis { input: output + 2, kernel: 3, ..Axis::pointwise(output) };
        let window = Window { batch: SHAPE[0], rows: axis(SHAPE[1]), columns: axis(SHAPE[2]) };
        let shape = ConvShape { window, input_channels: 8, output_channels: 8, groups };
        let weights = (0..8 * shape.filter_length()).map(|_| self.rng.i16(-9..=9)).collect_vec();
        if self.datum_type == DatumType::F32 {
            let weights = weights.into_iter().map(f32::from).collect();
            let filter = FloatFilter { weights, bias: vec![0.5; 8], bounds: [-1e9, 1e9] };
            return ops::float_convolution(
                self.node("CONV"),
                x,
                shape,
                &filter,
                ops::LastBits::Free,
                &SHAPE,
            )
            .unwrap();
        }
        let kind = ByteKind::Unsigned;
        let filter = IntegerFilter {
            input_kind: kind,
            input_zero_point: ZERO_POINT.into(),
            weights,
            bias: vec![3; 8],
            rescale: Rescale::RoundTwice(vec![Multiplier::new(0.02)]),
            range: OutputRange::full(kind, 128),
        };
        ops::integer_convolution(self.node("CONV"), x, shape, &filter, kind, &SHAPE).unwrap()
    }

    fn subtract(&mut self, a: OutletId, b: OutletId) -> OutletId {
        match self.datum_type {
            DatumType::F32 => ops::zip(self.node("SUB"), [a, b], DatumType::F32, |a: f32, b| a - b),
            _ => ops::zip(self.node("SUB"), [a, b], DatumType::U8, u8::wrapping_sub),
        }
        .unwrap()
    }

    fn activate(&mut self, x: OutletId) -> OutletId {
        match self.datum_type {
            DatumType::F32 => ops::map(self.node("ABS"), x, DatumType::F32, f32::abs),
            _ => ops::table(self.node("ABS"), x, ByteKind::Unsigned, |x| {
                (x - 99).unsigned_abs() as u8
            }),
        }
        .unwrap()
    }

    /// Checks the outputs, and gives the operators that are left.
    fn fused(&mut self, outputs: &[OutletId]) -> String {
        let bytes = (0..SHAPE.iter().product()).map(|_| self.rng.u8(..)).collect_vec();
        let input = Tensor::from_shape(&SHAPE, &bytes).unwrap();
        let input = TValue::from(input.cast_to_dt(self.datum_type).unwrap().into_owned());
        let run = |model: &TypedModel| {
            let plan = TypedSimplePlan::new(model.clone().into_optimized().unwrap()).unwrap();
            plan.run(tvec![input.clone()]).unwrap()
        };
        let mut model = self.model.clone().with_output_outlets(outputs).unwrap();
        let expected = run(&model);
        fuse(&mut model).unwrap();
        assert!(run(&model) == expected);
        if let Some(schedule) = Schedule::new(&TypedSimplePlan::new(model.clone()).unwrap()) {
            let arena = &mut Aligned::zeroed(schedule.arena_bytes);
            assert!(schedule.run(&[input.as_bytes()], arena, None).unwrap() == expected);
        }
        operators(&model)
    }

    fn constant(&mut self, tensor: Tensor) -> OutletId {
        let name = self.model.unique_name("constant").into_owned();
        self.model.add_const(name, tensor).unwrap()
    }

    /// Of a shape that broadcasts to [`SHAPE`].
    fn random_constant(&mut self) -> OutletId {
        let shape = SHAPE.map(|side| if self.rng.bool() { side } else { 1 });
        let bytes = (0..shape.iter().product()).map(|_| self.rng.u8(..)).collect_vec();
        let tensor = Tensor::from_shape(&shape, &bytes).unwrap();
        self.constant(tensor.cast_to_dt(self.datum_type).unwrap().into_owned())
    }

    fn compute(&mut self, a: OutletId, operation: Arithmetic, b: OutletId) -> OutletId {
        ops::arithmetic(self.node("ARITHMETIC"), [a, b], operation).unwrap()
    }

    fn with_scalar(&mut self, x: OutletId, operation: Arithmetic, value: f32) -> OutletId {
        let value = self.constant(tensor0(value));
        self.compute(x, operation, value)
    }
}

fn operators(model: &TypedModel) -> String {
    let running = model.nodes.iter().filter(|node| !node.inputs.is_empty());
    running.map(|node| node.op.name()).sorted().join(" ")
}

#[test]
fn a_residual_block_from_nchw_becomes_its_convolutions() {
    for datum_type in [DatumType::U8, DatumType::F32] {
        let (mut graph, input) = Graph::new(datum_type);
        let start = graph.turn(input, [0, 3, 1, 2]);
        let mut x = start;
        let mut layers = Vec::new();
        for (groups, rows) in [(1, [1, 1]), (8, [2, 0])] {
            x = graph.pad(x, [[0, 0], [0, 0], rows, [0, 2]], 0);
            x = graph.turn(x, [0, 2, 3, 1]);
            layers.push(x);
            x = graph.convolve(x, groups);
            layers.push(x);
            x = graph.turn(x, [0, 3, 1, 2]);
            x = graph.activate(x);
            layers.push(x);
        }
        x = graph.subtract(start, x);
        x = graph.turn(x, [0, 2, 3, 1]);
        x = graph.activate(x);
        assert_eq!(graph.fused(&[x]), "CONV CONV");
        // A trace still gets each tensor that it asks for.
        layers.push(x);
        assert_eq!(graph.fused(&layers).matches("PAD").count(), 2);
    }
}

#[test]
fn what_cannot_be_folded_stays() {
    for datum_type in [DatumType::U8, DatumType::F32] {
        let (mut graph, input) = Graph::new(datum_type);
        let not_zeros = graph.pad(input, [[0, 0], [1, 1], [1, 1], [0, 0]], 1);
        let read_twice = graph.convolve(not_zeros, 1);
        let activated = graph.activate(read_twice);
        let difference = graph.subtract(activated, read_twice);
        let turned = graph.turn(difference, [1, 0, 3, 2]);
        let turned = graph.turn(turned, [0, 2, 1, 3]);
        assert_eq!(graph.fused(&[turned]), "CONV PAD TRANSPOSE");
        // The two steps still join each other, but no longer the convolution.
        assert_eq!(graph.fused(&[turned, read_twice]).split(' ').count(), 4);
    }
}

#[test]
fn padding_equals_tracts() {
    use tract_onnx::tract_core::ops::array::{Pad, PadMode};
    let (mut graph, input) = Graph::new(DatumType::F32);
    let ours = graph.pad(input, [[1, 0], [0, 0], [2, 3], [0, 1]], 3);
    let mode = PadMode::Constant(tensor0(3_f32).into());
    let pad = Pad { pads: vec![(1, 0), (0, 0), (2, 3), (0, 1)], mode };
    let theirs = graph.node("Pad").wire_tract(pad, &[input]).unwrap();
    let values = (0..SHAPE.iter().product()).map(|index: usize| index as f32).collect_vec();
    let plan = TypedSimplePlan::new(graph.model.with_output_outlets(&[ours, theirs]).unwrap());
    let outputs = plan.unwrap().run(tvec![Tensor::from_shape(&SHAPE, &values).unwrap().into()]);
    assert!(outputs.unwrap().iter().all_equal());
}

#[test]
fn any_web_of_elementwise_steps_keeps_its_values() {
    for (seed, datum_type) in (0..24).zip([DatumType::U8, DatumType::F32].into_iter().cycle()) {
        let (mut graph, input) = Graph::new(datum_type);
        graph.rng = Rng::with_seed(seed);
        let mut values = vec![input];
        for _ in 0..graph.rng.usize(2..10) {
            let (x, other) = (values[values.len() - 1], values[graph.rng.usize(..values.len())]);
            values.push(match graph.rng.u8(..6) {
                0 => graph.activate(other),
                1 => {
                    let padded = graph.pad(other, [[0, 0], [1, 1], [1, 1], [0, 0]], 0);
                    graph.convolve(padded, 8)
                }
                2 => {
                    let flat = ops::reshape(graph.node("RESHAPE"), x, &[80, 272]).unwrap();
                    let flat = graph.activate(flat);
                    ops::reshape(graph.node("RESHAPE"), flat, &SHAPE).unwrap()
                }
                3 => graph.subtract(other, x),
                _ => {
                    let constant = graph.random_constant();
                    graph.subtract(x, constant)
                }
            });
        }
        let (last, any) = (values[values.len() - 1], values[graph.rng.usize(1..values.len() - 1)]);
        graph.fused(&[last]);
        graph.fused(&[last, any]);
    }
}

#[test]
fn broadcasting_equals_ndarrays() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..150 {
        let mut full = (0..rng.usize(1..6)).map(|_| rng.usize(1..5)).collect_vec();
        *rng.choice(&mut full).unwrap() = [1, 7, 300, 2100][rng.usize(..4)];
        let mut model = TypedModel::default();
        let [a, b] = ["a", "b"].map(|name| {
            let shape = full[rng.usize(..2)..]
                .iter()
                .map(|&side| if rng.bool() { side } else { 1 })
                .collect_vec();
            let values = (0..shape.iter().product()).map(|_| rng.f32()).collect_vec();
            (
                model.add_source(name, TypedFact::dt_shape(DatumType::F32, &shape[..])).unwrap(),
                Tensor::from_shape(&shape, &values).unwrap(),
            )
        });
        let result =
            ops::arithmetic(Node::new(&mut model, "c", "SUB"), [a.0, b.0], Arithmetic::Subtract);
        let expected =
            &a.1.to_plain_array_view::<f32>().unwrap() - &b.1.to_plain_array_view::<f32>().unwrap();
        let plan =
            TypedSimplePlan::new(model.with_output_outlets(&[result.unwrap()]).unwrap()).unwrap();
        let outputs = plan.run(tvec![a.1.into(), b.1.into()]).unwrap();
        assert!(outputs[0].to_plain_array_view::<f32>().unwrap() == expected);
    }
}

#[test]
fn floats_between_bytes_become_one_table() {
    use tract_onnx::tract_core::ops::math;
    let (mut graph, input) = Graph::new(DatumType::U8);
    let coding = Quantization { scale: 0.03, zero_point: 120 };
    let x = ops::dequantize(graph.node("DEQUANTIZE"), input, coding).unwrap();
    let divisor = graph.constant(Tensor::from_shape(&[1; 4], &[1.7_f32]).unwrap());
    let gate = graph.node("Div").wire_tract(math::div(), &[x, divisor]).unwrap();
    let gate = graph.node("Erf").wire_tract(math::erf(), &[gate]).unwrap();
    let product = graph.compute(x, Arithmetic::Multiply, gate);
    let bytes = ops::quantize(graph.node("QUANTIZE"), product, ByteKind::Unsigned, coding).unwrap();
    assert_eq!(graph.fused(&[bytes]), "QUANTIZE");
}

#[test]
fn swish_and_gelu_are_found_in_any_spelling_and_nothing_else_is() {
    use Arithmetic::{Add, Divide, Multiply};
    use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
    for (curve, inner, offset, factor, found) in [
        (Curve::Logistic, None, 0.0, 1.0, Some("Swish")),
        (Curve::Logistic, Some((Multiply, 1.702)), 0.0, 1.0, None),
        (Curve::Logistic, None, 0.5, 1.0, None),
        (Curve::Tanh, None, 0.0, 1.0, None),
        (Curve::Erf, Some((Divide, SQRT_2)), 1.0, 0.5, Some("Gelu")),
        (Curve::Erf, Some((Multiply, FRAC_1_SQRT_2)), 1.0, 0.5, Some("Gelu")),
        (Curve::Erf, Some((Divide, 1.41)), 1.0, 0.5, None),
        (Curve::Erf, Some((Divide, SQRT_2)), 2.0, 0.5, None),
    ] {
        // The factor goes on the input, on the gate or on their product.
        for place in 0..3 {
            let (mut graph, x) = Graph::new(DatumType::F32);
            let steep = inner.map_or(x, |(operation, by)| graph.with_scalar(x, operation, by));
            let gate = ops::curve(graph.node("CURVE"), steep, curve).unwrap();
            let mut parts = [x, graph.with_scalar(gate, Add, offset)];
            if let Some(part) = parts.get_mut(place) {
                *part = graph.with_scalar(*part, Multiply, factor);
            }
            let mut result = graph.compute(parts[place % 2], Multiply, parts[1 - place % 2]);
            if place == 2 && factor != 1.0 {
                result = graph.with_scalar(result, Multiply, factor);
            }
            let values =
                (0..SHAPE.iter().product()).map(|_| graph.rng.f32() * 12.0 - 6.0).collect_vec();
            let run = |outputs: &[OutletId], fuses: bool| {
                let mut model = graph.model.clone().with_output_outlets(outputs).unwrap();
                if fuses {
                    fuse(&mut model).unwrap();
                }
                let (left, input) =
                    (operators(&model), Tensor::from_shape(&SHAPE, &values).unwrap());
                (
                    TypedSimplePlan::new(model)
                        .unwrap()
                        .run(tvec![input.into()])
                        .unwrap()
                        .remove(0),
                    left,
                )
            };
            let ((plain, _), (fused, left)) = (run(&[result], false), run(&[result], true));
            assert!(run(&[result, gate], true).0 == fused, "a trace has other values");
            let Some(name) = found else {
                assert!(fused == plain);
                continue;
            };
            assert_eq!(left, name);
            let [plain, fused] =
                [&plain, &fused].map(|tensor| bytemuck::cast_slice::<u8, f32>(tensor.as_bytes()));
            assert!(plain.iter().zip(fused).all(|(a, b)| (a - b).abs() < 3e-6));
        }
    }
}

#[test]
fn a_table_of_pairs_equals_its_function() {
    let (mut graph, x) = Graph::new(DatumType::U8);
    let (other, function) = (graph.random_constant(), |a: u8, b: u8| a.wrapping_mul(3) ^ (b / 2));
    let computed = ops::zip(graph.node("PAIR"), [x, other], DatumType::U8, function).unwrap();
    let looked_up = ops::pair_table(graph.node("PAIR"), [x, other], ByteKind::Unsigned, function);
    let bytes = (0..SHAPE.iter().product()).map(|_| graph.rng.u8(..)).collect_vec();
    let model = graph.model.with_output_outlets(&[computed, looked_up.unwrap()]).unwrap();
    let input = Tensor::from_shape(&SHAPE, &bytes).unwrap();
    assert!(
        TypedSimplePlan::new(model).unwrap().run(tvec![input.into()]).unwrap().iter().all_equal()
    );
}
