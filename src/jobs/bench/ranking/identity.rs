//! Gives each model one name, and no two models the same: a model is known by its hash.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::timing::Timing;

/// What a timing's file says about the model. Another tool's CSV says none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    pub sha256: Option<String>,
    pub path: Option<PathBuf>,
    pub tag: Option<String>,
    pub started: Option<String>,
}

/// The ways to name models of one `name` apart, the most readable first.
fn labels(name: &str, Provenance { sha256, path, tag, started }: &Provenance) -> [String; 5] {
    let path = path.as_ref().map(|path| path.display().to_string());
    let hash = sha256.as_ref().map(|hash| format!("{hash:.8}"));
    let all = Some([tag, &path, &hash, started].into_iter().flatten().join(", "));
    let with = |detail: &Option<String>| detail.as_ref().map(|detail| format!("{name} ({detail})"));
    [with(tag), path, with(&hash), with(started), with(&all)].map(|it| it.unwrap_or(name.into()))
}

/// Renames the timings' models, and gives notes on what was joined.
pub(super) fn name_models(timings: &mut [Timing]) -> Vec<String> {
    let mut notes = join_copies(timings);
    let names = timings.iter().map(|timing| timing.model.clone()).unique().collect_vec();
    let mut groups = timings.iter_mut().into_group_map_by(|timing| timing.model.clone());
    for name in names {
        let mut group = groups.remove(&name).unwrap_or_default();
        group.retain(|timing| timing.provenance != Provenance::default());
        let pairs = (0..group.len()).array_combinations();
        let clashes = pairs.filter(|&[one, other]| clash(group[one], group[other])).collect_vec();
        if clashes.is_empty() {
            let hashes = group.iter().filter_map(|timing| timing.provenance.sha256.as_ref());
            let paths = group.iter().filter_map(|timing| timing.provenance.path.as_deref());
            if !hashes.into_iter().all_equal() {
                let paths = paths.unique().map(Path::display).join(" and ");
                notes.push(format!("{paths} are taken for one model, in each runtime's format."));
            }
            continue;
        }
        let labels = group.iter().map(|timing| labels(&name, &timing.provenance)).collect_vec();
        let parts_all =
            |&way: &usize| clashes.iter().all(|&[a, b]| labels[a][way] != labels[b][way]);
        if let Some(way) = (0..labels[0].len()).find(parts_all) {
            group.into_iter().zip(&labels).for_each(|(it, labels)| it.model = labels[way].clone());
        }
    }
    notes
}

/// Names each hashed model after the first file that had its content in that release.
fn join_copies(timings: &mut [Timing]) -> Vec<String> {
    let (mut first_paths, mut notes) = (HashMap::new(), Vec::new());
    for Timing { model, provenance, .. } in timings {
        let (Some(hash), Some(own)) = (&provenance.sha256, &mut provenance.path) else { continue };
        let first = first_paths.entry((hash, &provenance.tag)).or_insert_with(|| own.clone());
        if first.file_name() != own.file_name() {
            notes.push(format!(
                "{} has the same content as {}, and is listed under that name.",
                own.display(),
                first.display()
            ));
        }
        own.clone_from(first);
        *model = own.file_stem().unwrap_or_default().to_string_lossy().into();
    }
    notes.into_iter().unique().collect()
}

/// Whether two timings of one name must not share a table row, where the faster would hide the other.
fn clash(one: &Timing, other: &Timing) -> bool {
    fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
        one.is_some() && other.is_some() && one != other
    }
    let (own, its) = (&one.provenance, &other.provenance);
    let same_runtime = one.runtime == other.runtime && one.result.is_ok() && other.result.is_ok();
    let setup = |timing: &Timing| {
        let Timing { machine, taskset, threads, batch, .. } = timing.clone();
        (machine, timing.configuration(), taskset, threads, batch)
    };
    let are_two_files = match (&own.sha256, &its.sha256) {
        (Some(own), Some(its)) => own != its,
        _ => {
            differ(&own.path, &its.path)
                || (same_runtime
                    && differ(&own.started, &its.started)
                    && setup(one) == setup(other))
        }
    };
    let [own_format, its_format] = [own, its].map(|file| file.path.as_ref()?.extension());
    differ(&own.tag, &its.tag)
        || (are_two_files && (same_runtime || !differ(&own_format, &its_format)))
}
