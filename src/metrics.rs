//! Accuracy and latency statistics.
