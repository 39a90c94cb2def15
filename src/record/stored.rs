//! The envelope of every JSON file that the program stores: a `kind` and a `format_version`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fields::{self, Storable};
use crate::paths::Destination;

/// A kind of stored file, and the newest version of it that this program knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub version: u32,
}

#[derive(Serialize)]
struct Envelope<Body> {
    kind: String,
    format_version: u32,
    #[serde(flatten)]
    body: Body,
}

/// A stored file whose kind is known, and whose body is not parsed yet.
#[derive(Debug)]
pub struct Document<'a> {
    path: &'a Path,
    text: String,
    tag: Tag,
}

/// Apart from [`Envelope`], because a flattened field would hold the whole body in memory.
#[derive(Debug, Deserialize)]
struct Tag {
    kind: String,
    format_version: u32,
}

impl Kind {
    /// Writes `body`, a struct, as one line of JSON with the envelope's fields in front.
    pub fn write(
        self,
        out: &mut Destination,
        body: &(impl Storable + Clone + Serialize),
    ) -> Result<()> {
        let body = body.stored_in(out.folder);
        self.write_as_is(out, &body)
    }

    /// For a `body` that is put together from what [`Storable`] gave.
    pub fn write_as_is(self, out: &mut dyn Write, body: &impl Serialize) -> Result<()> {
        let envelope = Envelope { kind: self.name.into(), format_version: self.version, body };
        serde_json::to_writer(&mut *out, &envelope)?;
        Ok(writeln!(out)?)
    }
}

impl<'a> Document<'a> {
    /// Takes the `text` of the file at `path`.
    pub fn new(path: &'a Path, text: String) -> Result<Self> {
        let tag = serde_json::from_str(&text).with_context(|| {
            format!("{} is not a whole JSON file as boardcheck's --json writes it", path.display())
        })?;
        Ok(Self { path, text, tag })
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.tag.kind == kind.name
    }

    pub fn parse<Body: DeserializeOwned + Storable>(&self, kind: Kind) -> Result<Body> {
        let (path, Tag { kind: found, format_version }) = (self.path.display(), &self.tag);
        ensure!(self.is(kind), "{path} is a '{found}' file, and not a '{}' record", kind.name);
        ensure!(
            (1..=kind.version).contains(format_version),
            "{path} has format version {format_version}, and this boardcheck reads up to version \
             {}: use a newer boardcheck",
            kind.version
        );
        let mut body = serde_json::from_str(&self.text)
            .with_context(|| format!("{path} is a damaged {} record", kind.name))?;
        fields::conceal(&mut body);
        Ok(body)
    }
}
