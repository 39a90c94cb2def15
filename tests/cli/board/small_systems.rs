//! What small systems have: Dropbear, a cache in memory, and little of that.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::Desk;
use crate::board_server::{Daemon, Machine, Server, write_script};
use crate::scratch::{RUN_DIGITS as RUN, Scratch};
use crate::support::Outcome;

const NATIVE: &str = env!("CARGO_BIN_EXE_boardcheck");

fn with_dropbear() -> Desk {
    let (here, board) = (Scratch::new(), Server::start_with(Machine::first(), Daemon::Dropbear));
    board.introduce("pi", &here);
    Desk { here, board }
}

fn project_file(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

#[test]
#[ignore = "needs Dropbear, nss_wrapper and BusyBox"]
fn a_board_with_dropbear_a_ramfs_and_no_tmp_does_every_job() {
    let desk = with_dropbear();
    desk.board.replace("df", "echo none 0 0 0 0% /home");
    desk.agrees(&format!("{RUN} -i 20")).logs("boardcheck to pi");
    desk.run("bench testdata/digits-int8.tflite --repeat 2 --number 1 --board pi").exits(0);
    desk.run("info --board pi").exits(0).prints(desk.board.machine.architecture);
    desk.run("inspect testdata/digits.onnx --board pi").exits(0).prints("tract can run it");
    desk.run("clear-cache --board pi").exits(0);
    desk.board.becomes_idle();
}

#[test]
#[ignore = "needs Dropbear, nss_wrapper and BusyBox"]
fn the_guides_commands_work_without_scp_or_sftp() {
    let desk = with_dropbear();
    desk.board.introduce("board", &desk.here);
    let guide = project_file("docs/boards.md");
    let mut blocks = guide.split("```sh\n").filter_map(|rest| rest.split_once("```"));
    let commands = blocks.find(|(commands, _)| commands.contains("ssh board")).unwrap().0;

    desk.here.write("target/aarch64-unknown-linux-gnu/release/placeholder", "");
    let built = desk.here.path("target/aarch64-unknown-linux-gnu/release/boardcheck");
    std::os::unix::fs::symlink(NATIVE, built).unwrap();
    let ours = ["ssh", "scp", "sftp"]
        .map(|client| format!("{client}() {{ command {client} -F ssh_config \"$@\"; }}\n"));
    let script = format!("#!/bin/sh -e\n{}{commands}", ours.concat());
    write_script(&desk.here.path("guide"), &script);
    Outcome::of(Command::new("./guide").current_dir(desk.here.path(""))).exits(0).prints("Top-1");
}

/// Runs the digit model on four black images with sides of `side` pixels, under `ulimit LIMIT`.
fn run_limited(scratch: &Scratch, limit: &str, side: usize, flags: &str) -> Outcome {
    for name in 0..4 {
        let header = format!("P5 {side} {side} 255\n").into_bytes();
        let pixels = (0..side * side).map(|at| (at * (name + 1) / side / 16) as u8);
        scratch.write(&format!("large/{name}.pgm"), [header, pixels.collect()].concat());
    }
    let run = "run testdata/digits-int8.tflite -d large --json r.json";
    let script = format!("ulimit {limit} && exec \"$0\" {run} {flags}");
    Outcome::of(Command::new("sh").args(["-c", &script, NATIVE]).current_dir(scratch.path("")))
}

#[test]
fn memory_that_runs_out_ends_the_job_with_a_message() {
    let scratch = Scratch::new();
    run_limited(&scratch, "-d 30000", 4000, "--jobs 4").exits(2).logs("out of memory");
}

#[test]
fn the_default_jobs_fit_the_memory() {
    let scratch = Scratch::new();
    run_limited(&scratch, "-d 50000", 2000, "").exits(0);
    assert_eq!(scratch.json("r.json")["settings"]["jobs"], 1);
}

#[test]
fn threads_do_not_use_up_a_limited_address_space() {
    let (scratch, program_kb) = (Scratch::new(), fs::metadata(NATIVE).unwrap().len() / 1024);
    for spare_kb in [90_000, 120_000, 150_000] {
        run_limited(&scratch, &format!("-v {}", program_kb + spare_kb), 2000, "--jobs 4").exits(0);
    }
}

#[test]
fn cross_passes_the_sdk_to_every_target() {
    let settings: toml::Table = project_file("cross.toml").parse().unwrap();
    let targets = settings["target"].as_table().unwrap();
    assert_eq!(targets.len(), 2);
    for target in targets.values() {
        assert!(target["env"]["passthrough"].as_array().unwrap().contains(&"ARMNN_DIR".into()));
    }
}
