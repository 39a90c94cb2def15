//! Spreads work over threads, and hands the results back in order with few of them in flight.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use boardcheck_settings::JOBS;

/// Threads take about this much work at once, so that short items do not drown in hand-overs.
const CHUNK_TIME: Duration = Duration::from_millis(10);
const MAX_ITEMS_A_CHUNK: usize = 512;
/// How far each thread may run ahead of a slow item.
const CHUNKS_A_THREAD: usize = 8;

type Chunk<Output> = Vec<Result<Output>>;

/// Gives `consume` the result of `work` on each of `items`, in order, on the calling thread.
///
/// Each of `threads` threads makes its own state with `start`. One thread means the calling one.
/// The first error in the order of `items` ends the work.
pub fn for_each_in_order<Item: Sync, State, Output: Send>(
    items: &[Item],
    threads: usize,
    start: impl Fn() -> Result<State> + Sync,
    work: impl Fn(&mut State, &Item) -> Result<Output> + Sync,
    mut consume: impl FnMut(Output) -> Result<()>,
) -> Result<()> {
    let threads = threads.min(items.len());
    if threads <= 1 {
        let mut state = start()?;
        return items.iter().try_for_each(|item| consume(work(&mut state, item)?));
    }
    let unclaimed = Mutex::new(items);
    thread::scope(|scope| {
        // Each chunk has a channel of its own, and those queue here in the order of the items.
        let (queue, chunks) = sync_channel(threads * CHUNKS_A_THREAD);
        for _ in 0..threads {
            let (queue, unclaimed, start, work) = (queue.clone(), &unclaimed, &start, &work);
            thread::Builder::new()
                .spawn_scoped(scope, move || serve(unclaimed, &queue, start, work))
                .with_context(|| format!("cannot start a thread: lower {JOBS}"))?;
        }
        drop(queue);
        for chunk in chunks {
            let results = chunk.recv().map_err(|_| anyhow!("a worker thread stopped"))?;
            results.into_iter().try_for_each(|result| consume(result?))?;
        }
        Ok(())
    })
}

/// Works until the items run out, one fails, or the consumer has gone.
fn serve<Item, State, Output>(
    unclaimed: &Mutex<&[Item]>,
    queue: &SyncSender<Receiver<Chunk<Output>>>,
    start: &impl Fn() -> Result<State>,
    work: &impl Fn(&mut State, &Item) -> Result<Output>,
) -> Option<()> {
    let mut state = None;
    let mut size = 1;
    loop {
        let (deliver, delivery) = sync_channel(1);
        let claimed = {
            let mut rest = unclaimed.lock().ok().filter(|rest| !rest.is_empty())?;
            queue.send(delivery).ok()?;
            let size = size.min(rest.len());
            rest.split_off(..size)?
        };
        let state = match &mut state {
            Some(state) => state,
            None => match start() {
                Ok(started) => state.insert(started),
                Err(error) => return deliver.send(vec![Err(error)]).ok(),
            },
        };
        let began = Instant::now();
        let mut results = Vec::with_capacity(claimed.len());
        for item in claimed {
            results.push(work(state, item));
            if results.last()?.is_err() {
                return deliver.send(results).ok();
            }
        }
        let fitting = CHUNK_TIME.div_duration_f64(began.elapsed()) * claimed.len() as f64;
        size = (fitting as usize).clamp(1, (2 * size).min(MAX_ITEMS_A_CHUNK));
        deliver.send(results).ok()?;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use anyhow::{bail, ensure};
    use itertools::Itertools;

    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_error() {
        let items = (0..20_000).collect_vec();
        for threads in [1, 2, 9] {
            let mut seen = Vec::new();
            let work = |_: &mut (), &item: &usize| {
                ensure!(item < 15_000, "{item}");
                Ok(item)
            };
            let consume = |item| {
                seen.push(item);
                Ok(())
            };
            let error = for_each_in_order(&items, threads, || Ok(()), work, consume).unwrap_err();
            assert_eq!(error.to_string(), "15000");
            assert_eq!(seen, items[..15_000]);
        }
    }

    #[test]
    fn threads_stay_near_a_slow_consumer_and_stop_with_it() {
        let worked = AtomicUsize::new(0);
        let work = |_: &mut (), _: &()| Ok(worked.fetch_add(1, Ordering::Relaxed));
        let consume = |_| {
            thread::sleep(Duration::from_millis(50));
            bail!("enough")
        };
        assert!(for_each_in_order(&[(); 1_000_000], 2, || Ok(()), work, consume).is_err());
        assert!(worked.into_inner() <= (2 * CHUNKS_A_THREAD + 1) * MAX_ITEMS_A_CHUNK);
    }

    #[test]
    fn a_failure_to_start_is_reported() {
        let start = || -> Result<()> { bail!("no session") };
        let error = for_each_in_order(&[1, 2, 3], 2, start, |_, _| Ok(()), Ok).unwrap_err();
        assert_eq!(error.to_string(), "no session");
    }
}
