//! A baseline as JSON that reads well in a diff: sorted, and with a run or a case a line.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{AcceptedRun, Answer, Baseline, RunFacts};
use crate::record::benchmark::{SteadyFigures, SteadyLatency};
use crate::record::stored::{Document, Kind};
use crate::record::{Field, Hash, Prediction, Storable};
use crate::target::runtime::{Concealed, RuntimeName};

pub const KIND: Kind = Kind { name: "baseline", version: 2 };
/// Each run holds its own copy of the lines that they share.
const MAX_ANSWERS: usize = 20_000_000;

#[derive(Deserialize)]
struct Stored {
    runs: Vec<RunFacts>,
    cases: Vec<CaseLine>,
}

impl Storable for Stored {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        std::iter::empty()
    }
}

#[derive(Serialize, Deserialize)]
struct CaseLine {
    name: String,
    /// The runs that gave this answer. A line without them is for all others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    on: Vec<String>,
    prediction: Prediction,
    content_hash: Hash,
    input_hash: Hash,
    scores: BTreeMap<usize, f32>,
}

impl Baseline {
    /// Takes the `text` of the file at `path`.
    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let name = path.display();
        if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
            bail!(
                "{name}, line {}: a merge left a conflict here. Take either side, and run \
                 `boardcheck check --accept`",
                index + 1
            );
        }
        let stored = Document::new(path, text)?.parse(KIND)?;
        let runs = runs_of(stored).with_context(|| format!("{name} is a damaged baseline"))?;
        let mut baseline = Self::empty(path);
        for AcceptedRun { facts: stored, cases } in runs.into_values() {
            let facts = concealed(&stored);
            baseline.holds_secrets |= facts != stored;
            baseline.runs.insert(facts.title(), AcceptedRun { facts, cases });
        }
        Ok(baseline)
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        // A reader of version 1 would drop targets, placement and figures without a word.
        let version = self.runs.values().map(|run| run.facts.format_version()).max().unwrap_or(1);
        write!(out, r#"{{"kind":"{}","format_version":{version},"#, KIND.name)?;
        write_list(out, "runs", self.runs.values().map(|run| &run.facts))?;
        write!(out, ",")?;
        let names: BTreeSet<_> = self.runs.values().flat_map(|run| run.cases.keys()).collect();
        write_list(out, "cases", names.into_iter().flat_map(|name| self.lines_of(name)))?;
        Ok(writeln!(out, "}}")?)
    }

    /// A line for each answer that some run gave.
    fn lines_of(&self, name: &str) -> Vec<CaseLine> {
        let mut answers: Vec<(&Answer, Vec<String>)> = Vec::new();
        for (title, run) in &self.runs {
            let Some(answer) = run.cases.get(name) else { continue };
            match answers.iter_mut().find(|(other, _)| *other == answer) {
                Some((_, titles)) => titles.push(title.clone()),
                None => answers.push((answer, vec![title.clone()])),
            }
        }
        if self.runs.values().all(|run| run.cases.contains_key(name)) {
            answers[0].1.clear();
        }
        let line = |(answer, on): (&Answer, _)| {
            let Answer { content_hash, input_hash, prediction, scores } = answer.clone();
            CaseLine { name: name.into(), on, prediction, content_hash, input_hash, scores }
        };
        answers.into_iter().map(line).collect()
    }
}

/// Earlier releases stored the whole command, and the options at the end of `runtime`.
fn concealed(facts: &RunFacts) -> RunFacts {
    let first = facts.runtime.split_once('=').and_then(|(before, _)| before.rfind(", "));
    let runtime = first.map_or(facts.runtime.clone(), |end| {
        format!("{}, {}", &facts.runtime[..end], Concealed::listed(&facts.runtime[end + 2..], ", "))
    });
    RunFacts { backend: RuntimeName::stored(&facts.backend).into(), runtime, ..facts.clone() }
}

fn write_list(
    out: &mut dyn Write,
    key: &str,
    items: impl Iterator<Item = impl Serialize>,
) -> Result<()> {
    write!(out, "\"{key}\":[")?;
    for (index, item) in items.enumerate() {
        writeln!(out, "{}", if index > 0 { "," } else { "" })?;
        serde_json::to_writer(&mut *out, &item)?;
    }
    Ok(write!(out, "\n]")?)
}

