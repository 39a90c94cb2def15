//! Baselines by name.
