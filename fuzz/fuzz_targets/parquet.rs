#![no_main]

// The parquet crate's own panics are caught and become errors, but libFuzzer's hook would abort on
// them. A panic that is not caught is still a finding.
libfuzzer_sys::fuzz_target!(init: std::panic::set_hook(Box::new(|_| {})), |bytes: &[u8]| {
    drop(boardcheck::fuzzing::parquet(bytes));
});
