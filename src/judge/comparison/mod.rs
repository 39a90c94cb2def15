//! Compares two run records case by case.

mod class_map;
mod flips;
mod gates;
mod pairing;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{MULTI_LABEL, NORMALIZE};
use itertools::Itertools;

pub use self::class_map::ClassMap;
pub use self::gates::{ChangeGates, ComparisonGates};
use self::pairing::Pairing;
pub use self::pairing::has_same_listing;
use super::drift::Drift;
use super::verdicts::about;
use super::{Gates, faults};
use crate::metrics::ErrorSums;
use crate::preprocess::{Origin, Preprocessing};
use crate::record::comparison::Proof;
use crate::record::comparison::{
    Accuracy, ClassChange, Comparison, Hashes, Outputs, PointShift, Scope, SideFigures,
};
use crate::record::{Case, Choice, Header, Record, ScoreKind, ScoreScale, Target};

/// Refuses two models that got other real values for the same data, if a side that `is_stored`
/// only assumed its own. A side that runs now has its assumption tested.
pub fn require_same_values(sides: [&Header; 2], is_stored: [bool; 2]) -> Result<()> {
    let real = sides.map(Header::real_values);
    let open = (0..2).find(|&side| is_stored[side] && sides[side].is_normalization_open());
    if let ([Some(a), Some(b)], Some(letter)) = (real, open.map(|side| ["A", "B"][side]))
        && !a.is_like(&b)
        && sides[0].model.sha256 != sides[1].model.sha256
    {
        bail!(
            "A got values scaled as by {a} and B as by {b}, and {letter}'s normalization was only \
assumed, so a difference may tell only of that: run {letter} again with {NORMALIZE}, \
or compare the two models"
        );
    }
    Ok(())
}

/// What is known of two sides, and that their records do not hold.
#[derive(Default)]
pub struct Observed<'a> {
    /// Whether each side is a record from an earlier job.
    pub is_stored: [bool; 2],
    /// The errors of all scores, if they were summed as the models ran.
    pub all_scores: Option<ErrorSums>,
    /// A tensor of B that does not fit float16, if a gate is set.
    pub overflow: Option<&'a Proof>,
}

/// Compares the cases that both records hold.
pub fn compare(
    mut a: Record,
    mut b: Record,
    gates: &ComparisonGates,
    Observed { is_stored, all_scores, overflow }: Observed,
) -> Result<Comparison> {
    require_same_values([&a.header, &b.header], is_stored)?;
    ensure!(
        a.is_multi_label() == b.is_multi_label(),
        "only one side was scored label by label: run both with {MULTI_LABEL}, or neither"
    );
    let scales = [&a, &b].map(Record::scale);
    let mut pairing = Pairing::new(&a, &b)?;
    let classes = ClassMap::new(&a.header, &b.header, &pairing.labels(&a, &b))?;
    pairing.settle_relabelled(&mut a, &b, &classes, gates)?;
    let mut notes = notes([&a, &b], scales, &classes);
    notes.extend(pairing.check(&a, &b, gates)?);
    classes.share_names(&mut a.header.classes, &mut b.header.classes);
    gates.check_fits([&a.header, &b.header])?;

    let mut checks = Vec::new();
    for (letter, side) in [("A", &a), ("B", &b)] {
        let failed = faults(side, true).into_iter().filter(|check| !check.passed);
        checks.extend(about(letter.into(), failed));
    }
    // Where both rest on one assumption, another order in B alone is the change that is to show.
    let is_assumed_for_a = a.header.assumed(Choice::CLASS_ORDER).is_some();
    let (letter, side) = if is_assumed_for_a { ("A", &a) } else { ("B", &b) };
    checks.extend(about(letter.into(), super::class_order::judge(side)));
    let is_repeatable = a.is_repeatable() && b.is_repeatable();
    let is_as_accepted = super::verdicts::is_as_accepted(&b);
    // B's own gates judge all of its cases, as they would in a run.
    let of_b = b.has_labels().then(|| gates.shared.judge_quality(&b));
    let skipped = a.skipped.iter().chain(&b.skipped).map(|case| &case.name).unique().count();
    let [a_header, b_header] = [&a, &b].map(|side| side.header.clone());
    pairing.align(&mut a, &mut b);
    share_labels(&mut a, &mut b, &classes)?;

    let pairs = || a.cases.iter().zip(&b.cases);
    let per_class = ClassChange::tally(pairs().map(|(a, b)| {
        [a.truth(), a.predicted(), b.predicted().and_then(|b| classes.prediction_in_a(&b))]
    }));
    let has_scores = scales.iter().all(|scale| scale.kind.is_some());
    let outputs = has_scores.then(|| outputs(&a.cases, &b.cases, &classes, all_scores)).flatten();
    let hashes = Hashes { not_repeatable: !is_repeatable, ..hashes(&a, &b) };
    let drift = Drift {
        classes: per_class,
        score_error: outputs.map(|outputs| outputs.deviation.max_error),
        covers_all_scores: hashes.outputs_differ == 0
            || outputs.is_some_and(|outputs| outputs.scope == Scope::All),
    };
    let rights = pairs().map(|(a, b)| (a.is_correct(), b.is_correct()));
    let mut comparison = Comparison {
        checks: Vec::new(),
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        a: a_header,
        b: b_header,
        cases: a.cases.len(),
        skipped,
        unshared: pairing.unshared,
        agreeing: 0,
        only_prediction: a.cases.iter().map(Case::predicted).all_equal_value().ok().flatten(),
        accuracy: a.has_labels().then(|| Accuracy::of(rights)),
        figures: [&a, &b].map(SideFigures::of),
        operating_points: point_shifts([&a, &b], scales, &classes),
        outputs,
        hashes,
        flips: Vec::new(),
        per_class: drift.classes.iter().copied().filter(|change| change.flipped > 0).collect(),
        layers: None,
        gates: gates.settings(),
        notes,
    };
    let of_b = of_b.unwrap_or_else(|| gates.shared.judge_quality(&b));
    // Last, because the flips take over the cases: copies could double the memory.
    let pairs = a.cases.into_iter().zip(b.cases);
    comparison.flips = pairs.filter_map(|(a, b)| flips::flip(a, b, scales, &classes)).collect();
    flips::sort(&mut comparison.flips);
    comparison.agreeing = comparison.cases - comparison.flips.len();
    checks.extend(gates.judge(&comparison, &drift, is_as_accepted).into_iter().chain(of_b));
    checks.extend(overflow.and_then(gates::float16_range));
    comparison.checks = checks;
    Ok(comparison)
}

