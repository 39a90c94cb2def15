//! Inputs for a device that runs no Linux, and the scores that come back.

use npyz::{AutoSerialize, WriterBuilder};

use crate::scratch::{RUN_DIGITS, Scratch};

const MODEL: &str = "testdata/digits-int8.tflite";
const DATA: &str = "-d testdata/digits";

fn write_array<T: AutoSerialize + Copy>(scratch: &Scratch, name: &str, values: &[T]) {
    let mut bytes = Vec::new();
    let options =
        npyz::WriteOptions::<T>::new().default_dtype().shape(&[values.len() as u64 / 10, 10]);
    let mut array = options.writer(&mut bytes).begin_nd().unwrap();
    array.extend(values.iter().copied()).unwrap();
    array.finish().unwrap();
    scratch.write(name, bytes);
}

/// A folder with the engine's scores in `device.npy`, and those scores.
fn with_scores() -> (Scratch, Vec<i8>) {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --save-outputs device.npy --json engine.json")).exits(0);
    let scores = scratch.array("device.npy").1;
    (scratch, scores)
}

/// The sample model ends in a softmax.
fn dequantized(scores: &[i8]) -> Vec<f32> {
    scores.iter().map(|&score| (f32::from(score) + 128.0) / 256.0).collect()
}

#[test]
fn the_same_scores_are_exact_in_every_form_and_one_step_is_not() {
    let (scratch, mut scores) = with_scores();
    let real = dequantized(&scores);
    write_array(&scratch, "real.npy", &real);
    write_array(&scratch, "wide.npy", &Vec::from_iter(scores.iter().map(|&one| i64::from(one))));
    write_array(&scratch, "logged.npy", &Vec::from_iter(scores.iter().map(|&one| f64::from(one))));
    for (case, (raw, real)) in scores.chunks(10).zip(real.chunks(10)).enumerate() {
        scratch.write(&format!("raw/out{case}.bin"), bytemuck::cast_slice(raw));
        scratch.write(&format!("vendor/Result_{case}/Softmax:0.raw"), bytemuck::cast_slice(real));
    }
    scratch.write("vendor/execution_metadata.yaml", "inferences: 200");
    for form in ["device.npy", "real.npy", "wide.npy", "logged.npy", "raw", "vendor/"] {
        scratch.run(&format!("compare {MODEL} {form} {DATA} --exact")).exits(0);
    }
    scratch.run(&format!("compare device.npy {MODEL} {DATA} --exact")).exits(0);
    scratch.run("compare engine.json raw --exact").exits(0);

    scores[1234] ^= 1;
    write_array(&scratch, "off.npy", &scores);
    write_array(&scratch, "between.npy", &Vec::from_iter(real.iter().map(|one| one + 0.001)));
    for form in ["off.npy", "between.npy"] {
        scratch.run(&format!("compare {MODEL} {form} {DATA} --exact")).exits(1);
        scratch.run(&format!("compare {MODEL} {form} {DATA} --min-agreement 1")).exits(0);
    }
}

#[test]
fn run_judges_scores_against_labels_and_makes_up_no_latency() {
    let (scratch, _) = with_scores();
    for run in
        [format!("{RUN_DIGITS} --compute scores:device.npy"), format!("run device.npy {DATA}")]
    {
        let outcome =
            scratch.run(&format!("{run} --min-accuracy 0.96 --json r.json --html r.html"));
        assert!(!outcome.exits(0).prints("96.00%").stdout.contains(" ms"));
        assert!(scratch.json("r.json")["summary"]["latency_ms"].is_null());
        scratch.run(&format!("{run} --min-accuracy 0.97")).exits(1);
        scratch.run(&format!("{run} --save-outputs device.npy")).exits(2);
    }
}

#[test]
fn scores_may_cover_just_the_chosen_cases() {
    let (scratch, scores) = with_scores();
    write_array(&scratch, "part.npy", &scores[500..600]);
    scratch.run(&format!("compare {MODEL} part.npy {DATA} --cases 50-59 --exact")).exits(0);
    scratch.run(&format!("compare {MODEL} device.npy {DATA} --cases 50-59 --exact")).exits(0);
    scratch.run(&format!("compare {MODEL} part.npy {DATA}")).exits(2).logs("scores for 10 cases");
}

