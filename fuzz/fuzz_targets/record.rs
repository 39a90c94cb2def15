#![no_main]

mod json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(boardcheck::fuzzing::record(bytes)));

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    json::mutate(bytes, size, most, seed)
});
