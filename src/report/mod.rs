//! Presents results.