fn notes(sides: [&Record; 2], scales: [ScoreScale; 2], classes: &ClassMap) -> Vec<String> {
    let mut notes = Vec::new();
    if let [Some(a), Some(b)] = scales.map(|scale| scale.kind)
        && a != b
        && sides[0].header.model.sha256 != sides[1].header.model.sha256
    {
        let (with, without) = if a == ScoreKind::Probabilities { ("A", "B") } else { ("B", "A") };
        notes.push(format!(
            "{with}'s scores look like probabilities and {without}'s do not, so the errors between \
             them say little: does only one model end in a softmax?"
        ));
    }
    for (side, record) in ["A", "B"].into_iter().zip(sides) {
        if let [first, ..] = &record.skipped[..] {
            let count = record.skipped.len();
            notes.push(format!("{side} skipped {count} unreadable cases, first {}", first.reason));
        }
        if record.is_near_chance() {
            let is_sound = sides[0].has_labels() && !sides[0].is_near_chance();
            notes.push(match is_sound && are_fed_alike(sides.map(|side| &side.header)) {
                true => {
                    "B scores near chance on the inputs that A gets right: `boardcheck compare \
                         --layers` finds why"
                        .into()
                }
                false => format!(
                    "{side} scores near chance, so the comparison says little: check its \
                     preprocessing with `boardcheck diagnose`"
                ),
            });
        }
    }
    let [a, b] = sides.map(|side| &side.header);
    if a.classes.count == b.classes.count && classes.pairs().count() < a.classes.count {
        notes.push(format!(
            "A has label offset {} and B {}, though both have {} classes: is one of them wrong?",
            a.settings.label_offset, b.settings.label_offset, a.classes.count
        ));
    }
    notes
}

/// Whether both models got the same real values, in whatever layout and type.
fn are_fed_alike([a, b]: [&Header; 2]) -> bool {
    let (Preprocessing::Image(one), Preprocessing::Image(other)) =
        (&a.preprocessing, &b.preprocessing)
    else {
        let is_turned = |side: &Header| {
            side.choices.iter().any(|it| it.setting == "axes" && it.origin == Origin::Reference)
        };
        return a.preprocessing == b.preprocessing || is_turned(a) || is_turned(b);
    };
    let real = a.real_values().zip(b.real_values());
    let [own, its] =
        [one, other].map(|it| (it.crop, it.crop_mode, it.letterbox, it.bgr, it.orient));
    real.is_some_and(|(a, b)| a.is_like(&b)) && own == its
}

