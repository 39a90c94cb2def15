//! Compares two run records case by case.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::class_map::ClassMap;
use super::flips::{self, ScoreScale};
use crate::gates::{ComparisonGates, Gates};
use crate::metrics::{ErrorSums, mcnemar_p, paired_interval};
use crate::record::comparison::{Accuracy, ClassChange, Comparison, Flip, Hashes, Outputs, Scope};
use crate::record::{Case, Header, Record};

/// One case on side A and on side B.
type Pair = (Case, Case);

/// Compares the cases that both records hold. Records of different data are refused, and with a
/// gate so are records of different cases.
pub fn records(a: Record, b: Record, gates: &ComparisonGates) -> Result<Comparison> {
    require_same_data(&a.header, &b.header)?;
    let scales = [&a, &b].map(ScoreScale::of);
    let mut notes = notes_on_scores(scales).into_iter().collect_vec();
    notes.extend([("A", &a), ("B", &b)].into_iter().filter_map(|(side, record)| {
        let (count, first) = (record.skipped.len(), record.skipped.first()?);
        Some(format!("{side} skipped {count} unreadable cases, first {}", first.reason))
    }));

    for (side, _) in [("A", &a), ("B", &b)].into_iter().filter(|(_, run)| run.is_near_chance()) {
        notes.push(format!(
            "{side} scores near chance, so the comparison says little: check its preprocessing \
             with `boardcheck diagnose`"
        ));
    }

    let mismatch = mismatch(&a.cases, &b.cases);
    let mut pairs = shared_cases(a.cases, b.cases)?;
    if let Some(mismatch) = mismatch {
        ensure!(
            !gates.any(),
            "{mismatch}. A gate must judge every case: run both on the same cases, or choose \
             some that both hold with --cases or --iterations"
        );
        notes.push(format!("{mismatch}: only the {} that both hold are compared", pairs.len()));
    }
    let (mut a, mut b) = (a.header, b.header);
    let labels = pairs.iter().filter_map(|(a, b)| a.label.zip(b.label)).collect_vec();
    let classes = ClassMap::new(&a, &b, &labels)?;
    let offsets = [&a, &b].map(|side| side.settings.label_offset);
    if a.classes.count == b.classes.count && classes.pairs().count() < a.classes.count {
        notes.push(format!(
            "A has label offset {} and B {}, though both have {} classes: is one of them wrong?",
            offsets[0], offsets[1], a.classes.count
        ));
    }
    classes.share_names(&mut a.classes, &mut b.classes);
    let has_labels = a.data.labels.or(b.data.labels).is_some();
    gates.check_usable(has_labels)?;
    if has_labels {
        share_labels(&mut pairs, &classes)?;
    }

    let mut flips =
        pairs.iter().filter_map(|(a, b)| flips::flip(a, b, scales, &classes)).collect_vec();
    flips::sort(&mut flips);
    let mut comparison = Comparison {
        checks: Vec::new(),
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        cases: pairs.len(),
        agreeing: pairs.len() - flips.len(),
        accuracy: has_labels.then(|| accuracy(&pairs)),
        outputs: best_scores(&pairs, &classes),
        hashes: hashes(&a, &b, &pairs),
        per_class: per_class(&pairs, &flips),
        a,
        b,
        flips,
        layers: None,
        gates: gates.settings(),
        notes,
    };
    comparison.checks = gates.judge(&comparison);
    Ok(comparison)
}

const SAME_DATA: &str = "Run both on the same data";

pub fn require_same_data(a: &Header, b: &Header) -> Result<()> {
    let (a, b) = (&a.data, &b.data);
    ensure!(
        (a.cases, &a.fingerprint) == (b.cases, &b.fingerprint),
        "A and B are of different data: the {} cases of {} and the {} cases of {} differ in \
         their names, sizes or order. {SAME_DATA}",
        a.cases,
        a.options.path.display(),
        b.cases,
        b.options.path.display()
    );
    Ok(())
}

/// Describes it if a side has a result that the other lacks.
fn mismatch(a: &[Case], b: &[Case]) -> Option<String> {
    let lone = a.iter().merge_join_by(b, |a, b| a.id.cmp(&b.id)).find(|case| !case.is_both())?;
    let side = if lone.is_left() { "B" } else { "A" };
    let Case { id, name, .. } = lone.into_left();
    Some(format!(
        "A holds {} cases and B {}, and {side} lacks case {id} ({name})",
        a.len(),
        b.len()
    ))
}

