//! Pairing, on graphs that are written out by hand.

use itertools::Itertools;

use super::graph::Graph;
use super::pairing;

use crate::model::Intermediate;
use crate::record::comparison::PairedBy;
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
