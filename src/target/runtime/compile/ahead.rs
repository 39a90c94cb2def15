//! Compiles what will be loaded later, while the device is busy with something else.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::ensure;

use super::compiler::{Order, make};
use crate::target::runtime::RuntimeOptions;
use crate::{host, interrupt};

/// What one compiler is taken to need.
const COMPILER_BYTES: u64 = 1 << 30;

type Work = (Order, RuntimeOptions, Option<String>);

/// Dropping it ends the compilers that are still at work.
#[derive(Default)]
#[must_use]
pub struct Ahead {
    queue: Option<Sender<Work>>,
    threads: Vec<JoinHandle<()>>,
    is_over: Arc<AtomicBool>,
}

impl Ahead {
    /// Takes the arguments of [`make`], which will then find the product or the failure.
    pub fn add(&mut self, order: Order, options: &RuntimeOptions, board: Option<&str>) {
        if !options.compile.flashes(&order.runtime) {
            let queue = self.queue.take().unwrap_or_else(|| self.start());
            self.queue.insert(queue).send((order, options.clone(), board.map(Into::into))).ok();
        }
    }

    fn start(&mut self) -> Sender<Work> {
        let (queue, waiting) = mpsc::channel::<Work>();
        let waiting = Arc::new(Mutex::new(waiting));
        for _ in 0..host::jobs_that_fit(host::usable_cores(), COMPILER_BYTES) {
            let (waiting, is_over) = (Arc::clone(&waiting), Arc::clone(&self.is_over));
            let work = move || {
                let check = || {
                    ensure!(!is_over.load(Ordering::Relaxed), "it is no longer needed");
                    interrupt::check_requested()
                };
                let next = || waiting.lock().ok()?.recv().ok().filter(|_| check().is_ok());
                while let Some((order, options, board)) = next() {
                    make(&order, &options, board.as_deref(), &check).ok();
                }
            };
            // Without a thread, each load compiles for itself.
            self.threads.extend(thread::Builder::new().spawn(work));
        }
        queue
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.queue = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
