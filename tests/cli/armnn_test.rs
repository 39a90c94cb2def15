//! `armnn-test`: the interface of Arm NN's test programs, without their faults.

use crate::scratch::Scratch;

const MNIST: &str = "armnn-test OnnxMnist-Armnn -m models -d mnist";
const MOBILENET: &str = "armnn-test OnnxMobileNet-Armnn -m models -d pets";

/// Eight MNIST cases, for a model whose scores are the first ten pixels. Case n is predicted as n.
fn mnist(labels: [u8; 8]) -> Scratch {
    let scratch = Scratch::new();
    let header =
        |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let mut pixels = vec![0; 8 * 784];
    (0..8).for_each(|id| pixels[id * 784 + id] = 255);
    pixels[1..6].copy_from_slice(&[51, 102, 51, 0, 204]);
    scratch.write("mnist/t10k-images.idx3-ubyte", [header(&[2051, 8, 28, 28]), pixels].concat());
    scratch.write("mnist/t10k-labels.idx1-ubyte", [header(&[2049, 8]), labels.into()].concat());
    scratch
}

const TRUE_LABELS: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// For a model that takes red for a dog, green for a cat and blue for a shark.
fn pets() -> Scratch {
    let scratch = Scratch::new();
    scratch.write_image("pets/Dog.jpg", &[255, 0, 0]);
    scratch.write_image("pets/Cat.jpg", &[0, 255, 0]);
    scratch.write_image("pets/shark.jpg", &[0, 0, 255]);
    scratch
}

#[test]
fn default_cases_pass_with_the_known_log_lines() {
    let outcome = mnist(TRUE_LABELS).run(MNIST).exits(0);
    assert_eq!(outcome.stdout.matches("Info: = Prediction values for test #").count(), 5);
    outcome
        .prints("Info: Running on tract")
        .prints("Info: Total time for 5 test cases: 0.")
        .prints("Info: Average time per test case: ")
        .prints("Info: Overall accuracy: 1.000\n");
}

#[test]
fn a_miss_fails_default_cases_and_only_lowers_the_accuracy_of_iterations() {
    let scratch = mnist([0, 9, 2, 3, 4, 5, 6, 7]);
    scratch
        .run(&format!("{MNIST} -i 0 --validation-file-out v.txt"))
        .exits(1)
        .prints("Error: Prediction for test case 1 (1) is incorrect (should be 9)\n")
        .prints("test #4")
        .prints("Error: One or more test cases failed\n");
    assert!(scratch.files().is_empty());
    let outcome = scratch.run(&format!("{MNIST} -i 8 --inference-times-file t.txt")).exits(0);
    assert!(!outcome.prints("Info: Overall accuracy: 0.875\n").stdout.contains("Error"));
    assert_eq!(scratch.text("t.txt").lines().count(), 8);
}

#[test]
fn a_validation_mismatch_fails_both_modes() {
    let scratch = mnist(TRUE_LABELS);
    scratch.write("v.txt", "0 1 7 3 4");
    for iterations in [0, 3] {
        scratch.run(&format!("{MNIST} -i {iterations} --validation-file-in v.txt")).exits(1).prints(
            "Error: Prediction for test case 2 (2) doesn't match the prediction in the validation file (7)\n",
        );
    }
}

#[test]
fn image_lists_wrap_around_and_mnist_does_not() {
    let scratch = pets();
    scratch.run(MOBILENET).exits(0).prints("Total time for 3 test cases").prints(", armnn,");
    scratch.run(&format!("{MOBILENET} -i 5 --validation-file-out v.txt")).exits(0);
    assert_eq!(scratch.text("v.txt"), "208\n281\n2\n208\n281\n");
    mnist(TRUE_LABELS).run(&format!("{MNIST} -i 9")).exits(1).prints("the data has only 8");
}

#[test]
fn a_labels_file_gives_the_default_cases() {
    let scratch = pets();
    scratch.write("labels.txt", "shark.jpg 2\nDog.jpg 281\n");
    let outcome = scratch.run(&format!("{MOBILENET} -l labels.txt")).exits(1);
    outcome.prints("test case 1 (208) is incorrect (should be 281)").prints("for 2 test cases");
}

#[test]
fn flags_are_taken_in_the_forms_of_every_version() {
    let scratch = mnist(TRUE_LABELS);
    scratch.write("m/mnist_onnx.onnx", scratch.bytes("models/mnist_onnx.onnx"));
    let command = "armnn-test OnnxMnist-Armnn --model-dir m --data-dir mnist";
    scratch.run(&format!("{command} -e 0 -v 0 --fp16-turbo-mode 0 -c tract tract")).exits(0);
    assert!(!scratch.path("m/mnist_onnx.dot").exists());
    for flags in ["-e 1 -v 1 -c 'tract tract'", "-e -v -c tract,tract"] {
        scratch.run(&format!("{command} {flags}")).exits(0);
        std::fs::remove_file(scratch.path("m/mnist_onnx.dot")).unwrap();
    }
}

