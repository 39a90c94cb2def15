//! One suite on one rack, through the nights that hardware really has.

use itertools::Itertools;

use super::rack::{Rack, reboot};
use crate::report::table;
use crate::support::Outcome;

const DEFAULTS: &str =
    "[defaults]\ndata = 'testdata/digits'\nsample = 20\nmin-accuracy = 0.8\nboard-timeout = 600\n";
/// An inference takes 0.1 ms, so 20x is far from both noise and the planted delays.
const NPU: &str = "[target.npu]\nboards = ['a', 'b']\nsoak = 1200\nmax-soak-slowdown = '20x'\n";
const DSP: &str = "[target.dsp]\nboards = ['c', 'd']\npool = true\n";
/// Only one cell is timed, since that costs the most.
const TESTS: &str = "[[test]]\nmodel = 'door.tflite'\nbaseline = 'door.json'\n\
                     target.dsp.max-slowdown = '20x'\n\
                     [[test]]\nmodel = 'yard.tflite'\nbaseline = 'yard.json'\n";
const BOARDS: [&str; 4] = ["a", "b", "c", "d"];
/// The cells of `npu` and `dsp` for a model that has no fault.
const SOUND: &str = "2 passed|passed";
const WRONG: &str = "fault=negation in=FULLY_CONNECTED";
/// Where digits-int8.tflite has the last layer's bias for the digit 0.
const BIAS_OF_ZERO: usize = 4344;

/// The rack, and the files of its nights so far.
struct Lab {
    rack: Rack,
    nights: Vec<String>,
}

impl Lab {
    fn accepted() -> Self {
        let rack = Rack::new(&BOARDS);
        let npu = rack.delegate_keys();
        let dsp = npu.replace("delegate.so", "dsp.so");
        rack.here.write("suite.toml", [DEFAULTS, NPU, &npu, DSP, &dsp, TESTS].concat());
        let lab = Self { rack, nights: Vec::new() };
        lab.mend();
        lab.rack.run("check suite.toml --accept").exits(0);
        lab
    }

    fn mend(&self) {
        let here = &self.rack.here;
        for model in ["door.tflite", "yard.tflite"] {
            here.write(model, here.bytes("testdata/digits-int8.tflite"));
        }
        here.write("dsp.so", here.bytes("delegate.so"));
        self.plant(&BOARDS, "");
    }

    fn plant(&self, boards: &[&str], faults: &str) {
        boards.iter().for_each(|board| self.rack.plant(board, faults));
    }

    /// Has `run` do the night `tag` with the arguments that it is given, and mends the rack. `rows`
    /// are the cells of the two models. No test may name a cause that is not among `causes`.
    #[track_caller]
    fn night_by(
        &mut self,
        tag: &str,
        (status, rows, causes): (i32, [&str; 2], &[&str]),
        run: impl FnOnce(&Rack, &str) -> Outcome,
    ) -> Outcome {
        let (file, here) = (format!("{tag}.json"), &self.rack.here);
        let outputs = format!("--tag {tag} --json {file} --markdown m.md --html p.html");
        let outcome = run(&self.rack, &format!("check suite.toml {outputs}")).exits(status);
        let grid =
            ["model|npu|dsp".into(), format!("door|{}", rows[0]), format!("yard|{}", rows[1])];
        assert_eq!(table(&here.text("p.html"), "grid"), grid, "{outcome:?}");
        assert_eq!(markdown_grid(&here.text("m.md")), grid);
        for test in here.json(&file)["tests"].as_array().unwrap() {
            let mut named = test["causes"].as_array().unwrap().iter();
            assert!(named.all(|it| causes.contains(&it.as_str().unwrap())), "{}", test["reason"]);
        }
        self.nights.push(file);
        self.mend();
        outcome
    }

    #[track_caller]
    fn night(&mut self, tag: &str, expected: (i32, [&str; 2], &[&str])) -> Outcome {
        self.night_by(tag, expected, Rack::run)
    }
}

