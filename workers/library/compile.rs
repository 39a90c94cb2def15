//! Compiles the worker in this folder. `build.rs` does so for the build's own target, and a test for
//! every kind of board.
//!
//! The program has to start on boards whose glibc is far older than the compiler's. So it calls only
//! functions that glibc 2.17 has, and its need for their later versions is taken out of the file.

use std::io::{Error, Result};
use std::path::Path;
use std::process::Command;
use std::{fs, iter};

const SOURCES: [&str; 7] =
    ["main", "reply", "tflite", "tflite_c", "litert_api", "compiled_model", "onnxruntime"];

/// `DT_VERSYM`, `DT_VERNEED` and `DT_VERNEEDNUM`.
const VERSION_TAGS: [u64; 3] = [0x6fff_fff0, 0x6fff_fffe, 0x6fff_ffff];
const DYNAMIC_SEGMENT: usize = 2;

/// Writes the worker to `program`. Its sources are in `folder`.
pub fn compile(mut compiler: Command, is_glibc: bool, folder: &Path, program: &Path) -> Result<()> {
    // These two would bring in functions of a newer glibc.
    compiler.args(["-std=gnu11", "-Os", "-s", "-U_TIME_BITS", "-U_FORTIFY_SOURCE"]);
    compiler.args(SOURCES.map(|name| folder.join(name).with_extension("c"))).arg("-o").arg(program);
    if is_glibc {
        compiler.args(["-Wl,-z,max-page-size=65536", "-Wl,--no-as-needed"]);
        // Before glibc 2.34, dlopen and the threads that a runtime starts had libraries of their own.
        compiler.args(["-l:libdl.so.2", "-l:libpthread.so.0"]);
    }
    let compiled = compiler.output()?;
    if !compiled.status.success() {
        return Err(Error::other(String::from_utf8_lossy(&compiled.stderr)));
    }
    let mut elf = fs::read(program)?;
    if is_glibc && drop_symbol_versions(&mut elf).is_some() {
        fs::write(program, elf)?;
    }
    Ok(())
}

/// Without versions, the loader binds each name to the oldest function of that name that glibc has.
/// `None` for a file that is not little-endian ELF.
fn drop_symbol_versions(elf: &mut [u8]) -> Option<()> {
    let word = match elf.get(..6)? {
        b"\x7fELF\x01\x01" => 4,
        b"\x7fELF\x02\x01" => 8,
        _ => return None,
    };
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let field = |at: usize, size: usize| Some(number(elf.get(at..at + size)?) as usize);
    // The header has three words from byte 24 on: the entry, the segments and the sections.
    let (segments, after_words) = (field(24 + word, word)?, 24 + 3 * word);
    let (segment_size, count) = (field(after_words + 6, 2)?, field(after_words + 8, 2)?);
    let mut places = (0..count).map(|index| segments + index * segment_size);
    let segment = places.find(|&at| field(at, 4) == Some(DYNAMIC_SEGMENT))?;
    let (start, length) = (field(segment + word, word)?, field(segment + 4 * word, word)?);

    let dynamic = elf.get_mut(start..start + length)?;
    let entries = dynamic.chunks(2 * word);
    let kept = entries.filter(|entry| !VERSION_TAGS.contains(&number(&entry[..word])));
    let kept = Vec::from_iter(kept.flatten().copied().chain(iter::repeat(0)).take(length));
    dynamic.copy_from_slice(&kept);
    // The table of sections would still show the versions, though no loader reads it.
    elf[24 + 2 * word..after_words].fill(0);
    elf[after_words + 12..after_words + 16].fill(0);
    Some(())
}
