//! Holds the boards of one target to each other.

use itertools::Itertools;

use crate::judge::baseline;
use crate::metrics::is_same_answer;
use crate::record::suite::Trial;
use crate::record::{Case, Check, Record};

pub const GATE: &str = "twins";
/// The gates that hold a run to accepted answers, and those that hold it to more of the same file.
const OF_ANSWERS: [&str; 2] = [baseline::GATE, "validation-file"];
const OF_BASELINE: [&str; 2] = ["placement", "max-score-error"];

/// A board that has answered.
struct Twin<'a> {
    board: &'a str,
    record: &'a Record,
    is_as_accepted: bool,
}

/// Gives each of the `trials` that has answers its verdict, if there are two or more.
pub fn judge(trials: &mut [&mut Trial]) {
    let twins = trials.iter().filter_map(|trial| Twin::of(trial)).collect_vec();
    let verdicts = if twins.len() < 2 { Vec::new() } else { verdicts(&twins) };
    let answered = trials.iter_mut().filter(|trial| trial.record.is_some());
    answered.zip(verdicts).for_each(|(trial, verdict)| trial.checks.push(verdict));
}

fn verdicts(twins: &[Twin]) -> Vec<Check> {
    let mut camps: Vec<Vec<&Twin>> = Vec::new();
    for twin in twins {
        match camps.iter_mut().find(|camp| twin.departure_from(camp[0]).is_none()) {
            Some(camp) => camp.push(twin),
            None => camps.push(vec![twin]),
        }
    }
    let accepted = camps.iter().filter(|camp| camp.iter().any(|twin| twin.is_as_accepted));
    let majority = camps.iter().find(|camp| camp.len() * 2 > twins.len());
    let right = match accepted.collect_vec()[..] {
        [only] => Some((only, "has the accepted results")),
        _ => majority.map(|camp| (camp, "is with the majority")),
    };
    let verdict = |twin: &Twin| {
        let is_own = |camp: &Vec<&Twin>| camp.iter().any(|other| other.board == twin.board);
        let board = twin.board;
        let Some(rivals) = camps.iter().find(|camp| !is_own(camp)) else {
            let mut others = twins.iter().map(|twin| twin.board).filter(|&other| other != board);
            return Check::new(GATE, true, format!("{board} agrees with {}", others.join(", ")));
        };
        let (other, reason) = match right {
            Some((camp, reason)) if is_own(camp) => {
                let message = format!("{board} {reason}, unlike its twin {}", rivals[0].board);
                return Check::new(GATE, true, message);
            }
            Some((camp, reason)) => (camp[0], format!("which {reason}")),
            None => (rivals[0], "and nothing tells which is right".into()),
        };
        let mut findings =
            twin.departure_from(other).into_iter().chain(twin.equipment_beside(other));
        let findings = findings.join(". ");
        let message =
            format!("{board} differs from its twin {}, {reason}: {findings}", other.board);
        Check::new(GATE, false, message)
    };
    twins.iter().map(verdict).collect()
}

impl<'a> Twin<'a> {
    fn of(trial: &'a Trial) -> Option<Self> {
        let named = |names: [&'static str; 2]| {
            trial.checks.iter().filter(move |check| names.contains(&&*check.name))
        };
        let is_as_accepted = named(OF_ANSWERS).count() > 0
            && named(OF_ANSWERS).chain(named(OF_BASELINE)).all(|check| check.passed);
        Some(Self { board: trial.place(), record: trial.record.as_ref()?, is_as_accepted })
    }

    /// How the results differ, if they do by more than a runtime's own rounding.
    fn departure_from(&self, other: &Self) -> Option<String> {
        let (own, theirs) = (self.record, other.record);
        let (cases, pairs) = (own.cases.len(), || own.cases.iter().zip(&theirs.cases));
        if cases != theirs.cases.len() || pairs().any(|(a, b)| a.id != b.id) {
            return Some("they could not read the same cases".into());
        }
        let mut changed = pairs().filter(|(a, b)| a.predicted() != b.predicted());
        if let Some((first, twin)) = changed.next() {
            let [here, there] = [first, twin].map(|case| match case.predicted() {
                Some(prediction) => own.header.classes.describe_prediction(&prediction),
                None => "not finite".into(),
            });
            let (count, name) = (1 + changed.count(), &first.name);
            return Some(format!(
                "{count} of {cases} predictions differ, first {name}: {here} against {there}"
            ));
        }
        let mut moved = pairs().filter(|(a, b)| !has_same_scores(a, b, own.header.model.step()));
        if let Some((first, _)) = moved.next() {
            let (count, name) = (1 + moved.count(), &first.name);
            return Some(format!("the scores of {count} of {cases} cases differ, first {name}"));
        }
        let placements = [own, theirs].map(|record| &record.header.backend.placement);
        let [Some(here), Some(there)] = placements else { return None };
        let (board, twin) = (self.board, other.board);
        (here != there).then(|| format!("the runtime on {board} {here}. On {twin} it {there}"))
    }

    /// The first thing that the boards do not have in common.
    fn equipment_beside(&self, other: &Self) -> Option<String> {
        let [own, theirs] = [self, other].map(|twin| &twin.record.header);
        let (board, twin) = (self.board, other.board);
        let unlike = |(here, there): (String, String)| {
            (here != there).then(|| format!("{board} has {here}, and {twin} has {there}"))
        };
        unlike((own.backend.title(), theirs.backend.title()))
            .or_else(|| Some(format!("Also, {} differs", own.backend.difference(&theirs.backend)?)))
            .or_else(|| unlike((own.host.architecture.clone(), theirs.host.architecture.clone())))
            .or_else(|| unlike((own.host.cpu.clone(), theirs.host.cpu.clone())))
    }
}

/// Of a large head, only the best scores are known.
fn has_same_scores(a: &Case, b: &Case, step: f32) -> bool {
    let shared = || {
        let known = a.known_scores().into_iter();
        known.filter_map(|(class, score)| Some((score, b.score_of(class)?))).unzip()
    };
    a.output_hash == b.output_hash || {
        let (own, other): (Vec<f32>, Vec<f32>) = shared();
        is_same_answer(&own, &other, step)
    }
}