/// The first table, in the form that [`table`] gives.
fn markdown_grid(markdown: &str) -> Vec<String> {
    let lines = markdown.lines().skip_while(|line| !line.starts_with('|'));
    let rows = lines.take_while(|line| line.starts_with('|')).filter(|it| !it.starts_with("|-"));
    rows.map(|row| row.trim_matches(['|', ' ']).replace("**", "").replace(" | ", "|")).collect()
}

#[test]
#[ignore = "needs sshd, Dropbear, BusyBox and LiteRT"]
fn each_night_has_its_status_and_its_true_cause_and_the_history_tells_them() {
    let mut lab = Lab::accepted();
    let baselines = |lab: &Lab| ["door.json", "yard.json"].map(|it| lab.rack.here.text(it));
    let accepted = baselines(&lab);
    lab.night("sound", (0, [SOUND; 2], &[])).prints("Tests: 6 passed, 0 failed");

    // It no longer knows a 0, which leaves it above `min-accuracy`.
    let mut model = lab.rack.here.bytes("yard.tflite");
    model[BIAS_OF_ZERO..][..4].copy_from_slice(&(-1_000_000_i32).to_le_bytes());
    lab.rack.here.write("yard.tflite", model);
    let row = "2 FAILED: predictions changed|FAILED: predictions changed";
    lab.night("weights", (1, [SOUND, row], &["predictions changed"]));

    lab.rack.here.write("dsp.so", [lab.rack.here.bytes("dsp.so"), b"rebuilt".into()].concat());
    lab.plant(&["c", "d"], "delay=50000");
    lab.night("slower", (1, ["2 passed|FAILED: slower", SOUND], &["slower"]));

    lab.plant(&["a", "b"], "ops=FULLY_CONNECTED");
    let row = "2 FAILED: fell back to the CPU|passed";
    lab.night("fallback", (1, [row; 2], &["fell back to the CPU"])).prints("CONV_2D");

    lab.plant(&["a"], &format!("{WRONG} every=500"));
    // Without a soak, only the calls that are timed can meet a fault.
    lab.plant(&["c", "d"], &format!("{WRONG} every=50"));
    let npu = "FAILED: not repeatable (a); passed (b)";
    let rows = [&*format!("{npu}|FAILED: not repeatable"), &format!("{npu}|passed")];
    lab.night("rare", (1, rows, &["not repeatable"])).prints("one in 500");

    // The delay covers the last tenth of the soak.
    lab.plant(&["a"], "delay=50000 after=1070");
    lab.plant(&["b"], &format!("{WRONG} after=1070"));
    let row = "FAILED: slows with use (a); FAILED: not repeatable (b)|passed";
    lab.night("wear", (1, [row; 2], &["slows with use", "not repeatable"]));

    lab.plant(&["b"], "leak=32");
    lab.night("leak", (1, ["FAILED: leak (b); passed (a)|passed"; 2], &["leak"]));

    lab.plant(&["a"], WRONG);
    let row = "FAILED: twins disagree (a); passed (b)|passed";
    let causes = ["twins disagree", "predictions changed", "accuracy too low"];
    lab.night("twin", (1, [row; 2], &causes)).prints("its twin b, which has the accepted results");

    let rows = ["2 passed; 1 retry|passed", SOUND];
    lab.night_by("reboot", (0, rows, &[]), |rack, check| rack.run_and_midway(check, "b", reboot));

    lab.rack["a"].stop();
    let rows = ["ERROR: board down (a); passed (b)|passed"; 2];
    lab.night_by("dead", (2, rows, &["board down"]), |rack, check| {
        rack.run(&format!("{check} --board-wait 0"))
    });
    assert_eq!(baselines(&lab), accepted);

    // As a shell would list them, which is not the order of their dates.
    let report = format!("report {} -o history.html", lab.nights.iter().sorted().join(" "));
    tells_each_step(&lab.rack.run(&report).exits(0).stdout);
}

