"""What a command costs. GNU time starts it, because a child of Python would count Python's memory too."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float


def cost(*words: object, may_fail_checks: bool = False, folder: Path | None = None, **variables: str) -> Cost:
    """Ends the script if the command fails. `variables` are added to its environment."""
    command = ["time", "--format", "%U %S %M", *map(str, words)]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode not in ((0, 1) if may_fail_checks else (0,)):
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    user, system, kib = map(float, done.stderr.split()[-3:])
    return Cost(user + system, kib / 1024)
