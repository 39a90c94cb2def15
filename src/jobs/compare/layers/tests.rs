//! Pairing and the search for damage, on graphs that are written out by hand.

use itertools::Itertools;

use super::damage::{self, Layer};
use super::graph::Graph;
use super::pairing;

use crate::model::Intermediate;
use crate::quant::Quantization;
use crate::record::comparison::{DamageCause, PairedBy, RangeUse};
use crate::tensor::{ElementType, TensorInfo};

const LAST: &[usize] = &[1, 4, 4, 6];
const FIRST: &[usize] = &[1, 6, 4, 4];

/// Each layer is its name, its operator, the earlier layers that it reads and its shape.
fn graph(layers: &[(&str, &str, &[usize], &[usize])]) -> Graph {
    let input = TensorInfo {
        name: "in".into(),
        element_type: ElementType::Float32,
        shape: vec![1, 4, 4, 1],
        quantization: None,
    };
    let layers = layers.iter().map(|&(name, operator, inputs, shape)| Intermediate {
        name: name.into(),
        operator: operator.into(),
        inputs: inputs.into(),
        shape: shape.into(),
        quantization: None,
    });
    Graph::new(&input, &layers.collect_vec(), 1)
}

/// `a=b` for a match by name and `a~b` for one by structure, without the inputs' match.
fn matches(a: &Graph, b: &Graph) -> String {
    let described = pairing::pair(a, b).into_iter().skip(1).map(|pair| {
        let [one, other] = pair.nodes;
        let sign = if pair.paired_by == PairedBy::Name { '=' } else { '~' };
        format!("{}{sign}{}", a.nodes[one].shown.name, b.nodes[other].shown.name)
    });
    described.collect_vec().join(" ")
}

#[test]
fn a_fused_layer_pairs_with_the_last_of_its_parts() {
    let fused = graph(&[
        ("pad", "PAD", &[], &[1, 6, 6, 1]),
        ("conv", "CONV_2D", &[0], LAST),
        ("mean", "MEAN", &[1], &[1, 6]),
    ]);
    let apart = graph(&[
        ("c", "Conv", &[], FIRST),
        ("b", "BatchNormalization", &[0], FIRST),
        ("r", "Relu", &[1], FIRST),
        ("g", "GlobalAveragePool", &[2], &[1, 6, 1, 1]),
        ("f", "Flatten", &[3], &[1, 6]),
    ]);
    assert_eq!(matches(&fused, &apart), "conv~r mean~g");
    assert_eq!(matches(&apart, &fused), "r~conv g~mean");
}

#[test]
fn branches_pair_by_their_place_and_not_by_their_order() {
    let a = graph(&[
        ("stem", "CONV_2D", &[], LAST),
        ("skip", "CONV_2D", &[0], LAST),
        ("one", "CONV_2D", &[0], LAST),
        ("two", "CONV_2D", &[2], LAST),
        ("sum", "ADD", &[1, 3], LAST),
    ]);
    let b = graph(&[
        ("STEM", "QLinearConv", &[], FIRST),
        ("ONE", "QLinearConv", &[0], FIRST),
        ("TWO", "QLinearConv", &[1], FIRST),
        ("SKIP", "QLinearConv", &[0], FIRST),
        ("SUM", "QLinearAdd", &[2, 3], FIRST),
    ]);
    assert_eq!(matches(&a, &b), "stem~STEM skip~SKIP one~ONE two~TWO sum~SUM");
}

#[test]
fn names_count_without_a_quantizers_ending_and_not_by_coincidence() {
    let chain = |names: [&str; 4]| {
        let inputs: [&[usize]; 4] = [&[], &[0], &[1], &[2]];
        graph(&[0, 1, 2, 3].map(|index| (names[index], "Conv", inputs[index], FIRST)))
    };
    let numbered = chain(["1", "2", "3", "4"]);
    let quantized = chain(["1_quantized", "2_quantized", "3_quantized", "x"]);
    assert_eq!(matches(&numbered, &quantized), "1=1_quantized 2=2_quantized 3=3_quantized 4~x");
    assert_eq!(matches(&numbered, &chain(["4", "5", "6", "7"])), "1~4 2~5 3~6 4~7");
}

#[test]
fn a_name_pairs_unlike_operators_but_not_logits_with_probabilities() {
    let [linear, trees, softmax] = ["LinearClassifier", "TreeEnsembleClassifier", "Softmax"]
        .map(|operator| graph(&[("out", operator, &[], &[1, 3])]));
    assert_eq!(matches(&linear, &trees), "out=out");
    assert_eq!(matches(&linear, &softmax), "");
}

