"""Prints the CPU time and peak memory of run, compare and merge at 10,000 and 100,000 image files.

Usage: python3 scripts/measure_scale.py PATH_TO_BOARDCHECK
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"


def measure(folder: Path, command: list[str | Path]) -> str:
    """GNU time starts the program, because a child of Python would count Python's memory too."""
    timed = ["time", "--format", "%U %S %M", *command]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    result = subprocess.run(timed, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    user, system, kib = map(float, result.stderr.splitlines()[-1].split())
    return f"{user + system:.2f} s, {kib / 1024:.0f} MiB"


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copytree(TESTDATA / "digits", folder / "originals")
            images = sorted(folder.glob("originals/*/*.png"))
            for index, image in zip(range(count), itertools.cycle(images)):
                link = folder / "data" / image.parent.name / f"{index:06}.png"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(image)
            run: list[str | Path] = [
                program,
                "run",
                TESTDATA / "digits-int8.tflite",
                "-d",
                "data",
                "--jobs",
                "2",
            ]
            print(count, "run", measure(folder, [*run, "--json", "all.json", "--save-outputs", "all.npy"]))
            for shard in "12":
                measure(folder, [*run, "--shard", f"{shard}/2", "--json", f"{shard}.json"])
            print(
                count, "merge", measure(folder, [program, "merge", "1.json", "2.json", "--json", "both.json"])
            )
            print(count, "compare", measure(folder, [program, "compare", "all.json", "both.json"]))
            print(count, "record", f"{(folder / 'all.json').stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
