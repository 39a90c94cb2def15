#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(boardcheck::fuzzing::tflite(bytes)));

// Most of libFuzzer's own changes move bytes, which breaks a flatbuffer's offsets before the
// importer sees it. Sizes, indices and options are small words, so those are changed in place.
libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    const VALUES: [i32; 12] = [0, 1, 2, 3, 4, 7, 9, -1, -2, 1 << 16, i32::MAX, i32::MIN];
    let words = bytes[..size].as_chunks_mut::<4>().0.iter_mut();
    let mut small: Vec<_> =
        words.filter(|word| (-9..64).contains(&i32::from_le_bytes(**word))).collect();
    if seed.is_multiple_of(3) || small.is_empty() {
        return libfuzzer_sys::fuzzer_mutate(bytes, size, most);
    }
    let (choice, count) = (seed as usize / 3, small.len());
    *small[choice % count] = VALUES[choice / count % VALUES.len()].to_le_bytes();
    size
});
