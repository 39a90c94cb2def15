//! Makes a suite's trials a baseline's accepted runs.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::placement::total;
use super::{AcceptedRun, Answer, Baseline, FigureGates, RunFacts, covers_all_data};
use crate::record::benchmark::SteadyFigures;
use crate::record::suite::Trial;
use crate::record::{Case, Record};

type Gated<'a> = (&'a Trial, &'a FigureGates);

impl Baseline {
    /// This baseline with the `trials` accepted.
    ///
    /// Of several trials of one run, the first gives the answers, and the best the placement and
    /// each figure. So a worse twin fails against the result.
    pub fn accepting(&self, trials: &[Gated]) -> Self {
        let mut new = self.clone();
        let mut groups: BTreeMap<String, Vec<Gated>> = BTreeMap::new();
        for &(trial, gates) in trials.iter().rev() {
            let Some((record, held)) = trial.record.as_ref().zip(self.hold_trial(trial)) else {
                continue;
            };
            groups.entry(held.now.title()).or_default().push((trial, gates));
            new.accept_answers(record, held.now);
        }
        for (title, group) in &groups {
            let Some(AcceptedRun { facts, .. }) = new.runs.get_mut(title) else { continue };
            let records = group.iter().flat_map(|(trial, _)| &trial.record);
            let placements = records.flat_map(|record| &record.header.backend.placement);
            facts.placement = placements.max_by_key(|one| total(&one.delegated)).cloned();
            accept_figures(&mut facts.figures, group);
            if facts.target.is_none() {
                continue;
            }
            let listed = group.iter().flat_map(|(trial, _)| trial.twins.clone());
            let listed = listed.sorted().dedup().collect_vec();
            let known = self.runs.get(title).map(|run| &run.facts.boards);
            let whole = known.filter(|known| listed.iter().all(|board| known.contains(board)));
            facts.boards = whole.cloned().unwrap_or(listed);
            if known.is_none() {
                // A new target takes over from the runs that its boards had by their own names.
                let target = facts.clone();
                let is_taken_over = |run: &AcceptedRun| {
                    run.facts.target.is_none() && target.is_same_run(&run.facts)
                };
                new.runs.retain(|title, run| groups.contains_key(title) || !is_taken_over(run));
            }
        }
        new
    }

    /// Cases that `record` skipped, or that its flags left out, keep their answers.
    fn accept_answers(&mut self, record: &Record, mut facts: RunFacts) {
        let same = || self.runs.values().find(|run| facts.is_same_run(&run.facts));
        let earlier = self.runs.get(&facts.title()).or_else(same);
        facts.figures = earlier.map(|run| run.facts.figures.clone()).unwrap_or_default();
        let earlier = earlier.filter(|run| run.facts.classes == facts.classes);
        let mut cases = earlier.map(|run| run.cases.clone()).unwrap_or_default();
        if covers_all_data(&record.header) {
            cases =
                record.skipped.iter().filter_map(|case| cases.remove_entry(&case.name)).collect();
        }
        let answer = |case: &Case| Some((case.name.clone(), Answer::of(case)?));
        cases.extend(record.cases.iter().filter_map(answer));
        self.runs.insert(facts.title(), AcceptedRun { facts, cases });
        self.holds_secrets = false;
    }
}

/// Figures from other kinds of machine stay, and those that no gate asks for go.
fn accept_figures(accepted: &mut Vec<SteadyFigures>, trials: &[Gated]) {
    let strictest = |limit: fn(&FigureGates) -> Option<f64>| {
        trials.iter().filter_map(|(_, gates)| limit(gates)).reduce(f64::min)
    };
    let gates = FigureGates {
        max_slowdown: strictest(|gates| gates.max_slowdown),
        max_memory_growth: strictest(|gates| gates.max_memory_growth),
    };
    let measured = || trials.iter().flat_map(|(trial, _)| &trial.figures);
    for first in measured().unique_by(|figures| figures.machine()) {
        let is_here = |figures: &SteadyFigures| figures.machine() == first.machine();
        let here = || measured().filter(|figures| is_here(figures));
        let latencies = here().filter_map(|figures| figures.latency);
        let best = SteadyFigures {
            latency: latencies.min_by(|a, b| a.median_ms.total_cmp(&b.median_ms)),
            peak_memory_kb: here().filter_map(|figures| figures.peak_memory_kb).min(),
            ..first.clone()
        };
        match accepted.iter_mut().find(|figures| is_here(figures)) {
            Some(own) => gates.update(own, &best),
            None => accepted.push(best),
        }
    }
    accepted.iter_mut().for_each(|figures| gates.drop_ungated(figures));
    accepted.retain(|figures| figures.latency.is_some() || figures.peak_memory_kb.is_some());
}
