//! Collects Arm NN's log, which often holds the cause that its exception leaves out.

use std::cell::RefCell;

use anyhow::{Result, anyhow};
use itertools::Itertools;

/// A model can fail in the same way in each of its layers.
const KEPT_LINES: usize = 3;

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Receives one of Arm NN's warnings or errors.
pub fn log_line(line: String) {
    let line = one_line(&line);
    log::debug!("Arm NN: {line}");
    // Arm NN may log while the thread's storage is being torn down.
    let _ = LINES.try_with(|lines| {
        let mut lines = lines.borrow_mut();
        if lines.len() < KEPT_LINES && !lines.contains(&line) {
            lines.push(line);
        }
    });
}

/// What Arm NN has logged on this thread since the start of the last [`explained`] call.
pub fn logged() -> String {
    match LINES.take().as_slice() {
        [] => String::new(),
        lines => format!(" (Arm NN's log: {})", lines.join("; ")),
    }
}

/// Makes a call into Arm NN, and adds what it logged to its exception.
pub fn explained<T>(call: impl FnOnce() -> Result<T, cxx::Exception>) -> Result<T> {
    LINES.take();
    call().map_err(|exception| {
        let cause = one_line(exception.what());
        LINES.with_borrow_mut(|lines| lines.retain(|line| !line.contains(&cause)));
        anyhow!("{cause}{}", logged())
    })
}

fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}