fn check_facts(facts: &RunFacts) -> Result<()> {
    ensure!(facts.target.is_some() || !facts.board.is_empty(), "a run has no board and no target");
    let is_sound = |figures: &SteadyFigures| {
        let is_time =
            |it: SteadyLatency| it.median_ms > 0.0 && it.spread >= 0.0 && it.crowding >= 1.0;
        figures.latency.is_none_or(is_time) && figures.peak_memory_kb != Some(0)
    };
    ensure!(facts.figures.iter().all(is_sound), "'{}' has an impossible figure", facts.title());
    Ok(())
}

fn runs_of(Stored { runs, cases }: Stored) -> Result<BTreeMap<String, AcceptedRun>> {
    ensure!(runs.len().saturating_mul(cases.len()) <= MAX_ANSWERS, "it is too large");
    let twice = cases.iter().duplicates_by(|line| (&line.name, &line.on)).next();
    ensure!(twice.is_none(), "it holds the case {} twice", twice.map_or("", |line| &line.name));
    runs.iter().try_for_each(check_facts)?;
    let twice = runs.iter().map(RunFacts::title).duplicates().next();
    ensure!(twice.is_none(), "it holds the run '{}' twice", twice.unwrap_or_default());
    let empty = |facts: RunFacts| (facts.title(), AcceptedRun { facts, cases: BTreeMap::new() });
    let mut runs: BTreeMap<_, _> = runs.into_iter().map(empty).collect();
    let all = runs.keys().cloned().collect_vec();
    // A run's own line replaces the common one.
    for line in cases.into_iter().sorted_by_key(|line| !line.on.is_empty()) {
        let CaseLine { name, on, prediction, content_hash, input_hash, scores } = line;
        let highest = prediction.classes().iter().chain(scores.keys()).max().copied();
        let answer = Answer { content_hash, input_hash, prediction, scores };
        for title in if on.is_empty() { &all } else { &on } {
            let run = runs.get_mut(title);
            let run = run
                .with_context(|| format!("{name} is for '{title}', which is not among its runs"))?;
            ensure!(highest < Some(run.facts.classes), "{name} names an unknown class");
            run.cases.insert(name.clone(), answer.clone());
        }
    }
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_run(board: usize, random: &mut fastrand::Rng) -> (String, AcceptedRun) {
        let latency = SteadyLatency { median_ms: 0.1234, spread: 0.012, crowding: 1.1 };
        let figures = SteadyFigures { latency: Some(latency), ..SteadyFigures::default() };
        let facts = RunFacts {
            target: random.bool().then(|| format!("npu {board}")),
            placement: random.bool().then(Default::default),
            figures: vec![figures; random.usize(..2)],
            boards: Vec::new(),
            backend: "tract".into(),
            board: format!("board \"{board}\""),
            architecture: "aarch64".into(),
            runtime: "tract 1".into(),
            model: "m.tflite".into(),
            model_sha256: "00".into(),
            model_bytes: Some(1),
            activation_bytes: None,
            classes: 2,
            preprocessing: "none".into(),
        };
        let mut case = |id| {
            let (class, score) = (random.usize(..2), random.f32());
            let answer = Answer {
                content_hash: Hash(id),
                input_hash: Hash(id + 1),
                prediction: Prediction::Class(class),
                scores: [(class, if score < 0.8 { 0.1 } else { score })].into(),
            };
            (random.u8(..8) > 0).then(|| (format!("é\n{id}"), answer))
        };
        (facts.title(), AcceptedRun { facts, cases: (0..6).filter_map(&mut case).collect() })
    }

    #[test]
    fn any_mix_of_runs_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let runs = (0..random.usize(1..4)).map(|board| random_run(board, &mut random));
            let baseline = Baseline { runs: runs.collect(), ..Baseline::empty("b.json".as_ref()) };
            let mut text = Vec::new();
            baseline.write(&mut text).unwrap();
            let read = Baseline::parse(&baseline.path, String::from_utf8(text).unwrap());
            assert_eq!(read.unwrap(), baseline);
        }
    }
}