/// Gives a side that ran without ground truth the other's.
fn share_labels(a: &mut Record, b: &mut Record, classes: &ClassMap) -> Result<()> {
    let b_lacks = a.has_labels();
    if b_lacks == b.has_labels() {
        return Ok(());
    }
    let (lender, borrower) = if b_lacks { (a, b) } else { (b, a) };
    borrower.header.data.labels = lender.header.data.labels;
    for (from, to) in lender.cases.iter().zip(&mut borrower.cases) {
        let (id, name) = (to.id, &to.name);
        let partner = |&class: &usize| {
            let found = if b_lacks { classes.in_b(class) } else { classes.in_a(class) };
            found.with_context(|| {
                format!("the label of case {id} ({name}) is a class that only one side has")
            })
        };
        let label = from.label.as_ref().map(partner).transpose()?;
        let labels = from.labels.as_ref().map(|all| all.iter().map(partner).try_collect());
        (to.label, to.labels) = (label, labels.transpose()?);
        to.labels.iter_mut().for_each(|labels| labels.sort_unstable());
    }
    Ok(())
}

fn outputs(a: &[Case], b: &[Case], classes: &ClassMap, all: Option<ErrorSums>) -> Option<Outputs> {
    // The records' own scores are the settled ones, so they come first where they are whole.
    let (shared, mut sums, mut scope) = (classes.pairs().count(), ErrorSums::default(), Scope::All);
    for (a, b) in a.iter().zip(b) {
        let pair = |(class, score)| Some((score, b.score_of(classes.in_b(class)?)?));
        let known = a.known_scores().into_iter().filter_map(pair).collect_vec();
        if known.len() < shared {
            scope = Scope::Top5;
        }
        sums.add(&ErrorSums::of(known));
    }
    let (sums, scope) = match all {
        Some(all) if scope == Scope::Top5 => (all, Scope::All),
        _ => (sums, scope),
    };
    Some(Outputs { scope, deviation: sums.deviation()? })
}

fn hashes(a: &Record, b: &Record) -> Hashes {
    let pairs = || a.cases.iter().zip(&b.cases);
    let identity = |Header { model, .. }: &Header| {
        (model.sha256.clone(), model.input.name.clone(), model.output.name.clone())
    };
    let model_differs = identity(&a.header) != identity(&b.header);
    // The same bytes are other scores under another scale.
    let same_scale = a.header.model.output.quantization == b.header.model.output.quantization;
    let differing = || pairs().filter(|(a, b)| !same_scale || a.output_hash != b.output_hash);
    let same_input = |(a, b): &(&Case, &Case)| a.input_hash == b.input_hash;
    Hashes {
        model_differs,
        not_repeatable: false,
        sources_differ: pairs().filter(|(a, b)| a.source_hash != b.source_hash).count(),
        inputs_differ: a.cases.len() - pairs().filter(same_input).count(),
        outputs_differ: differing().count(),
        computation_differs: if model_differs { 0 } else { differing().filter(same_input).count() },
        first_differing: differing().next().map(|(a, _)| a.id),
    }
}

/// For each of several labels, or for the rarer of two classes. The largest loss of recall is first.
fn point_shifts(
    [a, b]: [&Record; 2],
    scales: [ScoreScale; 2],
    classes: &ClassMap,
) -> Vec<PointShift> {
    if !a.has_labels() || !scales.iter().all(ScoreScale::is_detector) {
        return Vec::new();
    }
    let rarer = a.rarer_class();
    let shown = classes.pairs().filter(|&(class, _)| a.is_multi_label() || class == rarer);
    let shifts = shown.filter_map(|(class, in_b)| {
        let (before, points) =
            (a.operating_point(&scales[0], class)?, b.operating_points(&scales[1], in_b));
        Some(PointShift {
            class,
            a: before,
            b: b.operating_point(&scales[1], in_b)?,
            b_at_a_recall: Target::Recall(before.recall).best_of(&points),
            b_at_a_false_alarm_rate: Target::FalseAlarmRate(before.false_alarm_rate)
                .best_of(&points),
        })
    });
    let gain = |shift: &PointShift| shift.b.recall - shift.a.recall;
    shifts.sorted_by(|one, other| gain(one).total_cmp(&gain(other))).collect()
}
