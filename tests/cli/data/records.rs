//! Parquet and TFRecord in each job, and the forms of data that are left to Python.

use crate::board::Desk;
use crate::board_server::Machine;
use crate::scratch::Scratch;

const MODEL: &str = "testdata/digits-float.tflite";
const NAMES: &str = "--class-names testdata/digits-names.txt";
const PYTHON: &str = "boardcheck.run(model, data=array_or_iterable, labels=...)";

#[test]
fn records_score_as_the_folder_of_their_images_does() {
    let scratch = Scratch::with_fixtures("data/records");
    let others = (0..200).filter(|id| id % 20 > 1).map(|id| format!("{}\n", id + 1));
    scratch.write("others.txt", others.collect::<String>());
    let scored = |data: &str| {
        let flags = "--normalize unit --json run.json --save-outputs scores.npy";
        scratch.run(&format!("run {MODEL} {NAMES} {flags} -d {data}")).exits(0);
        let labels = scratch.cases("run.json").into_iter().map(|case| case["label"].clone());
        (labels.collect::<Vec<_>>(), scratch.array::<f32>("scores.npy"))
    };
    let expected = scored("testdata/digits --exclude-list others.txt");
    for data in [
        "hub",
        "hub --jobs 5",
        "arrays.parquet",
        "tfds",
        "imagenet --label-offset -1",
        "raw.tfrecord.gz",
    ] {
        assert_eq!(scored(&format!("fixtures/{data}")), expected, "{data}");
    }
}

#[test]
fn parts_of_records_merge_and_a_page_shows_their_images() {
    let scratch = Scratch::with_fixtures("data/records");
    for data in ["hub", "tfds"] {
        let run = format!("run {MODEL} {NAMES} --normalize unit -d fixtures/{data}");
        scratch.run(&format!("{run} --json all.json")).exits(0);
        for shard in [1, 2] {
            scratch.run(&format!("{run} --shard {shard}/2 --json {shard}.json")).exits(0);
        }
        scratch.run("merge 1.json 2.json --json merged.json").exits(0);
        assert_eq!(scratch.cases("merged.json"), scratch.cases("all.json"));
        // The classes are out of order, so there are errors to show.
        scratch.run(&format!("{run} --class-order 1,0,2,3,4,5,6,7,8,9 --html page.html")).exits(0);
        assert!(scratch.text("page.html").matches("data:image/").count() >= 4, "{data}");
    }
    scratch
        .run(&format!("run {MODEL} {NAMES} -d fixtures/hub --split train"))
        .exits(0)
        .prints("of 3;");
}

#[test]
fn partitions_and_random_names_are_one_split() {
    let scratch = Scratch::with_fixtures("data/records");
    let (shard, run) =
        (scratch.bytes("fixtures/arrays.parquet"), format!("run {MODEL} {NAMES} -d"));
    let names = ["face", "bdee"].map(|digits| format!("{}-0.parquet", digits.repeat(8)));
    for folder in ["split=test/day=1", "split=test/day=2", "split=train/day=1"] {
        names.iter().for_each(|name| scratch.write(&format!("days/{folder}/{name}"), &shard));
    }
    let outcome = scratch.run(&format!("{run} days --normalize unit --json run.json"));
    outcome.exits(0).prints("of 80;").logs("column 'day' is only in the folders' names");
    assert_eq!(scratch.cases("run.json")[0]["name"], format!("day=1/{}#0", names[1]));

    scratch.write("one/train-0.parquet", &shard);
    scratch.run(&format!("{run} one --normalize unit")).exits(0).logs("the only split is 'train'");
    let withheld = format!("{run} fixtures/withheld.parquet --min-accuracy 0.9");
    scratch.run(&withheld).exits(2).logs("needs ground truth").logs("-1");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_board_gets_one_split_with_its_class_names() {
    let desk = Desk::with(Scratch::with_fixtures("data/records"), Machine::first());
    for data in ["hub --shard 2/2", "tfds"] {
        let run = format!("run {MODEL} {NAMES} --normalize unit -d fixtures/{data}");
        desk.run(&format!("{run} --json here.json")).exits(0);
        desk.run(&format!("{run} --json there.json --board pi")).exits(0);
        assert_eq!(desk.findings("there.json"), desk.findings("here.json"));
    }
}

#[test]
fn cells_that_pack_several_values_are_left_to_python() {
    let scratch = Scratch::new();
    let (pixels, packed) = (["7"; 64].join(" "), ["0x1a2b3c"; 64].join(", "));
    for (table, cause) in [
        (format!("{packed}\n{packed}\n"), "0xRRGGBB"),
        (format!("1,{packed}\n0,{packed}\n"), "0xRRGGBB"),
        (
            format!("emotion,pixels,Usage\n0,{pixels},Training\n"),
            "column 2 holds 64 numbers in one cell",
        ),
        (
            format!("0,\"[{}]\"\n", pixels.replace(' ', ", ")),
            "column 2 holds 64 numbers in one cell",
        ),
    ] {
        scratch.write("rows.csv", table);
        scratch.run(&format!("run {MODEL} -d rows.csv")).exits(2).logs(cause).logs(PYTHON);
    }
}

#[test]
fn labels_in_the_names_of_files_are_pointed_out() {
    let scratch = Scratch::new();
    let image = super::image_of(3);
    let says_so = |folder: &str, names: Vec<String>, flags: &str| {
        names.iter().for_each(|name| scratch.write(&format!("{folder}/{name}.png"), &image));
        let outcome = scratch.run(&format!("run {MODEL} -d {folder} {flags}")).exits(0);
        (outcome.stdout + &outcome.stderr).contains("labels are not taken from names")
    };
    assert!(says_so("named", vec!["three.0".into(), "Two_1".into(), "one7".into()], NAMES));
    assert!(says_so("unnamed", (0..20).map(|at| format!("{}_{at}", at % 10)).collect(), ""));
    assert!(!says_so("plain", vec!["three.0".into(), "threefold".into()], NAMES));
    assert!(!says_so("numbered", (0..20).map(|at| format!("image_{at}")).collect(), ""));
}
