//! The commands for the board's shell, which may be BusyBox's.
//!
//! They go to `sh` on its standard input, so that the login shell parses none of them. Each is one
//! block, which the shell reads whole before it answers: what is sent after that is the block's input.

use std::time::Duration;

use anyhow::{Context, Result};

use super::wire::MARK;

/// The program's name in a job's folder.
pub const PROGRAM: &str = "boardcheck";

/// Names the cache, and removes the folders of jobs that a power cut ended.
fn prelude(parent: Option<&str>) -> Result<String> {
    let parent = match parent {
        Some(parent) => shlex::try_quote(parent).context("--board-cache is no path")?,
        None => "${XDG_CACHE_HOME:-$HOME/.cache}".into(),
    };
    Ok(format!(
        r#"say() {{ printf '\n%s%s\n' '{MARK}' "$*"; }}
        umask 077
        cache={parent}/boardcheck-board
        case $cache in /*) ;; *) cache=$PWD/$cache ;; esac
        host=$(uname -n)
        for job in "$cache"/jobs/*@"$host"; do
            owner=${{job##*/}}
            [ -d "/proc/${{owner%%@*}}" ] || rm -rf "$job"
        done"#
    ))
}

fn block(commands: &str) -> String {
    format!("{{\n{commands}\n}}\n")
}

/// Makes the job's folder. Answers with the architecture, and `df`'s line for the cache.
pub fn probe(parent: Option<&str>) -> Result<String> {
    Ok(block(&format!(
        r#"{}
        job=$cache/jobs/$$@$host
        trap 'rm -rf "$job"' EXIT
        trap exit HUP INT PIPE TERM
        rm -rf "$job"
        mkdir -p "$job" "$cache/programs" || {{
            echo "choose a writable folder with --board-cache" >&2
            exit 2
        }}
        say "$(uname -m)" "$(df -Pk "$cache" 2>/dev/null | tail -n 1)""#,
        prelude(parent)?
    )))
}

/// The architecture and the free bytes in [`probe`]'s answer.
pub fn read_probe(answer: &str) -> (&str, Option<u64>) {
    let words: Vec<_> = answer.split_whitespace().collect();
    // The names of the device and the mount point may hold spaces.
    let before_percentage = words.windows(2).find(|pair| pair[1].ends_with('%'));
    let kibibytes = before_percentage.and_then(|pair| pair[0].parse::<u64>().ok());
    (words.first().unwrap_or(&""), kibibytes.map(|free| free.saturating_mul(1024)))
}

/// Answers `cached` if the program with this `hash` is now in the job's folder.
pub fn take_program(hash: &str) -> String {
    block(&format!(
        r#"set -- "$cache/programs/{hash}" "$job/{PROGRAM}"
        if [ -f "$1" ] && {{ ln "$@" 2>/dev/null || cp "$@"; }}; then say cached; else say absent; fi"#
    ))
}

/// Answers, reads the program up to the end of the input, and answers again if it came whole.
pub fn store_program(hash: &str, size: u64) -> String {
    block(&format!(
        r#"say ready
        cat >"$job/new" && [ $(wc -c <"$job/new") -eq {size} ] && chmod 700 "$job/new" &&
            mv -f "$job/new" "$cache/programs/{hash}" && say stored
        exit"#
    ))
}

/// Answers with the program's version, and starts it as a worker.
pub fn start_worker(timeout: Duration) -> String {
    block(&format!(
        r#"program() {{ eval "$BOARDCHECK_EMULATOR"' "$job/{PROGRAM}" "$@"'; }}
        version=$(program --version </dev/null) || exit
        say "$version"
        program board-worker "$cache" "$job" {}
        exit"#,
        timeout.as_secs()
    ))
}

/// Empties the cache, and answers with its path.
pub fn clear(parent: Option<&str>) -> Result<String> {
    let commands = r#"rm -rf "$cache/files" "$cache/programs"/* && say "$cache""#;
    Ok(block(&format!("{}\n{commands}\nexit", prelude(parent)?)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn any_name_of_a_cache_stays_data() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        for name in ["a b", "it's", "\"", "-rf", "$(echo a)", "`echo a`", "*", "~", "é;\\"] {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(clear(Some(name)).unwrap()).current_dir(&home);
            let answer = String::from_utf8(shell.output().unwrap().stdout).unwrap();
            assert_eq!(answer, format!("\n{MARK}{}/{name}/boardcheck-board\n", home.display()));
        }
    }

    #[test]
    fn the_free_space_is_found_in_any_line_of_df() {
        assert_eq!(read_probe("armv7l /dev/root 90 80 10 89% /"), ("armv7l", Some(10240)));
        assert_eq!(read_probe("aarch64 my disk 9 7 2 78% /a b"), ("aarch64", Some(2048)));
        assert_eq!(read_probe("aarch64 "), ("aarch64", None));
    }
}
