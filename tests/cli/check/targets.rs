//! A suite's targets: which key wins, what is listed and chosen, and mistakes.

use serde_json::{Value, json};

use super::{INT8, with_suite};
use crate::runtimes::ECHO_WORKER;
use crate::scratch::Scratch;

const TARGETS: &str = "[target.pi]\nboards = ['pi-a', 'pi-b']\nruntime = 'litert'\n\
                       [target.farm]\nboards = ['f1', 'f2']\npool = true\n[target.pc]\n";

fn listed(scratch: &Scratch, flags: &str) -> Vec<String> {
    let printed = scratch.run(&format!("check suite.toml --list {flags}")).exits(0).stdout;
    printed.lines().map(String::from).collect()
}

#[test]
fn a_test_s_key_for_one_target_beats_its_own_and_those_the_target_s_and_the_default() {
    let scratch = with_suite(&format!(
        "min-accuracy = 0.1\n[target.x]\n[target.y]\nmin-accuracy = 0.2\n\
         {INT8}name = 'a'\n{INT8}name = 'b'\nmin-accuracy = 0.3\ntarget.y.min-accuracy = 0.4\n"
    ));
    scratch.run("check suite.toml --json r.json").exits(0).prints("4 passed");
    let results = scratch.json("r.json");
    let limits = results["tests"].as_array().unwrap().iter().map(|it| &it["checks"][0]["limit"]);
    assert_eq!(Vec::from_iter(limits), [0.1, 0.2, 0.3, 0.4]);
}

#[test]
fn a_test_adds_to_its_target_s_environment() {
    let scratch = Scratch::new();
    scratch.write("echo.sh", format!("echo $A $B $C >seen\n{ECHO_WORKER}"));
    scratch.write("m.npu", "compiled for an NPU");
    scratch.write_long_table("t.csv", 20);
    scratch.write(
        "suite.toml",
        "[defaults]\nenv = 'A=1'\n[target.x]\nruntime = 'worker:sh echo.sh'\nenv = { B = 2, C = 3 }\n\
         [[test]]\nmodel = 'm.npu'\ndata = 't.csv'\nmin-accuracy = 0\nenv.C = 4",
    );
    scratch.run("check suite.toml").exits(0);
    assert_eq!(scratch.text("seen"), "1 2 4\n");
}

#[test]
fn the_list_has_each_trial_and_the_flags_choose_among_them() {
    let scratch = with_suite(&format!(
        "{TARGETS}{INT8}name = 'a'\nbaseline = 'absent.json'\n\
         {INT8}name = 'ab'\ntarget = 'pc'\n{INT8}name = 'old'\nboards = ['local', 'pi-a']"
    ));
    let all = [
        "a (pi: litert on pi-a)",
        "a (pi: litert on pi-b)",
        "a (farm: tract on f1)",
        "a (pc: tract on local)",
        "ab (pc: tract on local)",
        "old (tract on local)",
        "old (tract on pi-a)",
    ];
    assert_eq!(listed(&scratch, ""), all);
    assert_eq!(listed(&scratch, "--target pc --target farm"), all[2..5]);
    assert_eq!(listed(&scratch, "--target pi-a"), all[6..]);
    let select = format!("--select '{}' --select '{}'", all[1], all[5]);
    assert_eq!(listed(&scratch, &select), [all[0], all[1], all[5]]);
    let json: Value = listed(&scratch, "--target farm --json -")[0].parse().unwrap();
    let entry = json!({
        "id": all[2], "test": "a", "target": "farm", "backend": "tract", "board": "f1",
        "pool": ["f1", "f2"],
    });
    assert_eq!(json, json!({"tests": [entry]}));
    for (flags, message) in [
        ("--target fram", "Did you mean 'farm'?"),
        ("--target pi-b", "That is a board of 'pi'"),
        ("--target pi --only old", "no test fits"),
        ("--select a", "no test has the id 'a'"),
        ("--json list.json", "--list writes no file"),
    ] {
        scratch.run(&format!("check suite.toml --list {flags}")).exits(2).logs(message);
    }
    scratch.write("absent.json", "");
    scratch.run(&format!("check suite.toml --select '{}' --json r.json", all[4])).exits(0);
    assert_eq!(scratch.json("r.json")["tests"].as_array().unwrap().len(), 1);
}

#[test]
fn a_mistake_about_a_target_names_its_place() {
    for (ending, message) in [
        ("targets = ['pi', 'fram']", "line 13: targets: there is no target 'fram'. The targets"),
        ("target.pj.sample = 3", "line 13: there is no target 'pj'"),
        ("[test.target.pi]\n\nsampel = 3", "line 15: unknown key 'sampel'. Did you mean 'sample'?"),
        ("target.pi.min-accuracy = 85", "line 13: min-accuracy: give a fraction"),
        ("target.pi = 3", "line 13"),
        ("targets = 'pc'\ntarget.pi.sample = 3", "line 14: this test does not run on 'pi'"),
        ("targets.pi.sample = 3", "is written target.NAME.KEY"),
        ("targets = 'pc'\nboards = 'pi'", "line 14: boards: a test with 'targets' runs on their"),
        ("targets = 'pc'\n[target.idle]\nthreads = 0", "line 15: threads: give a number"),
        ("[target.x]\nname = 'y'", "line 14: name: a target cannot have this key"),
        ("[targets.x]", "line 13: unknown key 'targets'. Did you mean 'target'?"),
        (
            "[target.x]\nruntime = ['tract', 'litert']",
            "on the target 'x': a target has one runtime",
        ),
        ("[target.x]\nboards = ['local', 'a']\npool = true", "leave out 'local'"),
        ("targets = ['pc', 'farm']\njson = 'r.json'", "each target would replace the other's"),
        ("acquire = 'lock {bord}'", "line 13: acquire: {bord} is none of"),
        ("acquire = 'lock && flash'", "runs without a shell"),
        ("release = 'unlock'", "give 'acquire' too"),
    ] {
        let scratch = with_suite(&format!("{TARGETS}{INT8}{ending}"));
        scratch.run("check suite.toml --list").exits(2).logs("suite.toml, line").logs(message);
    }
}

#[test]
fn the_manual_s_nightly_has_three_models_on_three_targets() {
    let manual = include_str!("../../../docs/suites.md");
    let suite = manual.split("```").find(|block| block.contains("\n[target.")).unwrap();
    let scratch = Scratch::new();
    scratch.write("suite.toml", suite.strip_prefix("toml").unwrap());
    for line in suite.lines().filter(|line| line.starts_with("model") || line.starts_with("data")) {
        scratch.write(line.split('"').nth(1).unwrap(), "");
    }
    // Two pairs of twins and a pool.
    assert_eq!(listed(&scratch, "").len(), 3 * 5);
    assert!(suite.lines().filter(|line| !line.is_empty()).count() <= 32);
}
