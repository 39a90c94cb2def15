//! The board's cache of contents, and the tree of links to them that one job reads.
//!
//! A content's hash is checked at each use, so neither a power cut nor an edit can spoil a job. The
//! links are hard ones, so a job keeps its files when the cache is cleared.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_settings::BOARD_CACHE;
use itertools::Itertools;

use super::manifest::{Blob, Manifest, copy_and_hash, hash_file};

/// A small file takes a whole block.
const BLOCK: u64 = 4096;

/// One job's use of the cache.
#[derive(Clone)]
pub struct Store {
    cached: PathBuf,
    /// Stands for the root of the other machine's file system.
    pub root: PathBuf,
}

impl Store {
    pub fn new(cache: &Path, job: &Path) -> Self {
        Self { cached: cache.join("files"), root: job.join("root") }
    }

    /// The same cache, for a tree in another folder.
    pub fn for_job(&self, job: &Path) -> Self {
        Self { cached: self.cached.clone(), root: job.join("root") }
    }

    /// Lays out all that the cache has, and gives the contents that it lacks, if they will fit.
    pub fn lay_out(&self, manifest: &Manifest) -> Result<Vec<usize>> {
        self.lay_out_names(manifest).with_context(|| {
            format!("cannot write in {}", self.cached.with_file_name("").display())
        })?;
        let is_wanted = |content| self.take_cached(content).is_err();
        let wanted = manifest.contents.iter().positions(is_wanted).collect_vec();
        let sizes = wanted.iter().map(|&at| manifest.contents[at].size.next_multiple_of(BLOCK));
        // Some file systems do not tell their size.
        if let Some(disk) = rustix::fs::statvfs(&self.root).ok().filter(|disk| disk.f_blocks > 0) {
            ensure_room(sizes.sum(), disk.f_bavail.saturating_mul(disk.f_frsize))?;
        }
        Ok(wanted)
    }

    fn lay_out_names(&self, manifest: &Manifest) -> io::Result<()> {
        for folder in &manifest.folders {
            fs::create_dir_all(self.root.join(folder))?;
        }
        for (path, size) in &manifest.hollow_files {
            File::create(self.root.join(path))?.set_len(*size)?;
        }
        for path in &manifest.broken_links {
            std::os::unix::fs::symlink(self.root.with_file_name("nothing"), self.root.join(path))?;
        }
        Ok(())
    }

    fn take_cached(&self, content: &Blob) -> Result<()> {
        let cached = self.cached.join(&content.hash);
        ensure!(hash_file(&cached)?.0 == content.hash, "the cached file has changed");
        Ok(content.paths.iter().try_for_each(|path| link(&cached, &self.root.join(path)))?)
    }

    /// Reads `content` from `input` into the tree and, once it is whole, into the cache.
    pub fn receive(&self, content: &Blob, input: impl Read) -> Result<()> {
        let (new, name) = (self.root.with_file_name("new"), content.paths[0].display());
        let cannot_store = || format!("cannot store /{name}");
        fs::remove_file(&new).ok();
        let file = File::create_new(&new).with_context(cannot_store)?;
        let (hash, _) = copy_and_hash(input.take(content.size), file).with_context(cannot_store)?;
        ensure!(hash == content.hash, "/{name} changed while it was sent: run the command again");
        for path in &content.paths {
            link(&new, &self.root.join(path)).with_context(cannot_store)?;
        }
        // Without the cache, the file is only sent again next time.
        fs::create_dir_all(&self.cached)
            .and_then(|()| fs::rename(new, self.cached.join(hash)))
            .ok();
        Ok(())
    }
}

/// Copies on a file system without hard links. It never writes into a file that may be shared.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    fs::remove_file(to).ok();
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
}

pub fn ensure_room(needed: u64, free: u64) -> Result<()> {
    ensure!(
        needed <= free,
        "the upload needs {}, and the cache's disk has {} free: make room with `boardcheck \
         clear-cache`, or choose another disk with {BOARD_CACHE}",
        size_in_words(needed),
        size_in_words(free)
    );
    Ok(())
}

pub fn size_in_words(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1024)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest_of(bytes: &[u8]) -> Manifest {
        let (hash, size) = copy_and_hash(bytes, io::sink()).unwrap();
        let content = Blob { hash, size, paths: vec!["d/a".into(), "d/b".into()] };
        Manifest { folders: ["d".into()].into(), contents: vec![content], ..Manifest::default() }
    }

    #[test]
    fn only_a_whole_and_unchanged_file_comes_from_the_cache() {
        let cache = tempfile::tempdir().unwrap();
        let job = |name: &str| Store::new(cache.path(), &cache.path().join(name));
        let manifest = manifest_of(b"content");
        let content = &manifest.contents[0];

        assert_eq!(job("cut").lay_out(&manifest).unwrap(), [0]);
        assert!(job("cut").receive(content, &b"cont"[..]).is_err());
        assert_eq!(job("first").lay_out(&manifest).unwrap(), [0]);
        job("first").receive(content, &b"content, and the next file"[..]).unwrap();
        assert!(job("second").lay_out(&manifest).unwrap().is_empty());
        assert_eq!(fs::read(job("second").root.join("d/b")).unwrap(), b"content");

        fs::write(cache.path().join("files").join(&content.hash), "CONTENT").unwrap();
        assert_eq!(job("third").lay_out(&manifest).unwrap(), [0]);
    }

    #[test]
    fn an_upload_that_cannot_fit_is_refused() {
        let cache = tempfile::tempdir().unwrap();
        let mut manifest = manifest_of(b"");
        manifest.contents[0].size = 1 << 60;
        let error = Store::new(cache.path(), cache.path()).lay_out(&manifest).unwrap_err();
        assert!(error.to_string().contains("clear-cache"), "{error}");
    }
}
