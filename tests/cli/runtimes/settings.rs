//! Variables, caches and compilations, which every kind of worker gets alike.

use serde_json::json;

use super::{ECHO_WORKER, RUN_ECHO, with_echo_worker};
use crate::board::Desk;
use crate::scratch::RUN_DIGITS;

#[test]
fn variables_reach_the_worker_and_no_file() {
    let scratch = with_echo_worker();
    let tells = r#"printf %s "$TOKEN" >seen; echo "version driver 4.1 for $TOKEN" >description"#;
    scratch.write("echo.sh", format!("{tells}\n{ECHO_WORKER}"));
    let run = format!("{RUN_ECHO} --env 'TOKEN=s3cret $a=b' --env LEVEL=2 --json r.json");
    scratch.run(&run).exits(0);
    assert_eq!(scratch.text("seen"), "s3cret $a=b");
    assert!(!scratch.text("r.json").contains("s3cret"));
    let backend = &scratch.json("r.json")["backend"];
    assert_eq!(backend["env"]["LEVEL"], "2");
    let driver = format!("4.1 for {}", backend["env"]["TOKEN"].as_str().unwrap());
    assert_eq!(backend["versions"], json!({"driver": driver}));

    scratch.write("fault", "exit 1");
    scratch.run(&run).exits(2);
    let changed = run.replace("LEVEL=2", "LEVEL=3 --resume");
    scratch.run(&changed).exits(2).logs("an --env setting has changed");
    scratch.run(&format!("{RUN_DIGITS} --env A=1")).exits(0).logs("--env has no effect");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn variables_reach_a_worker_on_a_board() {
    let desk = Desk::new();
    let folder = desk.here.path("").display().to_string();
    let script = format!("cd {folder}\nprintf %s \"$TOKEN\" >seen\n{ECHO_WORKER}");
    desk.here.write("echo.sh", script);
    desk.here.write("m.npu", "compiled for an NPU");
    desk.here.write_long_table("t.csv", 3);
    let flags = "--env 'TOKEN=s3cret; $a' --board pi --json r.json";
    desk.run(&format!("run m.npu -d t.csv -c 'worker:sh {folder}echo.sh' {flags}")).exits(0);
    assert_eq!(desk.here.text("seen"), "s3cret; $a");
    assert!(!desk.here.text("r.json").contains("s3cret"));
}

#[test]
fn only_a_busy_compiler_may_pass_the_time_limit() {
    let scratch = with_echo_worker();
    let run = format!("{RUN_ECHO} --compute-timeout 2");
    let busy = "timeout 4 sh -c 'while :; do :; done'";
    scratch.write("fault", format!("echo compiling $$ >&4; {busy}"));
    scratch.run(&run).exits(0);
    for hang in ["echo compiling $$ >&4; sleep 15", "sleep 15"] {
        scratch.write("fault", hang);
        scratch.run(&run).exits(2).logs("no answer within the time limit");
    }
}

#[test]
fn a_cache_goes_only_to_its_own_model() {
    let scratch = with_echo_worker();
    scratch.write("other.npu", "another model");
    let worker = "-d t.csv -c 'worker:sh echo.sh' --compute-option level=2";
    let compare = format!("compare m.npu other.npu {worker} --compute-option");
    scratch
        .run(&format!("{compare} cache_file_path=graph.nb"))
        .exits(0)
        .logs("without cache_file_path");
    let requests = scratch.text("requests");
    let loads = Vec::from_iter(requests.split("threads 1\n").skip(1));
    assert!(loads.iter().any(|load| load.contains("other.npu")));
    for load in loads {
        assert!(load.contains("level=2"));
        assert_eq!(load.contains("graph.nb"), load.contains("m.npu"), "{requests}");
    }
    scratch.run(&format!("{compare} artifacts_folder=tidl")).exits(2).logs("one whole model");
}

#[test]
#[ignore = "needs LiteRT"]
fn no_piece_and_no_traced_model_gets_a_cache() {
    let scratch = with_echo_worker();
    let worker = "
from litert_worker import *
from ai_edge_litert import interpreter
def load(request):
    has_cache = [request.options.pop('cache_file_path', None), os.environ.get('NPU_CACHE')]
    print(request.path.endswith('digits-int8.tflite'), *map(bool, has_cache), file=open('loads', 'a'))
    return LiteRtModel(interpreter, 'reference', request)
serve('cached', '1', load)";
    scratch.write("cached.py", worker);
    let flags = concat!(
        "'worker:python3 -B cached.py' --compute-option cache_file_path=g.nb --env NPU_CACHE=g ",
        "--env PYTHONPATH=",
        env!("CARGO_MANIFEST_DIR"),
        "/workers"
    );
    let model = "testdata/digits-int8.tflite";
    let layers =
        format!("compare {model} {model} -d testdata/digits --cases 0-3 --layers --compute-b");
    for command in [format!("verify {model} -c"), layers] {
        scratch.write("loads", "");
        scratch.run(&format!("{command} {flags}")).exits(0);
        let loads = scratch.text("loads");
        let kinds = std::collections::BTreeSet::from_iter(loads.lines());
        assert_eq!(Vec::from_iter(kinds), ["False False False", "True True True"]);
    }
}

#[test]
fn a_worker_s_own_error_ends_a_verification() {
    let scratch = with_echo_worker();
    for (line, cause) in [("unusable no licence", "no licence"), ("Hello", "not the runtime")] {
        scratch.write("description", format!("{line}\n"));
        let verify = "verify testdata/digits-int8.tflite -c 'worker:sh echo.sh'";
        scratch.run(verify).exits(2).logs(cause);
    }
}
