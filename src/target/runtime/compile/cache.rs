//! Products of earlier compilations.
//!
//! An entry is one zip file, so it appears whole, has checksums, and can be read to its end while
//! another process removes it. A job gets a copy, which its runtime may change.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::{NamedTempFile, TempDir};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::product::{Made, Product};

const LIMIT_BYTES: u64 = 2 << 30;
/// What an entry counts at least, which keeps the folder quick to list.
const LEAST_BYTES: u64 = 256 << 10;
/// Holds the entry's [`Made`].
const INDEX: &str = "made.json";

pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    /// The bytes that may still be added before the folder is listed again.
    allowance: AtomicU64,
}

impl Default for Cache {
    fn default() -> Self {
        let folder = dirs::cache_dir().map(|folder| folder.join("boardcheck/compiled"));
        Self { folder, limit: LIMIT_BYTES, allowance: 0.into() }
    }
}

impl Cache {
    fn entry(&self, key: u128) -> Result<PathBuf> {
        Ok(self.folder.as_ref().context("there is no home")?.join(format!("{key:032x}.zip")))
    }

    /// An entry that is damaged is as good as none.
    pub fn take(&self, key: u128) -> Result<Product> {
        let (file, folder) = (File::open(self.entry(key)?)?, TempDir::new()?);
        file.set_modified(SystemTime::now()).ok();
        ZipArchive::new(BufReader::new(file))?.extract(&folder)?;
        let mut made: Made = serde_json::from_slice(&fs::read(folder.path().join(INDEX))?)?;
        made.path = made.path.map(|name| folder.path().join(name));
        Ok(Product { made, folder })
    }

    pub fn put(&self, key: u128, product: &Product) -> Result<()> {
        let entry = self.entry(key)?;
        let folder = entry.with_file_name("");
        fs::create_dir_all(&folder)?;
        let name = |path: &Path| path.strip_prefix(&product.folder).map(Path::to_owned);
        let path = product.made.path.as_deref().map(name).transpose()?;
        let new = NamedTempFile::new_in(&folder)?;
        let mut zip = ZipWriter::new(BufWriter::new(new.as_file()));
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(INDEX, stored)?;
        serde_json::to_writer(&mut zip, &Made { path, ..product.made.clone() })?;
        for path in product.files()? {
            let mut file = File::open(&path)?;
            let mode = file.metadata()?.permissions().mode();
            zip.start_file_from_path(name(&path)?, stored.unix_permissions(mode))?;
            io::copy(&mut file, &mut zip)?;
        }
        io::Write::flush(&mut zip.finish()?)?;
        let size = new.persist(entry)?.metadata()?.len().max(LEAST_BYTES);

        let spend = |left: u64| left.checked_sub(size);
        if self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_err() {
            let allowance = self.limit / 16;
            self.allowance.store(allowance, Ordering::Relaxed);
            shrink(&folder, self.limit - allowance)?;
        }
        Ok(())
    }
}

/// Keeps the files that were used last, as far as they fit in `room`.
fn shrink(folder: &Path, room: u64) -> io::Result<()> {
    let files = fs::read_dir(folder)?.filter_map(|entry| {
        let entry = entry.ok()?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(LEAST_BYTES), entry.path()))
    });
    let mut left = room;
    for (_, size, path) in files.sorted().rev() {
        match left.checked_sub(size) {
            Some(rest) => left = rest,
            None => drop(fs::remove_file(path)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn product(bytes: &[u8]) -> Product {
        let folder = TempDir::new().unwrap();
        let outputs = Product::outputs_in(folder.path());
        fs::create_dir_all(outputs.join("parts")).unwrap();
        fs::write(outputs.join("parts/side"), "side").unwrap();
        fs::write(outputs.join("main"), bytes).unwrap();
        let made = Made { path: Some(outputs.join("main")), facts: Default::default() };
        Product { made, folder }
    }

    fn cache_in(folder: &TempDir, entries: u64) -> Cache {
        let folder = Some(folder.path().into());
        Cache { folder, limit: entries * LEAST_BYTES, allowance: 0.into() }
    }

    #[test]
    fn a_changed_byte_never_gives_another_product() {
        let folder = TempDir::new().unwrap();
        let cache = cache_in(&folder, 4);
        cache.put(1, &product(b"content")).unwrap();
        assert_eq!(cache.take(1).unwrap().files().unwrap().len(), 2);
        let entry = cache.entry(1).unwrap();
        let (whole, mut random) = (fs::read(&entry).unwrap(), fastrand::Rng::with_seed(1));
        let at = whole.windows(7).position(|bytes| bytes == b"content").unwrap();
        for _ in 0..20 {
            let mut damaged = whole.clone();
            damaged[at + random.usize(..7)] ^= random.u8(1..);
            fs::write(&entry, damaged).unwrap();
            assert!(cache.take(1).is_err());
        }
    }

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let folder = TempDir::new().unwrap();
        let cache = cache_in(&folder, 4);
        for key in 1..=3 {
            cache.put(key, &product(b"")).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(key as u64);
            File::open(cache.entry(key).unwrap()).unwrap().set_modified(time).unwrap();
        }
        cache.take(1).unwrap();
        cache.put(4, &product(b"")).unwrap();
        cache.put(5, &product(&[0; 4 * LEAST_BYTES as usize])).unwrap();
        assert_eq!(
            [1, 2, 3, 4, 5].map(|key| cache.take(key).is_ok()),
            [true, false, true, true, false]
        );
    }
}
