//! Ties a device's scores to the model and the input tensors that they were made for.

use std::fs;
use std::iter::zip;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boardcheck_settings::SAVE_INPUTS;
use itertools::Itertools;

use crate::dataset::DataOptions;
use crate::files::{Content, Origin, Receipt, hash_files, same_file};
use crate::record::{Hash, Record};
use crate::target::runtime::scores::raw_files;

pub fn of(record: &Record) -> Origin {
    let inputs = record.cases.iter().map(|case| (case.id, case.input_hash.into())).collect();
    let model = &record.header.model;
    let model_name = Path::new(&model.path).file_name().unwrap_or_default().display().to_string();
    Origin { model_sha256: model.sha256.clone(), model_name, is_borrowed: false, inputs }
}

/// Hashes of the way to `data` from the root, and from `folder`. One of them stays the same whether
/// a copy of the folder takes the data along or not.
pub fn data_names(data: &DataOptions, folder: &Path) -> Vec<String> {
    let path = data.path.canonicalize().unwrap_or_else(|_| data.path.clone());
    let shared = zip(&path, folder).take_while(|(a, b)| a == b).count();
    let relative =
        folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared));
    // Leaving cases out numbers the others anew.
    let part = format!("{:?} {}", data.range, data.exclude_list.is_some());
    let name = |path: &Path| Hash::of(format!("{} {part}", path.display()).as_bytes()).into();
    vec![name(&path), name(&relative.collect::<PathBuf>())]
}

/// Refuses a record of stored scores that are known to be for another model or other inputs.
pub fn check(record: &Record) -> Result<()> {
    let Some((real, files, receipt)) = scores_of(record) else { return Ok(()) };
    let (origin, name) = (of(record), real.file_name().unwrap_or_default().display());
    if receipt.origins.iter().any(|known| !known.is_borrowed || known.concerns(&origin)) {
        let has_model = receipt.origins.iter().any(|it| it.model_sha256 == origin.model_sha256);
        ensure!(
            receipt.origins.iter().any(|known| known.agrees_with(&origin)),
            "the scores in {name} were made for {}: run the device again. If it has given the very \
             same scores for these, remove .{name}.boardcheck beside them",
            if has_model { "other input tensors" } else { "another model" }
        );
        return Ok(());
    }
    // New scores tell nothing themselves, but inputs saved beside them for this model do.
    let folder = real.parent().unwrap_or(&real);
    let folders = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut saved = Vec::new();
    for folder in folders.chain([folder.into()]) {
        let data = data_names(&record.header.data.options, &folder);
        let kinds = [Content::INPUTS, Content::InputList].map(|kind| Some(kind.to_string()));
        let receipts = Receipt::all_in(&folder).filter(|it| kinds.contains(&it.output));
        let origins = receipts.filter(|it| it.is_for(&data)).flat_map(|it| it.origins);
        saved.extend(origins.filter(|it| it.concerns(&origin)).map(|it| (folder.clone(), it)));
    }
    // A new model may take the old inputs, but its scores cannot be older than itself.
    let time = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let is_newer = files.iter().all(|file| time(file) >= time(record.header.model.path.as_ref()));
    let fits = |it: &Origin| it.agrees_with(&origin) || is_newer && it.has_inputs_of(&origin);
    ensure!(
        saved.is_empty() || saved.iter().any(|(_, it)| fits(it)),
        "the inputs in {}, beside the scores in {name}, were saved for another version or \
         preprocessing of {}: save them again with {SAVE_INPUTS}, and run the device on them",
        saved.iter().map(|(folder, _)| folder.display().to_string()).sorted().dedup().join(" and "),
        origin.model_name
    );
    // As many rows are paired with the cases by their places.
    let is_other_choice = |it: &Origin| {
        it.inputs.len() == origin.inputs.len() && !it.inputs.keys().eq(origin.inputs.keys())
    };
    ensure!(
        saved.is_empty() || saved.iter().any(|(_, it)| fits(it) && !is_other_choice(it)),
        "the inputs beside the scores in {name} were saved for other cases: choose the cases as \
         then, with the same labels, which a sample goes by"
    );
    Ok(())
}

/// Notes beside the stored scores of `record`, which have passed, what they were made for.
pub fn remember(record: &Record) {
    note(record, false);
}

/// Like [`remember`], but a model that the scores borrowed holds them only against its own changes.
pub fn note(record: &Record, is_borrowed: bool) {
    if let Some((real, _, mut receipt)) = scores_of(record) {
        receipt.add(Origin { is_borrowed, ..of(record) });
        if let Err(error) = receipt.write(&real) {
            log::debug!("cannot note what {} was made for: {error:#}", real.display());
        }
    }
}

/// The real path of the scores, their files, and what is known of their present content. `None` too
/// for scores that stand in the model's place, since they claim no model.
fn scores_of(record: &Record) -> Option<(PathBuf, Vec<PathBuf>, Receipt)> {
    let header = Some(&record.header).filter(|header| header.has_stored_scores())?;
    let real = header.backend.compute.iter().exactly_one().ok()?.scores_path()?;
    let real = real.canonicalize().ok().filter(|it| !same_file(it, header.model.path.as_ref()))?;
    let files = if real.is_dir() { raw_files(&real).ok()? } else { vec![real.clone()] };
    let content = hash_files(&files).ok()?;
    let receipt = Receipt::read(&real).filter(|receipt| receipt.content == content);
    Some((real, files, receipt.unwrap_or(Receipt { content, ..Receipt::default() })))
}
