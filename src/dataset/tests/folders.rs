//! Which files of a folder are cases, and which classes their folders mean.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_flat_folder_is_sorted_and_strays_are_counted() {
    let scratch =
        Scratch::with_images(&["b c.PnG", "a.JPEG", "e\u{301}.png", "._a.JPEG", ".git/x.png"]);
    for stray in [".DS_Store", "Thumbs.db", "notes.txt"] {
        scratch.write(&format!("data/{stray}"), "stray");
    }
    let dataset = Dataset::open(&scratch.options()).unwrap();
    assert_eq!(names_of(&dataset), ["a.JPEG", "b c.PnG", "é.png"]);
    assert_notes(&dataset, "skipped 5 stray files");
    assert_eq!(dataset.labels(&unnamed(2), 0).unwrap(), None);
    assert_eq!(dataset.sample(2).unwrap().1, dataset.source_hash(2).unwrap());
}

#[test]
fn links_are_followed_but_loops_are_not() {
    let scratch = Scratch::with_images(&["0/a.png", "1/b.png", "../other/c.png"]);
    let links = [("..", "0/up"), ("../..", "0/out"), ("../1", "0/next"), ("self", "0/self")];
    let useful = [("../other", "2"), ("../0/a.png", "1/link.png"), ("nowhere", "1/lost.png")];
    for (target, link) in links.into_iter().chain(useful) {
        symlink(target, scratch.path("data").join(link)).unwrap();
    }
    let dataset = Dataset::open(&scratch.options()).unwrap();
    assert_eq!(names_of(&dataset), ["0/a.png", "1/b.png", "1/link.png", "1/lost.png", "2/c.png"]);
    assert_notes(&dataset, "3 looping links");
    assert_fails(dataset.sample(3), "lost.png");
}

#[test]
fn numbered_folders_are_indices_unless_the_classes_are_named_so() {
    let scratch = Scratch::with_images(&["0/a.png", "10/a.png", "2/a.png"]);
    assert_eq!(labels_of(&scratch.options(), &unnamed(11)).unwrap(), [0, 10, 2]);
    assert_eq!(labels_of(&scratch.options(), &named("0\n1\n10\n2")).unwrap(), [0, 2, 3]);
    assert_fails(labels_of(&scratch.options(), &unnamed(10)), "--label-offset -1");
}

#[test]
fn missing_classes_never_shift_the_others() {
    let scratch = Scratch::with_images(&["Sea_lion/a.png", "cat/a.png"]);
    let options = scratch.options();
    assert_eq!(labels_of(&options, &named("ant\ncat\nsea lion")).unwrap(), [2, 1]);
    assert_fails(labels_of(&options, &unnamed(3)), "--class-names");
    assert_fails(labels_of(&options, &named("cats\nsea lion")), "Did you mean 'cats'?");
    assert_eq!(labels_of(&options, &unnamed(2)).unwrap(), [0, 1]);
    let dataset = Dataset::open(&options).unwrap();
    assert_eq!(dataset.labels(&unnamed(3), 1).unwrap().unwrap(), [1, 2]);
    std::fs::create_dir(scratch.path("data/bee")).unwrap();
    assert_eq!(labels_of(&options, &unnamed(3)).unwrap(), [0, 2]);
}

#[test]
fn unclear_folders_are_refused() {
    let deep = format!("{}a.png", "d/".repeat(crate::limits::NESTING + 1));
    for (files, words) in [
        (&["cat/a.png", "b.png"][..], "outside them"),
        (&["train/cat/a.png", "test/cat/a.png"], "pass one of them"),
        (&["readme.md"], "no test cases"),
        (&["iris.csv"], "name the file"),
        (&[&deep], "nested deeper"),
    ] {
        assert_fails(Dataset::open(&Scratch::with_images(files).options()), words);
    }
}

#[test]
fn the_fingerprint_follows_the_cases_and_not_the_place() {
    let fingerprint = |names: &[&str]| {
        Dataset::open(&Scratch::with_images(names).options()).unwrap().fingerprint()
    };
    assert_eq!(fingerprint(&["a.png"]), fingerprint(&["a.png", "stray.txt"]));
    assert_ne!(fingerprint(&["a.png"]), fingerprint(&["b.png"]));
}
