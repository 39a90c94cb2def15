//! Runs batches on a model in other processes, which work while the next batches are prepared.

use std::collections::VecDeque;

use anyhow::Result;

use super::Setup;
use super::batch::{Batch, Outcome};
use super::ordered::for_each_in_order;
use crate::dataset::DataKind;
use crate::host;
use crate::target::runtime::Queue;

/// More would only hold more decoded images in memory.
const MAX_DECODING_THREADS: usize = 4;

impl Setup {
    /// Gives `consume` the ids and the outcomes of each of `batches`, in order.
    pub(super) fn run_queued(
        &self,
        queue: &mut dyn Queue,
        batches: &[&[usize]],
        mut consume: impl FnMut(&[usize], Vec<Outcome>) -> Result<()>,
    ) -> Result<()> {
        let mut finish = |queue: &mut dyn Queue, batch: Batch| {
            consume(batch.ids, self.finish_batch(batch, |_| queue.receive())?)
        };
        let cores = host::usable_cores();
        let is_slow_to_read = self.dataset.kind() == DataKind::Images;
        let mut sent = VecDeque::new();
        for_each_in_order(
            batches,
            if is_slow_to_read { cores.min(MAX_DECODING_THREADS) } else { 1 },
            || Ok(()),
            |(), ids| self.prepare_batch(ids, |item| self.read(item)),
            |batch| {
                batch.frames.iter().try_for_each(|inputs| queue.send(inputs))?;
                sent.push_back(batch);
                while queue.is_full()
                    && let Some(oldest) = sent.pop_front()
                {
                    finish(queue, oldest)?;
                }
                Ok(())
            },
        )?;
        sent.into_iter().try_for_each(|batch| finish(queue, batch))
    }
}