#[test]
fn only_shapes_that_can_line_up_have_an_order() {
    let table: [(&[usize], &[usize], &[usize]); 6] = [
        (LAST, LAST, &[1]),
        (LAST, FIRST, &[6]),
        (FIRST, LAST, &[16]),
        (&[1, 8, 8, 8], &[1, 8, 8, 8], &[1, 8, 64]),
        (&[1, 1, 1, 96], &[1, 96], &[1]),
        (LAST, &[1, 2, 2, 24], &[]),
    ];
    for (a, b, orders) in table {
        let [one, other] = [a, b].map(|shape| graph(&[("x", "Conv", &[], shape)]));
        assert_eq!(pairing::orders(&one.nodes[1], &other.nodes[1]), orders, "{a:?} {b:?}");
    }
}

/// The damage in a chain from an input to a softmax, whose layers have these SQNRs.
fn damage_in(levels: &[f64]) -> Option<(usize, DamageCause)> {
    damage_with_ranges(levels, &[], None)
}

/// The first layers use these shares of one range, and one of them may be a pooling layer.
fn damage_with_ranges(
    levels: &[f64],
    used: &[f64],
    pooling: Option<usize>,
) -> Option<(usize, DamageCause)> {
    let quantization = Quantization { scale: 1.0, zero_point: 0 };
    let mut layers = Vec::new();
    for (index, &level) in levels.iter().enumerate() {
        let mut layer = Layer {
            sources: index.checked_sub(1).into_iter().collect(),
            is_input: index == 0,
            is_other_input: index == 0,
            is_softmax: index + 1 == levels.len(),
            is_pooling: pooling == Some(index),
            ..Layer::default()
        };
        layer.pair.b.range =
            used.get(index).map(|&used| RangeUse { quantization, saturated: 0.0, used });
        layer.pair.deviation.sqnr_db = Some(level);
        layer.pair.deviation.not_finite = level.is_nan().into();
        layer.pair.fall_db = layer.fall(&layers);
        layers.push(layer);
    }
    damage::locate(&layers).map(|damage| (damage.pair, damage.cause))
}

#[test]
fn damage_starts_at_the_first_steep_fall_that_lasts() {
    use DamageCause::{Accumulation, Input, NotFinite, Parameters};
    assert_eq!(damage_in(&[99.0, 29.0, 28.0, 29.0, 21.0]), None);
    assert_eq!(damage_in(&[-9.0, 34.0, 30.0, 28.0]), None);
    assert_eq!(damage_in(&[99.0, 34.0, 2.0, 33.0, 30.0]), None);
    assert_eq!(damage_in(&[3.0, 4.0, 3.0, 1.0]), Some((0, Input)));
    assert_eq!(damage_in(&[99.0, 34.0, 12.0, 14.0, -15.0, 0.0]), Some((2, Parameters)));
    assert_eq!(damage_in(&[99.0, 44.0, 27.0, 30.0, 29.0]), Some((2, Parameters)));
    assert_eq!(damage_in(&[99.0, 24.0, 19.0, 17.0, 2.0, 1.0]), Some((4, Parameters)));
    assert_eq!(damage_in(&[99.0, 26.0, 22.0, 19.0, 17.0, 9.0]), Some((3, Accumulation)));
    assert_eq!(damage_in(&[99.0, 30.0, 28.0, 18.0]), None);
    assert_eq!(damage_in(&[99.0, 30.0, 28.0, 2.0]), Some((3, Parameters)));
    assert_eq!(damage_in(&[99.0, 30.0, 5.0, 35.0]), Some((2, Parameters)));
    assert_eq!(damage_in(&[99.0, 40.0, f64::NAN, f64::NAN]), Some((2, NotFinite)));
}

#[test]
fn a_fall_behind_a_range_that_is_far_too_wide_starts_at_that_range() {
    use DamageCause::{CoarseSteps, Parameters};
    let falling = [99.0, 30.0, 30.0, 30.0, 2.0, 1.0];
    for (used, pooling, expected) in [
        ([1.0, 1.0, 1.0, 0.2, 1.0], None, (3, CoarseSteps)),
        ([1.0, 0.3, 0.3, 0.2, 0.3], None, (4, Parameters)),
        ([1.0, 1.0, 0.1, 0.1, 1.0], Some(3), (2, CoarseSteps)),
        // An average is far below the largest value that it is taken over.
        ([1.0, 1.0, 1.0, 0.1, 1.0], Some(3), (4, Parameters)),
    ] {
        assert_eq!(damage_with_ranges(&falling, &used, pooling), Some(expected), "{used:?}");
    }
}
