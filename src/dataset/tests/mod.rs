//! Tests of data sets as users bring them.
