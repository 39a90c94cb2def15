//! What `verify` found, for the terminal.
