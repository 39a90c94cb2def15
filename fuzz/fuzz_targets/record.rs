#![no_main]

mod json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(boardcheck::fuzzing::record(bytes)));
