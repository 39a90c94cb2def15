//! A board's requests for compiled models, and this machine's answers.
//!
//! A request names one of the job's steps by its place, and a file that the board was sent by its
//! hash. So a board can have this machine run no other command, and read no other file.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Permissions};
use std::io::{self, BufRead};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Context, Error, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::manifest::{Manifest, TaskFiles, copy_and_hash, hash_file};
use super::store::Store;
use super::{Agent, Reply};
use crate::interrupt::Interrupted;
use crate::limits;
use crate::model::{Format, ModelFile};
use crate::target::runtime::RuntimeOptions;
use crate::target::runtime::compile::{self, Ahead, Failure, Made, Order, Product, Sources};
use crate::target::shared::lock;

/// Short enough for signs of life to get between two.
const PART_BYTES: usize = 48 << 10;

/// An [`Order`] on its way from a board.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    step: usize,
    runtime: String,
    name: PathBuf,
    format: Format,
    /// The model's. Unless this machine has its bytes, they came before as [`Reply::Source`]s.
    hash: String,
    /// Each one's name and hash.
    side_files: Vec<(PathBuf, String)>,
    /// Such a request gets no answer.
    is_ahead: bool,
}

/// An answer. The board asks for the files that it lacks, as it does for the task's.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    outcome: Result<Made, Failure>,
    pub manifest: Manifest,
    /// The pieces of a model would fill the board's cache.
    is_worth_keeping: bool,
}

/// This machine's end.
pub struct Service<'a> {
    steps: &'a [RuntimeOptions],
    /// The board's target triple.
    board: String,
    /// The task's files, by their hashes.
    sent: HashMap<String, PathBuf>,
    source: Vec<u8>,
    /// Holds each model that was announced, under its hash, so that the board sends it once.
    announced: Option<TempDir>,
    ahead: Ahead,
    /// The last one, whose files may still be asked for.
    product: Option<Product>,
    /// How a compiler broke down, which the board's last words would put on the board.
    pub breakdown: Option<Error>,
}

impl<'a> Service<'a> {
    pub fn new(steps: &'a [RuntimeOptions], board: String, sent: HashMap<String, PathBuf>) -> Self {
        let (source, ahead) = Default::default();
        Self { steps, board, sent, source, announced: None, ahead, product: None, breakdown: None }
    }

    pub fn add_source(&mut self, part: &str) -> Result<()> {
        BASE64_STANDARD.decode_vec(part, &mut self.source)?;
        ensure!(self.source.len() as u64 <= limits::MODEL_BYTES, "a model is too large");
        Ok(())
    }

