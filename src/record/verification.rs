//! What `verify` found, as plain data.
