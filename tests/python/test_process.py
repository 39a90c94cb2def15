"""Progress, Ctrl-C and being killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import boardcheck
import pytest
from conftest import DIGITS, INT8


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_python(ending, scratch):
    Path("worker").write_text("#!/bin/sh\necho $$ >pid.new && mv pid.new pid && exec sleep 1000\n")
    Path("worker").chmod(0o755)
    script = f"""
import boardcheck, numpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
boardcheck.run("{INT8}", numpy.zeros((2, 8, 8, 1)), compute="worker:./worker", compute_timeout=1000)"""
    python = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)
    children = Path(f"/proc/{python.pid}/task/{python.pid}/children")
    # The program, and a watchdog each for it and for the data.
    wait_until(lambda: Path("pid").exists() and len(children.read_text().split()) == 3)
    started = [*children.read_text().split(), Path("pid").read_text().strip()]
    assert list(scratch.glob("boardcheck-*/data.npy"))
    os.kill(python.pid, ending)
    assert ("KeyboardInterrupt" in python.communicate()[1]) == (ending == signal.SIGINT)
    wait_until(lambda: not any(map(is_running, started)))


def test_a_notebook_shows_progress_and_gets_plain_errors(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setenv("TERM", "xterm-color")
    assert boardcheck.run(INT8, DIGITS).summary["cases"] == 200
    assert "/200 cases" in capsys.readouterr().err
    with pytest.raises(boardcheck.Error, match=r"^invalid value 'x' for '--sample <N>'"):
        boardcheck.run(INT8, DIGITS, sample="x")
