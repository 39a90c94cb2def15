#![no_main]

libfuzzer_sys::fuzz_target!(
    // The importer turns panics of tract's loader into errors, and libFuzzer's hook would abort
    // on those too. A panic that escapes is still a finding.
    init: drop(std::panic::take_hook()),
    |bytes: &[u8]| drop(boardcheck::fuzzing::onnx(bytes))
);
