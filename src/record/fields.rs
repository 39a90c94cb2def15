//! The fields of stored results that may tell of the user. Those not listed, such as class names,
//! case names and tags, are stored as they are.

use std::iter::once;
use std::path::{Path, PathBuf};

use super::benchmark::comparison::BenchmarkComparison;
use super::benchmark::{Benchmark, Row};
use super::comparison::Comparison;
use super::qualification::Qualification;
use super::soak::{Ending, Soak};
use super::suite::{SuiteResults, Trial};
use super::verification::Verification;
use super::{Check, GateSettings, Header, Record, Skipped};
use crate::paths::{self, Paths};
use crate::target::runtime::{RuntimeFacts, RuntimeName, Secrets};

pub enum Field<'a> {
    /// On the user's machine.
    Path(&'a mut PathBuf),
    PathAsText(&'a mut String),
    /// Free text, which may quote another library or a worker.
    Message(&'a mut String),
    Name(&'a RuntimeName),
    Runtime(&'a RuntimeFacts),
}

/// What can be written to a file.
pub trait Storable {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>>;

    /// A copy for a file in the real `folder`.
    fn stored_in(&self, folder: &Path) -> Self
    where
        Self: Clone,
    {
        let mut copy = self.clone();
        for field in copy.fields() {
            match field {
                Field::Path(path) => *path = paths::relative(path, folder),
                Field::PathAsText(path) => {
                    *path = paths::relative(path.as_ref(), folder).display().to_string();
                }
                Field::Message(text) => *text = paths::without_home(text),
                Field::Name(_) | Field::Runtime(_) => {}
            }
        }
        copy
    }

    /// A copy for a file that is only for reading, and so has no use for the way from its folder.
    fn without_home(&self) -> Self
    where
        Self: Clone,
    {
        self.stored_in(Path::new(""))
    }
}

/// Takes the workers' arguments and options out of the messages that an earlier release stored.
pub(super) fn conceal(results: &mut impl Storable) {
    let (mut secrets, mut commands, mut messages) = (Secrets::default(), Vec::new(), Vec::new());
    for field in results.fields() {
        match field {
            Field::Name(name) => commands.extend(name.command().map(String::from)),
            Field::Runtime(runtime) => {
                commands.extend(
                    runtime.compute.iter().filter_map(RuntimeName::command).map(String::from),
                );
                runtime.options.values().for_each(|value| secrets.add_option(value));
            }
            Field::Message(text) => {
                commands.extend(unused_worker(text).map(String::from));
                messages.push(text);
            }
            Field::Path(_) | Field::PathAsText(_) => {}
        }
    }
    commands.iter().for_each(|command| secrets.add_command(command));
    messages.into_iter().for_each(|text| secrets.conceal(text));
}

/// The command of a worker that was passed over, or measured on one side only. No field holds it.
fn unused_worker(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("worker:")?;
    let ends = [" is not used: ", ", taskset ", ", threads "].map(|end| rest.find(end));
    Some(&rest[..ends.into_iter().flatten().min()?])
}

pub fn messages<'a>(
    texts: impl IntoIterator<Item = &'a mut String>,
) -> impl Iterator<Item = Field<'a>> {
    texts.into_iter().map(Field::Message)
}

impl<T: Storable> Storable for Vec<T> {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.iter_mut().flat_map(T::fields)
    }
}

impl<T: Storable> Storable for Option<T> {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.iter_mut().flat_map(T::fields)
    }
}

impl Storable for Check {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages([&mut self.message])
    }
}

impl Storable for Skipped {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages([&mut self.reason])
    }
}

impl Storable for Soak {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages(match &mut self.ending {
            Some(Ending::Lost(cause) | Ending::Failed(cause)) => Some(cause),
            _ => None,
        })
    }
}

impl Storable for GateSettings {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.0.values_mut().filter_map(|value| match value {
            serde_json::Value::String(path) => Some(Field::PathAsText(path)),
            _ => None,
        })
    }
}

impl Storable for Header {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let data = self.data.options.paths().into_iter().map(|(path, _)| Field::Path(path));
        data.chain([Field::PathAsText(&mut self.model.path), Field::Runtime(&self.backend)])
            .chain(self.gates.fields())
            .chain(messages(self.choices.iter_mut().map(|choice| &mut choice.value)))
            .chain(messages(&mut self.notes))
    }
}

impl Storable for Record {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let found = self.checks.fields().chain(self.skipped.fields()).chain(self.soak.fields());
        self.header.fields().chain(found)
    }
}

impl Storable for Comparison {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let sides = self.a.fields().chain(self.b.fields()).chain(self.gates.fields());
        sides.chain(self.checks.fields()).chain(messages(&mut self.notes))
    }
}

impl Storable for Verification {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        once(Field::Name(&self.compute))
            .chain(self.backend.iter().map(Field::Runtime))
            .chain(once(&mut self.model).chain(&mut self.data).map(Field::PathAsText))
            .chain(messages(
                self.faults.iter_mut().chain(&mut self.imprecise).map(|fault| &mut fault.message),
            ))
            .chain(messages(self.refusal.iter_mut().map(|refusal| &mut refusal.message)))
            .chain(messages(self.operators.iter_mut().flat_map(|one| &mut one.reason)))
            .chain(messages(self.outputs.iter_mut().flat_map(|one| &mut one.reason)))
            .chain(messages(self.notes.iter_mut().chain(&mut self.not_repeatable)))
    }
}

impl Storable for Qualification {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let plainest = self.faults.iter_mut().map(|fault| &mut fault.plainest);
        once(Field::Name(&self.compute))
            .chain(self.backend.iter().map(Field::Runtime))
            .chain(messages(plainest.chain(&mut self.models).flat_map(|one| &mut one.message)))
    }
}

impl Storable for Row {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let Self { configuration: asked, measurement, reason, warnings, .. } = self;
        let measured = measurement.iter_mut().flat_map(|measured| {
            messages(&mut measured.notes).chain([Field::Runtime(&measured.backend)])
        });
        measured
            .chain([Field::Path(&mut asked.path), Field::Name(&asked.compute)])
            .chain(messages(warnings.iter_mut().chain(reason).chain([&mut asked.model])))
    }
}

impl Storable for Benchmark {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.rows.fields().chain(self.checks.fields())
    }
}

impl Storable for BenchmarkComparison {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let rows = self.pairs.iter_mut().flat_map(|pair| pair.a.fields().chain(pair.b.fields()));
        rows.chain([&mut self.a.file, &mut self.b.file].map(Field::PathAsText))
            .chain(self.checks.fields())
            .chain(messages(self.only_in_a.iter_mut().chain(&mut self.only_in_b)))
            .chain(messages(&mut self.notes))
    }
}

impl Storable for Trial {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages(self.accepted.iter_mut().chain(&mut self.retries).chain(&mut self.error))
            .chain(self.checks.fields())
            .chain(self.record.fields())
            .chain(self.comparison.fields())
            .chain(self.benchmark.fields())
            .chain(self.verification.fields())
    }
}

impl Storable for SuiteResults {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let own = messages(&mut self.error).chain([Field::PathAsText(&mut self.name)]);
        own.chain(self.trials.fields())
    }
}
