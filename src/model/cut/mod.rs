//! Cuts a piece out of a model, as a model of its own.
