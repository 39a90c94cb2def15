//! What files and messages give away, and what a file's name can do to them.

use std::fs;

use crate::runtimes::ECHO_WORKER;
use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::Outcome;

#[test]
fn no_output_names_the_home_folder_and_records_still_find_their_data() {
    let scratch = Scratch::new();
    let home = scratch.path("home/al_ice");
    scratch.write("home/al_ice/p/m.tflite", scratch.bytes("testdata/digits-int8.tflite"));
    scratch.write_image("home/al_ice/p/d/7/black.pgm", &[0]);
    scratch.write("home/al_ice/p/d/7/damaged.png", "no image");
    scratch.write("home/al_ice/p/broken.onnx", "no model");
    let model = home.join("p/m.tflite").display().to_string();
    let data = format!("-d {} --skip-unreadable", home.join("p/d").display());
    let suite = "[defaults]\ndata = 'd'\nskip-unreadable = true\n\
        [[test]]\nmodel = 'm.tflite'\n[[test]]\nmodel = 'broken.onnx'";
    scratch.write("home/al_ice/p/suite.toml", suite);
    let run = |command: &str| Outcome::of(scratch.command(command).env("HOME", &home));

    for (out, stored) in [("out", "~/p/d"), ("home/al_ice/p/out", "../d")] {
        fs::create_dir(scratch.path(out)).unwrap();
        let files = |name: &str| format!("--json {out}/{name}.json --html {out}/{name}.html");
        run(&format!("run {model} {data} {}", files("run"))).exits(0);
        assert_eq!(scratch.json(&format!("{out}/run.json"))["data"]["path"], stored);
        run(&format!("run {model} {data} --cases-csv {out}/run.csv")).exits(0);
        run(&format!("compare {model} {model} {data} {}", files("compare"))).exits(0);
        run(&format!("bench {model} --repeat 1 --number 1 {}", files("bench"))).exits(0);
        let others = format!("--junit {out}/junit.xml --markdown {out}/summary.md");
        run(&format!("check {}/p/suite.toml {} {others}", home.display(), files("check"))).exits(2);
        run(&format!("report {out}/run.json -o {out}/report.html")).exits(0);

        let written: Vec<_> = fs::read_dir(scratch.path(out)).unwrap().flatten().collect();
        assert_eq!(written.len(), 12);
        for file in written {
            let text = fs::read_to_string(file.path()).unwrap().replace('\\', "");
            assert!(!text.contains("al_ice"), "{file:?}");
        }
        assert!(scratch.text(&format!("{out}/report.html")).contains("base64,"));
    }
}

/// Each path below `folder`, followed by its file's content.
fn everything_in(scratch: &Scratch, folder: &str) -> String {
    let entries = walkdir::WalkDir::new(scratch.path(folder)).into_iter().flatten();
    let read = |entry: walkdir::DirEntry| {
        let content = fs::read(entry.path()).unwrap_or_default();
        format!("{} {}\n", entry.path().display(), String::from_utf8_lossy(&content))
    };
    entries.map(read).collect::<String>().replace('\\', "")
}

