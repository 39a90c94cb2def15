//! `check` on several boards.

mod drops;
mod nights;
pub mod rack;
mod twins;

use std::thread;

use crate::board::Desk;
use crate::board_server::wait_until;

const SUITE: &str = "\
[defaults]
model = 'testdata/digits-int8.tflite'
data = 'testdata/digits'
sample = 20

[[test]]
name = 'exact'
boards = ['local', 'pi', 'other']
validation-file = 'baseline.txt'
reference = 'testdata/digits-int8.tflite'
exact = true

[[test]]
name = 'costly'
boards = 'other'
max-latency-ms = 1e-9
max-memory-mb = 1e9
";

#[test]
#[ignore = "needs sshd and BusyBox"]
fn boards_work_at_the_same_time_and_one_that_is_down_stops_no_other() {
    let desk = Desk::new();
    let other = desk.add_board("other");
    desk.here.write("suite.toml", SUITE);

    // Neither board gets past its first test until both are in the middle of it.
    let boards = [&desk.board, &other];
    boards.iter().for_each(|board| board.hold());
    let accepted = thread::scope(|scope| {
        let check = scope
            .spawn(|| desk.run("check suite.toml --accept --junit junit.xml --board-timeout 600"));
        let both_run = || boards.iter().all(|board| board.is_held());
        wait_until("both boards are at work", || both_run() || check.is_finished());
        let ran_together = both_run();
        boards.iter().for_each(|board| board.release());
        let outcome = check.join().unwrap();
        assert!(ran_together, "{outcome:?}");
        outcome
    });
    accepted.exits(1).prints("3 passed, 1 failed").prints("ms is above the maximum");
    assert!(desk.here.text("junit.xml").contains("MB is within the maximum"));
    let right = desk.here.text("testdata/digits-validation.txt");
    let baseline = desk.here.text("baseline.txt");
    let sampled = Vec::from_iter(baseline.lines().zip(right.lines()).filter(|pair| pair.0 != "-1"));
    assert_eq!(sampled.len(), 20);
    assert!(sampled.iter().all(|(written, right)| written == right), "{sampled:?}");

    other.stop();
    let wrong = baseline.replacen('0', "7", 1);
    desk.here.write("baseline.txt", &wrong);
    desk.run("check suite.toml --accept --board-wait 0")
        .exits(2)
        .prints("2 passed, 0 failed, 2 could not be done")
        .prints("cannot connect to other")
        .prints("takes nothing from a board that is down");
    assert_eq!(desk.here.text("baseline.txt"), baseline);
    desk.here.write("baseline.txt", &wrong);
    desk.run("check suite.toml --only exact --board-wait 0")
        .exits(2)
        .prints("0 passed, 2 failed, 1 could not");
    boards.iter().for_each(|board| board.becomes_idle());
}
