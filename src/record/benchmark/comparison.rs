//! Two benchmarks, configuration by configuration: what `compare` stores for them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use boardcheck_settings::{COMPUTE, THREADS};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Benchmark, Configuration, LatencyChange, Measurement, Row};
use crate::host::Host;
use crate::record::Check;
use crate::record::stored::Kind;

pub const KIND: Kind = Kind { name: "benchmark-comparison", version: 1 };

type SameModel<'a> = &'a dyn Fn(&Row, &Row) -> bool;

/// B against A.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BenchmarkComparison {
    pub passed: bool,
    pub checks: Vec<Check>,
    pub a: Side,
    pub b: Side,
    pub pairs: Vec<Pair>,
    /// The titles of the configurations that only one side has measured.
    pub only_in_a: Vec<String>,
    pub only_in_b: Vec<String>,
    pub notes: Vec<String>,
}

/// Where one of the benchmarks comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub file: String,
    pub tag: Option<String>,
    pub started: String,
    pub host: Host,
}

/// One configuration that both sides have measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub a: Row,
    pub b: Row,
    pub latency: LatencyChange,
    /// The greatest loss first. Empty unless both sides were profiled.
    pub operators: Vec<OperatorChange>,
}

/// The time of all nodes of one operator, in an inference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperatorChange {
    pub operator: String,
    /// For A and for B.
    pub nodes: [usize; 2],
    pub mean_ms: [f64; 2],
}

impl BenchmarkComparison {
    /// Takes each benchmark with the name of its file. No gate is judged yet.
    pub fn new(sides: [(&str, &Benchmark); 2]) -> Result<Self> {
        let [a, b] = sides.map(|(_, benchmark)| benchmark);
        let mut pairs = Vec::new();
        let [mut waiting, mut unpaired] = [a, b]
            .map(|side| side.rows.iter().filter(|row| row.measurement.is_some()).collect_vec());
        let same_setup = setup_matcher([a, b]);
        let any_model =
            [a, b].iter().all(|side| side.tried().map(|row| &row.configuration.path).all_equal());
        // Each rule has its turn on all rows, so that a loose match never takes a close one's partner.
        let rules: [SameModel; 4] = [
            &|a, b| a.configuration.model == b.configuration.model,
            &|a, b| a.configuration.path.file_name() == b.configuration.path.file_name(),
            &|a, b| a.sha256.is_some() && a.sha256 == b.sha256,
            &|_, _| any_model,
        ];
        for same_model in rules {
            waiting.retain(|row| {
                let fits = |other: &&Row| same_model(row, other) && same_setup(row, other);
                let Ok(found) = unpaired.iter().positions(fits).exactly_one() else { return true };
                let Some(pair) = Pair::new(row, unpaired[found]) else { return true };
                pairs.push(pair);
                unpaired.remove(found);
                false
            });
        }
        let only_in_a = waiting.iter().map(|row| row.configuration.title()).collect_vec();
        let only_in_b = unpaired.iter().map(|row| row.configuration.title()).collect_vec();
        ensure!(
            !pairs.is_empty(),
            "{} and {} have measured no configuration in common: benchmark both with the same \
             model names, {COMPUTE}, {THREADS}, --taskset and --batch.\n  A has: {}\n  B has: {}",
            sides[0].0,
            sides[1].0,
            only_in_a.iter().take(5).join("; "),
            only_in_b.iter().take(5).join("; ")
        );
        let notes = notes([a, b], &pairs);
        let [a, b] = sides.map(|(file, benchmark)| Side {
            file: file.into(),
            tag: benchmark.tag.clone(),
            started: benchmark.started.clone(),
            host: benchmark.host.clone(),
        });
        Ok(Self { passed: true, checks: Vec::new(), a, b, pairs, only_in_a, only_in_b, notes })
    }
}

impl Side {
    /// The tag, or else the file.
    pub fn name(&self) -> &str {
        self.tag.as_ref().unwrap_or(&self.file)
    }
}

impl Pair {
    fn new(a: &Row, b: &Row) -> Option<Self> {
        let sides = [a.measurement.as_ref()?, b.measurement.as_ref()?];
        let latency = LatencyChange::between(sides[0], sides[1])?;
        Some(Self { a: a.clone(), b: b.clone(), latency, operators: operators(sides) })
    }

    pub fn title(&self) -> String {
        [&self.a, &self.b].map(|row| row.configuration.title()).iter().dedup().join(" against ")
    }
}

impl OperatorChange {
    pub fn added_ms(&self) -> f64 {
        self.mean_ms[1] - self.mean_ms[0]
    }
}

/// Batch sizes must be equal. So must any other setting, unless each side has one value for it:
/// then that setting is what the user compares.
fn setup_matcher(sides: [&Benchmark; 2]) -> impl Fn(&Row, &Row) -> bool {
    let settings = |row: &Row| {
        let Configuration { compute, threads, taskset, .. } = &row.configuration;
        [compute.to_string(), threads.to_string(), taskset.clone().unwrap_or_default()]
    };
    let may_differ = [0, 1, 2].map(|at| {
        sides.iter().all(|side| side.tried().map(|row| settings(row)[at].clone()).all_equal())
    });
    move |a, b| {
        let mut pairs = settings(a).into_iter().zip(settings(b)).zip(may_differ);
        a.configuration.batch == b.configuration.batch
            && pairs.all(|((one, other), may_differ)| may_differ || one == other)
    }
}

/// By operator and not by node, since a new model's nodes have other names.
fn operators(sides: [&Measurement; 2]) -> Vec<OperatorChange> {
    if sides.iter().any(|side| side.nodes.is_empty()) {
        return Vec::new();
    }
    let mut changes: BTreeMap<&String, OperatorChange> = BTreeMap::new();
    for (side, measured) in sides.into_iter().enumerate() {
        for node in &measured.nodes {
            let change = changes.entry(&node.operator).or_default();
            change.operator.clone_from(&node.operator);
            change.nodes[side] += 1;
            change.mean_ms[side] += node.mean_ms;
        }
    }
    changes.into_values().sorted_by(|a, b| b.added_ms().total_cmp(&a.added_ms())).collect()
}

/// What else than the model may explain a difference.
fn notes([a, b]: [&Benchmark; 2], pairs: &[Pair]) -> Vec<String> {
    let machine = |Benchmark { host, .. }: &Benchmark| {
        format!("{} ({}, {})", host.name, host.cpu, host.architecture)
    };
    let mut notes = Vec::new();
    if machine(a) != machine(b) {
        notes.push(format!("A was measured on {}, and B on {}", machine(a), machine(b)));
    }
    for Pair { a, b, .. } in pairs {
        let runtimes = [a, b].map(|row| row.measurement.as_ref().map(Measurement::runtime));
        if let [Some(a), Some(b)] = runtimes
            && a != b
        {
            notes.push(format!("A ran on {a}, and B on {b}"));
        }
        for (letter, row) in [("A", a), ("B", b)] {
            notes.extend(row.warnings.iter().map(|warning| format!("in {letter}, {warning}")));
        }
    }
    let failures = b.rows.iter().filter(|row| row.has_failed()).map(|row| {
        let reason = row.reason.as_deref().unwrap_or_default();
        format!("in B, {} {}: {reason}", row.configuration.title(), row.status)
    });
    notes.into_iter().chain(failures).unique().collect()
}
