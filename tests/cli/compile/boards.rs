//! `--compile` under `--board`.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::real::{FLAWED_IREE, INT8, blamed, with_flawed_iree};
use super::{RUN, STEP, calls, with_compiler};
use crate::board::Desk;
use crate::board_server::{Machine, installed, write_script};
use crate::scratch::Scratch;
use crate::support::Outcome;

/// The flags for a worker in the desk's folder, which the board here can see.
fn on_board(desk: &Desk, worker: &str) -> String {
    format!("--board pi -c 'worker:sh {}'", desk.here.path(worker).display())
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn the_step_runs_here_and_its_files_go_to_the_board() {
    let desk = Desk::with(with_compiler(), Machine::first());
    let flags = format!("{} {STEP}", on_board(&desk, "npu.sh"));
    desk.run(&format!("{RUN} {flags}")).exits(0).logs("product and weights");
    desk.run(&format!("inspect models/echo.onnx {flags}")).exits(0).prints("product and weights");
    let bench = format!("bench models/echo.onnx --repeat 1 --number 1 {flags}");
    desk.run(&bench).exits(0).prints("product and weights");
    assert_eq!(calls(&desk.here), 1);

    desk.here.write("cc.sh", "echo pass 7; kill -KILL $$");
    let failed = desk.run(&format!("{RUN} {flags}")).exits(2).logs("SIGKILL").logs("pass 7");
    assert!(!failed.stderr.contains("on pi:"), "{}", failed.stderr);
    desk.board.becomes_idle();
}

#[test]
#[ignore = "needs sshd, BusyBox and IREE"]
fn verify_on_a_board_names_a_fault_that_is_planted_in_irees_compiler() {
    let desk = Desk::with(with_flawed_iree(), Machine::native());
    let flags = format!("{FLAWED_IREE} --board pi --python {}", installed("python3").display());
    desk.run(&format!("verify testdata/digits.onnx {flags} --json v.json")).exits(1);
    assert_eq!(blamed(&desk.here.json("v.json")), json!(["MaxPool"]));
    // The model and its product, but no piece.
    assert_eq!(desk.board.cached("files").len(), 2);
    desk.board.becomes_idle();
}

#[test]
#[ignore = "needs sshd, BusyBox and IREE"]
fn iree_compiles_for_the_boards_architecture() {
    let desk = Desk::with(Scratch::new(), Machine::native());
    let program = format!("#!/bin/sh\nexec {} \"$@\"", env!("CARGO_BIN_EXE_boardcheck"));
    write_script(&desk.here.path("program"), &program);
    let refuser = "echo 'hello 1 w 1' >&4; while read -r word rest <&3; do [ $word != load ] || echo error no >&4; done";
    desk.here.write("w.sh", refuser);
    // ELF's numbers for the two.
    for (machine, number) in [("aarch64", 183), ("armv7l", 40)] {
        desk.board.claim_to_be(machine);
        let flags = format!("{} --board-binary program --compile iree", on_board(&desk, "w.sh"));
        desk.run(&format!("inspect {INT8} {flags}")).exits(0).prints("refuses it: no");
        let is_for_board = |bytes: Vec<u8>| {
            bytes.windows(20).any(|head| head.starts_with(b"\x7fELF") && head[18..] == [number, 0])
        };
        assert!(desk.board.cached("files").iter().flat_map(fs::read).any(is_for_board));
    }
}

#[test]
#[ignore = "needs sshd, BusyBox and Python"]
fn the_binary_of_an_ep_context_model_goes_along() {
    let desk = Desk::with(with_compiler(), Machine::first());
    let write = "from onnx import helper as h, save
x, y = ([h.make_tensor_value_info(name, 1, [1, 3])] for name in 'xy')
node = h.make_node('EPContext', ['x'], ['y'], domain='com.microsoft', embed_mode=0, ep_cache_context='./side')
save(h.make_model(h.make_graph([node], 'g', x, y)), 'context.onnx')";
    Outcome::of(Command::new("python3").args(["-c", write]).current_dir(desk.here.path("")))
        .exits(0);
    let run = format!("run context.onnx -d t.csv {} --json r.json", on_board(&desk, "npu.sh"));
    let hashes = ["binary", "later"].map(|content| {
        desk.here.write("side", content);
        desk.run(&run).exits(0).logs(&format!("and {content}."));
        desk.here.json("r.json")["model"]["sha256"].clone()
    });
    assert_ne!(hashes[0], hashes[1]);
}
