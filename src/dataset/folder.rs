//! Lists the files below a folder, in an order that is the same on every machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use super::records::shards::{self, ShardFormat};
use super::{cannot_read, extension, file_name};
use crate::limits::NESTING;

/// Formats that have no decoder are listed too, so that such images stop a run and do not vanish.
const IMAGE_EXTENSIONS: &str =
    "jpg jpeg jpe jfif png bmp ppm pgm pbm pnm tif tiff webp gif heic heif avif jxl jp2";

/// What a file that holds one case is, by its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Image,
    Clip,
    Raw,
    Array,
}

impl FileKind {
    pub fn of(path: &Path) -> Option<Self> {
        match &*extension(path) {
            "wav" | "wave" => Some(Self::Clip),
            "bin" | "raw" | "rgb565" | "yuv" | "nv12" | "nv21" | "yuyv" => Some(Self::Raw),
            "npy" => Some(Self::Array),
            other => IMAGE_EXTENSIONS.split(' ').contains(other).then_some(Self::Image),
        }
    }
}

pub fn has_case_extension(path: impl AsRef<Path>) -> bool {
    FileKind::of(path.as_ref()).is_some()
}

/// Whether a folder of this name holds a part of a data set, and not a class.
pub fn is_split(folder: &str) -> bool {
    let splits = ["train", "training", "test", "testing", "val", "valid", "validation"];
    splits.contains(&&*folder.to_lowercase())
}

#[derive(Clone, Debug)]
pub struct CaseFile {
    /// The path below the data folder, with accents composed: macOS stores them apart.
    pub name: String,
    pub path: PathBuf,
    pub size: u64,
}

impl CaseFile {
    pub fn new(root: &Path, path: PathBuf) -> Self {
        // A list may name a file by its absolute path.
        let below = path.strip_prefix(root).unwrap_or(&path);
        let name = crate::paths::relative(below, Path::new("")).to_string_lossy().nfc().collect();
        // A link to nothing is a case too: reading it reports the fault.
        Self { name, size: path.metadata().map_or(0, |metadata| metadata.len()), path }
    }

    /// The same however the way to the file is spelled. A link is a file of its own.
    pub fn location(&self) -> PathBuf {
        let folder = Path::new(".").join(&self.path).parent().and_then(|it| it.canonicalize().ok());
        folder.unwrap_or_default().join(file_name(&self.path))
    }
}

/// What a folder holds, at any depth.
#[derive(Debug, Default)]
pub struct Listing {
    root: PathBuf,
    pub images: Vec<CaseFile>,
    /// The names of the folders directly inside, sorted.
    pub folders: Vec<String>,
    /// Stray files, and hidden or system folders.
    pub others: Vec<PathBuf>,
    /// Links to folders that are listed under another name, or that hold the data folder.
    loops: Vec<PathBuf>,
}

impl Listing {
    pub fn of(root: &Path) -> Result<Self> {
        let mut listing = Self { root: root.into(), ..Self::default() };
        let real_root = root.canonicalize().with_context(|| cannot_read(root))?;
        let mut linked = HashSet::new();
        let mut walk =
            WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    listing.add_failure(&error)?;
                    continue;
                }
            };
            let path = entry.path();
            if entry.file_type().is_file() {
                listing.add_file(path);
            } else if !entry.file_type().is_dir() {
                listing.others.push(path.into());
            } else if is_hidden(path) {
                listing.others.push(path.into());
                walk.skip_current_dir();
            } else if entry.path_is_symlink() && leads_back(path, &real_root, &mut linked)? {
                listing.loops.push(path.into());
                walk.skip_current_dir();
            } else if entry.depth() == 1 {
                listing.folders.push(file_name(path).nfc().collect());
            } else if entry.depth() > NESTING {
                bail!("{} has folders nested deeper than the limit of {NESTING}", root.display());
            }
        }
        listing.sort_cases();
        listing.folders.sort();
        Ok(listing)
    }

    /// Where there are no images, puts the clips or else the tensor files in their place.
    pub(super) fn with_other_cases(mut self) -> Self {
        // An array holds a whole data set, unless it lies in a class folder.
        let has_classes = self.folders.len() > 1 && !self.folders.iter().any(|name| is_split(name));
        for kind in [FileKind::Clip, FileKind::Raw, FileKind::Array] {
            if self.images.is_empty() {
                let is_case = |path: &mut PathBuf| {
                    FileKind::of(path) == Some(kind)
                        && !is_hidden(path)
                        && (kind != FileKind::Array
                            || has_classes && path.parent() != Some(&self.root))
                };
                let found = self.others.extract_if(.., is_case);
                self.images = found.map(|path| CaseFile::new(&self.root, path)).collect();
            }
        }
        self.sort_cases();
        self
    }

    /// The Parquet and TFRecord files, if the folder is about those. Beside files that are cases
    /// themselves, only their numbers show that.
    pub(super) fn shards(&self) -> Vec<(ShardFormat, &PathBuf)> {
        let shown = || self.others.iter().filter(|path| !is_hidden(path));
        let is_case = |path: &PathBuf| match FileKind::of(path) {
            Some(FileKind::Array) => path.parent() != Some(&self.root),
            kind => kind.is_some(),
        };
        let has_cases = !self.images.is_empty() || shown().any(is_case);
        let named = shown().filter_map(|path| Some((ShardFormat::named(&file_name(path))?, path)));
        named.filter(|(_, path)| !has_cases || shards::is_numbered(path)).collect()
    }

    fn sort_cases(&mut self) {
        self.images.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
    }

    fn add_file(&mut self, path: &Path) {
        if FileKind::of(path) == Some(FileKind::Image) && !is_hidden(path) {
            self.images.push(CaseFile::new(&self.root, path.into()));
        } else {
            self.others.push(path.into());
        }
    }

    fn add_failure(&mut self, error: &walkdir::Error) -> Result<()> {
        let path = &error.path().unwrap_or(&self.root).to_owned();
        match error.io_error() {
            None => self.loops.push(path.into()),
            Some(_) if is_hidden(path) || path.is_symlink() && !path.exists() => {
                self.add_file(path);
            }
            Some(cause) => bail!("{}: {cause}", cannot_read(path)),
        }
        Ok(())
    }

    /// Counts what was skipped, but for the files in `used`.
    pub fn notes(&self, used: &HashSet<&PathBuf>) -> impl Iterator<Item = String> {
        let kinds = [(&self.others, "stray file"), (&self.loops, "looping link")];
        kinds.into_iter().filter_map(move |(paths, kind)| {
            let paths: Vec<_> = paths.iter().filter(|path| !used.contains(path)).collect();
            let examples = paths.iter().take(3).map(|path| file_name(path)).join(", ");
            let (count, ending) = (paths.len(), if paths.len() > 1 { "s" } else { "" });
            let more = if count > 3 { ", ..." } else { "" };
            (count > 0).then(|| format!("skipped {count} {kind}{ending}: {examples}{more}"))
        })
    }
}

fn is_hidden(path: &Path) -> bool {
    let name = file_name(path);
    name.starts_with('.') || ["__MACOSX", "__pycache__", "@eaDir", "lost+found"].contains(&&*name)
}

/// Whether following a link to a folder would list images twice, or the data folder's neighbours.
fn leads_back(link: &Path, root: &Path, linked: &mut HashSet<PathBuf>) -> Result<bool> {
    let target = link.canonicalize().with_context(|| cannot_read(link))?;
    let listed = (target.strip_prefix(root))
        .is_ok_and(|inside| !inside.iter().any(|part| is_hidden(part.as_ref())));
    Ok(listed || root.starts_with(&target) || !linked.insert(target))
}
