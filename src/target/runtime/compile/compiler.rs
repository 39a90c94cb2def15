//! Gets a product on this machine: from the cache, or by running the step, but once for each job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::cache::Cache;
use super::options::{COMPILE, CompileOptions};
use super::product::{Product, Sources};
use super::run::{Check, Compiler};
use super::step::{CompileStep, OUTPUT};
use crate::interrupt::Interrupted;
use crate::target::runtime::RuntimeOptions;
use crate::target::shared::{Shared, lock};

/// A model to compile, and the name of the runtime that will load the product.
pub struct Order {
    pub sources: Sources,
    pub runtime: String,
}

/// Why there is no product.
#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
pub enum Failure {
    /// The compiler has said no to this model.
    #[strum(transparent)]
    Rejected(String),
    /// It is missing, hung or died, which says nothing about the model.
    #[strum(transparent)]
    Broken(String),
}

impl std::error::Error for Failure {}

impl Failure {
    /// The error of a load that needed the product.
    pub fn into_load_error(self) -> Error {
        match self {
            Self::Rejected(reason) => Error::msg(reason),
            Self::Broken(cause) => Interrupted(cause).into(),
        }
    }

    /// Takes a failure of the step out of the errors that merely came in its way.
    pub(super) fn caught<T>(outcome: Result<T>) -> Result<Result<T, Self>> {
        outcome.map(Ok).or_else(|error| error.downcast().map(Err))
    }
}

/// What one thread works out while the others that need it wait.
type Slot<T> = Shared<Option<Result<T, Failure>>>;

/// What one job has learnt, and the cache that it shares with others.
#[derive(Default)]
pub(super) struct Memo {
    cache: Arc<Cache>,
    compilers: HashMap<Vec<Vec<String>>, Slot<Arc<Compiler>>>,
    /// A failure is kept from the cache, since the next job may have a licence or more time.
    attempts: HashMap<u128, Slot<()>>,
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
    Failure::caught(attempt(order, options, board, check)).or_else(|error| {
        check().map(|()| Err(Failure::Broken(format!("cannot compile: {error:#}"))))
    })
}

fn attempt(
    Order { sources, runtime }: &Order,
    options: &RuntimeOptions,
    board: Option<&str>,
    check: Check,
) -> Result<Product> {
    let CompileOptions { memo, recompile, .. } = &options.compile;
    let command =
        options.compile.step(runtime, sources.model.format).context("there is no step")?;
    let step = CompileStep::parse(command).map_err(Error::msg)?;
    ensure!(
        step.has_output() || step.flashes(runtime),
        Failure::Broken(format!(
            "{COMPILE} has no {OUTPUT}, so {runtime} would load the source model: say in the \
             command where the compiled one goes"
        ))
    );
    let stages = match step.named {
        Some(named) => named.stages(&sources.model, &step.words[1..], board)?,
        None => vec![step.words.clone()],
    };
    let slot = memo.lock().compilers.entry(stages.clone()).or_default().clone();
    let find = || Compiler::find(command, &step, stages, options, check).map(Arc::new);
    let compiler = match &mut *slot.lock() {
        Some(found) => found.clone()?,
        empty => empty.insert(Failure::caught(find())?).clone()?,
    };
    if step.flashes(runtime) {
        return flash(&compiler, sources, check);
    }

    let key = xxh3_128(format!("{} {}", compiler.key, sources.hash()?).as_bytes());
    let cache = Arc::clone(&memo.lock().cache);
    let slot = memo.lock().attempts.entry(key).or_default().clone();
    let mut attempt = slot.lock();
    let is_of_this_job = attempt.clone().transpose()?.is_some();
    if (is_of_this_job || !recompile)
        && let Ok(mut product) = cache.take(key)
    {
        product.made.facts = compiler.facts(product.made.facts, !is_of_this_job);
        return Ok(product);
    }
    let outcome = Failure::caught(compiler.run(sources, check))?;
    *attempt = match outcome.as_ref().map(|product| cache.put(key, product)) {
        Ok(Ok(())) => Some(Ok(())),
        // It is only compiled again.
        Ok(Err(error)) => {
            log::debug!("cannot cache the compiled model: {error:#}");
            None
        }
        Err(failure) => Some(Err(failure.clone())),
    };
    Ok(outcome?)
}

/// A flasher that has lost its probe fails as one that rejects a model does. So a rejection counts
/// only if it still flashes the last model that it took.
fn flash(compiler: &Compiler, sources: &Sources, check: Check) -> Result<Product> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_alone, mut flashed) = (lock(&ONE_AT_A_TIME), lock(&compiler.flashed));
    let run = |sources| Failure::caught(compiler.run(sources, check));
    let outcome = run(sources)?;
    match (&outcome, &*flashed) {
        (Ok(_), _) => *flashed = Some(sources.clone()),
        (Err(Failure::Rejected(reason)), Some(last))
            if last.hash()? == sources.hash()? || run(last)?.is_err() =>
        {
            let cause = format!("the step no longer flashes a model that it took before: {reason}");
            bail!(Failure::Broken(cause));
        }
        _ => {}
    }
    Ok(outcome?)
}
