//! What `verify` found, for the page.
