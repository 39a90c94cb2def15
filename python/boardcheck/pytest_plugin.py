"""Turns a suite into test items, one for each model and target."""

from __future__ import annotations

import json
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

Trial = dict[str, Any]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "boardcheck_suites",
        "patterns for the names of boardcheck's suite files",
        type="args",
        default=["suite.toml", "*.suite.toml"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "boardcheck: a test of a boardcheck suite")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Suite | None:
    if file_path.suffix != ".toml" or file_path.name == "pyproject.toml":
        return None
    patterns = parent.config.getini("boardcheck_suites")
    if parent.session.isinitpath(file_path) or any(fnmatch(file_path.name, it) for it in patterns):
        suite: Suite = Suite.from_parent(parent, path=file_path)
        return suite
    return None


class Suite(pytest.File):
    def collect(self) -> Iterator[Test]:
        from ._program import call

        listed = call("check", ["--list", "--json=-"], [str(self.path)])
        if listed.error:
            raise self.CollectError(listed.error)
        tests: dict[str, list[Trial]] = {}
        for trial in json.loads(listed.text)["tests"]:
            place = trial["backend"] + ("" if trial["board"] == "local" else f"-{trial['board']}")
            # A target's twins are one item, since each one's verdict needs the others.
            tests.setdefault(f"{trial['test']}[{trial['target'] or place}]", []).append(trial)
        for name, trials in tests.items():
            test = Test.from_parent(self, name=name)
            test.suite, test.trials, test.results = self, trials, None
            test.add_marker("boardcheck")
            yield test

    def run_with(self, first: Test) -> None:
        """Runs all that were selected in one command, so that boards work side by side."""
        from ._program import call

        # Under xdist, the other items may be given to other processes.
        others = [] if hasattr(self.config, "workerinput") else self.session.items
        waiting = [it for it in others if isinstance(it, Test) and it.path == self.path and it is not first]
        tests = [first, *(it for it in waiting if it.results is None and not it.get_closest_marker("skip"))]
        flags = [f"--select={trial['id']}" for test in tests for trial in test.trials]
        outcome = call("check", flags, [str(self.path)], ["json"], notes=False)
        found = json.loads(outcome.outputs.get("json", "{}")) if outcome.status >= 0 else {}
        # After an error of the whole suite, its tests' verdicts may not be final.
        results = [] if found.get("error") else found.get("tests", [])
        missing = {"result": "error", "reason": outcome.error or "the suite has changed"}
        for test in tests:
            test.results = [
                next((it for it in results if is_of(it, trial)), missing) for trial in test.trials
            ]


def is_of(result: Trial, trial: Trial) -> bool:
    target = trial["target"] or f"{trial['backend']} on {trial['board']}"
    listed = (trial["test"], target, trial["backend"], trial["board"])
    return (result["name"], result["target"], result["backend"], result["board"]) == listed


class Test(pytest.Item):
    suite: Suite
    trials: list[Trial]
    results: list[Trial] | None

    def setup(self) -> None:
        if self.results is None:
            self.suite.run_with(self)
        # A dead board says nothing about the model. Here, pytest calls it an error and no failure.
        if not self.has_failed() and self.verdict():
            pytest.fail(self.verdict(), pytrace=False)

    def runtest(self) -> None:
        if self.has_failed():
            pytest.fail(self.verdict(), pytrace=False)
        if all(result["result"] == "ungated" for result in self.results or []):
            pytest.skip("it has no gate")

    def has_failed(self) -> bool:
        """A gate that failed before a board died has still failed."""
        return any(not check["passed"] for it in self.results or [] for check in it.get("checks", []))

    def verdict(self) -> str:
        lines = []
        for trial, result in zip(self.trials, self.results or [], strict=True):
            if result["result"] not in ("passed", "ungated"):
                state = "board down: " if result.get("board_down") else ""
                lines.append(f"{trial['id']}: " * (len(self.trials) > 1) + state + result["reason"])
        return "\n".join(lines)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
