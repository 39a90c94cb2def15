//! Writes output files whole or not at all.
