//! Runs two models side by side, on cases that are read and decoded once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::{Itertools, izip};

use super::SIDES;
use super::cases::with_scores;
use super::class_map::ClassMap;
use super::layers::{LayerSums, Tracer};
use crate::judge::ComparisonGates;
use crate::metrics::ErrorSums;
use crate::record::comparison::Comparison;
use crate::run::{Event, Recorder, Run, Setup, for_each_in_order};
use crate::spec::RunSpec;
use crate::target::runtime::Session;

/// Two models on one data set.
pub struct InStep {
    runs: [Run; 2],
    ids: Vec<usize>,
    classes: ClassMap,
    tracer: Option<Tracer>,
}

/// What one thread runs the models with.
struct Sessions<'a> {
    scoring: [Box<dyn Session + 'a>; 2],
    tracing: Option<[Box<dyn Session + 'a>; 2]>,
}

/// One case, ready for both models.
struct Prepared {
    inputs: [Vec<u8>; 2],
    source_hash: u64,
}

/// What both models made of one case.
struct Step {
    events: [Event; 2],
    scores: ErrorSums,
    layers: LayerSums,
}

impl InStep {
    /// Takes two jobs that differ only in their models.
    pub fn prepare([a, b]: &[RunSpec; 2], layers: bool) -> Result<Self> {
        let first = Setup::open(&a.model, &a.data).context(SIDES[0])?;
        let second = Setup::open_with(&b.model, &b.data, |_| Ok(Arc::clone(&first.dataset)))
            .context(SIDES[1])?;
        let ids = a.cases.selection.ids_in(&first.dataset)?;
        let [a_labels, b_labels] = [&first, &second].map(|side| side.labels.iter().flatten());
        let labels = a_labels.copied().zip(b_labels.copied()).collect_vec();
        let runs = [Run::new(a, first)?, Run::new(b, second)?];
        let classes = ClassMap::new(runs[0].header(), runs[1].header(), &labels)?;
        let tracer = layers.then(|| Tracer::of(runs.each_ref().map(Run::setup))).transpose()?;
        Ok(Self { runs, ids, classes, tracer })
    }

    pub fn runs(&self) -> &[Run; 2] {
        &self.runs
    }

    fn setups(&self) -> [&Setup; 2] {
        self.runs.each_ref().map(Run::setup)
    }

    pub fn execute(
        &self,
        gates: &ComparisonGates,
        progress: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Comparison> {
        let [a, b] = self.runs.each_ref().map(Run::header);
        let mut recorders = [a, b].map(|header| {
            let mut recorder = Recorder::default();
            recorder.add(Event::Started(Box::new(header.clone())));
            recorder
        });
        let (mut scores, mut layers) = (ErrorSums::default(), LayerSums::default());
        let wider = self.setups()[usize::from(b.model.batch > a.model.batch)];
        for_each_in_order(
            &wider.batches(&self.ids),
            a.settings.jobs.min(b.settings.jobs),
            || self.sessions(),
            |sessions, ids| self.steps(sessions, ids),
            // Summing in the order of the cases keeps the figures independent of the threads.
            |steps| {
                steps.into_iter().try_for_each(|step| {
                    izip!(&mut recorders, step.events).for_each(|(side, event)| side.add(event));
                    scores.add(&step.scores);
                    layers.add(step.layers);
                    progress()
                })
            },
        )?;
        let [a, b] = recorders.map(Recorder::finish);
        Ok(Comparison {
            layers: self.tracer.as_ref().map(|tracer| tracer.finish(&layers)).transpose()?,
            ..with_scores(a?, b?, gates, Some(scores))?
        })
    }

    fn sessions(&self) -> Result<Sessions<'_>> {
        let [a, b] = self.setups().map(|setup| setup.classifier.model.session());
        let tracing = self.tracer.as_ref().map(Tracer::sessions).transpose()?;
        Ok(Sessions { scoring: [a?, b?], tracing })
    }

    fn prepare_case(&self, item: usize) -> Result<Prepared> {
        let (sample, source_hash) = self.setups()[0].dataset.sample(item)?;
        let [a, b] = self.setups().map(|setup| setup.prepare(item, &sample));
        Ok(Prepared { inputs: [a?, b?], source_hash })
    }

    fn steps(&self, sessions: &mut Sessions, ids: &[usize]) -> Result<Vec<Step>> {
        let setups = self.setups();
        let mut prepared = HashMap::new();
        let mut outcomes = [Vec::new(), Vec::new()];
        for (side, setup) in setups.into_iter().enumerate() {
            for batch in setup.batches(ids) {
                let ran = setup.run_batch_from(&mut *sessions.scoring[side], batch, |item| {
                    let case = match prepared.entry(item) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(place) => place.insert(self.prepare_case(item)?),
                    };
                    Ok((case.inputs[side].clone(), case.source_hash))
                });
                outcomes[side].extend(ran.context(SIDES[side])?);
            }
        }

        let [a_outcomes, b_outcomes] = outcomes;
        let skip = self.runs[0].header().settings.skip_unreadable;
        let steps = izip!(ids, a_outcomes, b_outcomes).map(|(&id, a, b)| match (a, b) {
            (Ok(a), Ok(b)) => Ok(Step {
                layers: match self.tracer.as_ref().zip(sessions.tracing.as_mut()) {
                    Some((tracer, sessions)) => tracer.measure(sessions, &prepared[&id].inputs)?,
                    None => LayerSums::default(),
                },
                scores: ErrorSums::of(
                    self.classes.pairs().map(|(i, j)| (a.dequantized[i], b.dequantized[j])),
                ),
                events: [a, b].map(|side| Event::Case { case: side.case, scores: Vec::new() }),
            }),
            (Err(error), _) | (_, Err(error)) => {
                let event = setups[0].unreadable(id, error, skip)?;
                Ok(Step {
                    events: [event.clone(), event],
                    scores: ErrorSums::default(),
                    layers: LayerSums::default(),
                })
            }
        });
        steps.collect()
    }
}
