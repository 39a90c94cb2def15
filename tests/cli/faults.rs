//! Outputs that cannot be written as asked, and streams that go away.

mod kinds;
mod privacy;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::scratch::Scratch;
use crate::support::Outcome;

const RUN: &str = "run m.onnx -d t.csv";

fn small_job() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("m.onnx", scratch.bytes("models/echo.onnx"));
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0"]);
    scratch
}

#[test]
fn an_unwritable_output_is_found_before_the_model_is_read() {
    let scratch = small_job();
    for flag in ["--json", "--save-outputs", "--validation-file-out", "--inference-times-file"] {
        for path in ["missing/out", "testdata", "new/", "t.csv/out", "/proc/out"] {
            let outcome = scratch.run(&format!("run absent.onnx -d t.csv {flag} {path}"));
            outcome.exits(2).logs(&format!("cannot write {path}"));
        }
    }
}

#[test]
fn an_output_may_be_neither_an_input_nor_another_output() {
    let scratch = small_job();
    scratch.write("v.txt", "2 0");
    scratch.write("names.txt", "x\ny\nz\n");
    symlink("t.csv", scratch.path("link")).unwrap();
    let command = format!("{RUN} --validation-file-in v.txt --class-names names.txt");
    for input in ["m.onnx", "./t.csv", "link", "v.txt", "names.txt"] {
        let before = scratch.bytes(input);
        scratch
            .run(&format!("{command} --json {input}"))
            .exits(2)
            .logs("both an input and an output");
        assert_eq!(scratch.bytes(input), before);
    }
    scratch.run(&format!("{RUN} --json out --save-outputs ./out")).exits(2).logs("two outputs");
}

#[test]
fn links_and_permissions_survive() {
    let scratch = small_job();
    scratch.write("real/old.txt", "");
    fs::set_permissions(scratch.path("real/old.txt"), Permissions::from_mode(0o640)).unwrap();
    for name in ["old.txt", "new.txt"] {
        symlink(format!("real/{name}"), scratch.path(name)).unwrap();
        scratch.run(&format!("{RUN} --validation-file-out {name}")).exits(0);
        assert!(scratch.path(name).is_symlink());
        assert_eq!(scratch.text(&format!("real/{name}")), "2\n0\n");
    }
    let mode = |name| fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("old.txt"), mode("new.txt")), (0o640, mode("t.csv")));
}

#[test]
fn an_output_can_have_standard_output_to_itself() {
    let scratch = small_job();
    let command = format!("{RUN} --validation-file-out /dev/stdout");
    assert_eq!(scratch.run(&command).exits(0).logs("Top-1").stdout, "2\n0\n");
    let json = scratch.run(&format!("{RUN} --json -")).exits(0).logs("Top-1").stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["kind"], "run");
    scratch.run(&format!("{RUN} --json - --html -")).exits(2).logs("two outputs");
    scratch.write("log", "before\n");
    let log = File::options().append(true).open(scratch.path("log")).unwrap();
    Outcome::of(scratch.command(&command).stdout(log)).exits(0);
    assert_eq!(scratch.text("log"), "before\n2\n0\n");
}

#[test]
fn a_full_disk_leaves_every_earlier_file_whole() {
    let scratch = small_job();
    scratch.write_long_table("t.csv", 100);
    scratch.run(&format!("{RUN} -i 1 --json r.json --validation-file-out v.txt")).exits(0);
    let files = || [scratch.text("r.json"), scratch.text("v.txt")];
    let earlier = files();
    let run = scratch.command(&format!("{RUN} --json r.json --validation-file-out v.txt"));
    // Writes fail past 4 KiB: room for the predictions, and not for the record.
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 8; exec \"$@\"", "sh"]);
    limited.arg(run.get_program()).args(run.get_args()).current_dir(scratch.path(""));
    Outcome::of(&mut limited).exits(2).logs("cannot write r.json, past the limit on a file's size");
    assert_eq!(files(), earlier);
    assert!(scratch.files().iter().all(|name| !name.starts_with(".boardcheck")));

    scratch.run(&format!("{RUN} --json /dev/full")).exits(2).logs("cannot write /dev/full");
}

#[test]
fn closed_pipes_change_neither_the_files_nor_the_status() {
    let scratch = small_job();
    scratch.write("wrong.txt", "0 0");
    for (command, status) in [
        (format!("{RUN} --verbose --validation-file-out v.txt"), 0),
        (format!("{RUN} --validation-file-in wrong.txt --json /dev/stdout"), 1),
        (format!("{RUN} -i 0"), 2),
        ("armnn-test -m . --model-file m.onnx -d t.csv".into(), 0),
        ("completions bash".into(), 0),
        ("--help".into(), 0),
    ] {
        let (_, pipe) = std::io::pipe().unwrap();
        let mut command = scratch.command(&command);
        Outcome::of(command.stdout(pipe.try_clone().unwrap()).stderr(pipe)).exits(status);
    }
    assert_eq!(scratch.text("v.txt"), "2\n0\n");
}

#[test]
fn no_color_is_honoured() {
    let scratch = small_job();
    for arguments in ["--help", "run m.onnx -d t.csv -i 9"] {
        let is_coloured = |no_color| {
            let mut command = scratch.command(arguments);
            let outcome = Outcome::of(command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color));
            (outcome.stdout + &outcome.stderr).contains('\x1b')
        };
        assert!(is_coloured("") && !is_coloured("1"), "{arguments}");
    }
}
