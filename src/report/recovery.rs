//! The report on what `recover` changed, and what each step gained and cost.

use std::io::{Result, Write};

use indicatif::HumanBytes;
use itertools::Itertools;

use super::blocks::{Block, Report, number, optional, text};
use super::html::plot::{Mark, Plot, Scale};
use super::words::{counted, percent};
use super::{places, run, terminal};
use crate::metrics::share;
use crate::record::recovery::{Allowed, Figures, Promise, Recovery, Remedy, RemedyStep};

pub fn write(out: &mut dyn Write, recovery: &Recovery) -> Result<()> {
    terminal::show(out, &recovery.checks, |report| describe(report, recovery))
}

pub fn describe(report: &mut Report, recovery: &Recovery) {
    let Recovery { float, quantized, searched, held_out, steps, ranking, .. } = recovery;
    report.blocks.extend(headline(recovery).map(Block::Lead));
    report.fact("Float", format!("{}: {}", float.model.path, run::runtime(float)));
    report.fact("Quantized", format!("{}: {}", quantized.model.path, run::runtime(quantized)));
    report.fact("", &quantized.preprocessing);
    report.facts("Assumed", run::assumption(float).or_else(|| run::assumption(quantized)));
    let (data, held_out) = (float.data.options.path.display(), held_out.len());
    let skipped = Some(recovery.skipped).filter(|&count| count > 0);
    let skipped = skipped.map(|count| format!(", and {count} skipped")).unwrap_or_default();
    report.fact("Data", format!("{data}: {searched} cases searched, {held_out} held out{skipped}"));
    report.fact("Allowed", recovery.allowed.iter().join(", "));
    places::ranking(report, ranking);

    let has_16_bits = steps.iter().any(|step| step.figures.sixteen_bit_share > 0.0);
    let rows = steps.iter().enumerate().map(|(index, step)| {
        let Figures { correct, agreeing, integer_share, sixteen_bit_share, .. } = step.figures;
        let accuracy = correct.map(|correct| percent(share(correct, held_out)));
        vec![
            number("Step", index),
            optional("Accuracy", accuracy).shown_if(recovery.float_correct.is_some()),
            number("Agreement", percent(share(agreeing, held_out))),
            number("In integers", percent(integer_share)),
            number("In 16 bits", percent(sixteen_bit_share)).shown_if(has_16_bits),
            number("Size", HumanBytes(step.figures.bytes as u64)),
            number("Conversions", format!("+{}", step.figures.added_conversions)),
            text("Change", change(step)),
        ]
    });
    report.table("steps", "Each step, on the held-out cases", rows);
    report.plots("Accuracy against cost", plots(recovery));
    if report.is_page() {
        for (index, step) in steps.iter().enumerate().skip(1) {
            let title = format!("Step {index}: {}", change(step));
            report.fold(&title, |part| {
                part.list("", usize::MAX, step.changed.iter().map(places::described))
            });
        }
    }
    recovery.recipe.iter().flat_map(|it| promise(recovery, it)).for_each(|line| report.text(line));
    report.notes(advice(recovery));
}

/// The share that the limit is about: the accuracy, or without labels the agreement.
fn result(recovery: &Recovery, figures: &Figures) -> Option<f64> {
    share(figures.correct.unwrap_or(figures.agreeing), recovery.held_out.len())
}

fn figure_name(recovery: &Recovery) -> String {
    recovery
        .float_correct
        .map_or("agreement with the float model".into(), |_| recovery.float.accuracy_name(1))
}

fn headline(recovery: &Recovery) -> Option<String> {
    let (first, last) = (&recovery.steps.first()?.figures, &recovery.steps.last()?.figures);
    let [before, after] = [first, last].map(|figures| percent(result(recovery, figures)));
    let (name, cases) = (figure_name(recovery), recovery.held_out.len());
    let float = recovery
        .float_correct
        .map(|it| format!(", against {} in float", percent(share(it, cases))));
    let (start, course) = match (recovery.passed(), recovery.steps.len()) {
        (true, 1) => ("No change is needed", format!("is {after}")),
        (true, _) => ("Recovered", format!("goes from {before} to {after}")),
        (false, 1) => ("Not recovered", format!("stays {after}")),
        (false, _) => ("Not recovered", format!("goes from {before} to {after}")),
    };
    Some(format!(
        "{start}: on {cases} held-out cases, {name} {course}{}. {} of the arithmetic is in integers.",
        float.unwrap_or_default(),
        percent(last.integer_share)
    ))
}

