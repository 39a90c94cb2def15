//! Which files make up one split of a data set, and which of them holds a case.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{DATA_DIR, Setting};
use itertools::Itertools;

use crate::dataset::{Request, ensure_few, file_name};
use crate::text::excerpt;

pub const SPLIT: Setting = Setting::named("split");
/// The splits that are taken unasked, the first choice first.
const TESTED_SPLITS: [&[&str]; 2] = [&["test", "testing"], &["validation", "valid", "val"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShardFormat {
    Parquet,
    Tfrecord,
}

impl ShardFormat {
    /// By the name alone, since a board gets the files that are not read without their content.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let packings = [".gz", ".gzip", ".zlib", ".zz"];
        let name = packings.iter().fold(&*name, |name, it| name.trim_end_matches(it));
        let (name, is_numbered) = match Numbered::parse(name) {
            Some(Numbered { before, after: "", .. }) => (before, true),
            _ => (name, false),
        };
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("parquet" | "parq" | "pq") => Some(Self::Parquet),
            Some("tfrecord" | "tfrecords" | "tfrec" | "tfr" | "record") => Some(Self::Tfrecord),
            None if is_numbered => Some(Self::Tfrecord),
            _ => None,
        }
    }
}

/// A name such as `test-00001-of-00004.parquet`.
struct Numbered<'a> {
    before: &'a str,
    number: usize,
    count: usize,
    after: &'a str,
}

impl<'a> Numbered<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (head, tail) = name.rsplit_once("-of-").or_else(|| name.rsplit_once("_of_"))?;
        let (before, after) = (head.trim_end_matches(is_digit), tail.trim_start_matches(is_digit));
        let number = head[before.len()..].parse().ok()?;
        let count = tail[..tail.len() - after.len()].parse().ok()?;
        Some(Self { before: before.trim_end_matches(['-', '_', '.']), number, count, after })
    }
}

fn is_digit(letter: char) -> bool {
    letter.is_ascii_digit()
}

/// Whether a file says by its name that it is a shard of a data set.
pub fn is_numbered(path: &Path) -> bool {
    Numbered::parse(&file_name(path)).is_some()
}

/// Says so if the file that the user named is only a part of its split.
pub fn part_note(path: &Path) -> Option<String> {
    let name = file_name(path);
    let count = Numbered::parse(&name)?.count;
    (count > 1).then(|| {
        format!("{name} is one of {count} shards: for all, give their folder as {DATA_DIR}")
    })
}

/// What the shards of a split share: their folder below `root`, and their names but for the numbers.
fn split_of(root: &Path, path: &Path) -> String {
    let name = file_name(path);
    let stem = match Numbered::parse(&name) {
        Some(numbered) => numbered.before.into(),
        // Spark and pyarrow put a random id in each name.
        None if name.starts_with("part-") || starts_with_id(&name) => "part".into(),
        None => name.rsplit_once('.').map_or(&*name, |it| it.0).replace(is_digit, ""),
    };
    let folder = path.parent().and_then(|it| it.strip_prefix(root).ok()).unwrap_or(Path::new(""));
    // A column that the data is partitioned by makes no split, unless it is called so.
    let is_partition = |name: &str| name.split_once('=').is_some_and(|(key, _)| key != "split");
    let folder =
        PathBuf::from_iter(folder.iter().filter(|it| !is_partition(&it.to_string_lossy())));
    let split = folder.join(stem.trim_matches(['-', '_', '.']));
    split.to_string_lossy().trim_end_matches('/').into()
}

/// Whether `name` starts with the 32 hexadecimal digits of a UUID.
fn starts_with_id(name: &str) -> bool {
    let digits = name.chars().take_while(|it| it.is_ascii_hexdigit() || *it == '-');
    digits.filter(|it| *it != '-').count() >= 32
}

