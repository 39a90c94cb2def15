//! `--compute serial:` against Cortex-M4 firmware, over its UART, on a board that QEMU emulates.

use std::process::Command;

use crate::board::Desk;
use crate::board_server::Machine;
use crate::scratch::Scratch;
use crate::serial_bench::{Cable, DIGITS, SERIAL, agrees_on_the_digits, source};
use crate::support::Outcome;

/// A board that holds `model`, behind a cable with `faults`. `./flash` builds and flashes it.
fn board(scratch: &Scratch, faults: &str, [model, settings]: [&str; 2]) -> Cable {
    std::os::unix::fs::symlink(source("tests/firmware"), scratch.path("firmware")).unwrap();
    let mut flash = Command::new(source("tests/firmware/flash"));
    Outcome::of(flash.args([model, settings]).current_dir(scratch.path(""))).exits(0);
    let qemu = std::env::var("BOARDCHECK_QEMU_SYSTEM_ARM").unwrap_or("qemu-system-arm".into());
    Outcome::of(Command::new(&qemu).arg("--version")).exits(0);
    let machine = "-M mps2-an386 -nodefaults -display none -serial stdio -kernel firmware.elf";
    // It warns that its network card is connected to nothing.
    let quiet = format!("exec \"$0\" {machine} 2>qemu.log");
    Cable::to(scratch, faults, &["sh", "-c", &quiet, &qemu])
}

#[test]
#[ignore = "needs QEMU and a compiler for Cortex-M"]
fn it_agrees_with_the_engine_on_the_digits() {
    let scratch = Scratch::new();
    let _board = board(&scratch, "", [DIGITS, ""]);
    let outcome = agrees_on_the_digits(&scratch);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    let other =
        scratch.run(&format!("run testdata/digits-float.tflite -d testdata/digits {SERIAL}"));
    other.exits(2).logs("holds another model: it has 7176 bytes");
}

#[test]
#[ignore = "needs QEMU and a compiler for Cortex-M"]
fn it_agrees_with_bytes_dropped_and_log_lines_mixed_in() {
    let scratch = Scratch::new();
    let cable =
        board(&scratch, "seed=1 drop=300 flip=2000 log=150", [DIGITS, "chatter=1 buffer=64"]);
    agrees_on_the_digits(&scratch);
    assert!(cable.unplug().faults > 100);
}

#[test]
#[ignore = "needs QEMU and a compiler for Cortex-M"]
fn it_agrees_after_it_resets_itself_and_after_a_power_cut() {
    let scratch = Scratch::new();
    let _board = board(&scratch, "reset=12000", [DIGITS, "crash_on=100"]);
    let outcome = agrees_on_the_digits(&scratch);
    outcome.logs("restarted, so the input is sent again").logs("HardFault").logs("2 times in all");
}

#[test]
#[ignore = "needs QEMU and a compiler for Cortex-M"]
fn verify_builds_and_flashes_each_piece_and_names_a_planted_fault() {
    let scratch = Scratch::new();
    let _board = board(&scratch, "", ["testdata/digits-float.tflite", ""]);
    let verify = |flash: &str| {
        scratch.run(&format!("verify {DIGITS} {SERIAL} --json v.json --compile '{flash}'"))
    };
    verify("firmware/flash {model}").exits(0);
    assert_eq!(scratch.json("v.json")["verdict"], "exact");

    verify("firmware/flash {model} narrow_pool=1").exits(1);
    let faults = scratch.json("v.json")["faults"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(faults.iter().map(|fault| &fault["kind"])), ["MAX_POOL_2D"]);

    scratch.write("stale", format!("exec firmware/flash {DIGITS}"));
    verify("sh stale {model}").exits(2).logs("holds another model");
    scratch.run(&format!("verify {DIGITS} {SERIAL}")).exits(2).logs("give a --compile command");

    let loses_probe = r#"echo >>calls; [ $(wc -l <calls) -le 2 ] && exec firmware/flash "$1"; echo no probe; exit 1"#;
    scratch.write("fragile", loses_probe);
    verify("sh fragile {model}").exits(2).logs("no longer flashes").logs("no probe");
}

#[test]
#[ignore = "needs QEMU, a compiler for Cortex-M and sshd"]
fn it_may_be_plugged_into_a_board() {
    // QEMU does not pass on the calls that set any baud rate.
    let desk = Desk::with(Scratch::new(), Machine::native());
    let _board = board(&desk.here, "reset=9000", [DIGITS, ""]);
    let port = desk.here.path("port");
    let on_board = format!("-d testdata/digits --board pi -c serial:{}", port.display());
    let gate = "--validation-file-in testdata/digits-validation.txt";
    desk.run(&format!("run {DIGITS} {on_board} {gate}"))
        .exits(0)
        .prints("96.00%")
        .logs("restarted");
    let other = desk.run(&format!("run testdata/digits-float.tflite {on_board}"));
    other.exits(2).logs("holds another model");
}

#[test]
#[ignore = "needs a compiler for Cortex-M"]
fn the_c_file_is_strict_c99_and_cpp_and_calls_no_library() {
    let scratch = Scratch::new();
    let object = scratch.path("boardcheck.o");
    let strict = "-mcpu=cortex-m0 -Os -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror -c";
    for language in ["-std=c99", "-xc++ -std=c++11 -fno-exceptions"] {
        let mut cc = Command::new("arm-none-eabi-gcc");
        cc.args(format!("{language} {strict}").split(' ')).arg(source("firmware/boardcheck.c"));
        Outcome::of(cc.arg("-o").arg(&object)).exits(0);
        let needed = Outcome::of(Command::new("arm-none-eabi-nm").arg("-u").arg(&object)).exits(0);
        // Names with two underscores are the compiler's own.
        assert!(needed.stdout.lines().all(|line| line.contains(" __")), "{}", needed.stdout);
    }
}
