"""What the wheel installs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import boardcheck
from boardcheck._program import find
from conftest import DIGITS, FLOAT, INT8


def test_a_board_gets_the_program_that_the_wheel_carries(boards, capsys):
    result = boardcheck.compare(INT8, INT8, DIGITS, board_b="pi", exact=True, sample=20)
    assert result.passed and result.record["b"]["host"]["architecture"] == "aarch64", result
    assert f"sent {sys.prefix}/lib/boardcheck/aarch64-unknown-linux-gnu/boardcheck" in capsys.readouterr().err


def test_runtimes_come_from_the_wheels_environment_unless_another_is_named(tmp_path):
    # As pipx does it, with no Python on the PATH.
    (tmp_path / "boardcheck").symlink_to(find())

    def run(*flags, **variables):
        words = ["boardcheck", "run", FLOAT, "-d", DIGITS, "-i", "1", "-c", "litert", "--json", "-", *flags]
        return subprocess.run(words, env={"PATH": str(tmp_path), **variables}, capture_output=True, text=True)

    assert json.loads(run().stdout)["backend"]["compute"] == ["litert"]
    assert "/absent" in run("--python", "/absent").stderr
    assert "/absent" in run(BOARDCHECK_PYTHON="/absent").stderr


def test_the_program_and_the_package_are_one_release():
    printed = subprocess.check_output([sys.executable, "-m", "boardcheck", "--version"], text=True)
    assert printed.split() == ["boardcheck", boardcheck.__version__]
    assert Path(find()) == Path(sys.prefix, "bin/boardcheck") and "BOARDCHECK_PROGRAM" not in os.environ
    assert Path(boardcheck.__file__).with_name("py.typed").exists()
