//! Runs two models side by side, on cases that are read and decoded once if both take them alike.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use itertools::{Itertools, izip};

use super::layers;
use crate::judge::{ClassMap, ComparisonGates, Gates};
use crate::metrics::ErrorSums;
use crate::record::comparison::Comparison;
use crate::resolve::SIDES;
use crate::run::{Event, Recorder, Repeater, Run, Scored, for_each_in_order};

/// What both models made of one case, or why it could not be read.
type BothScored = Result<[Scored; 2], (usize, Error)>;

/// Takes two runs that differ only in their models. An error from `progress` ends the work.
pub fn in_step(
    runs: [&Run; 2],
    by_layer: bool,
    gates: &ComparisonGates,
    progress: &mut dyn FnMut(usize, usize) -> Result<()>,
) -> Result<Comparison> {
    let (setups @ [a, b], headers) = (runs.map(|run| &run.setup), runs.map(|run| &run.header));
    let progress = RefCell::new(progress);
    let check_interrupt = &|| progress.borrow_mut()(a.ids.len(), a.ids.len());
    let borrows = setups.map(|side| Some(side.plan.borrows_model));
    let overflow = || match by_layer || gates.any() {
        true => layers::overflow(&b.plan, Some(b), check_interrupt),
        false => Ok(None),
    };
    if a.ids != b.ids {
        ensure!(!by_layer, "--layers needs the same cases, and the models find others in the data");
        let [a, b] = [0, 1].map(|side| runs[side].record(check_interrupt).context(SIDES[side]));
        return super::judged([a?, b?], borrows, gates, None, overflow()?.as_ref());
    }
    let [a_labels, b_labels] = setups.map(|side| side.subject.labels.iter().flatten().copied());
    let classes = ClassMap::new(headers[0], headers[1], &a_labels.zip(b_labels).collect_vec())?;
    gates.check_fits(headers)?;
    let tracer = by_layer.then(|| layers::Tracer::of(setups, check_interrupt)).transpose()?;

    let (mut recorders, mut repeaters) =
        ([Recorder::default(), Recorder::default()], setups.map(Repeater::new));
    izip!(&mut recorders, headers)
        .for_each(|(side, header)| side.add(Event::Started(Box::new(header.clone()))));
    let mut scores = ErrorSums::default();
    let decodes_once = Arc::ptr_eq(&a.feed.dataset, &b.feed.dataset)
        || setups.iter().all(|side| side.feed.dataset.decodes_without_model())
            && headers[0].data.content_hash == headers[1].data.content_hash;
    let prepare = |id| -> Result<_> {
        let (sample, hash) = a.feed.dataset.sample(id)?;
        let one = a.prepared(id, a.feed.prepare(id, &sample)?, hash)?;
        let (other, hash) = match decodes_once {
            true => (b.feed.prepare(id, &sample)?, hash),
            false => b.feed.read(id).context(SIDES[1])?,
        };
        Ok([one, b.prepared(id, other, hash)?])
    };
    for_each_in_order(
        &a.ids,
        headers[0].settings.jobs.min(headers[1].settings.jobs),
        || {
            let [a, b] = setups.map(|setup| setup.classifier().model.session());
            Ok([a?, b?])
        },
        |sessions, &id| -> Result<BothScored> {
            let cases = match prepare(id) {
                Ok(prepared) => prepared,
                Err(error) => return Ok(Err((id, error))),
            };
            let [a, b] = [0, 1].map(|side| {
                setups[side].run_case(&mut *sessions[side], &cases[side]).context(SIDES[side])
            });
            Ok(Ok([a?, b?]))
        },
        // Summing in the order of the cases keeps the figures independent of the threads.
        |scored| {
            match scored {
                Ok(sides) => {
                    let [a, b] = &sides;
                    let pairs = classes.pairs().map(|(i, j)| (a.dequantized[i], b.dequantized[j]));
                    scores.add(&ErrorSums::of(pairs));
                    let is_flipped = a.case.best_class().and_then(|class| classes.in_b(class))
                        != b.case.best_class();
                    for (side, recorder, repeater) in izip!(sides, &mut recorders, &mut repeaters) {
                        repeater.add(&side, is_flipped);
                        recorder.add(Event::Case { case: side.case, scores: Vec::new() });
                    }
                }
                Err((id, error)) => {
                    let skipped = runs[0].unreadable(id, &error)?;
                    recorders.iter_mut().for_each(|side| side.add(skipped.clone()));
                }
            }
            progress.borrow_mut()(recorders[0].finished(), a.ids.len())
        },
    )?;
    for (recorder, repeater, name) in izip!(&mut recorders, repeaters, SIDES) {
        if let Some(repeats) = repeater.repeat().context(name)? {
            recorder.add(Event::Repeated(repeats));
        }
    }
    let [a, b] = recorders.map(Recorder::finish);
    let overflow = overflow()?;
    let gated = overflow.as_ref().filter(|_| gates.any());
    let comparison = super::judged([a?, b?], borrows, gates, Some(scores), gated)?;
    let examine = |tracer| layers::examine(tracer, &comparison, overflow);
    Ok(Comparison { layers: tracer.map(examine).transpose()?, ..comparison })
}
