//! The commands by which a lab's own system reserves a board, resets it and takes it back.

mod lease;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

pub use self::lease::{Lease, Reservation};
use crate::suggest::did_you_mean;
use crate::target::child::run_to_end;
use crate::target::runtime::Secrets;

const PLACEHOLDERS: [&str; 3] = ["{board}", "{host}", "{target}"];
const SHELL_WORDS: [&str; 10] = ["&&", "||", "|", ";", "&", ">", ">>", "<", "2>", "2>&1"];
const DEFAULT_LIMIT: u64 = 600;

/// The commands as a suite gives them.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct LabOptions {
    #[arg(long, value_parser = Template::parse)]
    acquire: Option<Template>,
    #[arg(long, value_parser = Template::parse)]
    reset: Option<Template>,
    #[arg(long, value_parser = Template::parse)]
    release: Option<Template>,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    lab_timeout: Option<u64>,
}

#[derive(Clone, Debug)]
struct Template(Vec<String>);

impl Template {
    fn parse(text: &str) -> Result<Self> {
        let words = shlex::split(text).context("the command has an unclosed quote")?;
        ensure!(words.first().is_some_and(|program| !program.is_empty()), "give a command");
        if let Some(word) = words.iter().find(|word| SHELL_WORDS.contains(&word.as_str())) {
            bail!("the command runs without a shell, so `{word}` would be a word: call a script");
        }
        // `${name}` is for a shell that the command itself starts.
        for (at, _) in text.match_indices('{').filter(|&(at, _)| !text[..at].ends_with('$')) {
            let name = text[at + 1..].split_once('}').map_or("", |(name, _)| name);
            let is_name = !name.is_empty() && name.chars().all(char::is_alphabetic);
            let typed = format!("{{{name}}}");
            ensure!(
                !is_name || PLACEHOLDERS.contains(&&*typed),
                "{typed} is none of {}.{}",
                PLACEHOLDERS.join(", "),
                did_you_mean(&typed, PLACEHOLDERS)
            );
        }
        Ok(Self(words))
    }
}

impl LabOptions {
    pub fn check(&self, has_target: bool) -> Result<()> {
        ensure!(
            self.release.is_none() || self.acquire.is_some(),
            "only a board that was acquired is released: give 'acquire' too"
        );
        let commands = [&self.acquire, &self.reset, &self.release];
        let mut words = commands.into_iter().flatten().flat_map(|command| &command.0);
        ensure!(
            has_target || !words.any(|word| word.contains("{target}")),
            "a command names {{target}}, and this test has no 'targets'"
        );
        Ok(())
    }

    /// The commands for one `board`, which run in `folder`.
    pub fn for_board(&self, board: &str, target: &str, folder: &Path) -> Lab {
        let values = [board, host_of(board), target];
        let fill = |word: &String| {
            let pairs = PLACEHOLDERS.iter().zip(values);
            pairs.fold(word.clone(), |word, (name, value)| word.replace(name, value))
        };
        let command = |key: &'static str, template: &Option<Template>| {
            let Template(words) = template.as_ref()?;
            // Names of places and subcommands must stay legible in what the command prints.
            let is_value = |(before, word): &(&String, &String)| {
                word.contains(['=', ':'])
                    || before.starts_with("--") && !word.starts_with(['-', '{'])
            };
            let values = words.iter().tuple_windows().filter(is_value).map(|(_, word)| &**word);
            let mut secrets = Secrets::default();
            secrets
                .add_command(&shlex::try_join([key].into_iter().chain(values)).unwrap_or_default());
            Some(LabCommand {
                title: format!("'{key}' of {board}"),
                words: words.iter().map(fill).collect(),
                folder: std::path::absolute(folder.join(".")).unwrap_or_default(),
                limit: Duration::from_secs(self.lab_timeout.unwrap_or(DEFAULT_LIMIT)),
                secrets,
            })
        };
        let (acquire, release) =
            (command("acquire", &self.acquire), command("release", &self.release));
        let reservation = acquire.map(|acquire| Reservation { acquire, release });
        Lab { reservation, reset: command("reset", &self.reset).map(Box::new) }
    }
}

/// An SSH destination without its user and port.
fn host_of(board: &str) -> &str {
    let host = |text| str::rsplit(text, '@').next().unwrap_or_default();
    match board.strip_prefix("ssh://").map(host) {
        None => host(board),
        Some(address) => match address.strip_prefix('[') {
            Some(address) => address.split(']').next().unwrap_or_default(),
            None => address.split(':').next().unwrap_or_default(),
        },
    }
}

/// The commands for one board.
pub struct Lab {
    pub reservation: Option<Reservation>,
    pub reset: Option<Box<LabCommand>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabCommand {
    title: String,
    words: Vec<String>,
    folder: PathBuf,
    limit: Duration,
    secrets: Secrets,
}

impl LabCommand {
    pub(super) fn run(&self, check_interrupt: &dyn Fn() -> Result<()>) -> Result<()> {
        let (title, program) = (&self.title, &self.words[0]);
        let path = if program.contains('/') { self.folder.join(program) } else { program.into() };
        let mut command = Command::new(path);
        command.args(&self.words[1..]).current_dir(&self.folder);
        let conceal = |line| self.secrets.concealed(line);
        let ending = run_to_end(&mut command, self.limit, check_interrupt, conceal)
            .with_context(|| format!("{title} could not run {program}"))?;
        let what = match ending.status {
            Some(status) if status.success() => return Ok(()),
            Some(status) => format!("failed ({status})"),
            None => format!("was ended after {} s ('lab-timeout')", self.limit.as_secs()),
        };
        bail!("{title} {}", [what].iter().chain(&ending.lines).join("\n  "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::executor::Unobserved;

    #[test]
    fn a_host_has_no_user_and_no_port() {
        let boards = ["pi", "me@pi", "ssh://me@pi:22", "ssh://[::1]:22", "me@::1"];
        assert_eq!(boards.map(host_of), ["pi", "pi", "pi", "::1", "::1"]);
    }

    #[test]
    fn a_panic_releases_the_board() {
        let folder = tempfile::tempdir().unwrap();
        let [acquire, release] = ["touch {target}", "rm {target}"].map(Template::parse);
        let options =
            LabOptions { acquire: acquire.ok(), release: release.ok(), ..LabOptions::default() };
        let reservation = options.for_board("pi", "a b", folder.path()).reservation.unwrap();
        let lock = folder.path().join("a b");
        let lease = reservation.acquire(&Unobserved).unwrap();
        assert!(lock.exists());
        let panicking = std::thread::spawn(move || {
            let _lease = lease;
            std::panic::resume_unwind(Box::new(()))
        });
        assert!(panicking.join().is_err() && !lock.exists());
    }
}
