//! Describes a task's files by path and content, so that a board can rebuild them from its cache.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use boardcheck_settings::DATA_DIR;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// What a board must have for a task to go as it would here.
#[derive(Debug, Default)]
pub struct TaskFiles {
    /// Every file of the task's models and data.
    pub files: Vec<PathBuf>,
    /// The images among them that the task does not open, of which only the sizes matter.
    pub unchosen: HashMap<PathBuf, u64>,
    /// Files in a data folder that are only counted, so that empty ones can stand for them.
    pub unread: Vec<PathBuf>,
    /// A class folder counts even if it is empty.
    pub folders: Vec<PathBuf>,
}

/// The error for an image whose path would lead out of the job's files on a board.
pub fn named_from_the_root(image: &Path) -> Error {
    anyhow!(
        "the labels file names {} by a path that means another place on a board: write the \
         images' paths as they go on from {DATA_DIR}",
        image.display()
    )
}

/// A path from the root, with no `.` or `..` in it. Unlike a path, JSON takes it in any encoding.
type RootedPath = OsString;

/// A part of this machine's file system.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub working_folder: RootedPath,
    pub folders: BTreeSet<RootedPath>,
    pub contents: Vec<Blob>,
    /// Files that are listed and never opened, with the sizes that they must show.
    pub hollow_files: Vec<(RootedPath, u64)>,
    pub broken_links: Vec<RootedPath>,
}

/// The bytes that one or more files hold.
#[derive(Debug, Serialize, Deserialize)]
pub struct Blob {
    pub hash: String,
    pub size: u64,
    /// At least one.
    pub paths: Vec<RootedPath>,
}

impl Manifest {
    /// The manifest, and the file to read for each of its contents.
    pub fn of(
        inputs: &TaskFiles,
        check_interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<(Self, Vec<PathBuf>)> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        let mut manifest = Self::default();
        manifest.working_folder = manifest.rooted(&here)?;
        manifest.folders.insert(manifest.working_folder.clone());
        for folder in &inputs.folders {
            let rooted = manifest.rooted(&here.join(folder))?;
            manifest.folders.insert(rooted);
        }

        let mut files = BTreeMap::new();
        for path in inputs.files.iter().filter(|path| !inputs.unchosen.contains_key(*path)) {
            let other = *files.entry(manifest.rooted(&here.join(path))?).or_insert(path);
            ensure!(
                other == path || other.canonicalize().ok() == path.canonicalize().ok(),
                "{} and {} would be one file on a board: write them without `..`",
                other.display(),
                path.display()
            );
        }
        for path in &inputs.unread {
            let rooted = manifest.rooted(&here.join(path))?;
            if !files.contains_key(&rooted) {
                let size = inputs.unchosen.get(path).copied().unwrap_or(0);
                manifest.hollow_files.push((rooted, size));
            }
        }

        let (mut sources, mut known) = (Vec::new(), HashMap::new());
        for (rooted, path) in files {
            check_interrupt()?;
            let (hash, size) = match hash_file(path) {
                // The run reports such a case, or skips it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    manifest.broken_links.push(rooted);
                    continue;
                }
                hashed => hashed.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let index = *known.entry(hash.clone()).or_insert(sources.len());
            if index == sources.len() {
                manifest.contents.push(Blob { hash, size, paths: Vec::new() });
                sources.push(path.clone());
            }
            manifest.contents[index].paths.push(rooted);
        }
        Ok((manifest, sources))
    }

    /// Where the absolute `path` leads if no folder is a link. Notes each folder on the way.
    fn rooted(&mut self, path: &Path) -> Result<RootedPath> {
        let mut rooted = PathBuf::new();
        for component in path.components() {
            self.folders.insert(rooted.clone().into());
            match component {
                Component::Normal(name) => rooted.push(name),
                Component::ParentDir => {
                    ensure!(rooted.pop(), "{} climbs past /: leave out a `..`", path.display());
                }
                _ => {}
            }
        }
        Ok(rooted.into())
    }
}

/// The file's hash and size.
pub fn hash_file(path: &Path) -> io::Result<(String, u64)> {
    copy_and_hash(File::open(path)?, io::sink())
}

/// Gives the 128-bit XXH3 hash of what was copied, in hex, and its size.
pub fn copy_and_hash(mut from: impl Read, mut to: impl Write) -> io::Result<(String, u64)> {
    let (mut hasher, mut size, mut buffer) = (Xxh3::new(), 0, vec![0; 1 << 16]);
    while let length @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
        size += length as u64;
    }
    Ok((format!("{:032x}", hasher.digest128()), size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rooted_path_has_no_dots_and_the_folders_on_its_way_exist() {
        let mut manifest = Manifest::default();
        assert_eq!(manifest.rooted(Path::new("/a/./b/../c/d")).unwrap(), "a/c/d");
        assert_eq!(manifest.folders, ["", "a", "a/b", "a/c"].map(RootedPath::from).into());
        assert!(manifest.rooted(Path::new("/a/../../b")).is_err());
    }

    #[test]
    fn equal_files_are_sent_once_and_unread_ones_never() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c, stray, gone] =
            ["a", "b", "c", "stray", "gone"].map(|name| folder.path().join(name));
        for (path, text) in [(&a, "one"), (&b, "two"), (&c, "one"), (&stray, "three")] {
            std::fs::write(path, text).unwrap();
        }
        let inputs = TaskFiles {
            files: vec![a.clone(), b.clone(), c, a.clone(), gone],
            unread: vec![stray, a.clone()],
            ..TaskFiles::default()
        };
        let (manifest, sources) = Manifest::of(&inputs, &|| Ok(())).unwrap();
        assert_eq!(sources, [a, b]);
        assert_eq!(manifest.contents[0].paths.len(), 2);
        assert_eq!((manifest.hollow_files.len(), manifest.broken_links.len()), (1, 1));
    }
}