fn change(RemedyStep { remedy, changed, .. }: &RemedyStep) -> String {
    let [tensors, layers, parts] = ["tensor", "layer", "part"].map(|it| counted(changed.len(), it));
    let what = match remedy {
        Remedy::None => return "none".into(),
        Remedy::RescaledBiases => format!("room for the clipped biases of {layers}"),
        Remedy::Weights => format!("finer weights for {layers}"),
        Remedy::Ranges => format!("other ranges for {tensors}"),
        Remedy::Balance => format!("balanced channels behind {layers}"),
        Remedy::SixteenBit => format!("16 bits for {tensors}"),
        Remedy::SixteenBitAndFloat => format!("16 bits or float for {parts}"),
        Remedy::Float => format!("float for {parts}"),
        Remedy::CorrectedBiases => format!("corrected biases in {layers}"),
    };
    let mut indices =
        changed.iter().map(|it| it.index.map_or("input".into(), |it| it.to_string())).unique();
    if changed.len() <= 4 { format!("{what} (at {})", indices.join(", ")) } else { what }
}

fn plots(recovery: &Recovery) -> Vec<Plot> {
    let plot = |title, axis, cost: fn(&Figures) -> f64| {
        let point =
            |it: &RemedyStep| Some((cost(&it.figures), 100.0 * result(recovery, &it.figures)?));
        let points = recovery.steps.iter().filter_map(point).collect_vec();
        let float =
            recovery.float_correct.map_or(Some(1.0), |it| share(it, recovery.held_out.len()));
        let least = 100.0 * (float.unwrap_or(1.0) - recovery.max_drop);
        let (low, high) =
            points.iter().map(|point| point.0).minmax().into_option().unwrap_or_default();
        let labels =
            points.iter().enumerate().map(|(index, &at)| Mark::Label(at, index.to_string()));
        let y = if recovery.float_correct.is_some() { "accuracy (%)" } else { "agreement (%)" };
        Plot::new(title, Scale::Linear(axis), Scale::Linear(y))
            .with("steps", labels.collect_vec())
            .with("steps", Mark::dotted_line(points))
            .with("limit", [Mark::Line(vec![(low * 0.98, least), (high * 1.02 + 1.0, least)])])
    };
    vec![
        plot("Arithmetic", "in 16 bits or in float (%)", |it| {
            100.0 * (1.0 - it.integer_share + it.sixteen_bit_share)
        }),
        plot("Size", "KB", |it| it.bytes as f64 / 1024.0),
        plot("Conversions", "conversions added", |it| it.added_conversions as f64),
    ]
}

fn promise(recovery: &Recovery, promise: &Promise) -> Vec<String> {
    let Promise { quantizer, figures, left_out, unnamed, .. } = promise;
    let mut lines = vec![format!(
        "With the recipe, {quantizer} should reach {} {}{}, with {} of the arithmetic in integers.",
        percent(result(recovery, figures)),
        figure_name(recovery),
        if promise.passed { "" } else { ", which misses the limit" },
        percent(figures.integer_share)
    )];
    if !left_out.is_empty() {
        let mut names = left_out.iter().map(|remedy| match remedy {
            Remedy::RescaledBiases => "room for clipped biases",
            Remedy::Balance => "balanced channels",
            _ => "corrected biases",
        });
        lines.push(format!(
            "A recipe cannot express {}, so that figure is for a model without.",
            names.join(" or ")
        ));
    }
    lines.extend((*unnamed > 0).then(|| {
        format!(
            "The recipe lacks {}, for which the float model has no name, and may fall short: give \
             the very file that the quantizer reads, with a name for each node.",
            counted(*unnamed, "change")
        )
    }));
    lines
}

fn advice(recovery: &Recovery) -> Vec<String> {
    let ports = recovery.ports.iter().map(|port| {
        let scale = port.quantization.filter(|_| port.element_type.size() <= 2);
        let scale =
            scale.map(|it| format!(", with scale {} and zero point {}", it.scale, it.zero_point));
        format!(
            "The application must follow: '{}' is now {}{}.",
            port.name,
            port.element_type,
            scale.unwrap_or_default()
        )
    });
    let missed = match (recovery.passed(), recovery.differs_in_float) {
        (true, _) => None,
        (false, true) => Some(
            "Even with nothing rounded, the model misses the limit, so quantization is not the \
             cause: find it with `boardcheck compare --layers`."
                .into(),
        ),
        _ if !recovery.allowed.contains(&Allowed::Float) => {
            Some("If the target can run layers in float, allow them.".into())
        }
        _ => Some("The search met the limit on its own cases only: give it more.".into()),
    };
    ports.chain(missed).collect()
}
