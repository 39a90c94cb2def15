"""Finds the program, runs it, and collects what it writes."""

from __future__ import annotations

import codecs
import fcntl
import os
import re
import select
import shutil
import signal
import struct
import subprocess
import sysconfig
import termios
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _progress
from ._cleanup import if_killed

if TYPE_CHECKING:
    from ._result import Result

STYLE = r"\x1b\[[0-9;]*m"
# At the start of a line, or where a progress bar was erased.
ERROR = re.compile(rf"(?:^|(?<=\x1b\[2K))(?:{STYLE})*error:", re.MULTILINE)
SECONDS_TO_END = 10
# A job that is shorter ends by itself, and would only be slowed by a watchdog.
SECONDS_UNWATCHED = 0.25


class Error(Exception):
    """The job could not be done. A failed gate is no error, but a result that has not `passed`."""

    result: Result | None = None
    """What was found all the same, such as the other tests of a suite."""


class Outcome(NamedTuple):
    status: int
    text: str
    error: str | None
    outputs: dict[str, bytes]


def find() -> str:
    return os.environ.get("BOARDCHECK_PROGRAM") or installed()


@cache
def installed() -> str:
    """The PATH may have another release, so this is the program that came with the package."""
    packages = Path(__file__).absolute().parent.parent
    # As in PREFIX/lib/python3.N/site-packages, after `pip install --target`, and in an editable install.
    folders = [packages.parent.parent.parent / "bin"] if packages.name.endswith("-packages") else []
    folders += [packages / "bin", Path(sysconfig.get_path("scripts"))]
    for folder in folders:
        if (folder / "boardcheck").is_file():
            return str(folder / "boardcheck")
    raise Error(
        f"the program boardcheck is not in {' or '.join(map(str, folders))}: install the package again, "
        "or name the program in the variable BOARDCHECK_PROGRAM"
    )


class Log:
    """Passes the program's standard error on, up to the error that ends it."""

    def __init__(self) -> None:
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.line = ""
        self.held = ""

    def add(self, data: bytes) -> None:
        text = self.decoder.decode(data).replace("\r\n", "\n")
        if self.held:
            self.held += text
        elif found := ERROR.search(self.line + text):
            self.held = (self.line + text)[found.start() :]
            _progress.tell(text[: max(0, found.start() - len(self.line))])
        else:
            self.line = re.split("[\r\n]", self.line + text)[-1]
            _progress.tell(text)

    def error(self) -> str:
        return re.sub(STYLE, "", self.held).removeprefix("error:").strip()


def call(
    command: str,
    flags: Iterable[str],
    paths: Iterable[str],
    outputs: Iterable[str] = (),
    *,
    notes: bool = True,
    **popen: Any,
) -> Outcome:
    """Runs a command. The flags named in `outputs` get a pipe for a file."""
    log, text = Log(), bytearray()
    written = {flag: bytearray() for flag in outputs}
    with ExitStack() as stack:
        readers: dict[int, Callable[[bytes], None]] = {}
        with ExitStack() as theirs:

            def connect(ends: tuple[int, int], reader: Callable[[bytes], None]) -> int:
                stack.callback(os.close, ends[0])
                theirs.callback(os.close, ends[1])
                readers[ends[0]] = reader
                return ends[1]

            pipes = {flag: connect(os.pipe(), data.extend) for flag, data in written.items()}
            words = [*flags, *(f"--{flag}=/dev/fd/{end}" for flag, end in pipes.items())]
            try:
                child = subprocess.Popen(
                    [find(), command, *words, "--", *paths],
                    stdout=connect(os.pipe(), text.extend),
                    stderr=connect(terminal() if _progress.is_watched() else os.pipe(), log.add),
                    pass_fds=list(pipes.values()),
                    env=None if notes else {"RUST_LOG": "boardcheck=warn", **os.environ},
                    **{"stdin": subprocess.DEVNULL, **popen},
                )
            except OSError as cause:
                raise Error(f"cannot start {find()}: {cause.strerror}") from cause
        try:
            if not follow(child, readers, SECONDS_UNWATCHED):
                with if_killed("kill", str(child.pid)):
                    follow(child, readers, float("inf"))
        except BaseException:
            stop(child, list(readers))
            raise
    status, error = child.returncode, None
    if status < 0:
        error = f"boardcheck was ended by signal {-status} ({signal.strsignal(-status)})"
    elif status > 1:
        error = log.error() or f"boardcheck ended with status {status}"
    else:
        _progress.tell(log.held)
    filled = {flag: bytes(data) for flag, data in written.items() if data}
    return Outcome(status, text.decode(errors="replace"), error, filled)


def terminal() -> tuple[int, int]:
    """The program draws its progress only on a terminal."""
    ours, theirs = os.openpty()
    columns = shutil.get_terminal_size().columns if _progress.in_terminal() else _progress.COLUMNS
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    return ours, theirs


def follow(
    child: subprocess.Popen[bytes], readers: dict[int, Callable[[bytes], None]], seconds: float
) -> bool:
    """Hands on what the child writes for so long, and tells whether it has ended."""
    deadline, pipes = time.monotonic() + seconds, select.poll()
    for end in readers:
        pipes.register(end, select.POLLIN)
    while readers:
        # A process that the child has left, such as a shared SSH connection, may keep a pipe open.
        has_ended = child.poll() is not None
        if not has_ended and time.monotonic() > deadline:
            return False
        ready = pipes.poll(0 if has_ended else 100)
        if has_ended and not ready:
            break
        for end, _ in ready:
            try:
                data = os.read(end, 1 << 16)
            except OSError:  # That is how a terminal ends.
                data = b""
            if data:
                readers[end](data)
            else:
                pipes.unregister(end)
                del readers[end]
    child.wait()
    return True


def stop(child: subprocess.Popen[bytes], ends: list[int]) -> None:
    """Gives the child time to end its runtimes and boards' jobs, and to keep its finished cases."""
    try:
        child.terminate()
        readers: dict[int, Callable[[bytes], None]] = dict.fromkeys(ends, lambda _: None)
        if not follow(child, readers, 1.5):
            # A second signal ends it even inside a long step.
            child.terminate()
            follow(child, readers, SECONDS_TO_END)
    finally:
        child.kill()
        child.wait()
