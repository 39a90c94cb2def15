//! The files that one command is asked for.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::pictures;
use crate::files::{Content, OutputFile, Staged, refuse_overlap};
use crate::paths::Destination;
use crate::record::stored::Kind;
use crate::report::html::Page;
use crate::spec::PictureOptions;

/// A command's output files, found writable. No two have the same kind of content.
#[derive(Default)]
pub struct Reports {
    pub files: Vec<OutputFile>,
    pub pictures: PictureOptions,
}

impl Reports {
    /// For a command's `--json` and `--html`.
    pub fn check(kind: Kind, json: &Option<PathBuf>, html: &Option<PathBuf>) -> Result<Self> {
        Self::default().with(Content::Json(kind.name), json)?.with(Content::Page, html)
    }

    /// Adds a file, if its flag was given.
    pub fn with(mut self, content: Content, path: &Option<PathBuf>) -> Result<Self> {
        self.files.extend(path.as_ref().map(|path| OutputFile::new(content, path)).transpose()?);
        refuse_overlap(&self.files, None::<&str>)?;
        Ok(self)
    }

    /// Writes the `page`, and has `fill` write each other file.
    pub fn write(
        &self,
        page: Page,
        fill: impl Fn(Content, &mut Destination) -> Result<()>,
    ) -> Result<()> {
        let fill = |content, out: &mut Destination| match content {
            Content::Page => page.write(out, pictures(&self.pictures)),
            other => fill(other, out),
        };
        self.replace(|file| file.stage(|out| fill(file.content, out)).map(Some))
    }

    /// Replaces each file with what `stage` gives for it, or none if one cannot be written.
    pub(super) fn replace<'a>(
        &'a self,
        stage: impl FnMut(&'a OutputFile) -> Result<Option<Staged<'a>>>,
    ) -> Result<()> {
        let staged: Vec<_> = self.files.iter().map(stage).try_collect()?;
        staged.into_iter().flatten().try_for_each(Staged::commit)
    }
}
