//! The commands for the board's shell, which may be BusyBox's.
//!
//! They go to `sh` on its standard input, so that the login shell parses none of them. Each is one
//! block, which the shell reads whole before it answers: what is sent after that is the block's input.

use std::time::Duration;

use anyhow::{Context, Result};
use boardcheck_settings::BOARD_CACHE;

use crate::target::wire::MARK;

/// The program's name in a job's folder.
pub const PROGRAM: &str = "boardcheck";

/// Names the cache, and removes the folders of jobs that a power cut ended.
fn prelude(parent: Option<&str>) -> Result<String> {
    let quoted = |path| shlex::try_quote(path).with_context(|| format!("{BOARD_CACHE} is no path"));
    let parent = match parent.map(|parent| (parent, parent.strip_prefix("~/"))) {
        None => "${XDG_CACHE_HOME:-$HOME/.cache}".into(),
        Some(("~", _)) => "$HOME".into(),
        Some((_, Some(below_home))) => format!("$HOME/{}", quoted(below_home)?),
        Some((parent, None)) => quoted(parent)?.into(),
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

/// Only answers.
pub fn greet() -> String {
    format!("printf '\\n%s\\n' '{MARK}here'; exit\n")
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
            echo "choose a writable folder with {BOARD_CACHE}" >&2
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
    let figures = words.windows(4).find(|figures| figures[3].ends_with('%'));
    // A ramfs has no size, and BusyBox prints 0 for all of its figures.
    let figures = figures.filter(|figures| figures[0] != "0");
    let kibibytes = figures.and_then(|figures| figures[2].parse::<u64>().ok());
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
/// Behind a pulled cable no end comes, so it gives up once the file has not grown for `timeout`.
pub fn store_program(hash: &str, size: u64, timeout: Duration) -> String {
    block(&format!(
        r#"say ready
        exec 3<&0
        cat <&3 >"$job/new" &
        copy=$! before= still=0
        while sleep 1 && now=$(ls -ln "$job/new"); do
            [ "$now" = "$before" ] && still=$((still + 1)) || still=0
            before=$now
            [ $still -lt {} ] || {{ kill $copy; break; }}
        done >/dev/null 2>&1 3<&- &
        wait $copy && [ $(wc -c <"$job/new") -eq {size} ] && chmod 700 "$job/new" &&
            mv -f "$job/new" "$cache/programs/{hash}" && say stored
        exit"#,
        timeout.as_secs()
    ))
}

/// Answers with the program's version, and starts it as a worker. Its temporary files go into the
/// job's folder, which may be the only place on the board that can be written.
pub fn start_worker(timeout: Duration) -> String {
    block(&format!(
        r#"program() {{ eval "$BOARDCHECK_EMULATOR"' "$job/{PROGRAM}" "$@"'; }}
        version=$(program --version </dev/null) || {{
            echo "it must be a static build for this CPU, or find its libraries there, and" \
                "{BOARD_CACHE} must be on a disk that lets programs run" >&2
            exit 2
        }}
        say "$version"
        export TMPDIR="$job"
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
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn any_name_of_a_cache_stays_data() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        let names = ["a b", "it's", "\"", "-rf", "$(echo a)", "`echo a`", "*", "~a", "é;\\"];
        for (start, name) in itertools::iproduct!(["", "~/"], names) {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(clear(Some(&format!("{start}{name}"))).unwrap());
            let answer = shell.current_dir(&home).env("HOME", &home).output().unwrap().stdout;
            let answer = String::from_utf8(answer).unwrap();
            assert_eq!(answer, format!("\n{MARK}{}/{name}/boardcheck-board\n", home.display()));
        }
    }

    #[test]
    fn a_program_that_stops_coming_is_given_up() {
        let cache = tempfile::tempdir().unwrap();
        let store = store_program("hash", 100, Duration::from_secs(1));
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(probe(cache.path().to_str()).unwrap() + &store);
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut open_input = shell.stdin.take().unwrap();
        open_input.write_all(b"half").ok();
        assert!(!shell.wait().unwrap().success());
        for folder in ["jobs", "programs"] {
            let folder = cache.path().join("boardcheck-board").join(folder);
            assert_eq!(folder.read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn the_free_space_is_found_in_any_line_of_df() {
        assert_eq!(read_probe("armv7l /dev/root 90 80 10 89% /"), ("armv7l", Some(10240)));
        assert_eq!(read_probe("aarch64 my disk 9 7 2 78% /a b"), ("aarch64", Some(2048)));
        assert_eq!(read_probe("aarch64 "), ("aarch64", None));
        assert_eq!(read_probe("armv7l none 0 0 0 0% /mnt"), ("armv7l", None));
        assert_eq!(read_probe("armv7l /dev/root 90 90 0 100% /"), ("armv7l", Some(0)));
    }
}