#[test]
fn every_failure_exits_with_1() {
    let scratch = Scratch::new();
    scratch.run("armnn-test OnnxMnist -m models -d .").exits(1).prints("mean 'OnnxMnist-Armnn'?");
    scratch.run("armnn-test -m models -d .").exits(1).prints("give --model-file");
    scratch.run("armnn-test OnnxMnist-Armnn").exits(1).logs("--model-dir");
    let outcome = scratch.run("armnn-test TfLiteMnasNet-Armnn -m models -d .");
    outcome.exits(1).prints("Error: ").prints("mnasnet_1.3_224.tflite");
}

#[test]
fn ranks_are_the_runners_up_and_equal_scores_stay_apart() {
    let ranks = [(0, 1.0), (5, 0.8), (2, 0.4), (1, 0.2), (3, 0.2)];
    let lines = (1..).zip(ranks).map(|(rank, (class, value))| {
        format!("Info: Top({rank}) prediction is {class} with value: {value}\n")
    });
    mnist(TRUE_LABELS).run(&format!("{MNIST} -i 1")).exits(0).prints(&lines.collect::<String>());
}

#[test]
fn int8_outputs_are_dequantized() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["0.5,2.75,1,1"]);
    let command = "armnn-test -m models --model-file echo-int8.onnx -d t.csv --save-outputs o.npy";
    scratch.run(command).exits(0).prints("Top(1) prediction is 1 with value: 2.75\n");
    assert_eq!(scratch.array::<i8>("o.npy").1, [-98, -89, -96]);
}

#[test]
fn a_short_or_wordy_validation_file_is_an_error() {
    let scratch = mnist(TRUE_LABELS);
    for (content, message) in [("0\n1\n2\n3\n", "too short"), ("0 1 x 3 4", "is not a number")] {
        scratch.write("v.txt", content);
        let outcome = scratch.run(&format!("{MNIST} --validation-file-in v.txt"));
        assert!(!outcome.exits(1).prints(message).stdout.contains("test #0"));
    }
}

#[test]
fn a_validation_file_for_scattered_ids_reads_back() {
    let scratch = mnist(TRUE_LABELS);
    scratch.run(&format!("{MNIST} --cases 1,4,7 --validation-file-out v.txt")).exits(0);
    assert_eq!(scratch.text("v.txt"), "-1\n1\n-1\n-1\n4\n-1\n-1\n7\n");
    scratch.run(&format!("{MNIST} --cases 1,4,7 --validation-file-in v.txt")).exits(0);
}

#[test]
fn grey_images_stay_grey() {
    let scratch = pets();
    scratch.write_image("pets/Dog.jpg", &[200]);
    scratch.write_image("pets/Cat.jpg", &[200, 200, 200]);
    scratch.run(&format!("{MOBILENET} -i 2 --json r.json")).exits(0);
    let cases = scratch.cases("r.json");
    assert_eq!(cases[0]["input_hash"], cases[1]["input_hash"]);
}

#[test]
fn zero_cases_are_an_error_and_not_an_accuracy() {
    let scratch = pets();
    scratch.write("labels.txt", "");
    let outcome = scratch.run(&format!("{MOBILENET} -l labels.txt")).exits(1).prints("Error: ");
    assert!(!outcome.stdout.contains("Overall accuracy"));
}

#[test]
fn a_range_and_an_exclude_list_keep_each_image_with_its_label() {
    let scratch = pets();
    scratch.write_image("pets/tiger.jpg", &[0, 255, 0]);
    let names = (0..282).map(|class| match class {
        2 => "2:great white, shark\n".into(),
        208 => "208:dog, retriever\n".into(),
        281 => "281:tabby, cat\n".into(),
        _ => format!("{class}:thing {class}\n"),
    });
    scratch.write("names.txt", names.collect::<String>());
    scratch.write("truth.txt", "cat\nretriever\nshark\ntabby\n");
    scratch.write("exclude.txt", "3\n");
    let files = "-l truth.txt --class-names names.txt --exclude-list exclude.txt --range 2:4";
    let command = format!("run models/mobilenetv2-1.0.onnx -d pets {files} --json r.json");
    scratch.run(&command).exits(0).prints("Top-4 accuracy");
    let record = scratch.json("r.json");
    assert_eq!(
        [&record["cases"][0]["name"], &record["cases"][1]["name"]],
        ["Dog.jpg", "tiger.jpg"]
    );
    assert_eq!(record["summary"]["top_k_correct"], serde_json::json!([2, 2, 2, 2, 2]));
}
