#!/usr/bin/env python3
"""Times the Python API beside the program, on a folder and on arrays, and prints a table.

    scripts/benchmark_python.py MODEL PHOTOS [--cases 200 5000]

The photographs are repeated to each number of cases. The program reads a saved array and writes no file.
Of several rounds the best counts, since noise only ever adds time.
"""

import argparse
import itertools
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import boardcheck
import numpy as np
from boardcheck._program import find


def cpu_time() -> float:
    """Of this process and of the programs that it has run."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def best_times(jobs: list[Callable[[], object]], rounds: int, clock: Callable[[], float]) -> list[float]:
    """The jobs take turns, so that all meet the same noise."""

    def seconds(job: Callable[[], object]) -> float:
        start = clock()
        job()
        return clock() - start

    return list(np.min([[seconds(job) for job in jobs] for _ in range(rounds)], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--cases", type=int, nargs="+", default=[200, 5000])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--normalize", default="imagenet")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, as a busy machine needs")
    given = parser.parse_args()
    clock = cpu_time if given.cpu else time.perf_counter
    os.environ["RUST_LOG"] = "boardcheck=off"
    photos = sorted(path.resolve() for path in given.photos.rglob("*.*"))

    print("| Data | Cases | Program, ms | API, ms | More |\n|---|---|---|---|---|")
    for count in given.cases:
        with tempfile.TemporaryDirectory() as work:
            folder, saved = Path(work, "photos"), Path(work, "inputs.npy")
            folder.mkdir()
            for case, photo in zip(range(count), itertools.cycle(photos)):
                (folder / f"{case:06}{photo.suffix}").symlink_to(photo)
            boardcheck.run(given.model, folder, normalize=given.normalize, save_inputs=saved)
            for name, path, data, normalize in [
                ("Folder", folder, folder, given.normalize),
                ("Array", saved, np.load(saved), None),
                ("Mapped array", saved, np.load(saved, mmap_mode="r"), None),
            ]:
                words = [find(), "run", given.model, "-d", path]
                words += ["--normalize", normalize] if normalize else []
                program = partial(subprocess.run, words, check=True, capture_output=True)
                api = partial(boardcheck.run, given.model, data, normalize=normalize)
                alone, through = best_times([program, api], given.rounds, clock)
                more = through / alone - 1
                print(f"| {name} | {count} | {alone * 1e3:.1f} | {through * 1e3:.1f} | {more:+.1%} |")


if __name__ == "__main__":
    main()