fn shared_cases(a: Vec<Case>, b: Vec<Case>) -> Result<Vec<Pair>> {
    let joined = a.into_iter().merge_join_by(b, |a, b| a.id.cmp(&b.id));
    let pairs = joined.filter_map(|case| case.both()).collect_vec();
    ensure!(!pairs.is_empty(), "A and B have no case in common: run both on the same cases");
    for (a, b) in &pairs {
        ensure!(
            a.source_hash == b.source_hash,
            "A and B are of different data: the content of case {} ({}) differs. {SAME_DATA}",
            a.id,
            a.name
        );
    }
    Ok(pairs)
}

/// Gives a side that ran without ground truth the other's.
fn share_labels(pairs: &mut [Pair], classes: &ClassMap) -> Result<()> {
    for (a, b) in pairs {
        a.label = a.label.or_else(|| classes.in_a(b.label?));
        b.label = b.label.or_else(|| classes.in_b(a.label?));
        a.label.and(b.label).with_context(|| {
            format!("the label of case {} ({}) is a class that only one side has", a.id, a.name)
        })?;
    }
    Ok(())
}

fn notes_on_scores([a, b]: [ScoreScale; 2]) -> Option<String> {
    let (with, without) = if a.is_probability { ("A", "B") } else { ("B", "A") };
    (a.is_probability != b.is_probability).then(|| {
        format!(
            "{with}'s scores look like probabilities and {without}'s do not, so the errors between \
             them say little: does only one model end in a softmax?"
        )
    })
}

fn accuracy(pairs: &[Pair]) -> Accuracy {
    let outcomes = pairs.iter().counts_by(|(a, b)| (a.is_correct(), b.is_correct()));
    let [both, lost, gained] = [(true, true), (true, false), (false, true)]
        .map(|outcome| outcomes.get(&outcome).copied().unwrap_or(0));
    Accuracy {
        a_correct: both + lost,
        b_correct: both + gained,
        gained,
        lost,
        difference: (gained as f64 - lost as f64) / pairs.len() as f64,
        interval: paired_interval(gained, lost, pairs.len()),
        mcnemar_p: mcnemar_p(gained, lost),
    }
}

fn best_scores(pairs: &[Pair], classes: &ClassMap) -> Option<Outputs> {
    let scores = pairs.iter().flat_map(|(a, b)| {
        a.top5.iter().filter_map(|best| Some((best.score, b.score_of(classes.in_b(best.class)?)?)))
    });
    Some(Outputs { scope: Scope::Top5, deviation: ErrorSums::of(scores).deviation()? })
}

fn hashes(a: &Header, b: &Header, pairs: &[Pair]) -> Hashes {
    let (a, b) = (&a.model, &b.model);
    let model_differs =
        (&a.sha256, &a.input.name, &a.output.name) != (&b.sha256, &b.input.name, &b.output.name);
    // The same bytes are other scores under another scale.
    let same_scale = a.output.quantization == b.output.quantization;
    let differing = || pairs.iter().filter(|(a, b)| !same_scale || a.output_hash != b.output_hash);
    let same_input = |(a, b): &&Pair| a.input_hash == b.input_hash;
    Hashes {
        model_differs,
        inputs_differ: pairs.len() - pairs.iter().filter(same_input).count(),
        outputs_differ: differing().count(),
        computation_differs: if model_differs { 0 } else { differing().filter(same_input).count() },
        first_differing: differing().next().map(|(a, _)| a.id),
    }
}

fn per_class(pairs: &[Pair], flips: &[Flip]) -> Vec<ClassChange> {
    let class_of = |a: &Case| a.label.or(a.prediction());
    let mut changes: BTreeMap<usize, ClassChange> = BTreeMap::new();
    for class in flips.iter().filter_map(|flip| class_of(&flip.a)) {
        changes.entry(class).or_insert(ClassChange { class, ..ClassChange::default() }).flipped +=
            1;
    }
    for (a, b) in pairs {
        let Some(change) = class_of(a).and_then(|class| changes.get_mut(&class)) else { continue };
        change.cases += 1;
        if a.label.is_some() {
            *change.a_correct.get_or_insert(0) += usize::from(a.is_correct());
            *change.b_correct.get_or_insert(0) += usize::from(b.is_correct());
        }
    }
    let harm = |change: &ClassChange| {
        let [a, b] = [change.a_correct, change.b_correct].map(|count| count.unwrap_or(0) as i64);
        (a - b, change.flipped, Reverse(change.cases))
    };
    changes.into_values().sorted_by_key(|change| Reverse(harm(change))).collect()
}
