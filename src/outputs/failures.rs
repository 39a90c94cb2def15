//! Copies the cases that failed into a folder.

use std::cell::LazyCell;
use std::fs::{self, DirEntry};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_settings::SAVE_FAILURES;
use image::codecs::png::PngEncoder;
use itertools::Itertools;

use super::case_finder::{CaseFinder, content_of, image_of};
use crate::dataset::DataOptions;
use crate::files::{CASES_HEADER, Content, HIDDEN, OutputFile, Staged, real_path, same_file};
use crate::record::{Case, Hash, Record};
use crate::report::cases_csv::CaseTable;
use crate::report::words::plain;
use crate::sample::Sample;
use crate::tensor::Tensor;

/// Lists the folder's cases. It also tells a later run which files are its own to remove.
const INDEX: &str = "failures.csv";
const FILE_COLUMN: &str = "file";
/// It shows whether a copy was edited since.
const HASH_COLUMN: &str = "file_hash";

/// Makes the folder at `path` and gives its index, unless it would mix with any of `data`, or with
/// other files than the job's `outputs` and an earlier `--save-failures`.
pub fn index<'a>(
    path: &Path,
    data: impl IntoIterator<Item = &'a DataOptions>,
    outputs: &[OutputFile],
) -> Result<OutputFile> {
    let name = path.display();
    let real = path.canonicalize().or_else(|_| real_path(path.components().as_path()));
    let real = real.with_context(|| format!("cannot write {name}"))?;
    for data in data.into_iter().filter_map(|data| data.path.canonicalize().ok()) {
        ensure!(
            !real.starts_with(&data) && !data.starts_with(&real),
            "the failures in {name} would mix with the data: give {SAVE_FAILURES} a folder apart"
        );
    }
    // An interrupted run leaves its journal, and a killed one its lock.
    let is_own = |entry: DirEntry| {
        [INDEX, HIDDEN].iter().any(|start| entry.file_name().to_string_lossy().starts_with(start))
            || outputs.iter().any(|output| same_file(output.path(), &entry.path()))
    };
    let is_used = fs::read_dir(path).is_ok_and(|entries| !entries.flatten().all(is_own));
    ensure!(
        !is_used || path.join(INDEX).exists(),
        "{name} holds other files: give {SAVE_FAILURES} a new or empty folder"
    );
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {name}"))?;
    OutputFile::new(Content::Index(CASES_HEADER), &path.join(INDEX))
}

/// The failures of `runs`, each in the subfolder named beside it.
pub fn stage<'a>(index: &'a OutputFile, runs: &[(String, &Record)]) -> Result<Staged<'a>> {
    let mut copies = index.stage_folder()?;
    let mut staged = index.stage(|out| {
        let mut table = CaseTable::new(out, &[FILE_COLUMN, HASH_COLUMN])?;
        for (subfolder, record) in runs {
            let data = &record.header.data.options;
            let case_finder = LazyCell::new(|| CaseFinder::open(data));
            for case in record.failures() {
                let content = match content_of(case, &data.path.join(&case.name)) {
                    Some(bytes) => Some(("", bytes)),
                    None => case_finder.as_ref().and_then(|finder| extract(case, finder)),
                };
                let (mut file, mut hash) = (PathBuf::new(), String::new());
                if let Some((ending, bytes)) = content {
                    let name = case.name.trim_start_matches("~/");
                    file = below(&format!("{subfolder}/{name}{ending}"));
                    hash = Hash::of(&bytes).into();
                    copies.add(&file, &bytes)?;
                }
                table.add(case, &record.header.classes, &[&file.to_string_lossy(), &hash])?;
            }
        }
        table.finish()
    })?;
    staged.folder = Some(copies.replacing(unedited_copies(index.path())?)?);
    Ok(staged)
}

fn unedited_copies(index: &Path) -> Result<Vec<PathBuf>> {
    let Ok(mut rows) = csv::Reader::from_path(index) else { return Ok(Vec::new()) };
    let headers = rows.headers()?;
    let [files, hashes] =
        [FILE_COLUMN, HASH_COLUMN].map(|column| headers.iter().position(|name| name == column));
    let copy = |row: csv::StringRecord| {
        let name = Some(below(row.get(files?)?)).filter(|name| name.file_name().is_some())?;
        let path = index.with_file_name(name);
        // Earlier releases listed no hashes.
        let Some(hashes) = hashes else { return Some(path) };
        (String::from(Hash::of(&fs::read(&path).ok()?)) == row.get(hashes)?).then_some(path)
    };
    Ok(rows.records().flatten().filter_map(copy).collect())
}

/// The case's own file or, if it shares one with others, its content and the ending for its name.
fn extract(case: &Case, case_finder: &CaseFinder) -> Option<(&'static str, Vec<u8>)> {
    if let Some(bytes) = case_finder.file(case) {
        return Some(("", bytes));
    }
    match case_finder.sample(case)? {
        Sample::Image(picture) => {
            let mut file = Vec::new();
            image_of(picture)?.write_with_encoder(PngEncoder::new(&mut file)).ok()?;
            Some((".png", file))
        }
        Sample::Row(row) => Some((".csv", line_of(&row).into())),
        Sample::Named(inputs) => {
            Some((".csv", inputs.iter().map(|(_, values)| line_of(values)).join("").into()))
        }
    }
}

fn line_of(values: &Tensor) -> String {
    format!("{}\n", values.dequantized(None).iter().join(","))
}

/// `name` as a path that stays inside the folder, and that the index can hold unchanged.
fn below(name: &str) -> PathBuf {
    let name = plain(name);
    let parts = Path::new(&name).components().filter(|part| matches!(part, Component::Normal(_)));
    let path: PathBuf = parts.collect();
    match path.to_string_lossy().starts_with(|first: char| !first.is_alphanumeric() && first != '_')
    {
        true => format!("_{}", path.display()).into(),
        false => path,
    }
}
