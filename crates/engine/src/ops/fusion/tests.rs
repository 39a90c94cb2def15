//! A fused graph must give the bytes of the plain one, with fewer nodes.

use fastrand::Rng;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{
    DatumType, OutletId, TValue, Tensor, TypedFact, TypedModel, TypedSimplePlan, tensor0, tvec,
};

use super::fuse;
use crate::ops::{self, Node};
use boardcheck_kernels::quant::{ByteKind, Multiplier, OutputRange};
use boardcheck_kernels::{Axis, ConvShape, FloatFilter, IntegerFilter, Rescale, Window};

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
        model.nodes[1..].iter().map(|node| node.op.name()).sorted().join(" ")
    }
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
