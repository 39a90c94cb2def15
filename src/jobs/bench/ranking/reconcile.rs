//! Fills in what one file leaves out from what the others say, so that like meets like.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::identity::name_models;
use super::timing::{Machine, Timing, data_type};

/// The data types that a word in a model's name can stand for. The first that occurs wins.
const NAMED_TYPES: [&str; 6] = ["fp16", "bf16", "uint8", "int8", "quantized", "fp32"];

/// Returns notes on what was assumed.
pub(super) fn reconcile(timings: &mut [Timing]) -> Vec<String> {
    let mut spellings = HashMap::new();
    for Timing { runtime, .. } in &mut *timings {
        *runtime = spellings.entry(runtime.to_lowercase()).or_insert(runtime.clone()).clone();
    }
    let mut notes = fill_machines(timings);
    notes.extend(name_models(timings));
    fill_data_types(timings);
    notes
}

fn fill_data_types(timings: &mut [Timing]) {
    let models: HashSet<String> = timings.iter().map(|timing| timing.model.clone()).collect();
    let stated =
        timings.iter().filter_map(|timing| Some((timing.model.clone(), timing.data_type.clone()?)));
    let stated = stated.unique().into_group_map();
    for timing in timings.iter_mut().filter(|timing| timing.data_type.is_none()) {
        let model = &timing.model;
        timing.data_type = match stated.get(model).map(Vec::as_slice) {
            Some([only]) => Some(only.clone()),
            _ => named_type(model)
                .or(models.contains(&format!("{model}_fp16")).then_some("fp32"))
                .map(Into::into),
        };
    }
}

fn named_type(model: &str) -> Option<&'static str> {
    let words = model.split(|letter: char| !letter.is_alphanumeric()).map(data_type).collect_vec();
    NAMED_TYPES.into_iter().find(|name| words.iter().any(|word| word == name))
}

fn fill_machines(timings: &mut [Timing]) -> Vec<String> {
    let machines = |timings: &[Timing]| -> Vec<Machine> {
        timings.iter().map(|timing| &timing.machine).unique().cloned().collect()
    };
    let described =
        machines(timings).into_iter().filter(|machine| !machine.cpu.is_empty()).collect_vec();
    for timing in timings.iter_mut().filter(|timing| timing.machine.cpu.is_empty()) {
        let namesakes = described.iter().filter(|machine| machine.name == timing.machine.name);
        if let Ok(only) = namesakes.exactly_one() {
            timing.machine = only.clone();
        }
    }

    let (unnamed, named): (Vec<_>, Vec<_>) =
        machines(timings).into_iter().partition(|machine| *machine == Machine::default());
    let mut notes = Vec::new();
    if named.len() > 1 {
        notes.push(format!(
            "The benchmarks come from {} hosts. Each host has its own tables, and no ratio crosses hosts.",
            named.len()
        ));
    }
    if !unnamed.is_empty() {
        let assumption = match named.as_slice() {
            [] => "are taken to come from one host".into(),
            [only] => {
                timings.iter_mut().for_each(|timing| timing.machine = only.clone());
                format!("are taken to come from {only}")
            }
            _ => "compete only with each other".into(),
        };
        notes.push(format!(
            "CSV rows that name no host {assumption}. A 'host' column says where they were measured."
        ));
    }
    notes
}
