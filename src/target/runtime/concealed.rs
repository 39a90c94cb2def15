//! A worker's arguments and options, any of which may be a password.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::hash::{Hash, Hasher};

use itertools::Itertools;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::paths::replace_word;

/// How the stand-in for a value starts.
pub const HIDDEN: &str = "hidden-";
/// In hex. Two values share a stand-in once in a million, and of a million guesses at a value one
/// more fits by chance. A salt would keep two machines from seeing that they had the same value.
const DIGEST_DIGITS: usize = 5;
/// A part of a value that is this long is hidden wherever it is echoed.
const TELLING_LENGTH: usize = 6;
const SCRIPT_ENDINGS: [&str; 7] = [".py", ".sh", ".so", ".js", ".rb", ".pl", ".jar"];

/// Text that is printed, stored and compared only as it may be shown.
#[derive(Clone, Eq, Serialize)]
#[serde(into = "String")]
pub struct Concealed {
    pub(super) shown: Cow<'static, str>,
    /// Absent if it is what is shown, or was not stored.
    pub(super) real: Option<String>,
}

impl Concealed {
    /// Options that an earlier release stored as `KEY=VALUE`, with a `separator` between them.
    pub fn listed(options: &str, separator: &str) -> String {
        let option = |part: &str| match part.split_once('=') {
            Some((key, value)) => format!("{key}={}", Self::option(key, value)),
            None => Self::option("", part).into(),
        };
        options.split(separator).map(option).join(separator)
    }

    pub(super) fn new(real: &str, shown: String) -> Self {
        Self { real: (real != shown).then(|| real.into()), shown: shown.into() }
    }

    /// The value of a `--compute-option`.
    pub fn option(key: &str, value: &str) -> Self {
        // Our own TFLite Micro worker defines this key.
        let is_size = key == "arena_size" && value.parse::<u64>().is_ok();
        Self::new(value, if is_size || is_plain(value) { value.into() } else { stand_in(value) })
    }
}

impl From<Concealed> for String {
    fn from(text: Concealed) -> Self {
        text.shown.into()
    }
}

impl PartialEq for Concealed {
    fn eq(&self, other: &Self) -> bool {
        self.shown == other.shown
    }
}

impl Hash for Concealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shown.hash(state);
    }
}

impl fmt::Display for Concealed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.shown)
    }
}

impl fmt::Debug for Concealed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.shown)
    }
}

/// Whether it is a small number, a boolean or already a stand-in.
fn is_plain(value: &str) -> bool {
    let is_digest =
        |hex: &str| hex.len() == DIGEST_DIGITS && hex.bytes().all(|it| it.is_ascii_hexdigit());
    value.len() <= 4 && value.bytes().all(|byte| b"0123456789.,-".contains(&byte))
        || ["true", "false", "on", "off", "yes", "no"].contains(&&*value.to_lowercase())
        || value.strip_prefix(HIDDEN).is_some_and(is_digest)
}

fn stand_in(value: &str) -> String {
    let digest = format!("{:02x}", Sha256::digest(value).iter().format(""));
    format!("{HIDDEN}{}", &digest[..DIGEST_DIGITS])
}

/// Each word of a command, as the start that may be shown and the rest that may not.
fn parts(command: &str) -> Vec<(String, Option<String>)> {
    let Some(words) = shlex::split(command) else {
        return vec![(String::new(), Some(command.into()))];
    };
    let is_of = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || others.contains(it))
    };
    let is_file = |key: &str, text: &str| {
        let is_marked = ["./", "../", "~/"].iter().any(|start| text.starts_with(start))
            || key.is_empty() && SCRIPT_ENDINGS.iter().any(|ending| text.ends_with(ending));
        is_marked && is_of(text, "_-+./~") && !text.starts_with('-')
    };
    // A short flag may have its value joined on.
    let is_flag = |text: &str| match text.strip_prefix("--") {
        Some(name) => name.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte)),
        None => text.len() == 2 && text.starts_with('-') && is_of(text, "-"),
    };
    let part = |(place, word): (usize, &String)| {
        // Base64 ends in `=`, which makes no key of it.
        let pair = word.split_once('=').filter(|(key, value)| {
            is_of(key, "_-.")
                && !value.trim_matches('=').is_empty()
                && (!key.starts_with('-') || is_flag(key))
        });
        let (key, value) = word.split_at(pair.map_or(0, |(key, _)| key.len() + 1));
        let is_name = key.is_empty() && (is_flag(word) || place == 0 && is_of(word, "_-+./~"));
        match is_name || is_plain(value) && !value.is_empty() || is_file(key, value) {
            true => (word.clone(), None),
            false => (key.into(), Some(value.into())),
        }
    };
    words.iter().enumerate().map(part).collect()
}

/// The program, its scripts and the names of its flags, with a stand-in for each other value.
pub(super) fn shown_command(command: &str) -> String {
    let word = |(start, rest): (String, Option<String>)| {
        start + &rest.as_deref().map(stand_in).unwrap_or_default()
    };
    parts(command).into_iter().map(word).join(" ")
}

/// The hidden values, for text that this program does not put together: what a worker says, and
/// the messages in the files of earlier releases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add_command(&mut self, command: &str) {
        parts(command).into_iter().filter_map(|(_, rest)| rest).for_each(|value| self.add(&value));
    }

    pub fn add_option(&mut self, value: &Concealed) {
        value.real.iter().for_each(|value| self.add(value));
    }

    /// A worker may print just the password of an address, or one word of a script.
    fn add(&mut self, value: &str) {
        let pieces = value.split(|it: char| it.is_whitespace() || "=:@?&,;'\"\\".contains(it));
        let joined_on = value.get(2..).filter(|_| value.starts_with('-'));
        let pieces = pieces.chain(joined_on).filter(|piece| piece.len() >= TELLING_LENGTH);
        self.0.extend(pieces.chain([value]).filter(|text| !text.is_empty()).map(String::from));
        self.0.sort_by_key(|value| Reverse(value.len()));
    }

    pub fn concealed(&self, mut text: String) -> String {
        self.conceal(&mut text);
        text
    }

    pub fn conceal(&self, text: &mut String) {
        for value in &self.0 {
            *text = match value.len() >= TELLING_LENGTH {
                true => text.replace(value, &stand_in(value)),
                false => replace_word(text, value, &stand_in(value)),
            };
        }
    }
}
