//! The words of a compile step.

use std::iter::once;
use std::path::Path;

use itertools::Itertools;

use super::named::Named;
use crate::paths::without_home;
use crate::target::runtime::concealed::{Secrets, shown_command};

pub const MODEL: &str = "{model}";
pub const OUTPUT: &str = "{output}";
/// Each placeholder, and a file's name that hides it from concealment.
const AS_FILES: [(&str, &str); 2] = [(MODEL, "./+model+"), (OUTPUT, "./+output+")];

pub struct CompileStep {
    /// The program, and then its arguments or, for one that is offered by name, the user's flags.
    pub words: Vec<String>,
    pub named: Option<Named>,
}

impl CompileStep {
    pub fn parse(command: &str) -> Result<Self, String> {
        let words = shlex::split(command).ok_or("a quote is not closed")?;
        if let Some(word) =
            words.iter().find(|word| ["<", ">", "|", "&&", ";"].contains(&word.as_str()))
        {
            return Err(format!(
                "no shell runs the command, so `{word}` does nothing: put it in a script"
            ));
        }
        let has = |placeholder| words.iter().skip(1).any(|word| word.contains(placeholder));
        let named = words.first().filter(|_| !has(MODEL) && !has(OUTPUT));
        let named = named.and_then(|program| Named::called(Path::new(program).file_name()?));
        match named.is_some() || has(MODEL) {
            true => Ok(Self { words, named }),
            false => Err(format!(
                "give vela, edgetpu or iree, or a command that reads {MODEL} and writes {OUTPUT}"
            )),
        }
    }

    /// All that may name a file that it reads: the arguments, and the words of a script among them.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let words = self.words[1..].iter().flat_map(|word| {
            let pairs = once("").chain(word.split_whitespace()).tuple_windows();
            let read = pairs.filter(|(before, _): &(&str, _)| !before.ends_with('>'));
            read.map(|(_, inner)| inner.trim_matches(['"', '\'', ';'])).chain([&**word])
        });
        words
            .flat_map(|word| word.split_once('=').map(|(_, value)| value).into_iter().chain([word]))
            .unique()
    }

    pub fn has_output(&self) -> bool {
        self.named.is_some() || self.words.iter().any(|word| word.contains(OUTPUT))
    }

    /// Whether the runtime is a device that holds its model itself, so that each load must put it there.
    pub fn always_flashes(runtime: &str) -> bool {
        runtime == "serial"
    }

    /// Whether the step changes a device, and so must run at each load. A worker may stand for one.
    pub fn flashes(&self, runtime: &str) -> bool {
        Self::always_flashes(runtime) || runtime == "worker" && !self.has_output()
    }
}

fn with_files(command: &str) -> String {
    AS_FILES
        .iter()
        .fold(command.into(), |text, (placeholder, file)| text.replace(placeholder, file))
}

/// The command as it is printed and stored.
pub fn shown(command: &str) -> String {
    let shown = shown_command(&with_files(&without_home(command)));
    AS_FILES.iter().fold(shown, |text, (placeholder, file)| text.replace(file, placeholder))
}

pub fn secrets(command: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add_command(&with_files(command));
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_takes_flags_and_a_placeholder_makes_it_a_command() {
        let named = |command| CompileStep::parse(command).map(|step| step.named);
        assert_eq!(named("vela --optimise Size"), Ok(Some(Named::Vela)));
        assert_eq!(named("'/my tools/edgetpu_compiler' -a"), Ok(Some(Named::EdgeTpu)));
        assert_eq!(named("vela {model} --output-dir {output}"), Ok(None));
        for wrong in ["", "velo", "cc -o {output}", "vela --output-dir {output}", "cp '{model}"] {
            assert!(named(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_file_is_found_as_a_word_as_a_flags_value_and_inside_a_script() {
        let step = CompileStep::parse("cc 'my file' --with=a.ini -c 'sh b.sh; echo > log' {model}")
            .unwrap();
        let is_found = |name| step.values().contains(&name);
        assert_eq!(["my file", "a.ini", "b.sh", "log"].map(is_found), [true, true, true, false]);
    }

    #[test]
    fn placeholders_are_shown_and_values_are_not() {
        let shown = shown("./cc --key=opensesame {model} --out={output}.bin");
        assert!(shown.starts_with("./cc --key=hidden-"), "{shown}");
        assert!(shown.ends_with(" {model} --out={output}.bin"), "{shown}");
    }
}