/// The shards of one split, in order, among the `files` of the data folder.
pub fn choose(
    files: &[(ShardFormat, &PathBuf)],
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<(ShardFormat, Vec<PathBuf>)> {
    let mut splits: BTreeMap<_, Vec<PathBuf>> = BTreeMap::new();
    for &(format, path) in files {
        splits.entry((split_of(&request.path, path), format)).or_default().push(path.clone());
    }
    let called = |words: &[&str]| {
        let has_word = |name: &str| {
            name.to_lowercase().split(['/', '-', '_', '.', '=']).any(|it| words.contains(&it))
        };
        splits.keys().filter(|(name, _)| has_word(name)).collect_vec()
    };
    let fitting = match &request.split {
        Some(wanted) if splits.keys().any(|(name, _)| name == wanted) => {
            splits.keys().filter(|(name, _)| name == wanted).collect()
        }
        Some(wanted) => called(&[&wanted.to_lowercase()]),
        None if splits.len() == 1 => splits.keys().collect(),
        None => TESTED_SPLITS.into_iter().map(called).find(|it| !it.is_empty()).unwrap_or_default(),
    };
    let listed = splits.keys().take(12).map(|(name, _)| excerpt(name)).join(", ");
    let [key @ (name, format)] = fitting[..] else {
        bail!("{} holds the splits {listed}: choose one with {SPLIT}", request.path.display())
    };
    if request.split.is_none() {
        let name = excerpt(name);
        if splits.len() > 1 {
            notes.push(format!("of the splits {listed}, {name} is used: {SPLIT} chooses another"));
        } else if !called(&["train", "training"]).is_empty() {
            notes.push(format!("the only split is {name}, which models are trained on"));
        }
    }
    let mut paths = splits[key].clone();
    let folders = paths.iter().flat_map(|path| path.parent()?.strip_prefix(&request.path).ok());
    let keys = folders.flatten().filter_map(|folder| Some(folder.to_str()?.split_once('=')?.0));
    notes.extend(keys.unique().filter(|&key| key != "split").map(|key| {
        format!("column {} is only in the folders' names, and is not read", excerpt(key))
    }));
    // Numbers without leading zeros keep their order too.
    paths.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    ensure_whole(&paths)?;
    if let [first, .., last] = &paths[..] {
        let (first, last) = (file_name(first), file_name(last));
        notes.push(format!("{} shards are read, from {first} to {last}", paths.len()));
    }
    Ok((*format, paths))
}

/// Refuses shards that are not each of those that their names count, once.
fn ensure_whole(paths: &[PathBuf]) -> Result<()> {
    let names = paths.iter().map(|path| file_name(path)).collect_vec();
    let all = names.iter().filter_map(|name| Numbered::parse(name)).collect_vec();
    let Some(&Numbered { count, .. }) = all.first() else { return Ok(()) };
    let (example, found) = (paths[0].display(), names.len());
    let numbers: BTreeSet<_> =
        all.iter().filter(|it| it.count == count).map(|it| it.number).collect();
    let first = usize::from(numbers.last() == Some(&count));
    ensure!(
        numbers.len() == found && numbers.iter().all(|number| number.wrapping_sub(first) < count),
        "the {found} files named like {example} are not the shards of one export: move the others away"
    );
    match (first..).take(count).find(|number| !numbers.contains(number)) {
        Some(missing) => bail!(
            "{example} is one of {count} shards, and number {missing} is missing: fetch it, or \
             give one file as {DATA_DIR}"
        ),
        None => Ok(()),
    }
}

/// Files whose records are counted through.
#[derive(Clone, Debug, Default)]
pub struct Shards {
    paths: Vec<PathBuf>,
    /// Where each file's records end.
    ends: Vec<usize>,
    /// The nearest one that holds them all. Partitions have files of the same name.
    folder: PathBuf,
}

impl Shards {
    pub fn push(&mut self, path: &Path, records: usize) -> Result<()> {
        let end = self.len().saturating_add(records);
        ensure_few(end, "records")?;
        let holds_all = |it: &&Path| self.paths.is_empty() || self.folder.starts_with(it);
        self.folder = path.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("")).into();
        self.paths.push(path.into());
        self.ends.push(end);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The file that holds a case, and the case's place in it.
    pub fn locate(&self, index: usize) -> (&Path, usize) {
        let shard = self.ends.partition_point(|&end| end <= index);
        (&self.paths[shard], index - shard.checked_sub(1).map_or(0, |before| self.ends[before]))
    }

    pub fn name(&self, index: usize) -> String {
        let (path, item) = self.locate(index);
        format!("{}#{item}", path.strip_prefix(&self.folder).unwrap_or(path).display())
    }

    pub fn place(&self, index: usize) -> String {
        let (path, item) = self.locate(index);
        format!("{}, item {item}", path.display())
    }
}
