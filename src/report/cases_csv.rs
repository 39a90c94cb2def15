//! A run as CSV, a row a case.
