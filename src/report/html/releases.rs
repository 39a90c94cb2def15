//! Accuracy, latency and memory across releases.
