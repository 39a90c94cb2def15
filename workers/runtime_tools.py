"""What the built-in workers share: a runtime's printed words, its drivers, and how to install it."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from typing import Iterator

from boardcheck_worker import setting

# A 64-bit kernel may run a 32-bit system.
IS_ARMV7 = os.uname().machine.startswith(("arm", "aarch")) and sys.maxsize < 1 << 32


def install_advice(title: str, packages: str | None) -> str:
    """`packages` is None if the maker has none for this machine."""
    python = f"Python {sys.version_info[0]}.{sys.version_info[1]}"
    own = f"add it to the board's image, or name another Python with {setting('python')}"
    if title.startswith(("LiteRT", "ONNX Runtime")):
        own += f", or try {setting('runtime-library')}"
    if packages is None:
        machine = "ARMv7" if IS_ARMV7 else os.uname().machine
        return f"{title} is not installed, and pip has none for {python} on {machine}: {own}"
    advice = f"{title} is not installed: run `{sys.executable} -m pip install {packages}`"
    return advice if importlib.util.find_spec("pip") else f"{advice}. Where there is no pip, {own}"


@contextlib.contextmanager
def printed() -> Iterator[list[str]]:
    """Fills the list with the lines that go to standard error in the block.

    Another process passes them on, so that a crash loses none.
    """
    import subprocess

    lines: list[str] = []
    with open(os.memfd_create("printed"), errors="replace") as copy:
        command = ["tee", f"/proc/self/fd/{copy.fileno()}"]
        tee = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, pass_fds=[copy.fileno()])
        assert tee.stdin
        standard_error = os.dup(2)
        os.dup2(tee.stdin.fileno(), 2)
        tee.stdin.close()
        try:
            yield lines
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            # A process that the driver has started may hold the pipe open.
            with contextlib.suppress(subprocess.TimeoutExpired):
                tee.wait(5)
            lines += re.sub(r"\x1b\[[\d;]*m", "", copy.read()).splitlines()


def kernel_drivers() -> dict[str, str]:
    """The version of each kernel module that states one, and whose device this process has open."""
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{descriptor}")
            if not path.startswith("/dev/"):
                continue
            number = os.stat(path).st_rdev
            module = f"/sys/dev/char/{os.major(number)}:{os.minor(number)}/device/driver/module"
            # A device without a bus has no such link, but has its module's name.
            name = os.path.basename(os.path.realpath(module) if os.path.exists(module) else path)
            with open(f"/sys/module/{name}/version") as version:
                found.add(f"{name} {version.read().strip()}")
    return {"kernel_driver": ", ".join(sorted(found))} if found else {}
