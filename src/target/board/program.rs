//! Finds the build of this program that a board can run.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_settings::BOARD_BINARY;
use itertools::Itertools;

use crate::target::BUILD;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const BUILT_FOR: &str = "aarch64, armv7l and x86_64";

/// A kind of machine that there are builds for.
struct Architecture {
    triple: &'static str,
    /// As `uname -m` and Rust name it.
    names: &'static [&'static str],
    /// ELF's numbers for the programs that it can run, its own first.
    runs: &'static [u16],
}

const ARCHITECTURES: [Architecture; 3] = [
    Architecture {
        triple: "aarch64-unknown-linux-gnu",
        names: &["aarch64", "arm64"],
        runs: &[183, 40],
    },
    Architecture {
        triple: "armv7-unknown-linux-gnueabihf",
        names: &["armv7l", "armv8l", "arm"],
        runs: &[40],
    },
    Architecture { triple: "x86_64-unknown-linux-gnu", names: &["x86_64"], runs: &[62, 3] },
];

/// Of a board whose `uname -m` is `machine`.
fn architecture(machine: &str) -> Option<&'static Architecture> {
    ARCHITECTURES.iter().find(|known| known.names.contains(&machine))
}

/// The program for a board whose `uname -m` is `machine`: `chosen`, or one from the usual places.
pub fn find(machine: &str, chosen: Option<&Path>) -> Result<PathBuf> {
    let target = architecture(machine);
    let path = match chosen {
        Some(path) => path.into(),
        None => search(target.with_context(|| {
            format!("the board is {machine}, and boardcheck has builds for {BUILT_FOR} only")
        })?)?,
    };
    let mut head = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(20).read_to_end(&mut head))
        .with_context(|| format!("cannot read the board's program {}", path.display()))?;
    let is_runnable = match head[..] {
        [0x7f, b'E', b'L', b'F', .., low, high] => {
            target.is_none_or(|target| target.runs.contains(&u16::from_le_bytes([low, high])))
        }
        _ => head.starts_with(b"#!"),
    };
    ensure!(
        is_runnable,
        "{} is no program for the board, which is {machine}. {}",
        path.display(),
        how_to_build(machine)
    );
    Ok(path)
}

/// What a compiler calls a board whose `uname -m` is `machine`.
pub fn triple(machine: &str) -> String {
    architecture(machine)
        .map_or(format!("{machine}-unknown-linux-gnu"), |target| target.triple.into())
}

pub fn how_to_build(machine: &str) -> String {
    format!(
        "Build one from the same source as this program, and give it to {BOARD_BINARY}:\n  \
         scripts/build-static.sh {}",
        architecture(machine).map_or("TARGET", |target| target.triple)
    )
}

fn search(Architecture { triple, names, .. }: &Architecture) -> Result<PathBuf> {
    let own = std::env::current_exe().context("cannot find this program's file")?;
    let data = dirs::data_dir();
    let above = own.ancestors().nth(2);
    let own_fits = names.contains(&std::env::consts::ARCH);
    // A static program suits more boards than this one may, but only if it is not stale.
    let left_by_build = |name: String| {
        above.map(|folder| folder.join(name)).filter(|path| !own_fits || is_this_build(path))
    };
    // What the user has put in place goes before what a build has left.
    let places = [
        data.map(|data| data.join(format!("boardcheck/{triple}/boardcheck"))),
        // A wheel's, beside the `bin` of its environment.
        above.map(|prefix| prefix.join(format!("lib/boardcheck/{triple}/boardcheck"))),
        left_by_build(format!("{triple}/release/boardcheck")),
        left_by_build(format!("boardcheck-{VERSION}-{triple}/boardcheck")),
        own_fits.then(|| own.clone()),
    ];
    places.iter().flatten().find(|path| path.is_file()).cloned().with_context(|| {
        format!(
            "there is no boardcheck for the board in any of:\n  {}\n{}",
            places.iter().flatten().map(|path| path.display()).join("\n  "),
            how_to_build(names[0])
        )
    })
}

/// Each program has the name of its build among its constants.
fn is_this_build(program: &Path) -> bool {
    let name = BUILD.as_bytes();
    fs::read(program).is_ok_and(|bytes| bytes.windows(name.len()).any(|part| part == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_must_suit_the_board() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let suits = |elf_machine: u8, board| {
            let header = [&b"\x7fELF"[..], &[0; 14], &[elf_machine, 0], &[9; 40]].concat();
            fs::write(&file, header).unwrap();
            find(board, Some(file.path())).map_err(|error| error.to_string())
        };
        assert!(suits(183, "aarch64").is_ok() && suits(40, "aarch64").is_ok());
        assert!(suits(62, "aarch64").unwrap_err().ends_with("static.sh aarch64-unknown-linux-gnu"));
        assert!(suits(183, "armv7l").unwrap_err().ends_with("armv7-unknown-linux-gnueabihf"));
        assert!(find("armv6l", None).unwrap_err().to_string().contains("the board is armv6l"));
    }
}
