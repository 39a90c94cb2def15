//! Tells the user where Arm NN did something other than what the options asked for.

use anyhow::Error;
use boardcheck_settings::{BF16_TURBO_MODE, FP16_TURBO_MODE};
use itertools::Itertools;

use super::bridge;
use super::entry::CPU_ACC;
use super::model::{ArmnnModel, REPORTED_INFERENCES};
use super::network::{Installed, plug_in_folder};
use crate::target::runtime::{LoadOptions, RuntimeFacts, RuntimeName};

pub fn general(options: &LoadOptions, installed: &Installed, model: &ArmnnModel) -> Vec<String> {
    let mut notes = placement(options, installed, model);
    notes.extend(threads(options, model));

    let info = &model.interface.info;
    if let Some(batch) = options.tensors.batch.filter(|batch| *batch != info.batch) {
        notes.push(format!(
            "Arm NN keeps the model's batch size of {}, so a batch of {batch} is not honoured",
            info.batch
        ));
    }
    if options.tensors.trace {
        notes.push("Arm NN does not show intermediate tensors, so no layer is traced".into());
    }
    if options.profiling {
        notes.push(format!(
            "Arm NN's profiler report covers at most the first {REPORTED_INFERENCES} inferences"
        ));
    }
    if let Some(folder) = &options.runtime.dynamic_backends_path
        && plug_in_folder(folder).ok() != installed.plug_ins
    {
        notes.push(format!(
            "Arm NN has already loaded its plug-ins in this process, so {} is not searched",
            folder.display()
        ));
    }
    notes.extend(options.runtime.idle_compute_options("Arm NN"));
    notes
}

/// Names the runtimes that were passed over, and the layers that fell to a later one.
fn placement(options: &LoadOptions, installed: &Installed, model: &ArmnnModel) -> Vec<String> {
    let mut notes = Vec::new();
    let mut passed_over: Vec<&RuntimeName> = Vec::new();
    let mut unplaced = model.layers.len();
    for name in options.compute.iter() {
        if unplaced == 0 {
            break;
        }
        if !installed.present.contains(name) {
            notes.push(format!("{name} is not used: Arm NN does not have it on this machine"));
            continue;
        }
        let layers = model.layers.iter().filter(|layer| layer.runtime == *name).collect_vec();
        if !passed_over.is_empty() && !layers.is_empty() {
            notes.push(format!(
                "{name} runs {} of {} layers ({}), which {} cannot",
                layers.len(),
                model.layers.len(),
                layers.iter().map(|layer| &layer.operator).unique().join(", "),
                passed_over.iter().join(" and ")
            ));
        }
        unplaced -= layers.len();
        passed_over.push(name);
    }
    notes
}

fn threads(options: &LoadOptions, model: &ArmnnModel) -> Option<String> {
    let threads = options.threads?;
    let runtime = &model.runtime;
    let cause = match runtime.compute.contains(&CPU_ACC) {
        true if bridge::capabilities().thread_count => return None,
        true => format!("CpuAcc in Arm NN {} chooses its own number", runtime.version),
        false if threads == 1 => return None,
        false => format!("{} uses one thread", runtime.compute.iter().join(" and ")),
    };
    Some(format!("a thread count of {threads} is not honoured: {cause}"))
}

/// Says why a turbo mode is not in effect. `failure` is what kept the model from loading with it.
pub fn precision(
    options: &LoadOptions,
    model: &ArmnnModel,
    failure: Option<Error>,
) -> Option<String> {
    let (flag, conversion) =
        match (options.runtime.fp16_turbo_mode, options.runtime.bf16_turbo_mode) {
            (true, _) => (FP16_TURBO_MODE, "ConvertFp32ToFp16"),
            (_, true) => (BF16_TURBO_MODE, "ConvertFp32ToBf16"),
            _ => return None,
        };
    let has_mode = options.runtime.fp16_turbo_mode || bridge::capabilities().bf16;
    let is_converted = model.layers.iter().any(|layer| layer.operator == conversion);
    let cause = why_not_converted(&model.runtime, has_mode, failure, is_converted)?;
    Some(format!("{flag} is not honoured: {cause}"))
}

fn why_not_converted(
    runtime: &RuntimeFacts,
    has_mode: bool,
    failure: Option<Error>,
    is_converted: bool,
) -> Option<String> {
    Some(match failure {
        _ if !has_mode => {
            format!("Arm NN {} has no such mode, which ended with 22.08", runtime.version)
        }
        Some(failure) => {
            format!("Arm NN loads the model only without it: {}", failure.root_cause())
        }
        None if is_converted => return None,
        None => format!(
            "Arm NN found no float32 layer that {} can run at that precision",
            runtime.compute.iter().join(" or ")
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_without_the_mode_is_the_cause_and_not_the_model() {
        let runtime = RuntimeFacts {
            version: "23.08".into(),
            compute: vec![CPU_ACC],
            ..RuntimeFacts::default()
        };
        let cause = |has_mode, failure| why_not_converted(&runtime, has_mode, failure, false);
        for failure in [None, Some(Error::msg("a layer failed"))] {
            assert!(cause(false, failure).unwrap().starts_with("Arm NN 23.08 has no such mode"));
        }
        assert!(cause(true, None).unwrap().contains("no float32 layer that CpuAcc can run"));
        assert_eq!(why_not_converted(&runtime, true, None, true), None);
    }
}
