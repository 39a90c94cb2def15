//! The standard streams: results, logs, progress and Ctrl-C.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::files::{OutputFile, claim, ignore_closed_pipe};
use crate::interrupt;
use crate::jobs::executor::Observer;
use crate::report::words::plain;
use crate::target::board::UPLOAD_NOTES;

static HIDES_UPLOADS: AtomicBool = AtomicBool::new(false);

/// A suite sends files for each of its tests, which would bury their results.
pub fn hide_uploads(hides: bool) {
    HIDES_UPLOADS.store(hides, Ordering::Relaxed);
}

/// Sends our notes and warnings to standard error. `RUST_LOG` shows more, or less.
pub fn start_logging() {
    env_logger::Builder::new()
        .filter_module(env!("CARGO_CRATE_NAME"), LevelFilter::Info)
        .parse_default_env()
        .format(|out, record| {
            if record.target() == UPLOAD_NOTES && HIDES_UPLOADS.load(Ordering::Relaxed) {
                return Ok(());
            }
            let style = out.default_level_style(record.level());
            let word = match record.level() {
                Level::Error => "error",
                Level::Warn => "warning",
                Level::Info => "note",
                Level::Debug | Level::Trace => record.target(),
            };
            writeln!(out, "{style}{word}:{style:#} {}", escape_controls(&record.args().to_string()))
        })
        .init();
}

/// Makes a write past the limit on a file's size fail with an error, and not end the process.
pub fn survive_size_limit() {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).ok();
}

/// Writes results to standard output. A reader that has gone is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    print_to(io::stdout().lock(), write).context("cannot write to standard output")
}

/// As [`print`], but to standard error if one of `outputs` has taken standard output.
pub fn print_beside(
    outputs: &[OutputFile],
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match outputs.iter().any(OutputFile::is_stdout) {
        true => Ok(print_to(io::stderr().lock(), write)?),
        false => print(write),
    }
}

fn print_to(
    mut stream: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = Vec::new();
    write(&mut text)?;
    let text = escape_controls(&String::from_utf8_lossy(&text));
    ignore_closed_pipe(stream.write_all(text.as_bytes()).and_then(|()| stream.flush()))
}

/// Spells out the characters with which a file's name could steer the terminal. The spelling is
/// JSON's, so JSON stays valid.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        match letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => escaped += &format!("\\u{:04x}", u32::from(letter)),
            false => escaped.push(letter),
        }
    }
    escaped
}

/// Writes a line to standard error, whatever the log level. There is nowhere to report a failure.
pub fn tell(line: &str) {
    print_to(io::stderr().lock(), |out| writeln!(out, "{line}")).ok();
}

pub fn show_notes(notes: &[String]) {
    notes.iter().for_each(|note| log::info!("{}", plain(note)));
}

/// A bar over `total` `things` that shows only on a terminal, and clears itself when dropped.
pub fn progress_bar(total: usize, things: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {{pos}}/{{len}} {things}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Follows a job for the user: shows its notes and progress, guards its inputs, and heeds Ctrl-C.
#[derive(Default)]
pub struct Console<'a> {
    outputs: &'a [OutputFile],
    /// What the job's steps are.
    things: &'static str,
    bar: RefCell<Option<ProgressBar>>,
}

impl<'a> Console<'a> {
    pub fn new(things: &'static str, outputs: &'a [OutputFile]) -> Self {
        Self { outputs, things, bar: RefCell::default() }
    }

    /// The bar goes when all is done.
    fn show(&self, things: &str, done: usize, all: usize) {
        let mut bar = self.bar.borrow_mut();
        if done < all {
            bar.get_or_insert_with(|| progress_bar(all, things)).set_position(done as u64);
        } else {
            *bar = None;
        }
    }
}

impl Observer for Console<'_> {
    fn check_interrupt(&self) -> Result<()> {
        check_interrupt()
    }

    fn check_inputs(&self, files: &[PathBuf]) -> Result<()> {
        claim(self.outputs, files)
    }

    fn progress(&self, done: usize, all: usize) {
        self.show(self.things, done, all);
    }

    fn uploaded(&self, sent: u64, all: u64) {
        let kibibytes = |bytes: u64| usize::try_from(bytes.div_ceil(1024)).unwrap_or(usize::MAX);
        self.show("KiB sent", kibibytes(sent), kibibytes(all));
    }
}

static TAKEN_OVER: Once = Once::new();

/// Fails with [`interrupt::Interrupted`] once Ctrl-C or SIGTERM has come.
///
/// The first call takes these signals over, so keep calling it.
pub fn check_interrupt() -> Result<()> {
    TAKEN_OVER.call_once(|| {
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal ends the process, which loses little.
            signal_hook::flag::register(signal, Arc::clone(&interrupt::REQUESTED)).ok();
        }
        end_on_signal(|| ());
    });
    interrupt::check_requested()
}

/// Does `last_act` before Ctrl-C or SIGTERM ends the process. Only the first call counts.
///
/// Once [`check_interrupt`] has taken the signals over, it takes another one, a second or more
/// later. An earlier one does not count, since `timeout` sends each signal twice.
pub fn end_on_signal(last_act: impl FnOnce() + Send + 'static) {
    static WATCHED: Once = Once::new();
    let watch = || {
        let (mut signals, mut first) = (Signals::new([SIGINT, SIGTERM]).ok()?, None);
        let signal = signals.forever().find(|_| {
            !TAKEN_OVER.is_completed()
                || first.get_or_insert_with(Instant::now).elapsed() >= Duration::from_secs(1)
        })?;
        last_act();
        emulate_default_handler(signal).ok()
    };
    WATCHED.call_once(|| drop(std::thread::Builder::new().spawn(watch)));
}
