//! Tests of the runtimes that run in a worker.
