//! Gets a product on this machine: from the cache, or by running the step, but once for each job.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::cache::Cache;
use super::options::COMPILE;
use super::product::{Product, Sources};
use super::run::{Check, Compiler};
use super::step::{OUTPUT, Step};
use crate::interrupt::Interrupted;
use crate::target::runtime::RuntimeOptions;
use crate::target::shared::lock;

/// A model to compile, and the name of the runtime that will load the product.
pub struct Order {
    pub sources: Sources,
    pub runtime: String,
}

/// Why there is no product.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    /// The compiler has said no to this model.
    Rejected(String),
    /// It is missing, hung or died, which says nothing about the model.
    Broken(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rejected(reason) => Error::msg(reason),
            Failure::Broken(cause) => Interrupted(cause).into(),
        }
    }
}

/// What one job has learnt, and the cache that it shares with others.
#[derive(Default)]
pub(super) struct Memory {
    cache: Cache,
    compilers: Slots<Vec<Vec<String>>, Result<Arc<Compiler>, Failure>>,
    /// A failure is kept from the cache, since the next job may have a licence or more time.
    attempts: Slots<u128, Result<(), Failure>>,
}

/// Values that one thread works out while the others that need the same one wait.
struct Slots<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Slots<K, V> {
    fn of(&self, key: K) -> Arc<Mutex<Option<V>>> {
        Arc::clone(lock(&self.0).entry(key).or_default())
    }
}

/// Does the step of `options`, for the machine with the target triple `board` or else for this one.
/// An error is one from `check`, which ends the compiler.
pub fn make(
    order: &Order,
    options: &RuntimeOptions,
    board: Option<&str>,
    check: Check,
) -> Result<Result<Product, Failure>> {
    // Such as a full disk, which must not pass for a rejection.
    attempt(order, options, board, check).or_else(|error| {
        check().map(|()| Err(Failure::Broken(format!("cannot compile: {error:#}"))))
    })
}

fn attempt(
    Order { sources, runtime }: &Order,
    options: &RuntimeOptions,
    board: Option<&str>,
    check: Check,
) -> Result<Result<Product, Failure>> {
    let (asked, memory) = (&options.compile, &options.compile.memory.0);
    let command = asked.step(runtime, sources.model.format).context("there is no step")?;
    let step = Step::parse(command).map_err(Error::msg)?;
    if !step.has_output() && !step.flashes(runtime) {
        return Ok(Err(Failure::Broken(format!(
            "{COMPILE} has no {OUTPUT}, so {runtime} would load the source model: say in the \
             command where the compiled one goes"
        ))));
    }
    let stages = match step.named.map(|it| it.stages(&sources.model, &step.words[1..], board)) {
        Some(Err(reason)) => return Ok(Err(Failure::Rejected(reason))),
        Some(Ok(stages)) => stages,
        None => vec![step.words.clone()],
    };
    let found = match &mut *lock(&memory.compilers.of(stages.clone())) {
        Some(found) => found.clone(),
        slot => slot
            .insert(Compiler::find(command, &step, stages, options, check)?.map(Arc::new))
            .clone(),
    };
    let compiler = match found {
        Ok(compiler) => compiler,
        Err(failure) => return Ok(Err(failure)),
    };
    if step.flashes(runtime) {
        return flash(&compiler, sources, check);
    }

    let key = xxh3_128(format!("{} {}", compiler.key, sources.hash()?).as_bytes());
    let slot = memory.attempts.of(key);
    let mut attempt = lock(&slot);
    if let Some(Err(failure)) = &*attempt {
        return Ok(Err(failure.clone()));
    }
    if (attempt.is_some() || !asked.recompile)
        && let Ok(mut product) = memory.cache.take(key)
    {
        product.made.facts = compiler.facts(product.made.facts, attempt.is_none());
        return Ok(Ok(product));
    }
    let outcome = compiler.run(sources, check)?;
    *attempt = match outcome.as_ref().map(|product| memory.cache.put(key, product)) {
        Ok(Ok(())) => Some(Ok(())),
        // It is only compiled again.
        Ok(Err(error)) => {
            log::debug!("cannot cache the compiled model: {error:#}");
            None
        }
        Err(failure) => Some(Err(failure.clone())),
    };
    Ok(outcome)
}

/// A flasher that has lost its probe fails as one that rejects a model does. So a rejection counts
/// only if it still flashes the last model that it took.
fn flash(compiler: &Compiler, sources: &Sources, check: Check) -> Result<Result<Product, Failure>> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_alone, mut flashed) = (lock(&ONE_AT_A_TIME), lock(&compiler.flashed));
    let outcome = compiler.run(sources, check)?;
    match (&outcome, &*flashed) {
        (Ok(_), _) => *flashed = Some(sources.clone()),
        (Err(Failure::Rejected(reason)), Some(last))
            if last.hash()? == sources.hash()? || compiler.run(last, check)?.is_err() =>
        {
            let cause = format!("the step no longer flashes a model that it took before: {reason}");
            return Ok(Err(Failure::Broken(cause)));
        }
        _ => {}
    }
    Ok(outcome)
}
