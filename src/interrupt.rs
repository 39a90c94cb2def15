//! The one error after which finished work is worth keeping.

use std::fmt;

/// A job was cut short from outside: by a signal, a lost connection or a runtime that died.
#[derive(Debug)]
pub struct Interrupted(pub String);

impl fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Interrupted {}
