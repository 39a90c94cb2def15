//! Rewords advice that names a flag of `run`, which in a suite is a key.

use clap::Command;
use itertools::Itertools;

use super::keys::flag_named;
use super::settings::known_keys;
use crate::record::suite::Trial;

/// The flags that `check` has too.
const OWN_FLAGS: [&str; 4] = ["json", "board-binary", "board-cache", "board-timeout"];

pub fn reword(trial: &mut Trial) {
    let notes = trial.record.iter_mut().flat_map(|record| &mut record.header.notes);
    let verdicts = trial.checks.iter_mut().map(|check| &mut check.message);
    for text in notes.chain(verdicts).chain(&mut trial.error) {
        // A worker's command has flags of its own.
        *text = text.split(trial.compute.name()).map(with_keys).join(trial.compute.name());
    }
}

/// `text` with `'key'` for each `--flag`. Commands between backticks stay as they are.
pub fn with_keys(text: &str) -> String {
    if !text.contains("--") {
        return text.into();
    }
    let known = known_keys();
    let prose = |part: &str| {
        part.split(' ').map(|word| as_key(word, &known).unwrap_or_else(|| word.into())).join(" ")
    };
    let parts = text.split('`').enumerate();
    parts.map(|(place, part)| if place % 2 == 0 { prose(part) } else { part.into() }).join("`")
}

fn as_key(word: &str, known: &Command) -> Option<String> {
    let (before, rest) = word.split_once("--").filter(|(before, _)| matches!(*before, "" | "("))?;
    let flag = rest.trim_end_matches(|letter: char| !letter.is_alphanumeric());
    let key = match flag {
        "validation-file-out" => "--accept".into(),
        "compute" => "'backends'".into(),
        _ if OWN_FLAGS.contains(&flag) => return None,
        _ => format!("'{}'", flag_named(known, flag)?.get_long()?),
    };
    Some(format!("{before}{key}{}", &rest[flag.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_keys_outside_commands() {
        for (text, expected) in [
            ("--min-accuracy needs labels (--data-dir).", "'min-accuracy' needs labels ('data')."),
            ("save it with --validation-file-out", "save it with --accept"),
            (
                "see `boardcheck run --verbose`, --accept or a--mean",
                "see `boardcheck run --verbose`, --accept or a--mean",
            ),
        ] {
            assert_eq!(with_keys(text), expected);
        }
    }
}
