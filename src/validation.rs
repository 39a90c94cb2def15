//! Validation files: one predicted class a line.
