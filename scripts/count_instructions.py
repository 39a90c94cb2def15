#!/usr/bin/env python3
"""Counts the AArch64 instructions of one inference under QEMU, ours and XNNPACK's, as a Markdown table.

    scripts/count_instructions.py AARCH64_BINARY AARCH64_PYTHON MODEL...

The binary is the static build. The Python runs AArch64 LiteRT under qemu-aarch64 as the CPU that
QEMU_CPU names: .ci/install-aarch64-python makes one. Needs a C compiler and QEMU 7.2.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

# Timing means nothing under emulation, so each CPU is given the set that was written for it.
KERNEL_SETS = {"cortex-a53": "neon-a53", "cortex-a76": "neon-dotprod"}
# With fewer calls, `bench` makes others to check its answers.
CALLS, EXTRA_CALLS = 8, 4

LITERT = """
import os, sys
from ai_edge_litert.interpreter import Interpreter
for model in sys.argv[1:]:
    runtime = Interpreter(model, num_threads=1)
    runtime.allocate_tensors()
    runtime.invoke()
    os.getppid()
    runtime.invoke()
    os.getppid()
"""


def counts(plugin: Path, cpu: str, event: str, *words: object) -> list[int]:
    """Runs a command, and gives the counts at each such event of the emulators that it starts."""
    with tempfile.NamedTemporaryFile("r") as log:
        variables = {
            "QEMU_CPU": cpu,
            "QEMU_PLUGIN": str(plugin),
            "INSTRUCTION_COUNTS": log.name,
            "BOARDCHECK_EMULATOR": "qemu-aarch64",
            "BOARDCHECK_KERNELS": KERNEL_SETS[cpu],
            "OPENBLAS_NUM_THREADS": "1",
        }
        done = subprocess.run(
            list(map(str, words)), env=os.environ | variables, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        return [int(count) for name, count in map(str.split, log) if name == event]


def ours(plugin: Path, cpu: str, binary: Path, model: Path) -> float:
    """What more calls add to the process that does the work."""
    bench = ["qemu-aarch64", binary, "bench", model, "--repeat", 1, "--warm-up", 0, "--time-limit", 600]
    few, more = (counts(plugin, cpu, "exit", *bench, "--number", n) for n in (CALLS, CALLS + EXTRA_CALLS))
    return max(after - before for before, after in zip(few, more, strict=True)) / EXTRA_CALLS


def xnnpack(plugin: Path, cpu: str, python: Path, models: list[Path]) -> list[int]:
    marks = counts(plugin, cpu, "mark", python, "-c", LITERT, *models)[-2 * len(models) :]
    return [after - before for before, after in zip(marks[::2], marks[1::2], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("python", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite files")
    options = parser.parse_args()
    print("| Model (millions of instructions) | CPU | boardcheck | XNNPACK | Ratio |\n|---|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        plugin = Path(folder, "count.so")
        subprocess.run(
            ["cc", "-O", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", plugin], check=True
        )
        for cpu in KERNEL_SETS:
            peers = xnnpack(plugin, cpu, options.python, options.models)
            for model, theirs in zip(options.models, peers, strict=True):
                count = ours(plugin, cpu, options.binary, model)
                figures = f"{count / 1e6:.2f} | {theirs / 1e6:.2f} | {count / theirs:.2f}"
                print(f"| {model.stem} | {cpu} | {figures} |", flush=True)
                ratios.append(count / theirs)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, greatest {max(ratios):.2f}")


if __name__ == "__main__":
    main()
