//! Two benchmarks set against each other, for the terminal.