/// A part of a history's heading, a night with its boards, and how one of its changes begins.
const STEPS: &[(&str, &str, &str)] = &[
    ("yard", "2", "verdict changed from passed to FAILED: predictions changed"),
    ("yard", "2", "model changed from "),
    ("yard", "2", "accuracy 90.00% (-10.00 points)"),
    ("yard", "3", "verdict changed from FAILED: predictions changed to passed"),
    ("yard", "3", "model changed from "),
    ("yard", "3", "accuracy 100.00% (+10.00 points)"),
    ("door (dsp)", "3", "verdict changed from passed to FAILED: slower"),
    ("dsp", "3", "the delegate's library changed"),
    ("door (dsp)", "3", "latency "),
    ("door (dsp)", "4", "verdict changed from FAILED: slower to passed"),
    ("dsp", "4", "the delegate's library changed"),
    ("npu", "4", "verdict changed from passed to FAILED: fell back to the CPU"),
    ("npu", "4", "placement changed from 4 of 6 operators to 1 of 6 operators, with 2 CONV_2D"),
    ("npu", "5", "placement changed from 1 of 6 operators to 4 of 6 operators"),
    ("npu", "5 on a", "verdict changed from FAILED: fell back to the CPU to FAILED: not repeat"),
    ("npu", "5 on b", "verdict changed from FAILED: fell back to the CPU to passed"),
    ("door (dsp)", "5", "verdict changed from passed to FAILED: not repeatable"),
    ("door (dsp)", "6", "verdict changed from FAILED: not repeatable to passed"),
    ("npu", "6 on a", "verdict changed from FAILED: not repeatable to FAILED: slows with use"),
    ("npu", "6 on b", "verdict changed from passed to FAILED: not repeatable"),
    ("npu", "7 on a", "verdict changed from FAILED: slows with use to passed"),
    ("npu", "7 on b", "verdict changed from FAILED: not repeatable to FAILED: leak"),
    ("npu", "7 on b", "memory after the soak "),
    ("npu", "8 on a", "verdict changed from passed to FAILED: twins disagree"),
    ("npu", "8 on a", "accuracy 0.00% (-100.00 points)"),
    ("npu", "8 on b", "verdict changed from FAILED: leak to passed"),
    ("npu", "9 on a", "verdict changed from FAILED: twins disagree to passed"),
    ("npu", "9 on a", "accuracy 100.00% (+100.00 points)"),
    ("door (npu)", "9 on b", "it took 1 retry"),
    ("npu", "10 on a", "verdict changed from passed to ERROR: board down"),
];

/// The history has all of [`STEPS`], and besides them only figures that a busy machine can move.
fn tells_each_step(history: &str) {
    for title in ["door (npu)", "door (dsp)", "yard (npu)", "yard (dsp)"] {
        let lines = history.lines().skip_while(|line| *line != title).skip(1);
        let lines = lines.map_while(|line| line.strip_prefix("  night ")?.split_once(": "));
        let told = Vec::from_iter(lines.flat_map(|(head, changes)| {
            let (night, _name, boards) = head.split(['(', ')']).collect_tuple().unwrap();
            changes.split("; ").map(move |change| format!("{}{boards}: {change}", night.trim()))
        }));
        let steps = STEPS.iter().filter(|step| title.contains(step.0));
        let steps = steps.map(|(_, night, change)| format!("{night}: {change}")).collect_vec();
        for step in &steps {
            assert!(told.iter().any(|it| it.starts_with(step)), "{title}, {step}\n{history}");
        }
        for change in &told {
            let is_figure = [": latency ", " memory "].iter().any(|it| change.contains(it));
            let is_step = steps.iter().any(|step| change.starts_with(step));
            assert!(is_step || is_figure, "{title}, {change}\n{history}");
        }
    }
}
