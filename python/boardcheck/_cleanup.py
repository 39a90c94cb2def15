"""Leaves no program running and no file behind, even if Python is killed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property


@contextmanager
def if_killed(*command: str) -> Iterator[None]:
    """Runs `command` if this process dies inside the block."""
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", 'read line; "$@"', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with watchdog:
        try:
            yield
        finally:
            watchdog.kill()


class Scratch(ExitStack):
    """One job's temporary folder, which is made when it is first needed."""

    @cached_property
    def folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="boardcheck-")
        self.enter_context(if_killed("rm", "-rf", "--", folder))
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)
