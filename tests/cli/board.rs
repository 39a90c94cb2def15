//! `--board`, against the sshd of `board_server`.

mod small_systems;

use std::fs;
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::board_server::{Machine, Server};
use crate::scratch::{RUN_DIGITS as RUN, Scratch};
use crate::support::Outcome;

/// A folder to work in, and a board by the name `pi`.
pub struct Desk {
    pub here: Scratch,
    pub board: Server,
}

impl Desk {
    pub fn new() -> Self {
        Self::with(Scratch::new(), Machine::first())
    }

    pub fn with(here: Scratch, machine: Machine) -> Self {
        let board = Server::start(machine);
        board.introduce("pi", &here);
        Self { here, board }
    }

    /// Another board, of another kind if there is a program for one.
    pub fn add_board(&self, name: &str) -> Server {
        let board = Server::start(Machine::second());
        board.introduce(name, &self.here);
        board
    }

    pub fn equip(&self, command: &mut Command) {
        command.env("BOARDCHECK_SSH", "ssh -F ssh_config");
        command.env("XDG_DATA_HOME", self.here.path("share"));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.here.command(arguments);
        self.equip(&mut command);
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// A record without what belongs to its machine and its moment.
    pub fn findings(&self, name: &str) -> Value {
        let mut record = self.here.json(name);
        record["cases"] = self.here.cases(name).into();
        record.as_object_mut().unwrap().shift_remove("other_hosts");
        for own in
            ["/started", "/host", "/backend/kernels", "/settings/jobs", "/summary/latency_ms"]
        {
            record.pointer_mut(own).unwrap_or_else(|| panic!("no {own}")).take();
        }
        record
    }

    /// Runs `arguments` here and on the board, which must find the same.
    #[track_caller]
    fn agrees(&self, arguments: &str) -> Outcome {
        self.run(&format!("{arguments} --json here.json")).exits(0);
        let remote = self.run(&format!("{arguments} --json there.json --board pi")).exits(0);
        assert_eq!(self.findings("there.json"), self.findings("here.json"));
        remote
    }

    fn copy_digit(&self, digit: u8, to: &str) {
        let folder = fs::read_dir(self.here.path(&format!("testdata/digits/{digit}"))).unwrap();
        let first = folder.map(|entry| entry.unwrap().path()).min().unwrap();
        self.here.write(to, fs::read(first).unwrap());
    }
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_remote_record_equals_the_local_one_and_a_second_run_sends_nothing() {
    let desk = Desk::new();
    let run = format!("{RUN} --class-names testdata/digits-names.txt");
    desk.agrees(&run).logs("sent 202 of 202 files to pi").prints("Top-1");
    assert_eq!(
        desk.here.json("there.json")["host"]["architecture"],
        desk.board.machine.architecture
    );

    let cached = || {
        let files = desk.board.cached("files").into_iter().chain(desk.board.cached("programs"));
        Vec::from_iter(files.map(|file| file.metadata().unwrap().modified().unwrap()))
    };
    let before = cached();
    let outputs = |name| format!("--save-outputs {name}.npy --validation-file-out {name}.txt");
    desk.run(&format!("{run} {} --board pi", outputs("there"))).exits(0).logs("sent no files");
    assert_eq!((before.len(), &before), (203, &cached()));
    desk.run(&format!("{run} {}", outputs("here"))).exits(0);
    assert_eq!(desk.here.bytes("there.npy"), desk.here.bytes("here.npy"));
    assert_eq!(desk.here.text("there.txt"), desk.here.text("here.txt"));

    desk.run(&format!("{RUN} --validation-file-in here.txt --min-accuracy 1 --board pi")).exits(1);
    desk.run(&format!("{RUN} --input-name absent --board pi")).exits(2).logs("error: on pi: ");
    desk.board.becomes_idle();

    desk.run("clear-cache --board pi").exits(0).prints("emptied ");
    assert!(cached().is_empty());
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn images_that_are_not_chosen_stay_here() {
    let desk = Desk::new();
    // The model, 29 spot checks, and two cases that are none.
    desk.agrees(&format!("{RUN} --cases 5-10 --shard 1/2")).logs("sent 32 of 32 files");

    // A run takes its preprocessing from the first image that can be read.
    for number in 10..50 {
        desk.copy_digit(number % 10, &format!("flat/{number}.png"));
    }
    desk.here.write("flat/10.png", "no image");
    desk.here.write_image("flat/12.png", &[0, 9, 200]);
    desk.agrees("run testdata/digits-int8.tflite -d flat --cases 39");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_benchmark_on_a_board_gets_the_images_from_all_four_places() {
    let desk = Desk::new();
    let bench = "bench testdata/digits-int8.tflite -d testdata/digits --batch 3 --json b.json";
    let [here, there] = ["", "--board pi"].map(|board| {
        desk.run(&format!("{bench} --warm-up 0 --repeat 1 --number 1 {board}")).exits(0);
        desk.here.json("b.json")["rows"][0]["measurement"]["answers"]["calls"].as_u64().unwrap()
    });
    // Twice four calls, and one after the reset. Fewer inputs would give fewer.
    assert_eq!([here, there], [9, 9]);
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn odd_paths_stay_data_and_a_folder_arrives_as_it_is() {
    let desk = Desk::new();
    let (model, data) = ("-m 'a\" $(echo b).tflite", "-d `e`;\\ *\né");
    desk.here.write(model, desk.here.bytes("testdata/digits-int8.tflite"));
    // The classes are numbered by their sorted folders, the empty ones included.
    for class in ["a", "b", "c c", "d", "e", "f", "g", "h", "i", "j"] {
        fs::create_dir_all(desk.here.path(&format!("{data}/{class}"))).unwrap();
    }
    desk.copy_digit(2, &format!("{data}/c c/-it's.png"));
    desk.copy_digit(2, &format!("{data}/c c/twin.png"));
    desk.here.write(&format!("{data}/d/broken.png"), "no image");
    desk.here.write(&format!("{data}/notes.txt"), "stray");
    std::os::unix::fs::symlink("nowhere", desk.here.path(&format!("{data}/d/gone.png"))).unwrap();
    fs::create_dir(desk.here.path("up")).unwrap();

    let quoted = |text: &str| shlex::try_quote(text).unwrap().into_owned();
    for start in ["./", "up/../", desk.here.path("").to_str().unwrap()] {
        let [model, data] = [model, data].map(|name| quoted(&format!("{start}{name}")));
        desk.agrees(&format!(
            "run {model} -d {data} --skip-unreadable --max-skipped 2 --require-correct"
        ));
    }
    desk.copy_digit(2, "up/2.png");
    desk.here.write("labels.txt", format!("{} 2", desk.here.path("up/2.png").display()));
    for folder in ["up".into(), desk.here.path("up")] {
        let run = format!("run testdata/digits-int8.tflite -d {} -l labels.txt", folder.display());
        desk.run(&format!("{run} --board pi")).exits(2).logs("another place on a board");
    }

    let [model, data, cache] = [model, data, "-it's a $cache"].map(quoted);
    desk.run(&format!("run --data-dir={data} --board pi --board-cache={cache} -- {model}"))
        .exits(2)
        .logs("sent 3 of 3 files")
        .logs("cannot read -d `e`");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_file_that_changed_at_either_end_is_sent_again() {
    let desk = Desk::new();
    let run = "run testdata/digits-int8.tflite -d one.png";
    desk.copy_digit(1, "one.png");
    desk.agrees(run);
    desk.copy_digit(7, "one.png");
    desk.agrees(run).logs("sent 1 of 2 files");

    // A program that still runs cannot be written.
    desk.board.becomes_idle();
    for path in desk.board.cached("files").into_iter().chain(desk.board.cached("programs")) {
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
    }
    desk.agrees(run).logs("boardcheck to pi").logs("sent 2 of 2 files");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn runs_at_the_same_time_share_an_empty_cache() {
    let desk = &Desk::new();
    desk.run(&format!("{RUN} -i 20 --json here.json")).exits(0);
    thread::scope(|scope| {
        for name in ["1.json", "2.json", "3.json"] {
            scope.spawn(move || {
                desk.run(&format!("{RUN} -i 20 --json {name} --board pi")).exits(0);
                assert_eq!(desk.findings(name), desk.findings("here.json"));
            });
        }
    });
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn compare_bench_and_info_work_on_a_board() {
    let desk = Desk::new();
    let architecture = desk.board.machine.architecture;
    desk.run("info --board pi").exits(0).prints(architecture);
    let info = desk.run("info --json --board pi").exits(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&info).unwrap()["host"]["architecture"], architecture);

    let (int8, float) = ("testdata/digits-int8.tflite", "testdata/digits-float.tflite");
    let same = format!("compare {int8} {int8} -d testdata/digits -i 30 --exact");
    desk.run(&format!("{same} --board-b pi --json c.json")).exits(0).logs("files to pi");
    let sides =
        ["a", "b"].map(|side| desk.here.json("c.json")[side]["host"]["architecture"].clone());
    assert_eq!(sides, [std::env::consts::ARCH, architecture]);
    desk.run(&format!("{same} --board-a pi --normalize-a signed")).exits(1);
    desk.run(&format!("{same} --board-a pi --layers")).exits(2).logs("on one machine");

    let both = format!("compare {float} {int8} -d testdata/digits -i 5 --layers --board pi");
    desk.run(&format!("{both} --json c.json")).exits(0);
    let comparison = desk.here.json("c.json");
    assert_eq!(comparison["a"]["host"]["architecture"], architecture);
    assert!(comparison["layers"]["pairs"][0].is_object());

    let external = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/onnx/external.onnx");
    let external = shlex::try_quote(external).unwrap();
    desk.run(&format!("bench {external} --repeat 2 --number 1 --board pi"))
        .exits(0)
        .logs("sent 2 of 2 files");

    let model = desk.here.path(int8);
    let bench = format!("bench {} -d testdata/digits --repeat 2 --number 1", model.display());
    desk.run(&format!("{bench} --batch 1,2 --json b.json --board pi")).exits(0);
    let benchmark = desk.here.json("b.json");
    assert_eq!(benchmark["host"]["architecture"], architecture);
    assert_eq!(benchmark["rows"][1]["status"], "ok");
    assert_eq!(benchmark["rows"][1]["path"], int8);
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_program_of_another_build_is_refused_even_from_the_cache() {
    let desk = Desk::new();
    desk.board.emulate_with("");
    let program = env!("CARGO_BIN_EXE_boardcheck");
    let rename = r#"while IFS= read -r line; do echo "$line" | sed 's/"build":"/&other/'; done"#;
    desk.here.write("other", format!("#!/bin/sh\n{program} \"$@\" | {rename}\n"));
    for cached in [0, 1] {
        assert_eq!(desk.board.cached("programs").len(), cached);
        let outcome = desk.run(&format!("{RUN} --board pi --board-binary other")).exits(2);
        outcome.logs("build other").logs("scripts/build-static.sh");
    }
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_board_that_cannot_be_used_is_explained() {
    let desk = Desk::new();
    desk.board.claim_to_be("armv7l");
    desk.here.write("wrong", "no program");
    let build = "scripts/build-static.sh armv7-unknown-linux-gnueabihf";
    desk.run("info --board pi --board-binary wrong").exits(2).logs(build);

    desk.board.emulate_with("");
    desk.here.write("old", "#!/bin/sh\necho boardcheck 0.0.1\n");
    desk.run("info --board pi --board-binary old").exits(2).logs("'boardcheck 0.0.1'").logs(build);
    desk.here.write("dynamic", "#!/lib/absent-loader\n");
    desk.run("info --board pi --board-binary dynamic").exits(2).logs("must be a static build");

    desk.board.claim_to_be(desk.board.machine.name);
    desk.board.replace("df", "echo /dev/root 900 800 100 89% /");
    desk.run("info --board pi").exits(2).logs("has 100 KiB free");

    let known = desk.here.bytes("pi.known");
    desk.here.write("pi.known", "");
    desk.run("info --board pi").exits(2).logs("Host key verification failed");
    desk.here.write("pi.known", known);
    desk.board.stop();
    desk.run("info --board pi").exits(2).logs("cannot connect to pi");
}

#[test]
fn flags_that_make_no_sense_are_refused_before_any_connection() {
    let scratch = Scratch::new();
    let refuses = |arguments: &str, message: &str| {
        Outcome::of(scratch.command(arguments).env("BOARDCHECK_SSH", "false"))
            .exits(2)
            .logs(message);
    };
    refuses("info --board=-V", "is no SSH destination");
    refuses("info --board-timeout 5", "--board <");
    refuses(&format!("{RUN} --crop nan --board pi"), "--crop takes a fraction");
    refuses("clear-cache", "--board <");
    refuses(&format!("{RUN} --labels /dev/null --board pi"), "/dev/null is no regular file");
    refuses("compare models/record-v1.json models/record-v1.json --board pi", "no effect");
    scratch.write("names.txt", "a");
    refuses(&format!("{RUN} --class-names names.txt --json names.txt --board pi"), "names.txt");
}

#[test]
#[ignore = "needs a program that this machine runs without an emulator"]
fn a_static_build_goes_before_the_running_program_unless_it_is_stale() {
    let scratch = Scratch::new();
    scratch.write("ssh", "for last; do :; done; exec sh -c \"$last\"");
    let own = scratch.path("target/release/boardcheck");
    let install = ["-D".as_ref(), env!("CARGO_BIN_EXE_boardcheck").as_ref(), own.as_os_str()];
    Outcome::of(Command::new("install").args(install)).exits(0);
    let info = || {
        let mut command = Command::new(&own);
        command.args(["info", "--board", "pi", "--json", "info.json", "--python", "none"]);
        command.envs(["HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"].map(|it| (it, scratch.path(""))));
        Outcome::of(command.env("BOARDCHECK_SSH", "sh ssh").current_dir(scratch.path(""))).exits(0)
    };
    let built = format!("target/{}-unknown-linux-gnu/release/boardcheck", std::env::consts::ARCH);

    scratch.write(&built, "#!/bin/sh\necho boardcheck 0.0.1");
    info().logs("target/release/boardcheck to pi");

    let build = &scratch.json("info.json")["build"];
    scratch.write(&built, format!("#!/bin/sh\n# {build}\nexec '{}' \"$@\"", own.display()));
    info().logs(&format!("{built} to pi"));
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn an_overflow_of_float16_is_found_wherever_the_model_runs() {
    let desk = Desk::with(Scratch::with_fixtures("recover"), Machine::first());
    let models = "testdata/digits-float.tflite fixtures/float16-overflow.onnx";
    let compare = format!("compare {models} -d testdata/digits --max-drop 1% --board-b pi");
    desk.run(&compare).exits(1).prints("FAIL float16-range");
}
