//! Several releases of one model on a page.

use super::{page, table};
use crate::bench::compare::benchmark;
use crate::scratch::Scratch;

/// The cells at these places of each row below the header.
fn cells(rows: &[String], places: &[usize]) -> Vec<String> {
    let pick = |row: &String| {
        let cells = Vec::from_iter(row.split('|'));
        Vec::from_iter(places.iter().map(|&place| cells[place])).join("|")
    };
    rows[1..].iter().map(pick).collect()
}

#[test]
fn two_models_of_one_name_never_share_a_row() {
    let scratch = Scratch::new();
    benchmark(&scratch, "v1", "int8", "", [1.18; 3]);
    benchmark(&scratch, "v2", "int8", "", [9.92; 3]);
    let mut other = scratch.json("v2.json");
    other["rows"][0]["sha256"] = "0123456789".into();
    scratch.write("v2.json", other.to_string());
    let summary = table(&page(&scratch, "v1.json v2.json"), "summary");
    assert_eq!(cells(&summary, &[0, 5]), ["v1/model.tflite|1.18", "v2/model.tflite|9.92"]);
}

#[test]
fn tagged_results_are_followed_and_each_change_is_marked() {
    let scratch = Scratch::new();
    // They are measured out of order.
    for (tag, form, time) in [("v10", "float", 9.92), ("v1", "int8", 1.17), ("v2", "int8", 1.18)] {
        benchmark(&scratch, tag, form, &format!("--tag {tag}"), [time - 0.01, time, time + 0.01]);
        let scale = if tag == "v10" { "--mean 255 --std 255" } else { "" };
        let data = format!("-d testdata/digits -i 20 {scale}");
        scratch.run(&format!("run {tag}/model.tflite {data} --tag {tag} --json run-{tag}.json"));
    }
    let page = page(&scratch, "v1.json v10.json v2.json run-v1.json run-v10.json run-v2.json");
    let releases = table(&page, "releases");
    assert_eq!(releases[0], "Release|Hash|Accuracy|Latency|Model's memory|Activations|File size");
    assert_eq!(cells(&releases, &[0, 3]), ["v1|1.17 ms", "v2|1.18 ms", "v10|9.92 ms (8.41x)"]);
    for column in [2, 5, 6] {
        let is_marked = cells(&releases, &[column]).into_iter().map(|cell| cell.contains('('));
        assert_eq!(Vec::from_iter(is_marked), [false, false, true], "{releases:?}");
    }
    assert_eq!(page.matches("across releases</figcaption>").count(), 5);
    assert_eq!(cells(&table(&page, "summary"), &[0]), ["model (v1)", "model (v10)", "model (v2)"]);
}