    /// The answer if one is due, and the file to read for each of its manifest's contents.
    pub fn answer(
        &mut self,
        request: Request,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Option<(Delivery, Vec<PathBuf>)>> {
        let options =
            self.steps.get(request.step).context("the board asks for no step of this job")?;
        let (is_ahead, is_worth_keeping) =
            (request.is_ahead, self.sent.contains_key(&request.hash));
        let order = self.order(request).context("cannot compile what the board asks for")?;
        if is_ahead {
            self.ahead.add(order, options, Some(&self.board));
            return Ok(None);
        }
        let (outcome, files) = match compile::make(&order, options, Some(&self.board), check)? {
            Ok(product) => {
                let product = self.product.insert(product);
                (Ok(product.made.clone()), product.files()?)
            }
            Err(failure) => (Err(failure), Vec::new()),
        };
        if let Err(failure @ Failure::Broken(_)) = &outcome {
            self.breakdown = Some(failure.clone().into_load_error());
        }
        let (manifest, sources) =
            Manifest::of(&TaskFiles { files, ..TaskFiles::default() }, check)?;
        Ok(Some((Delivery { outcome, manifest, is_worth_keeping }, sources)))
    }

    fn order(&mut self, request: Request) -> Result<Order> {
        let Request { runtime, name, format, hash, side_files, is_ahead, .. } = request;
        let sent = |hash: &str| self.sent.get(hash).cloned().context("it is no file of this job");
        let below = |name: PathBuf| {
            let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            ensure!(name.components().all(is_plain), "{} leads out of its folder", name.display());
            Ok(name)
        };
        let side_files =
            side_files.into_iter().map(|(name, hash)| Ok((below(name)?, sent(&hash)?)));
        let side_files = side_files.collect::<Result<_>>()?;
        ensure!(hash.bytes().all(|digit| digit.is_ascii_hexdigit()), "'{hash}' is no hash");
        let folder = self.announced.take().map_or_else(TempDir::new, Ok)?;
        let kept = self.announced.insert(folder).path().join(&hash);
        let mut bytes = std::mem::take(&mut self.source);
        if bytes.is_empty() {
            let path = self.sent.get(&hash).unwrap_or(&kept);
            let (now, _) = copy_and_hash(fs::File::open(path)?, &mut bytes)?;
            ensure!(now == hash, "{} has changed: run the command again", path.display());
        } else if is_ahead {
            fs::write(kept, &bytes)?;
        }
        let model = ModelFile { path: below(name)?, format, bytes }.into();
        Ok(Order { sources: Sources { model, side_files }, runtime })
    }
}

/// The board's end.
pub struct Requester {
    agent: Agent,
    /// The hashes of the task's files and of the announced models, which the other machine has.
    shared: Mutex<HashSet<String>>,
    /// Whoever holds it may ask.
    answers: Mutex<Receiver<Result<Product>>>,
}

impl Requester {
    /// Takes over the rest of the `input`, which came after the files of `manifest`.
    pub fn new(agent: Agent, manifest: Manifest, mut input: impl BufRead + Send + 'static) -> Self {
        let (deliver, answers) = mpsc::channel();
        let receiver = agent.clone();
        thread::spawn(move || {
            loop {
                match receive(&receiver, &mut input) {
                    Ok(outcome) => drop(deliver.send(outcome.map_err(Failure::into_load_error))),
                    Err(error) => {
                        let cause = format!("cannot receive the compiled model: {error:#}");
                        deliver.send(Err(Interrupted(cause).into())).ok();
                        break;
                    }
                }
            }
            drop(deliver);
            // The end of the input must still end the process.
            io::copy(&mut input, &mut io::sink())
        });
        let shared: HashSet<_> =
            manifest.contents.into_iter().map(|content| content.hash).collect();
        Self { agent, shared: shared.into(), answers: answers.into() }
    }

    fn ask(&self, step: usize, Order { sources, runtime }: &Order, is_ahead: bool) -> Result<()> {
        let ModelFile { path, format, bytes } = &*sources.model;
        let (hash, _) = copy_and_hash(&bytes[..], io::sink())?;
        let side_files = sources.side_files.iter();
        let side_files = side_files.map(|(name, path)| Ok((name.clone(), hash_file(path)?.0)));
        let side_files = side_files.collect::<Result<_>>()?;
        let mut shared = lock(&self.shared);
        let is_new = if is_ahead { shared.insert(hash.clone()) } else { !shared.contains(&hash) };
        for part in bytes.chunks(PART_BYTES).filter(|_| is_new) {
            self.agent.send(&<Reply>::Source(BASE64_STANDARD.encode(part)))?;
        }
        let (runtime, name, format) = (runtime.clone(), path.clone(), *format);
        let request = Request { step, runtime, name, format, hash, side_files, is_ahead };
        self.agent.send(&<Reply>::Compile(request))
    }
}

impl compile::Requester for Requester {
    fn make(&self, step: usize, order: &Order) -> Result<Product> {
        let answers = lock(&self.answers);
        self.ask(step, order, false)?;
        answers
            .recv()
            .map_err(|_| Interrupted("an earlier compiled model did not arrive".into()))?
    }

    fn announce(&self, step: usize, order: &Order) -> Result<()> {
        let _alone = lock(&self.answers);
        self.ask(step, order, true)
    }
}

fn receive(agent: &Agent, input: &mut impl BufRead) -> Result<Result<Product, Failure>> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Delivery { outcome, manifest, is_worth_keeping } = serde_json::from_str(&line)?;
    let folder = TempDir::new_in(&agent.store.root)?;
    let store = match is_worth_keeping {
        true => agent.store.for_job(folder.path()),
        false => Store::new(folder.path(), folder.path()),
    };
    agent.fetch(&store, &manifest, input)?;
    let mut made = match outcome {
        Ok(made) => made,
        Err(failure) => return Ok(Err(failure)),
    };
    if let Some(path) = &mut made.path {
        *path = store.root.join(path.strip_prefix(Path::new("/"))?);
        // A product may be a program. Some file systems have no modes.
        fs::set_permissions(&path, Permissions::from_mode(0o700)).ok();
    }
    Ok(Ok(Product { made, folder }))
}