#[test]
fn arguments_and_options_reach_the_worker_and_no_file() {
    let scratch = Scratch::new();
    let home = scratch.path("home/al_ice");
    // It needs the real values, and tells them when it fails.
    let guard = "[ $2 = --token=T0K3N ] && [ $3 = -pJ01N3D ] && [ $4 = https://al:PA55W0RD@npu ] || exit 3\n";
    scratch.write("home/al_ice/w.sh", [guard, ECHO_WORKER].concat());
    scratch.write("fault", "echo \"$0 $* J01N3D PA55W0RD\" >&2; grep option requests >&2; exit 9");
    scratch.write("description", "note I was given K3Y\n");
    scratch.write("m.npu", "for an NPU");
    scratch.write_table("t.csv", &["1,2,3,2", "3,2,1,1", "1,3,2,1"]);
    fs::create_dir(scratch.path("out")).unwrap();
    let run = |command: &str| Outcome::of(scratch.command(command).env("HOME", &home));
    let [sound, failing] = [99, 1].map(|case| {
        format!(
            "worker:sh {}/w.sh {case} --token=T0K3N -pJ01N3D https://al:PA55W0RD@npu",
            home.display()
        )
    });
    let files = |name: &str| format!("--json out/{name}.json --html out/{name}.html");
    let option = "--compute-option api_key=K3Y --compute-option cores=4";

    run(&format!("run m.npu -d t.csv -c '{sound}' {option} {}", files("run"))).exits(0);
    run(&format!("run m.npu -d t.csv -c '{failing}' {option} --json out/cut.json"))
        .exits(2)
        .logs("--token=hidden-");
    assert!(scratch.path("out/cut.json.unfinished").exists());
    let timed =
        format!("-c '{sound}' -c '{failing}' {option} --repeat 2 --number 2 --csv out/bench.csv");
    run(&format!("bench m.npu {timed} {}", files("bench"))).exits(2);
    assert_eq!(scratch.json("out/bench.json")["rows"][0]["status"], "ok");
    run(&format!("inspect models/echo.onnx -c '{sound}' {option} {}", files("inspect"))).exits(0);
    let test = "[[test]]\nmodel = 'm.npu'\ndata = 't.csv'\ncompute-option = { api_key = 'K3Y' }\n";
    for (name, rest, status) in [
        ("sound", format!("backends = ['{sound}']\nbaseline = 'out/baseline.json'"), 0),
        ("failing", format!("backends = ['{failing}']"), 2),
        ("misspelt", "backends = ['workr:w --token=T0K3N']".into(), 2),
        ("unclosed", "backends = ['worker:w --token=T0K3N]".into(), 2),
    ] {
        scratch.write("s.toml", format!("{test}{rest}"));
        let others =
            format!("--junit out/{name}.xml --markdown out/{name}.md --cases-csv out/{name}.csv");
        run(&format!("check s.toml --accept {} {others} --save-failures out/{name}", files(name)))
            .exits(status);
    }

    assert!(scratch.text("requests").contains("option api_key=K3Y"));
    let written = everything_in(&scratch, "out");
    for secret in ["K3Y", "T0K3N", "J01N3D", "PA55W0RD", "al_ice"] {
        assert_eq!(written.lines().find(|line| line.contains(secret)), None, "{secret}");
    }
    // The digests are the start of what `printf K3Y | sha256sum` gives.
    let runtime = &scratch.json("out/run.json")["backend"];
    assert_eq!(runtime["options"], serde_json::json!({"api_key": "hidden-65101", "cores": "4"}));
    assert!(
        runtime["compute"][0]
            .as_str()
            .unwrap()
            .starts_with("worker:sh ~/w.sh 99 --token=hidden-89080 ")
    );

    let resume = format!("run m.npu -d t.csv -c '{failing}' {option} --json out/cut.json --resume");
    fs::remove_file(scratch.path("fault")).unwrap();
    run(&resume.replace("K3Y", "K4Y")).exits(2).logs("--compute-option");
    run(&resume.replace("@npu", "@npu more")).exits(2).logs("runtime setting");
    run(&resume).exits(0).logs("resuming after 1 of 3");
}

#[test]
fn what_the_user_named_is_stored_as_it_is() {
    let scratch = Scratch::new();
    let name = scratch.path("cat").display().to_string();
    scratch.write("names.txt", format!("{name}\nb\nc\n"));
    scratch.write_table("t.csv", &["3,2,1,0"]);
    let flags = format!("--class-names names.txt --tag {name} --json r.json --cases-csv r.csv");
    scratch.run(&format!("run models/echo.onnx -d t.csv {flags}")).exits(0);
    let record = scratch.json("r.json");
    assert_eq!([&record["classes"]["names"][0], &record["tag"]], [&name, &name]);
    assert_eq!(record["data"]["path"], "t.csv");
    assert!(scratch.text("r.csv").contains(&name));
}

#[test]
fn a_page_can_go_without_pictures() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --html page.html")).exits(0);
    assert!(scratch.text("page.html").contains("base64,"));
    scratch.run(&format!("{RUN_DIGITS} --html page.html --no-pictures")).exits(0);
    let page = scratch.text("page.html");
    assert!(!page.contains("base64,") && !page.contains("No thumbnail"));
}

#[test]
fn a_file_name_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    scratch.write_image("images/a.pgm", &[0]);
    scratch.write("images/b\x1b[2J\u{9b}.png", "no image");
    for command in
        ["run testdata/digits-int8.tflite", "armnn-test -m testdata --model-file digits.onnx"]
    {
        let outcome = scratch.run(&format!("{command} -d images")).logs(r"b\u001b[2J\u009b.png");
        assert!(!(outcome.stdout + &outcome.stderr).contains(['\x1b', '\u{9b}']));
    }
}

#[test]
fn no_part_of_a_long_token_or_of_one_like_a_script_is_shown() {
    let scratch = Scratch::new();
    scratch.write("w.sh", ECHO_WORKER);
    scratch.write("m.npu", "for an NPU");
    scratch.write_table("t.csv", &["1,2,3,2"]);
    let worker = format!("worker:sh w.sh 0 {} --key=T0K3N.js", "T0K3N".repeat(300));
    let test = format!("[[test]]\nmodel = 'm.npu'\ndata = 't.csv'\nbackends = ['{worker}']");
    scratch.write("s.toml", test);
    fs::create_dir(scratch.path("out")).unwrap();
    for fault in [
        r#"echo "denied $2" >&2"#,
        r#"echo "denied $2" >&4"#,
        r#"printf 'denied %65000s' >&2; echo "$2" >&2"#,
    ] {
        scratch.write("fault", format!("{fault}; exit 9"));
        let files = "--json out/j --junit out/x --markdown out/m --html out/h";
        let outcome = scratch.run(&format!("check s.toml {files}")).exits(2).logs("denied");
        let all = everything_in(&scratch, "out") + &outcome.stdout + &outcome.stderr;
        assert!(!all.contains("T0K3N"), "{fault}");
    }
}
