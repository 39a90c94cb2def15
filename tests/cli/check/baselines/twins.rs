//! `--accept` on a target of two boards: this machine, whose worker the test changes, and `pi`.

use super::{ACCEPT, CHECK, WORSE, with_worker};
use crate::board::Desk;
use crate::board_server::Machine;

/// `more` follows the keys of the target `npu`.
fn rack(more: &str) -> Desk {
    let desk = Desk::with(with_worker(""), Machine::native());
    let worker = desk.here.path("w");
    let suite = format!(
        "[[test]]\nmodel = 'm.onnx'\ndata = 't.csv'\nbaseline = 'b.json'\nboard-retries = 0\n\
         [target.npu]\nruntime = 'worker:{}'\nboards = ['local', 'pi']\n{more}",
        worker.display()
    );
    desk.here.write("s.toml", suite);
    desk.here.write("m.onnx", desk.here.bytes("models/echo.onnx"));
    desk
}

/// The hash of the model that is accepted for each target, by their names' order.
fn models(desk: &Desk) -> Vec<String> {
    let runs = desk.here.json("b.json")["runs"].clone();
    runs.as_array().unwrap().iter().map(|run| run["model_sha256"].to_string()).collect()
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn no_flag_accepts_a_twin_that_is_worse_and_a_new_board_inherits_the_figures() {
    let desk = rack("max-slowdown = '20%'");
    desk.run(ACCEPT).exits(0);
    let before = desk.here.text("b.json");
    for (file, content, finding) in [
        ("broken", "", "differs from its twin"),
        ("time", "85000", "8.50x slower"),
        ("description", "delegated ADD\n", "which operators"),
    ] {
        desk.here.write(file, content);
        desk.run(WORSE).exits(1).prints(finding);
        assert_eq!(desk.here.text("b.json"), before, "{file}");
        std::fs::remove_file(desk.here.path(file)).unwrap();
    }

    desk.board.introduce("spare", &desk.here);
    desk.here.write("s.toml", desk.here.text("s.toml").replace("'local', 'pi'", "'spare'"));
    desk.run(CHECK).exits(0);
    desk.run(ACCEPT).exits(0);
    assert_eq!(desk.here.json("b.json")["runs"].as_array().unwrap().len(), 1);
    assert_eq!(desk.here.json("b.json")["runs"][0]["boards"][0], "spare");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_dead_board_blocks_nothing_but_a_twin_that_may_be_broken() {
    let desk = rack("[target.cpu]\n[target.remote]\nboards = ['pi']");
    desk.run(ACCEPT).exits(0);
    let (before, old) = (desk.here.text("b.json"), models(&desk)[0].clone());
    desk.board.stop();
    desk.run(ACCEPT).exits(2);
    assert_eq!(desk.here.text("b.json"), before);

    desk.here.write("broken", "");
    desk.run(WORSE).exits(2).prints("4 cases got other scores").prints("its twin pi is down");
    assert_eq!(desk.here.text("b.json"), before);

    let is_old = || models(&desk).iter().map(|model| *model == old).collect::<Vec<_>>();
    desk.here.write("m.onnx", desk.here.bytes("models/echo-int8.onnx"));
    desk.run(WORSE).exits(2).prints("are not those of any other target");
    assert_eq!(is_old(), [false, true, true], "cpu, npu, remote");
    std::fs::remove_file(desk.here.path("broken")).unwrap();
    desk.run(ACCEPT).exits(2);
    assert_eq!(is_old(), [false, false, true]);

    desk.here.write("description", "delegated ADD\n");
    desk.run(ACCEPT).exits(2);
    let placed = desk.here.text("b.json");
    desk.here.write("description", "");
    desk.run(WORSE).exits(2).prints("no longer tells").prints("its twin pi is down");
    assert_eq!(desk.here.text("b.json"), placed);
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_validation_file_takes_no_change_from_a_lone_twin() {
    let desk = rack("");
    let suite =
        desk.here.text("s.toml").replace("baseline = 'b.json'", "validation-file = 'v.txt'");
    desk.here.write("s.toml", suite);
    desk.run(ACCEPT).exits(0);
    desk.board.stop();
    desk.run(ACCEPT).exits(2);
    assert_eq!(desk.here.text("v.txt"), "2\n0\n1\n1\n");
    desk.here.write("broken", "");
    desk.run(WORSE).exits(2).prints("its twin pi is down");
    assert_eq!(desk.here.text("v.txt"), "2\n0\n1\n1\n");
    std::fs::remove_file(desk.here.path("v.txt")).unwrap();
    desk.run(WORSE).exits(2).prints("its twin pi is down");
    assert!(!desk.here.path("v.txt").exists());
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_lone_twin_gives_no_new_answers_without_another_target() {
    let desk = rack("");
    desk.run(ACCEPT).exits(0);
    let before = desk.here.text("b.json");
    desk.board.stop();
    desk.run(ACCEPT).exits(2).prints("0 predictions changed");

    desk.here.write("broken", "");
    desk.here.write("m.onnx", desk.here.bytes("models/echo-int8.onnx"));
    desk.run(WORSE).exits(2).prints("no other target confirms").prints("its twin pi is down");
    assert_eq!(desk.here.text("b.json"), before);
    std::fs::remove_file(desk.here.path("b.json")).unwrap();
    desk.run(WORSE).exits(2).prints("no other target confirms");
    assert!(!desk.here.path("b.json").exists());
}

#[test]
fn a_target_takes_over_from_its_boards_and_keeps_its_figures_through_a_swap_of_runtime() {
    let scratch = with_worker("max-slowdown = '20%'");
    scratch.run(ACCEPT).exits(0);
    let suite = scratch.text("s.toml").replace("backends =", "[target.npu]\nruntime =");
    scratch.write("s.toml", &suite);
    scratch.run(CHECK).exits(0);
    scratch.run(ACCEPT).exits(0);
    let runs = scratch.json("b.json")["runs"].clone();
    assert!(runs[0]["target"] == "npu" && runs[1].is_null(), "{runs}");

    scratch.write("time", "85000");
    scratch.write("s.toml", suite.replace("worker:./w", "worker:env ./w"));
    scratch.run(CHECK).exits(1).prints("8.50x slower");
    scratch.write("s.toml", suite.replace("target.npu", "target.other"));
    scratch.run(CHECK).exits(1).prints("holds no latency of this run");
}
