//! Turns a source model into what a runtime loads.
//!
//! Every load asks for its product here. The step runs on the machine that started the job, so on
//! a board the request goes back over the link.

mod ahead;
mod cache;
mod compiler;
mod facts;
mod model;
mod named;
mod options;
mod output;
mod product;
mod run;
mod source;
mod step;

use std::sync::OnceLock;

use anyhow::Result;

pub use self::ahead::Ahead;
pub use self::compiler::{Failure, Order, make};
pub use self::facts::Compilation;
pub(super) use self::model::load;
pub use self::named::require_source;
pub use self::options::CompileOptions;
pub(super) use self::product::extension;
pub use self::product::{Made, Product, Sources, side_files};
pub(super) use self::source::SourceModel;
use self::step::CompileStep;
use super::options::LoadOptions;
use crate::interrupt;
use crate::model::ModelFile;

/// The machine that started the job, as a board's process reaches it. `step` is the place of the
/// options among those of the job.
pub trait Requester: Send + Sync {
    fn make(&self, step: usize, order: &Order) -> Result<Product>;

    /// Has it compile `order` meanwhile.
    fn announce(&self, step: usize, order: &Order) -> Result<()>;
}

static REQUESTER: OnceLock<Box<dyn Requester>> = OnceLock::new();

/// From now on, this process compiles nothing itself.
pub fn leave_to(requester: Box<dyn Requester>) {
    REQUESTER.get_or_init(|| requester);
}

fn requester(options: &LoadOptions) -> Option<(&'static dyn Requester, usize)> {
    Some((&**REQUESTER.get()?, options.runtime.compile.place?))
}

/// What loading `file` on the first of `options.compute` asks of the compile step, if anything.
fn order(file: &ModelFile, options: &LoadOptions) -> Result<Option<Order>> {
    let runtime = options.compute.first().map(|name| name.runtime());
    let runtime = runtime.filter(|name| options.runtime.compile.step(name, file.format).is_some());
    runtime.map(|name| Ok(Order { sources: Sources::of(file)?, runtime: name.into() })).transpose()
}

fn product(order: &Order, options: &LoadOptions) -> Result<Product> {
    match requester(options) {
        Some((requester, step)) => requester.make(step, order),
        None => make(order, &options.runtime, None, &interrupt::check_requested)?
            .map_err(Failure::into_load_error),
    }
}

/// Does the compile step for another process, which is to load `file` with `options`, so that its
/// time and memory are none of that process's. The product is there until the result is dropped.
pub fn prepare(file: &ModelFile, options: &mut LoadOptions) -> Result<Option<Product>> {
    let made = order(file, options)?.map(|order| product(&order, options)).transpose()?;
    options.prepared = made.as_ref().map(|product| product.made.clone().into());
    Ok(made)
}

/// Starts to compile `files` in their order and in parallel, for later loads with `options`, and
/// stops when the result is dropped. Without a step that can run ahead, `files` is not read.
pub fn ahead(files: impl IntoIterator<Item = ModelFile>, options: &LoadOptions) -> Ahead {
    let mut ahead = Ahead::default();
    let Some(runtime) = options.compute.first().map(|name| name.runtime()) else { return ahead };
    if !options.runtime.compile.may_compile_for(runtime) || CompileStep::always_flashes(runtime) {
        return ahead;
    }
    // Whatever fails here fails again in the load, which reports it.
    for order in files.into_iter().filter_map(|file| order(&file, options).ok()?) {
        match requester(options) {
            Some((requester, step)) => drop(requester.announce(step, &order)),
            None => ahead.add(order, &options.runtime, None),
        }
    }
    ahead
}
