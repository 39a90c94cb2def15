//! Holds the imports between modules to the layer table in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// What the harness takes from the crates below it, under short names.
const OF_CRATES: [&str; 6] = ["engine", "model", "kernels", "quant", "tensor", "suggest"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each module's row in the table, counted from the top.
fn layers() -> BTreeMap<String, usize> {
    let text = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = text.lines().skip_while(|line| !line.starts_with("| Layer |")).skip(2);
    let mut layers = BTreeMap::new();
    for (row, line) in rows.take_while(|line| line.starts_with('|')).enumerate() {
        let names = line.split('|').nth(2).unwrap().split('`').skip(1).step_by(2);
        layers.extend(names.map(|name| (name.to_owned(), row)));
    }
    layers
}

/// Each source file below `src`, with its code up to its unit tests and without comments.
fn sources() -> Vec<(PathBuf, String)> {
    let src = root().join("src");
    let files = WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.strip_prefix(&src).unwrap().to_owned(), code.join("\n"))
    };
    let is_product = |path: &PathBuf| {
        let mut names = path.iter().map(|name| Path::new(name).file_stem().unwrap_or_default());
        !names.any(|name| ["tests", "lib", "main"].iter().any(|other| name == *other))
    };
    let rust = files.filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    rust.map(read).filter(|(path, _)| is_product(path)).collect()
}

fn module_of(path: &Path) -> String {
    Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_string_lossy().into()
}

/// The top-level modules that each top-level module names.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let word = |text: &str| -> String {
        text.trim()
            .chars()
            .take_while(|&letter| letter.is_alphanumeric() || letter == '_')
            .collect()
    };
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, code) in sources() {
        let module = module_of(&path);
        let named = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').map(word).collect(),
            None => vec![word(rest)],
        });
        let others = named.filter(|name| {
            !name.is_empty() && *name != module && !OF_CRATES.contains(&name.as_str())
        });
        imports.entry(module.clone()).or_default().extend(others);
    }
    imports
}

#[test]
fn the_table_lists_every_module() {
    assert_eq!(Vec::from_iter(layers().keys()), Vec::from_iter(imports().keys()));
}

#[test]
fn imports_point_down_the_table() {
    let layers = layers();
    for (module, imported) in imports() {
        let above: Vec<_> =
            imported.iter().filter(|name| layers[*name] < layers[&module]).collect();
        assert!(above.is_empty(), "{module} imports {above:?}, from a higher layer");
    }
}

#[test]
fn no_modules_import_each_other() {
    let mut left = imports();
    while let Some(leaf) = (left.iter())
        .find(|(_, imported)| imported.iter().all(|name| !left.contains_key(name)))
        .map(|(module, _)| module.clone())
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "these modules are in or above a ring of imports: {:?}", left.keys());
}

#[test]
fn libraries_and_data_stay_with_their_modules() {
    let rules: [(&str, &[&str]); 2] = [
        ("cxx::", &["target"]),
        // A device's scores are an array, which is read as the data's arrays are.
        (
            "Dataset::",
            &["dataset", "resolve", "jobs", "outputs", "cli", "fuzzing", "target/runtime/scores"],
        ),
    ];
    for (path, code) in sources() {
        for (name, modules) in rules {
            let mut before = code.match_indices(name).map(|(at, _)| code[..at].chars().last());
            let is_named = before.any(|letter| !letter.is_some_and(char::is_alphanumeric));
            let may_name = modules.iter().any(|it| path.with_extension("").starts_with(it));
            assert!(!is_named || may_name, "{path:?} uses {name}");
        }
    }
}
