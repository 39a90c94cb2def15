//! Spreads work over threads, and hands the results back in order with few of them in flight.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

/// Threads take about this much work at once, so that short items do not drown in hand-overs.
const CHUNK_TIME: Duration = Duration::from_millis(10);
const MOST_ITEMS_A_CHUNK: usize = 512;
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
                .context("cannot start a thread: lower --jobs")?;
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
        size = (fitting as usize).clamp(1, (2 * size).min(MOST_ITEMS_A_CHUNK));
        deliver.send(results).ok()?;
    }
}
