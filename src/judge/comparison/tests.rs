//! The kinds of flip, the lining up of classes, and the stored form.

use std::path::Path;

use super::class_map::ClassMap;
use super::compare;
use crate::judge::ComparisonGates;
use crate::metrics::top_classes;
use crate::quant::Quantization;
use crate::record::comparison::{Comparison, DamageCause, FlipKind};
use crate::record::stored::Document;
use crate::record::{Case, ClassList, Header, Record, Score, TOP};

fn sample() -> Comparison {
    let text = include_str!("../../../tests/fixtures/compare/version-1.json");
    Comparison::parse(&Document::new(Path::new("version-1.json"), text.into()).unwrap()).unwrap()
}

#[test]
fn a_version_1_comparison_opens() {
    let comparison = sample();
    assert_eq!((comparison.cases, comparison.passed()), (40, false));
    assert!(comparison.accuracy.is_some() && comparison.outputs.is_some());
    assert!(comparison.flips[0].a_margin.is_some() && !comparison.per_class.is_empty());
    let damage = comparison.layers.unwrap().damage.unwrap();
    assert_eq!((damage.pair, damage.cause), (1, DamageCause::Clipping));
}

#[test]
fn a_comparison_that_contradicts_itself_is_refused() {
    let faults: [fn(&mut Comparison); 3] = [
        |comparison| comparison.agreeing += 1,
        |comparison| comparison.accuracy = None,
        |comparison| comparison.layers.as_mut().unwrap().pairs.truncate(1),
    ];
    for spoil in faults {
        let mut comparison = sample();
        spoil(&mut comparison);
        assert!(comparison.verify().is_err());
    }
}

/// A record of one case that has these scores.
fn record(scores: &[f32], step: Option<f32>) -> Record {
    let Comparison { a: mut header, mut flips, .. } = sample();
    header.model.output.quantization = step.map(|scale| Quantization { scale, zero_point: 0 });
    (header.data.labels, header.planned) = (None, 1);
    let best = top_classes(scores, TOP).into_iter();
    let top5 = best.map(|class| Score { class, score: scores[class] }).collect();
    let cases = vec![Case { top5, label: None, ..flips.remove(0).a }];
    Record { checks: Vec::new(), header, cases, skipped: Vec::new(), repeats: None, soak: None }
}

#[test]
fn ties_and_near_ties_are_told_from_real_changes() {
    use FlipKind::{Change, NearTie, NotFinite, Tie};
    let kind = |a: &[f32], b: &[f32], step| {
        let comparison = compare(
            record(a, None),
            record(b, step),
            &ComparisonGates::default(),
            Default::default(),
        )
        .unwrap();
        comparison.flips.first().map(|flip| flip.kind)
    };
    assert_eq!(kind(&[0.1, 0.9], &[0.4, 0.6], None), None);
    assert_eq!(kind(&[0.4, 0.6], &[0.5, 0.5], None), Some(Tie));
    assert_eq!(kind(&[0.5, 0.5], &[0.4, 0.6], None), Some(Tie));
    assert_eq!(kind(&[0.48, 0.52], &[0.53, 0.47], None), Some(NearTie));
    assert_eq!(kind(&[0.48, 0.52], &[0.9, 0.1], None), Some(Change));
    // A model that scores everything alike has lost its answers.
    assert_eq!(kind(&[0.01, 0.99], &[0.0, 0.0], None), Some(Change));
    assert_eq!(kind(&[0.1, 0.0, 0.0, 0.0, 0.0, 0.11], &[0.0; 6], None), Some(Change));
    // Logits, and scores that are one step apart.
    assert_eq!(kind(&[20.0, 20.1], &[20.1, 20.0], None), Some(NearTie));
    assert_eq!(kind(&[20.0, 20.1], &[21.0, 20.0], None), Some(Change));
    assert_eq!(kind(&[20.0, 20.1], &[21.0, 20.0], Some(1.0)), Some(NearTie));
    assert_eq!(kind(&[0.1, 0.9], &[], None), Some(NotFinite));
    assert_eq!(kind(&[], &[], None), Some(NotFinite));
}

#[test]
fn classes_line_up_by_name_offset_or_ground_truth() {
    let side = |count, label_offset, names: &str| {
        let mut header: Header = sample().a;
        let names = (!names.is_empty()).then(|| names.chars().map(String::from).collect());
        (header.classes, header.settings.label_offset) = (ClassList { count, names }, label_offset);
        header
    };
    let partners = |a, b, labels: &[(usize, usize)]| {
        let map = ClassMap::new(&a, &b, labels).ok()?;
        Some(map.pairs().map(|(a, b)| format!("{a}{b}")).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(partners(side(2, 0, ""), side(3, 1, ""), &[]).unwrap(), "01 12");
    assert_eq!(partners(side(3, 1, ""), side(2, 0, ""), &[(1, 0)]).unwrap(), "10 21");
    assert_eq!(partners(side(2, 0, "xy"), side(3, 0, "ybx"), &[]).unwrap(), "02 10");
    assert_eq!(partners(side(2, 0, "xy"), side(3, 0, "bXY"), &[(0, 1)]).unwrap(), "01 12");
    assert_eq!(partners(side(2, 0, ""), side(2, -1, ""), &[(1, 1)]).unwrap(), "00 11");
    assert_eq!(partners(side(2, 0, ""), side(3, 0, ""), &[]), None);
    assert_eq!(partners(side(2, 0, ""), side(3, 0, ""), &[(0, 0)]), None);
    assert_eq!(partners(side(2, 0, ""), side(2, 0, ""), &[(0, 0), (0, 1)]), None);
    assert_eq!(partners(side(2, 0, ""), side(2, i64::MAX, ""), &[]), None);
}
