//! Several boards, over OpenSSH and Dropbear by turns.

use std::fs;
use std::ops::Index;
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::board_server::{Daemon, Machine, Server, wait_until};
use crate::scratch::Scratch;
use crate::support::Outcome;

/// A folder to work in, and boards by their names.
pub struct Rack {
    pub here: Scratch,
    boards: Vec<(String, Server)>,
}

impl Rack {
    /// The boards can run this machine's libraries.
    pub fn new(names: &[&str]) -> Self {
        Self::of(names.iter().map(|&name| (name, Machine::native())))
    }

    pub fn of<'a>(machines: impl IntoIterator<Item = (&'a str, Machine)>) -> Self {
        let here = Scratch::new();
        let daemons = [Daemon::OpenSsh, Daemon::Dropbear].into_iter().cycle();
        let start = |((name, machine), daemon): ((&str, _), _)| {
            let board = Server::start_with(machine, daemon);
            board.introduce(name, &here);
            (name.to_owned(), board)
        };
        let boards = machines.into_iter().zip(daemons).map(start).collect();
        // OpenSSH's default key exchange would take more time than most jobs.
        let config = here.text("ssh_config") + "Host *\nKexAlgorithms curve25519-sha256\n";
        here.write("ssh_config", config);
        Self { here, boards }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.here.command(arguments);
        command.env("BOARDCHECK_SSH", "ssh -F ssh_config");
        command.env("XDG_DATA_HOME", self.here.path("share"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs `arguments`, and does `mishap` as soon as `is_due`.
    #[track_caller]
    pub fn run_and(
        &self,
        arguments: &str,
        is_due: impl Fn() -> bool,
        mishap: impl FnOnce(),
    ) -> Outcome {
        thread::scope(|scope| {
            let run = scope.spawn(|| self.run(arguments));
            wait_until("the mishap is due", || is_due() || run.is_finished());
            let has_ended = run.is_finished();
            if !has_ended {
                mishap();
            }
            let outcome = run.join().unwrap();
            assert!(!has_ended, "the mishap was never due: {outcome:?}");
            outcome
        })
    }

    /// Runs `arguments`, and does `mishap` to the board `name` in the middle of its first run.
    #[track_caller]
    pub fn run_and_midway(
        &self,
        arguments: &str,
        name: &str,
        mishap: impl FnOnce(&Server),
    ) -> Outcome {
        let board = &self[name];
        board.hold();
        self.run_and(arguments, || board.is_held(), || mishap(board))
    }

    /// The keys of a target that runs LiteRT with the test delegate, which this builds.
    pub fn delegate_keys(&self) -> String {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/delegate/delegate.c");
        let (delegate, mut compiler) = (self.here.path("delegate.so"), Command::new("cc"));
        compiler.args(["-O2", "-shared", "-fPIC", source, "-lm", "-o"]).arg(&delegate);
        Outcome::of(&mut compiler).exits(0);
        format!(
            "runtime = 'litert:{}'\nruntime-library = '{}/{}'\ncompute-option.file = 'faults'\n",
            delegate.display(),
            crate::libraries::variable("BOARDCHECK_LIBRARIES"),
            std::env::consts::ARCH
        )
    }

    /// Gives that delegate `faults` on one board, from its next load on.
    pub fn plant(&self, name: &str, faults: &str) {
        fs::write(self[name].home().join("faults"), faults).unwrap();
    }

    /// The entries of `check --json r.json`.
    pub fn results(&self) -> Vec<Value> {
        self.here.json("r.json")["tests"].as_array().unwrap().clone()
    }
}

impl Index<&str> for Rack {
    type Output = Server;

    fn index(&self, name: &str) -> &Server {
        &self.boards.iter().find(|board| board.0 == name).expect("the rack has the board").1
    }
}

/// The board loses its power and its cache, and is back once a login has failed.
pub fn reboot(board: &Server) {
    let logins = board.logins();
    board.lose_power();
    wait_until("the board is asked for", || board.logins() > logins);
    board.start_again();
}
