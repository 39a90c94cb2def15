//! Labels files in every form, and ModelAccuracyTool's selections.

use super::*;

const IMAGES: [&str; 3] = ["a b.png", "sub/c,d.png", "é.png"];
const CLASSES: &str = "n01440764 tench, Tinca tinca\nn01484850 white shark\nn01514859 hen";

#[test]
fn every_form_of_a_list_gives_the_same_cases() {
    let scratch = Scratch::with_images(&IMAGES);
    for list in [
        "é.png 2\na b.png 0\nsub/c,d.png 1\n",
        "\u{feff}My cases\r\n\r\nfile label\r\n e\u{301}.png   2 \r\n.\\a b.png 0\r\n\r\nsub\\c,d.png 1",
        "é.png hen\na b.png tench, Tinca tinca\nsub/c,d.png white shark\n",
        "\"é.png\" \"2\"\n\"a b.png\" n01440764\n\"sub/c,d.png\" White_Shark\n",
        "é.png\t2\na b.png\t0\nsub/c,d.png\t1\n",
        "é.png\t2\na b.png 0\nsub/c,d.png 1\n",
        "Cases,\nfile,truth\né.png,2\n,\na b.png,0\n\"sub/c,d.png\",1\n",
        "2,0;é.png\n0,0;a b.png\n1,0;sub/c,d.png\n",
        ",path,size,Label\n0,é.png,9,2\n1,a b.png,9,0\n2,\"sub/c,d.png\",9,1\n",
        "id;label\né;2\na b;0\nc,d;1\n",
        "C:\\data\\é.png 2\ndata/a b.png 0\nSUB/C,D.PNG 1\n",
    ] {
        let dataset = Dataset::open(&scratch.labelled(list)).expect(list);
        assert_eq!(names_of(&dataset), ["é.png", "a b.png", "sub/c,d.png"], "{list}");
        assert_eq!(dataset.labels(&named(CLASSES), 0).expect(list).unwrap(), [2, 0, 1], "{list}");
    }
}

#[test]
fn labels_alone_pair_with_the_sorted_images() {
    let scratch = Scratch::with_images(&IMAGES);
    for list in [
        "2\n0\n1",
        "Truth of May\ny\n2.0\n\n0\n1\n\n",
        "hen\nTinca tinca\nn01484850\n",
        "label\n\"hen\"\ntench, Tinca tinca\nn01484850 white shark\n",
        "row,label\n1,2\n2,0\n3,1\n",
    ] {
        assert_eq!(labels_of(&scratch.labelled(list), &named(CLASSES)).expect(list), [2, 0, 1]);
    }
}

#[test]
fn a_faulty_list_is_explained() {
    let scratch = Scratch::with_images(&IMAGES);
    for (list, words) in [
        ("2\n0\n", "2 labels for 3 cases"),
        ("hen\nhen\nhen\nhen\n", "4 labels for 3 cases"),
        ("label\n2\n0\n", "line 1: 'label' is not among"),
        ("", "0 labels"),
        ("é.png 2\n\nab.png 0\n", "Did you mean 'a b.png'?"),
        ("é.pgn 2\na b.png 0\n", "line 1"),
        ("é.png\na b.png 0\n", "line 1: 'é.png' has no label"),
        ("é.png,\na b.png,0\n", "line 1 names an image"),
        ("é.png 2\na b.png 3\n", "line 2: label 3 is outside"),
        ("é.png 1.5\n", "not a whole number"),
        ("é.png,1,2\n", "--label-column"),
        ("train/é.png 1\ntest/é.png 2\n", "different paths"),
        ("row,label\n3,2\n1,0\n2,1\n", "line 3"),
    ] {
        assert_fails(labels_of(&scratch.labelled(list), &named(CLASSES)), words);
    }
}

#[test]
fn the_offset_moves_numbers_and_not_names() {
    let scratch = Scratch::with_images(&IMAGES);
    let dataset = Dataset::open(&scratch.labelled("2\nhen\n0")).unwrap();
    let classes = named_with_offset(4, CLASSES, 1).unwrap();
    assert_eq!(dataset.labels(&classes, 1).unwrap().unwrap(), [3, 3, 1]);
}

#[test]
fn one_image_takes_its_line_of_a_list() {
    let scratch = Scratch::with_images(&IMAGES);
    for list in ["a b.png 0\né.png 2\n", "hen"] {
        let options = DataOptions { path: scratch.path("data/é.png"), ..scratch.labelled(list) };
        assert_eq!(labels_of(&options, &named(CLASSES)).unwrap(), [2]);
    }
}

#[test]
fn a_range_and_an_exclude_list_keep_each_label_with_its_image() {
    let scratch = Scratch::with_images(&["a.png", "b.png", "c.png", "d.png", "e.png"]);
    let select = |range, excluded: &str| {
        let exclude_list = Some(scratch.write("exclude.txt", excluded));
        Dataset::open(&DataOptions { range, exclude_list, ..scratch.labelled("4\n3\n2\n1\n0\n") })
    };
    let dataset = select(Some((2, 4)), "1\r\n3\r\n").unwrap();
    assert_eq!(names_of(&dataset), ["b.png", "d.png"]);
    assert_eq!(dataset.labels(&unnamed(5), 0).unwrap().unwrap(), [3, 1]);
    assert!(dataset.files().contains(&scratch.path("exclude.txt")));
    for range in [(0, 2), (3, 2), (1, 6)] {
        assert_fails(select(Some(range), ""), "1:5");
    }
    assert_fails(select(Some((2, 3)), "2 3"), "excludes every case");
    assert_fails(select(None, "1\n0"), "line 2");
}
