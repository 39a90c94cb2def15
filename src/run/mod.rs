//! Runs test cases and checks them.