#[test]
fn scores_that_could_be_misread_are_refused() {
    let (scratch, scores) = with_scores();
    let refused = |form: &str| scratch.run(&format!("compare {MODEL} {form} {DATA} -i 3")).exits(2);
    write_array(&scratch, "unsigned.npy", bytemuck::cast_slice::<i8, u8>(&scores));
    refused("unsigned.npy").logs("unsigned.npy").logs("holds uint8 values");
    for (folder, names, cause) in [
        ("named", ["cat.raw", "dog.raw", "eel.raw"], "order of its files"),
        ("mixed", ["a1.raw", "a2.raw", "b1.raw"], "order of its files"),
        ("gap", ["0.raw", "1.raw", "3.raw"], "no file with the number 2"),
    ] {
        names.iter().for_each(|name| scratch.write(&format!("{folder}/{name}"), [0; 10]));
        refused(folder).logs(cause);
    }
    scratch.write("gap/3.raw", [0; 9]);
    refused("gap").logs("3.raw");
    scratch.run(&format!("bench {MODEL} --compute scores:device.npy")).exits(2);
}

#[test]
fn files_that_are_named_after_their_cases_are_paired_by_name() {
    let (scratch, scores) = with_scores();
    // In text order `shot10` comes second, so the numbers are not the cases' places.
    let cases = scratch.cases("engine.json");
    let picked = || (0..12).map(|number| (number, number * 17));
    for (number, case) in picked() {
        let image =
            scratch.bytes(&format!("testdata/digits/{}", cases[case]["name"].as_str().unwrap()));
        scratch.write(&format!("shots/shot{number}.png"), &image);
        scratch.write(&format!("bare/{number}.png"), &image);
    }
    let compare = |data: &str, folder: &str, pattern: &str| {
        for (number, case) in picked() {
            let name = format!("{folder}/{}", pattern.replace('#', &number.to_string()));
            scratch.write(&name, bytemuck::cast_slice(&scores[case * 10..][..10]));
        }
        scratch.run(&format!("compare {MODEL} {folder} -d {data} --exact"))
    };
    compare("shots", "a", "shot#.raw").exits(0);
    compare("shots", "b", "Shot#.png.bin").exits(0);
    compare("shots", "c", "shot#/output_0.raw").exits(0);
    compare("shots --cases 3-5", "d", "npu_shot#_out.raw").exits(0);
    compare("bare", "e", "#.raw").exits(0);
    compare("shots", "f", "out#.raw").exits(2).logs("may be a case's place");
    compare("shots", "a", "shot#.bin").exits(2).logs("two files are named after");
    std::fs::remove_file(scratch.path("e/11.raw")).unwrap();
    let again = format!("compare {MODEL} e -d bare");
    scratch.run(&again).exits(2).logs("no file is named after 11.png");
    scratch.write("e/12.raw", [0; 10]);
    scratch.run(&again).exits(2).logs("12.raw is named after no case");
}

#[test]
fn saved_inputs_are_the_tensors_that_the_model_gets() {
    let (scratch, scores) = with_scores();
    scratch.run(&format!("{RUN_DIGITS} --save-inputs inputs.npy")).exits(0);
    let (shape, inputs) = scratch.array::<i8>("inputs.npy");
    assert_eq!(shape, [200, 8, 8, 1]);
    scratch.run(&format!("run {MODEL} -d inputs.npy --save-outputs again.npy")).exits(0);
    assert_eq!(scratch.array::<i8>("again.npy").1, scores);

    scratch.run(&format!("{RUN_DIGITS} --save-inputs raw/")).exits(0);
    // A second run leaves none of the first one's files.
    scratch.run(&format!("{RUN_DIGITS} --save-inputs raw --cases 7,120")).exits(0);
    assert_eq!(scratch.text("raw/input_list.txt"), "000007.raw\n000120.raw\n");
    assert_eq!(std::fs::read_dir(scratch.path("raw")).unwrap().count(), 4);
    assert_eq!(
        scratch.bytes("raw/000120.raw"),
        bytemuck::cast_slice::<i8, u8>(&inputs[120 * 64..][..64])
    );

    let onto_its_data = format!("run {MODEL} -d raw --raw-type int8 --save-inputs raw -i 1");
    scratch.run(&onto_its_data).exits(2).logs("both an input and an output");
    assert!(scratch.path("raw/000120.raw").exists());

    scratch.write("mine/notes.raw", "keep");
    scratch.run(&format!("{RUN_DIGITS} --save-inputs mine/")).exits(2).logs("holds other files");
    scratch.run(&format!("run {MODEL} -d inputs.npy --save-inputs inputs.npy")).exits(2);
}

/// The sample model as `m.tflite`, with another hash for each `version`.
fn retrain(scratch: &Scratch, version: u8) {
    scratch.write("m.tflite", [scratch.bytes(MODEL), vec![version; 4]].concat());
}

