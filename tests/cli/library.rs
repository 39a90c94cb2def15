//! The library gives what the program gives.

use boardcheck::Evaluation;

use crate::scratch::Scratch;

#[test]
fn an_evaluation_equals_the_same_run_of_the_program() {
    let scratch = Scratch::new();
    scratch.write("labels.txt", "3/1605.png 1\n3/1606.png 2\n");
    let flags = "-l labels.txt --label-offset 1 --crop 0.9 --mean 1 --std 250 -i 1";
    scratch.run(&format!("run testdata/digits.onnx -d testdata/digits {flags} --json a")).exits(0);
    let results =
        Evaluation::new(scratch.path("testdata/digits.onnx"), scratch.path("testdata/digits"))
            .labels(scratch.path("labels.txt"))
            .label_offset(1)
            .crop(0.9)
            .mean_and_std(&[1.0], &[250.0])
            .iterations(1)
            .run()
            .unwrap();
    assert_eq!(results.cases().map(|case| case.label).collect::<Vec<_>>(), [Some(2)]);
    results.save(scratch.path("b")).unwrap();
    assert_eq!(scratch.cases("a"), scratch.cases("b"));

    let refusal = results.save(scratch.path("labels.txt")).unwrap_err();
    assert!(refusal.to_string().contains("both an input and an output"));
}
