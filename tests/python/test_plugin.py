"""A suite as pytest's items."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import DATA, DIGITS, FLOAT, INT8

SUITE = f"""
[defaults]
data = "{DIGITS}"

[[test]]
name = "int8"
model = "{INT8}"
min-accuracy = 0.9
json = "int8.json"

[[test]]
name = "int8 strict"
model = "{INT8}"
min-accuracy = 0.99
json = "strict.json"

[[test]]
name = "float"
model = "{FLOAT}"
"""


def test_the_sample_suite_passes(pytester):
    pytester.runpytest(DATA / "suite.toml", "-k", "not int8").assert_outcomes(passed=2, deselected=1)


def test_the_verdict_is_the_failures_text(pytester):
    pytester.makefile(".toml", suite=SUITE, other="[tool]")
    outcome = pytester.runpytest("-v")
    outcome.assert_outcomes(passed=1, failed=1, skipped=1)
    outcome.stdout.fnmatch_lines(["suite.toml::int8[[]tract[]] PASSED*", "*96.00%*99*"])
    outcome.stdout.no_fnmatch_line("*pytest_plugin.py*")


def test_only_the_selected_items_run(pytester):
    pytester.makefile(".toml", gate=SUITE)
    pytester.runpytest("gate.toml", "--collect-only").assert_outcomes()
    assert not list(Path().glob("*.json"))
    pytester.runpytest("gate.toml::int8[tract]").assert_outcomes(passed=1)
    assert [file.name for file in Path().glob("*.json")] == ["int8.json"]


def test_a_dead_board_is_an_error_and_no_failure(pytester, boards):
    targets = '[target.here]\n[target.lab]\nboards = ["dead"]\nboard-retries = 0\n'
    pytester.makefile(".toml", suite=f'{targets}[[test]]\nmodel = "{INT8}"\nmax-model-kb = 64\n')
    outcome = pytester.runpytest("-v")
    outcome.assert_outcomes(passed=1, errors=1)
    outcome.stdout.fnmatch_lines(["*digits-int8[[]lab[]] ERROR*", "board down: *"])


@pytest.mark.parametrize("text", ['[[test]]\nmodle = "a.tflite"', "[[tests]]"])
def test_a_mistake_in_the_suite_stops_the_collection(pytester, text):
    pytester.makefile(".toml", suite=text)
    outcome = pytester.runpytest()
    assert outcome.ret == pytest.ExitCode.INTERRUPTED
    outcome.stdout.fnmatch_lines(["*suite.toml*line*"])


def test_other_projects_import_nothing_more():
    script = "import sys, boardcheck.pytest_plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name for name in modules if name.startswith(("boardcheck.", "numpy"))} == {
        "boardcheck.pytest_plugin"
    }