#[test]
fn scores_serve_only_the_model_and_the_inputs_that_they_were_made_for() {
    let (scratch, mut scores) = with_scores();
    let commands = |name: &str| {
        [
            format!("run m.tflite {DATA} --compute scores:{name} --min-accuracy 0.9"),
            format!("compare m.tflite {name} {DATA} --min-agreement 0.9"),
        ]
    };
    retrain(&scratch, 0);
    scratch.run(&commands("device.npy")[1]).exits(2).logs("made for another model");
    for (version, command) in (1..).zip(commands("night.npy")) {
        scores[0] ^= version;
        write_array(&scratch, "night.npy", &scores);
        scratch.run(&command).exits(0);
        scratch.run(&command).exits(0);
        let other = format!("{command} --normalize signed");
        scratch.run(&other).exits(2).logs("made for other input tensors");
        retrain(&scratch, version as u8);
        scratch.run(&command).exits(2).logs("made for another model");
    }
}

#[test]
fn new_scores_are_held_to_the_inputs_that_were_saved_beside_them() {
    let (scratch, scores) = with_scores();
    retrain(&scratch, 0);
    scratch.run(&format!("run m.tflite {DATA} --save-inputs inputs/")).exits(0);
    write_array(&scratch, "night.npy", &scores);
    let run = format!("run m.tflite {DATA} --compute scores:night.npy --min-accuracy 0.9");
    scratch.run(&format!("{run} --normalize signed")).exits(2).logs("were saved for another");
    retrain(&scratch, 1);
    scratch.run(&run).exits(2).logs("/inputs, beside").logs("were saved for another");
    write_array(&scratch, "night.npy", &scores);
    scratch.run(&run).exits(0);
}

#[test]
fn inputs_that_were_saved_for_one_model_say_nothing_of_another() {
    let (scratch, scores) = with_scores();
    scratch.run(&format!("{RUN_DIGITS} --save-inputs inputs/")).exits(0);
    write_array(&scratch, "real.npy", &dequantized(&scores));
    let run = format!("run testdata/digits-float.tflite {DATA} --compute scores:real.npy");
    scratch.run(&format!("{run} --min-accuracy 0.9")).exits(0);
}

#[test]
fn scores_are_not_paired_with_as_many_other_cases() {
    let scratch = Scratch::new();
    let run = format!("run testdata/digits-int8.tflite {DATA} --cases");
    scratch.run(&format!("{run} 0,1 --save-inputs in.npy --save-outputs out.npy")).exits(0);
    scratch.write("device.npy", scratch.bytes("out.npy"));
    scratch.run(&format!("{run} 50,51 -c scores:device.npy")).exits(2).logs("for other cases");
    scratch.run(&format!("{run} 0,1 -c scores:device.npy")).exits(0);
}

#[test]
fn scores_are_not_tied_to_a_model_that_they_borrow() {
    let (scratch, scores) = with_scores();
    retrain(&scratch, 0);
    write_array(&scratch, "real.npy", &dequantized(&scores));
    let borrowing = format!("compare testdata/digits-float.tflite real.npy {DATA} --max-drop 5%");
    let own = format!("run m.tflite {DATA} --compute scores:real.npy --min-accuracy 0.9");
    for command in
        [&borrowing, &format!("compare m.tflite real.npy {DATA} --exact"), &own, &borrowing]
    {
        scratch.run(command).exits(0);
    }
    retrain(&scratch, 1);
    scratch.run(&own).exits(2).logs("made for another model");
}

#[test]
fn a_baseline_knows_last_nights_scores_without_a_receipt() {
    let (scratch, mut scores) = with_scores();
    let test = "model = 'm.tflite'\ndata = 'testdata/digits'\nbaseline = 'b.json'";
    scratch.write("suite.toml", format!("[[test]]\n{test}\nbackends = ['scores:night.npy']"));
    retrain(&scratch, 0);
    write_array(&scratch, "night.npy", &scores);
    scratch.run("check suite.toml --accept").exits(0);
    retrain(&scratch, 1);
    scratch.run("check suite.toml").exits(2).prints("made for another model");
    std::fs::remove_file(scratch.path(".night.npy.boardcheck")).unwrap();
    for flags in ["", "--accept"] {
        scratch.run(&format!("check suite.toml {flags}")).exits(1).prints("run the device again");
    }
    scores[0] ^= 1;
    write_array(&scratch, "night.npy", &scores);
    scratch.run("check suite.toml").exits(0);
}
