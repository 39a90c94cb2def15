//! Class names in every form, and how labels are matched with them.

use super::*;

#[test]
fn every_form_gives_the_same_names() {
    for text in [
        "cat\nsea lion\nhen\n",
        "\u{feff} cat \r\n\r\n\"sea lion\"\r\nhen,,\r\n\r\n",
        "Class name\ncat\nsea lion\nhen",
        "My animals\n\ncat\nsea lion\nhen",
        "cat,sea lion,hen",
        "0 cat\n2  hen\n1 sea lion",
        "1: cat\n2: sea lion\n3: hen",
        "Animals;\nindex;name\n\"0\";\"cat\"\n1;sea lion\n2;hen",
        "index,mid,display_name\n2,/m/2,hen\n0,/m/0,cat\n1,/m/1,sea lion",
        "0.0,cat\n1.0,sea lion\n2.0,hen",
        "name,id\nhen,2\ncat,0\nsea lion,1",
        "n02121620 cat, true cat\nn02077923:sea lion\n\"n01514859\",\"hen, biddy\"",
        "0\tn02121620\tcat\n1\tn02077923\tsea lion\n2\tn01514859\then",
        "name,id,colour\nhen,2,red\ncat,0,grey\nsea lion,1,brown",
        ",label,class_id\n0,hen,2\n1,sea lion,1\n2,cat,0",
        ",name,target\n0,hen,2\n1,sea lion,1\n2,cat,0",
        "id,name,label_index\n0,hen,2\n1,sea lion,1\n2,cat,0",
        ",0\n0,cat\n1,sea lion\n2,hen",
        "0\ncat\nsea lion\nhen",
        "{0: 'cat',\n 2: \"hen\",\n 1: 'sea lion, eared seal'}",
        "NAMES = ('cat', 'sea lion', 'hen',)",
        "{'task': 'classify', 'names': {0: 'cat', 1: 'sea lion', 2: 'hen'}}",
        r#"["cat", "sea lion", "hen"]"#,
        r#"{"2": ["n01514859", "hen"], "0": ["n02121620", "cat"], "1": ["n02077923", "sea lion"]}"#,
        r#"{"layers": 2, "id2label": {"0": "cat", "1": "sea lion", "2": "hen"}}"#,
        r#"{"hen": 2, "cat": 0, "sea lion": 1}"#,
    ] {
        let classes = named_with_offset(3, text, 0).expect(text);
        assert_eq!(classes.names().unwrap(), ["cat", "sea lion", "hen"], "{text}");
    }
}

#[test]
fn names_that_look_like_something_else_stay_whole() {
    for text in [
        "20 km/h\n30 km/h",
        "1 star\n2 stars\n3 stars",
        "[noise]\nyes",
        "label\ntag",
        "2 euro\n1 dollar",
        "1 dollar\n2 euro",
    ] {
        assert_eq!(named(text).names().unwrap(), text.lines().collect::<Vec<_>>());
    }
}

#[test]
fn faulty_names_are_explained() {
    for (text, words) in [
        ("0 cat\n1 dog\n1 hen", "index 1 has a second name"),
        (r#"{"0": "cat", "1": "dog", "3": "hen"}"#, "index 2 has no name"),
        ("{0: cat}", "not valid JSON"),
        (r#"{"model": "x"}"#, "id2label"),
        ("cat", "1 class names, and the model has 3 outputs"),
        ("cat\ndog", "background class that the list lacks, pass --label-offset 1"),
        ("background\ncat\ndog\nhen", "'background', is a title or a background class"),
    ] {
        assert_fails(named_with_offset(3, text, 0), words);
    }
}

#[test]
fn the_offset_accounts_for_a_background_class() {
    let (added, removed) = (named_with_offset(3, "a\nb", 1), named_with_offset(2, "-\na\nb", -1));
    assert_eq!(added.unwrap().names().unwrap(), ["background", "a", "b"]);
    assert_eq!(removed.unwrap().names().unwrap(), ["a", "b"]);
}

#[test]
fn an_ambiguous_name_is_an_error() {
    let classes = named(
        "n02012849 crane\nn03126707 crane\nmaillot\nmaillot, tank suit\nCardigan, corgi\ncardigan\nx7:hen, biddy",
    );
    let resolve = |label| classes.resolve(label, 0, true);
    assert_fails(resolve("crane"), "classes 0 and 1");
    assert_fails(resolve("maillot"), "classes 2 and 3");
    let clear =
        ["n03126707", "tank suit", "maillot, tank suit", "Cardigan", "cardigan", "hen", "biddy"];
    assert_eq!(clear.map(|label| resolve(label).unwrap()), [1, 3, 3, 4, 5, 6, 6]);
}

#[test]
fn a_models_own_values_are_not_indices() {
    let of = |values: [&str; 3]| {
        Classes::with_offset(3, None, None, Some(&values.map(String::from)), 0).unwrap()
    };
    let numbers = of(["3", "5", "9"]);
    assert_eq!(["9", "3.0"].map(|label| numbers.resolve(label, 0, false).unwrap()), [2, 0]);
    assert_fails(numbers.resolve("1", 0, false), "not among the model's classes, '3, 5, 9'");
    assert_eq!(of(["setosa", "versicolor", "virginica"]).resolve("Virginica", 0, true).unwrap(), 2);
}

#[test]
fn names_numbered_from_1_never_shift_a_subset_of_the_classes() {
    let scratch = Scratch::with_images(&["1/a.png", "2/b.png"]);
    let classes = named("1 ash\n2 elm\n3 oak\n");
    assert_fails(labels_of(&scratch.options(), &classes), "--label-offset -1");
    let dataset = Dataset::open(&scratch.options()).unwrap();
    assert_eq!(dataset.labels(&classes, -1).unwrap(), Some(vec![0, 1]));
}

#[test]
fn numbers_that_are_both_names_and_indices_need_a_choice() {
    let scratch = Scratch::with_images(&["1/a.png", "2/b.png"]);
    let classes = named("1\n2\n3\n");
    assert_fails(
        labels_of(&scratch.options(), &classes),
        "--labels-are indices or --labels-are names",
    );
    let labels = |kind| {
        labels_of(&DataOptions { labels_are: Some(kind), ..scratch.options() }, &classes).unwrap()
    };
    assert_eq!([LabelKind::Indices, LabelKind::Names].map(labels), [[1, 2], [0, 1]]);
    // Folders that are just the names, in their order, leave no doubt.
    let sorted = Scratch::with_images(&["1/a.png", "10/b.png", "2/c.png"]);
    assert_eq!(labels_of(&sorted.options(), &named("1\n10\n2")).unwrap(), [0, 1, 2]);
}
